#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

#include "simulator/execute/operations.h"
#include "simulator/execute/output.h"

namespace carina::sim {
namespace {

using enum isa::ElementwiseMode;

// The U55's operand scaling in the terms of the U85, where each operand has its own scale.
KernelOp with_u85_scales(KernelOp op) {
  if (op.ifm2_is_first) std::swap(op.ifm, op.ifm2);
  if (op.elementwise == kLeakyRelu) op.ifm2_scale = std::exchange(op.ofm_scale, {});
  if (op.operand_scaling == isa::OperandScaling::kBoth16) return op;
  // One operand is shifted left and scaled, and the other only shifted, by one bit less.
  const int left_shift = op.ifm.element_bytes == 1 ? 20 : 15;
  op.ifm_scale.double_round = left_shift;
  op.ifm2_scale = {1U << (left_shift - 1)};
  if (op.operand_scaling == isa::OperandScaling::kB32) std::swap(op.ifm_scale, op.ifm2_scale);
  return op;
}

// a = a `op` b
void combine(const Kernels& kernels, const KernelOp& op, int64_t* __restrict a, const int64_t* __restrict b,
             int count) {
  const auto each = [&](auto function) {
    for (int i = 0; i < count; ++i) a[i] = function(a[i], b[i]);
  };
  const auto truth = [&](auto compare) {
    each([&](int64_t x, int64_t y) { return compare(x, y) ? -1 : 0; });
  };
  const uint64_t all_bits = ~uint64_t{0} >> (64 - 8 * op.ifm.element_bytes);
  switch (op.elementwise) {
    case kMul: return kernels.combine(Arithmetic::kMul, a, b, count);
    case kLeakyRelu:  // a and b are its parts above and below zero
    case kAdd: return kernels.combine(Arithmetic::kAdd, a, b, count);
    case kSub: return kernels.combine(Arithmetic::kSub, a, b, count);
    case kMin: return kernels.combine(Arithmetic::kMin, a, b, count);
    case kMax: return kernels.combine(Arithmetic::kMax, a, b, count);
    case kAbs: return each([](int64_t x, int64_t) { return std::abs(x); });
    case kClz: return each([](int64_t x, int64_t) { return std::countl_zero(static_cast<uint32_t>(x)); });
    case kShiftRight:
      return each([&](int64_t x, int64_t y) {
        return apply_scale(x, {1, static_cast<int>(y & 63), op.ofm_scale.rounding});
      });
    case kShiftLeft: return each([](int64_t x, int64_t y) { return x << (y & 31); });
    case kLogicalShiftRight: return each([&](int64_t x, int64_t y) { return (x & all_bits) >> (y & 63); });
    case kDiv: return each([](int64_t x, int64_t y) { return y == 0 ? 0 : x / y; });
    case kEqual: return truth(std::equal_to<>());
    case kNotEqual: return truth(std::not_equal_to<>());
    case kGreaterEqual: return truth(std::greater_equal<>());
    case kGreater: return truth(std::greater<>());
    case kAnd: return each(std::bit_and<>());
    case kOr: return each(std::bit_or<>());
    case kXor: return each(std::bit_xor<>());
    case kNot: return each([](int64_t x, int64_t) { return ~x; });
    case kAndNot: return each([](int64_t x, int64_t y) { return x & ~y; });
  }
}

void run(Machine& machine, const KernelOp& op) {
  const Input first_input(machine, op.ifm, op.size, machine.ifm),
      second_input(machine, op.ifm2, op.size, machine.ifm2);
  Output output(machine, op);
  int64_t *a = machine.values.reserve(kBatch), *b = machine.second_values.reserve(kBatch);
  const int total = op.size.elements();
  for (int first = 0; first < total; first += kBatch) {
    const int count = std::min(kBatch, total - first);
    first_input.load(first, count, a);
    if (op.elementwise == kLeakyRelu) {
      for (int i = 0; i < count; ++i) b[i] = a[i] & a[i] >> 63, a[i] -= b[i];
    } else {
      second_input.load(first, count, b);
    }
    apply_scale(machine.kernels, op.ifm_scale, a, count);
    apply_scale(machine.kernels, op.ifm2_scale, b, count);
    combine(machine.kernels, op, a, b, count);
    output.put(first, a, count);
  }
  output.finish();
}

}  // namespace

void run_elementwise(Machine& machine, const KernelOp& op) {
  machine.npu->family == isa::Family::kU85 ? run(machine, op) : run(machine, with_u85_scales(op));
}

}  // namespace carina::sim
