#pragma once

#include <functional>

#include "simulator/decode_operand.h"
#include "simulator/simulator.h"

// Command streams written register by register, without the compiler.
namespace carina::sim::test {

using enum isa::Code;
using Values = std::vector<int64_t>;

// A dense signed feature map in region 1.
struct Map {
  int64_t base = 0;
  Extent extent;
  int bytes = 1;
  bool bricks = false;
};

// The arena's first kInputBytes count as written.
inline constexpr int kArenaBytes = 16384, kInputBytes = 2048;

class Stream {
 public:
  explicit Stream(std::string_view npu_name);

  Stream& set(isa::Code code, uint64_t value = 0);
  Stream& operand(Operand which, const Map& map);
  // Sets every register for an unscaled operation with a 1x1 kernel, in the smallest block.
  Stream& prepare(const Map& ifm, const Map& ofm);
  Stream& kernel(int h, int w);
  Stream& pool(isa::PoolMode mode) { return set(kPool, static_cast<int>(mode)); }
  Stream& elementwise(isa::ElementwiseMode mode) { return set(kElementwise, static_cast<int>(mode)); }
  Stream& transfer(Range from, int region, int64_t offset);  // without DMA_START
  // Adds the streams of a U55's 1x1 convolution of 8 channels by 8 to the constants, and selects them.
  Stream& filters(const Values& weights);
  Range constant(const Values& values, int bytes);

  void put(int64_t address, const Values& values, int bytes = 1);
  Values get(int64_t address, int count, int bytes = 1) const;

  Bytes payload() const;
  void run(Options options = {});
  // The message that `run` is refused with, or "".
  std::string fault();

  const isa::Accelerator& npu;
  std::vector<uint32_t> words;
  Bytes constants, arena = Bytes(kArenaBytes);
};

std::string message_of(const std::function<void()>& work);

}  // namespace carina::sim::test
