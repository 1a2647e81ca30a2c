#include "codegen/npu/encoding/arithmetic.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "support/error.h"

namespace carina::npu {
namespace {

using ir::DType;
using ir::Rounding;
using Reason = std::optional<std::string>;

constexpr int64_t kInt32Limit = int64_t{1} << 31;
constexpr const char* kNarrowMultipliers = "the NPU scales 48-bit sums by multipliers of only 15 bits";

ScaleRegister register_of(ir::Scale scale) { return {static_cast<uint32_t>(scale.multiplier), scale.shift}; }

// The whole number by which a stage multiplies, if that is all it does.
std::optional<int64_t> whole_factor(ir::Scale scale, int left_shift = 0) {
  if (left_shift > 31) return {};
  const uint64_t shifted = static_cast<uint64_t>(scale.multiplier) << left_shift;
  if (shifted % (uint64_t{1} << scale.shift) != 0) return {};
  return shifted >> scale.shift;
}
std::optional<int64_t> whole_factor(const ir::InputStage& stage) {
  return whole_factor(stage.scale, stage.left_shift);
}

// The register for a stage on the U85, whose double rounding can make up for any left shift.
std::optional<ScaleRegister> u85_input_register(const ir::InputStage& stage) {
  if (const auto factor = whole_factor(stage)) {
    return *factor < kInt32Limit ? std::optional(ScaleRegister{static_cast<uint32_t>(*factor)})
                                 : std::nullopt;
  }
  if (stage.left_shift > 30) return {};
  return ScaleRegister{static_cast<uint32_t>(stage.scale.multiplier), stage.scale.shift - stage.left_shift,
                       stage.left_shift};
}

bool fits_narrow_records(const Operation& operation) {
  const auto& scales = operation.filters ? operation.filters->scales : operation.output.scales;
  return std::ranges::all_of(
      scales, [&](ir::Scale s) { return narrowed(s, operation.output.rounding, 15).has_value(); });
}

int64_t largest_bias(const Filters& filters) {
  int64_t largest = 0;
  for (const int64_t bias : filters.biases) largest = std::max(largest, bias < 0 ? -(bias + 1) : bias);
  return largest;
}

class Derivation {
 public:
  Derivation(const isa::Accelerator& npu, const Operation& operation)
      : operation_(operation),
        u85_(npu.family == isa::Family::kU85),
        input_bytes_(ir::size_of(operation.inputs[0].dtype)),
        output_bytes_(ir::size_of(operation.output_type)) {
    result_.wide_accumulators = has_wide_accumulators(npu, operation);
    result_.rounding = operation.output.rounding;
    result_.output = register_of(operation.output.scale());
    for (const auto step : {&Derivation::zero_points, &Derivation::clamp, &Derivation::input_scales,
                            &Derivation::output_scale, &Derivation::rounding}) {
      if (!result_.why_inexact) result_.why_inexact = (this->*step)();
    }
  }

  const Arithmetic& result() const { return result_; }

 private:
  bool is(std::initializer_list<Kind> kinds) const {
    return std::ranges::find(kinds, operation_.kind) != kinds.end();
  }

  Reason zero_points() {
    for (const Input& input : operation_.inputs) {
      const int zero_point = input.stage.zero_point;
      if (zero_point == 0) continue;
      if (input_bytes_ == 4 || (u85_ && input_bytes_ == 2)) {
        return fmt::format("the NPU has no zero point for {}-bit inputs", 8 * input_bytes_);
      }
      if (zero_point < ir::min_value(input.dtype) || zero_point > ir::max_value(input.dtype)) {
        return fmt::format("the zero point {} is outside {}", zero_point, ir::name_of(input.dtype));
      }
    }
    return {};
  }

  Reason clamp() {
    const ir::OutputStage& stage = operation_.output;
    DType type = operation_.table ? operation_.table->index_type : operation_.output_type;
    if (type == DType::kBool) type = DType::kInt8;
    const auto bounded = [&](double value) {
      return static_cast<int>(std::clamp<double>(value, ir::min_value(type), ir::max_value(type)));
    };
    result_.min = bounded(stage.min);
    result_.max = bounded(stage.max);
    result_.zero_point = stage.zero_point;
    result_.clamp_type = type;
    result_.stored_type = ir::size_of(type) == output_bytes_ ? type : operation_.output_type;
    if (type == DType::kInt32) {
      if (stage.zero_point != 0) return "the NPU has no zero point for 32-bit outputs";
      if (result_.min != INT32_MIN || result_.max != INT32_MAX) return "the NPU cannot clamp 32-bit outputs";
      result_.min = INT16_MIN;
      result_.max = u85_ ? UINT16_MAX : INT16_MAX;
      return {};
    }
    const DType zero_point_type = u85_ && type == DType::kInt16 ? DType::kInt8 : type;
    if (stage.zero_point < ir::min_value(zero_point_type) ||
        stage.zero_point > ir::max_value(zero_point_type)) {
      return fmt::format("the output's zero point {} is outside {}", stage.zero_point,
                         ir::name_of(zero_point_type));
    }
    if (type == DType::kUInt8 && output_bytes_ > 1) {  // tables that widen take signed indices
      result_.clamp_type = DType::kInt8;
      for (int* value : {&result_.zero_point, &result_.min, &result_.max}) *value -= 128;
    }
    if (output_bytes_ > ir::size_of(type))
      result_.stored_type = output_bytes_ == 2 ? DType::kInt16 : DType::kInt32;
    return {};
  }

  Reason input_scales() {
    const auto unscaled = [](const Input& input) { return whole_factor(input.stage) == 1; };
    if (std::ranges::all_of(operation_.inputs, unscaled)) return {};
    if (input_bytes_ == 4) return "the NPU cannot rescale 32-bit operands";
    if (!u85_ && is({Kind::kAdd, Kind::kSub})) return u55_sum_scales();
    if (!u85_ || !is({Kind::kAdd, Kind::kSub, Kind::kMin, Kind::kMax, Kind::kAbs, Kind::kEqual,
                      Kind::kGreaterEqual, Kind::kGreater})) {
      return "the NPU cannot rescale the operands of this operation";
    }
    for (size_t i = 0; i < operation_.inputs.size(); ++i) {
      const auto scale = u85_input_register(operation_.inputs[i].stage);
      if (!scale) return "an operand's scale is too large";
      result_.inputs[i] = *scale;
    }
    return {};
  }

  // Either both operands take a small whole factor, or one takes any scale and the other a fixed shift.
  Reason u55_sum_scales() {
    if (output_bytes_ == 4) return "the NPU cannot rescale the operands of a 32-bit sum";
    const std::array factors = {whole_factor(operation_.inputs[0].stage),
                                whole_factor(operation_.inputs[1].stage)};
    if (factors[0] && factors[1] && std::max(*factors[0], *factors[1]) <= INT16_MAX) {
      for (int i = 0; i < 2; ++i) result_.inputs[i].multiplier = *factors[i];
      return {};
    }

    const int left_shift = input_bytes_ == 1 ? 20 : 15;
    for (int fine = 0; fine < 2; ++fine) {
      const ir::InputStage& stage = operation_.inputs[fine].stage;
      const int shift = stage.scale.shift - stage.left_shift;
      if (factors[1 - fine] != 1 << (left_shift - 1) || stage.left_shift != left_shift || shift < 0) continue;
      result_.finely_scaled = fine;
      result_.inputs[fine] = {static_cast<uint32_t>(stage.scale.multiplier), shift};
      return {};
    }
    return "the NPU cannot apply these two operand scales exactly";
  }

  Reason output_scale() {
    if (operation_.filters) return filter_scales();
    if (operation_.output.scales.size() != 1) return "only convolutions can have a scale for each channel";
    const ir::Scale scale = operation_.output.scale();
    switch (operation_.kind) {
      case Kind::kSumPool:
      case Kind::kReduceSum: return {};
      case Kind::kMatMul:
        if (result_.wide_accumulators) result_.output = register_of(*narrowed(scale, result_.rounding, 15));
        return input_bytes_ == 2 && !result_.wide_accumulators && result_.rounding != Rounding::kDouble
                   ? kNarrowMultipliers
                   : Reason{};
      case Kind::kLeakyRelu: return leaky_relu_scales();
      case Kind::kResizeNearest:
      case Kind::kResizeBilinear:
        if (scale.multiplier != 1 || scale.shift >= 48) return "a resize can only divide by a power of two";
        result_.output.shift += 16;
        return {};
      case Kind::kMin:
      case Kind::kMax:
        if (!u85_) break;
        [[fallthrough]];
      case Kind::kMul:
      case Kind::kAdd:
      case Kind::kSub:
      case Kind::kAbs:
        return input_bytes_ == 4 || (!u85_ && output_bytes_ == 4) ? shift_only(scale) : Reason{};
      default: break;
    }
    if (whole_factor(scale) != 1) return "the NPU cannot rescale the result of this operation";
    result_.output = {};
    if (operation_.kind == Kind::kAveragePool) average_scale();
    if (operation_.kind == Kind::kArgMax) {  // the index is in the accumulator's upper half
      result_.output.shift = 16;
      result_.rounding = Rounding::kHalfUp;
    }
    return {};
  }

  Reason shift_only(ir::Scale scale) {
    const auto shift = narrowed(scale, result_.rounding, 1);
    if (!shift || shift->multiplier != 1)
      return "the NPU can only shift a 32-bit elementwise result, not scale it";
    result_.output = register_of(*shift);
    return {};
  }

  // The U55 and U65 divide by themselves only where there is padding. A multiplier just above 1 / taps rounds
  // halves away from zero as they do.
  void average_scale() {
    result_.rounding = Rounding::kHalfUp;
    if (u85_) return;
    const unsigned taps = operation_.window.y.size * operation_.window.x.size;
    const int bits = std::bit_width(taps - 1);
    result_.output = {static_cast<uint32_t>(((uint64_t{1} << (31 + bits)) + (1U << bits)) / taps), 31 + bits};
  }

  Reason leaky_relu_scales() {
    if (input_bytes_ == 4) return "the NPU has no 32-bit leaky ReLU";
    if (!u85_) {
      result_.output = register_of(operation_.negative_scale);
      return whole_factor(operation_.output.scale()) == 1 ? Reason{} : "the NPU's leaky ReLU cannot rescale";
    }
    result_.inputs = {result_.output, register_of(operation_.negative_scale)};
    result_.output = {};
    const bool rounds = result_.rounding == Rounding::kDouble || result_.rounding == Rounding::kHalfUp;
    return rounds ? Reason{} : "the NPU's leaky ReLU rounds to nearest";
  }

  Reason filter_scales() {
    const Filters& filters = *operation_.filters;
    result_.output = {};
    constexpr int64_t kMaxFilterSum = 127 * 65536;
    const bool may_exceed = int64_t{filters.height} * filters.width * filters.depth * 255 > kMaxFilterSum;
    if (may_exceed && largest_filter_sum(filters) > kMaxFilterSum) {
      return "a filter's weights sum to more than the NPU's accumulators allow";
    }
    const int bias_bits = !result_.wide_accumulators ? 32 : u85_ ? 48 : 39;
    if (largest_bias(filters) >> (bias_bits - 1) != 0)
      return fmt::format("a bias needs more than {} bits", bias_bits);

    if (input_bytes_ == 2 && !result_.wide_accumulators &&
        largest_filter_sum(filters) * 32768 + largest_bias(filters) >= kInt32Limit) {
      return kNarrowMultipliers;
    }
    return {};
  }

  Reason rounding() {
    if (u85_ || result_.rounding != Rounding::kFloor) return {};
    result_.rounding = Rounding::kTruncate;
    const bool rounds =
        operation_.filters || operation_.kind == Kind::kShiftRight || result_.output.shift > 0;
    return rounds ? "the NPU cannot round down" : Reason{};
  }

  const Operation& operation_;
  bool u85_;
  int input_bytes_, output_bytes_;
  Arithmetic result_;
};

}  // namespace

Arithmetic arithmetic_of(const isa::Accelerator& npu, const Operation& operation) {
  return Derivation(npu, operation).result();
}

bool has_wide_accumulators(const isa::Accelerator& npu, const Operation& operation) {
  if (ir::size_of(operation.inputs[0].dtype) != 2) return false;
  const bool u85 = npu.family == isa::Family::kU85;
  switch (operation.kind) {
    case Kind::kConv:
    case Kind::kDepthwise:
    case Kind::kMatMul: return !u85 || fits_narrow_records(operation);
    case Kind::kReduceSum: return !u85;
    case Kind::kResizeNearest:
    case Kind::kResizeBilinear: return true;
    default: return is_elementwise(operation.kind);
  }
}

std::optional<ir::Scale> narrowed(ir::Scale scale, Rounding rounding, int bits) {
  const int excess = std::bit_width(static_cast<uint32_t>(scale.multiplier)) - bits;
  if (excess <= 0) return scale;
  const bool rounds_twice = rounding == Rounding::kDouble && scale.shift > 31;
  if (rounds_twice || excess > scale.shift || scale.multiplier % (1 << excess) != 0) return {};
  return ir::Scale{scale.multiplier >> excess, scale.shift - excess};
}

int64_t largest_filter_sum(const Filters& filters) {
  const size_t length = filters.weights.size() / filters.count;
  int64_t largest = 0;
  for (size_t first = 0; first < filters.weights.size(); first += length) {
    int64_t sum = 0;
    for (size_t i = first; i < first + length; ++i) sum += std::abs(filters.weights[i]);
    largest = std::max(largest, sum);
  }
  return largest;
}

}  // namespace carina::npu
