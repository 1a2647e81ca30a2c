#include "simulator/execute/output.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace carina::sim {
namespace {

constexpr int64_t kNoLimit = int64_t{1} << 62;

template <typename T>
T entry(const uint8_t* table, int64_t index) {
  T value;
  std::memcpy(&value, table + index * sizeof value, sizeof value);
  return value;
}

// A table of 512 pairs of base and slope, centred on zero. The result keeps the fraction's bits.
int64_t interpolate(const uint8_t* table, int64_t value, int fraction_bits) {
  value = std::clamp(value, int64_t{-256} << fraction_bits, (int64_t{256} << fraction_bits) - 1);
  const int64_t index = (value >> fraction_bits) + 256, fraction = value & ((1 << fraction_bits) - 1);
  return (int64_t{entry<int16_t>(table, 2 * index)} << fraction_bits) +
         entry<int16_t>(table, 2 * index + 1) * fraction;
}

// 65536 * sigmoid(i / 24), each moved by half the error that interpolation makes midway to the next.
const std::array<int, 256>& sigmoid_knots() {
  static const std::array<int, 256> knots = [] {
    const auto curve = [](double i) { return 65536 / (1 + std::exp(-i / 24)); };
    std::array<int, 256> values{};
    for (int i = 0; i < 255; ++i)
      values[i] = std::lround(curve(i) + (curve(i + 0.5) - (curve(i) + curve(i + 1)) / 2) / 2);
    values[255] = 65535;
    return values;
  }();
  return knots;
}

// The U55's own curve is not public. This is the one that makes Vela's streams equal TFLite's int16 kernels.
int64_t built_in_curve(int64_t value, int fraction_bits) {
  const auto& knots = sigmoid_knots();
  const int64_t magnitude = std::abs(value), index = magnitude >> fraction_bits;
  const int64_t last = fraction_bits == 8 ? 65535 : 65534;
  const int64_t above_half =
      index >= 255 ? (last - 32768) << fraction_bits
                   : ((knots[index] - 32768) << fraction_bits) +
                         (knots[index + 1] - knots[index]) * (magnitude & ((1 << fraction_bits) - 1));
  return value < 0 ? -above_half : above_half;
}

int64_t sigmoid_or_tanh(Function function, const uint8_t* table, int64_t value) {
  const bool tanh = function == Function::kTanh;
  const int fraction_bits = tanh ? 8 : 9;
  const int64_t most = (256 << fraction_bits) - 1;
  value = std::clamp(value, -most, most);
  const int64_t curve =
      table == nullptr ? built_in_curve(value, fraction_bits) : interpolate(table, value, fraction_bits);
  const int64_t result =
      apply_scale(curve, {1, tanh ? 8 : 10, isa::Rounding::kHalfAway}) + (tanh ? 0 : 16384);
  return std::clamp<int64_t>(result, INT16_MIN, INT16_MAX);
}

Clamp clamp_of(const KernelOp& op) {
  const int64_t zero_point = op.activation.adds_zero_point ? op.ofm.zero_point : 0;
  return {std::max(op.activation.min, -kNoLimit) - zero_point,
          std::min(op.activation.max, kNoLimit) - zero_point, zero_point};
}

}  // namespace

Output::Output(Machine& machine, const KernelOp& op)
    : machine_(machine),
      op_(op),
      result_(machine.ofm.reserve(op.size.elements() * op.ofm.element_bytes)),
      clamp_(clamp_of(op)) {
  if (op.ofm.place == Place::kNone) machine.kept_accumulators.reserve(op.size.elements());
}

void Output::put(int64_t first, int64_t* values, int count) {
  if (op_.ofm.place == Place::kNone) {
    std::copy_n(values, count, machine_.kept_accumulators.data() + first);
    return;
  }
  if (machine_.channel_scales != nullptr) {
    machine_.channel_scales->apply(machine_.kernels, values, count);
  } else {
    apply_scale(machine_.kernels, op_.ofm_scale, values, count);
  }
  const int bytes = op_.ofm.element_bytes;
  if (op_.activation.function == Function::kNone) {
    machine_.kernels.store(values, count, clamp_, bytes, result_ + first * bytes);
  } else {
    look_up(values, count);
    machine_.kernels.store(values, count, {-kNoLimit, kNoLimit, 0}, bytes, result_ + first * bytes);
  }
}

bool Output::takes_sums(int64_t largest) const {
  return op_.ofm.place != Place::kNone && op_.ofm.element_bytes == 1 && op_.activation.max <= UINT8_MAX &&
         machine_.channel_scales != nullptr && machine_.channel_scales->is_ordinary(largest);
}

void Output::put(int64_t first, const int32_t* sums, int count) {
  uint8_t* elements = result_ + first;
  Clamp clamp = clamp_;
  if (op_.activation.function != Function::kNone) clamp.zero_point += op_.activation.index_offset;
  machine_.kernels.requantise(sums, count, machine_.channel_scales->lanes(), clamp, elements);
  if (op_.activation.function == Function::kNone) return;
  const uint8_t* table = machine_.bytes(op_.activation.table).data();
  for (int i = 0; i < count; ++i) elements[i] = table[elements[i]];
}

void Output::look_up(int64_t* values, int count) const {
  const Activation& activation = op_.activation;
  const uint8_t* table = machine_.bytes(activation.table).data();
  const int64_t min = clamp_.min, max = clamp_.max, zero_point = clamp_.zero_point,
                offset = activation.index_offset;
  const auto each = [&](auto function) {
    for (int i = 0; i < count; ++i) values[i] = function(std::clamp(values[i], min, max) + zero_point);
  };
  const int bytes = op_.ofm.element_bytes;
  if (activation.function == Function::kTable8) {
    if (bytes == 1) each([&](int64_t value) { return entry<int8_t>(table, (value + offset) & 255); });
    if (bytes == 2) each([&](int64_t value) { return entry<int16_t>(table, (value + offset) & 255); });
    if (bytes == 4) each([&](int64_t value) { return entry<int32_t>(table, (value + offset) & 255); });
  } else if (activation.function == Function::kTable16) {
    each([&](int64_t value) {
      const int64_t exact = interpolate(table, value + offset - 32768, 7);
      return bytes == 4 ? exact : std::clamp<int64_t>((exact + 64) >> 7, INT16_MIN, INT16_MAX);
    });
  } else {
    // These take the value before the clamp, since they need more than 16 bits of it.
    for (int i = 0; i < count; ++i)
      values[i] = sigmoid_or_tanh(activation.function, table,
                                  std::clamp(values[i], -kNoLimit, kNoLimit) + zero_point);
  }
}

void Output::finish() {
  if (op_.ofm.place != Place::kNone) write_ofm(machine_, op_, result_);
}

InitialAccumulators::InitialAccumulators(Machine& machine, const KernelOp& op)
    : machine_(machine), op_(op), ifm2_(machine, op.ifm2, op.ifm2.extent, machine.ifm2) {}

const int64_t* InitialAccumulators::load(int64_t first, int count) {
  if (op_.accumulator_input == isa::AccumulatorInput::kZero) return nullptr;
  if (op_.accumulator_input == isa::AccumulatorInput::kKept) return machine_.kept_accumulators.data() + first;
  int64_t* values = machine_.initial_values.reserve(count);
  ifm2_.load(first, count, values);
  return values;
}

void accumulate(const KernelOp& op, const int64_t* initial, int64_t* values, int count) {
  const int spare = 64 - op.accumulator_bits;
  for (int i = 0; i < count; ++i)
    values[i] = (values[i] + (initial == nullptr ? 0 : initial[i])) << spare >> spare;
}

}  // namespace carina::sim
