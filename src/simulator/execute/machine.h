#pragma once

#include "simulator/execute/scaler.h"
#include "simulator/program.h"
#include "support/bytes.h"

namespace carina::sim {

// Memory that only grows and is not cleared, with room for the kernels to overrun.
template <typename T>
class Scratch {
 public:
  T* reserve(int64_t count) {
    if (std::ssize(data_) < count + kLanes) data_.resize(count + kLanes);
    return data();
  }
  T* data() { return data_.data(); }

 private:
  std::vector<T> data_;
};

// The NPU's state while a stream runs. Each thread keeps one, so that a run allocates little.
struct Machine {
  const Kernels& kernels = *available_kernels().front();
  const isa::Accelerator* npu = nullptr;
  std::array<uint8_t*, kInternalRegion + 1> regions{};

  Scratch<uint8_t> internal;
  std::array<Scratch<uint8_t>, kChainBuffers> chained;
  Scratch<int64_t> kept_accumulators;

  // For one operation. Feature maps are dense NHWC here.
  Scratch<uint8_t> ifm, ifm2, ofm, rearranged;
  Scratch<int16_t> padded, row;
  Scratch<int32_t> pixel_offsets, run_offsets, sums;
  Scratch<int64_t> inputs, values, second_values, initial_values;
  const ChannelScales* channel_scales = nullptr;

  ByteSpan bytes(const Range& range) const {
    return range.bytes == 0 ? ByteSpan{} : ByteSpan(regions[range.region] + range.offset, range.bytes);
  }
};

// About so many values pass through the stages of an operation together, and stay in the cache meanwhile.
inline constexpr int kBatch = 1024;

// An input with its zero point removed.
class Input {
 public:
  // Reads all of it into `scratch`, repeated along the axes where it is smaller than `extent`.
  Input(Machine& machine, const FeatureMap& map, Extent extent, Scratch<uint8_t>& scratch);

  const uint8_t* elements() const { return elements_; }
  void load(int64_t first, int count, int64_t* values) const;

 private:
  const Kernels& kernels_;
  const FeatureMap& map_;
  const uint8_t* elements_ = nullptr;
};

// Takes an operation's dense result to the place of its OFM.
void write_ofm(Machine& machine, const KernelOp& op, const uint8_t* result);

}  // namespace carina::sim
