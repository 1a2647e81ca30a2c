#pragma once

#include <random>

#include "codegen/npu/lower.h"
#include "passes/builder.h"

namespace carina::npu {

// A graph of primitives with random inputs, which can be run on any NPU and compared with the CPU.
class Trial {
 public:
  explicit Trial(unsigned seed) : random_(seed) {}

  int between(int low, int high) { return std::uniform_int_distribution(low, high)(random_); }
  template <typename T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[between(0, static_cast<int>(choices.size()) - 1)];
  }
  // Values stay within `limit` of 0.
  passes::Value input(ir::DType dtype, const ir::Ints& dims, int limit = 1 << 14);
  passes::Value constant(ir::DType dtype, const ir::Ints& dims, int limit = 1 << 14);
  int32_t zero_point(ir::DType dtype);
  ir::Scale scale(int shift) {
    return {between(0, 3) == 0 ? 1 << 30 : between(1 << 30, INT32_MAX), 31 + shift};
  }

  void finish(passes::Value output);
  std::optional<std::string> why_unsupported(const isa::Target& target) const;
  Lowered lowered(const isa::Target& target) const;
  // Returns how the NPU's result differs from the CPU's; empty if it does not.
  std::string difference(const isa::Target& target, bool least_sram) const;

  ir::Graph graph;
  passes::Builder builder{graph};

 private:
  std::mt19937 random_;
  std::vector<ir::Tensor> inputs_;
  ir::Tensor expected_;
};

}  // namespace carina::npu
