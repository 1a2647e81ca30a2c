#include "ir/primitives.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "support/error.h"

namespace carina::ir {
namespace {

// In the order of the enumerators.
constexpr auto kNames = std::to_array<std::string_view>({"conv2d",        "depthwise_conv2d",
                                                         "max_pool",      "average_pool",
                                                         "matmul",        "add",
                                                         "sub",           "mul",
                                                         "minimum",       "maximum",
                                                         "div",           "mod",
                                                         "pow",           "shift_left",
                                                         "shift_right",   "bit_and",
                                                         "bit_or",        "bit_xor",
                                                         "equal",         "greater",
                                                         "greater_equal", "select",
                                                         "prelu",         "rescale",
                                                         "abs",           "clz",
                                                         "math",          "table",
                                                         "cast",          "quantize",
                                                         "dequantize",    "reduce",
                                                         "argmax",        "cumsum",
                                                         "reshape",       "transpose",
                                                         "slice",         "concat",
                                                         "pad",           "tile",
                                                         "gather",        "scatter",
                                                         "resize"});
static_assert(kNames.size() == static_cast<size_t>(Primitive::kResize) + 1);

constexpr auto kRoundings = std::to_array<std::string_view>({"double", "half_up", "truncate", "floor"});

std::string operand_key(int operand, std::string_view field) {
  return fmt::format("in{}_{}", operand, field);
}

void store_unless(bool is_default, Attributes& attributes, const std::string& name, Attribute value) {
  if (is_default) {
    attributes.erase(name);
  } else {
    attributes.set(name, std::move(value));
  }
}

// Scales are stored as multiplier, shift, multiplier, shift...
std::vector<Scale> scales_of(const Attributes& attributes, std::string_view name) {
  if (!attributes.has(name)) return {Scale{}};
  const Ints pairs = attributes.ints(name);
  if (pairs.empty() || pairs.size() % 2 != 0) refuse("\"{}\" must hold pairs of multiplier and shift", name);
  std::vector<Scale> scales(pairs.size() / 2);
  for (size_t i = 0; i < scales.size(); ++i) {
    const int64_t multiplier = pairs[2 * i], shift = pairs[2 * i + 1];
    if (multiplier < 0 || multiplier > INT32_MAX || shift < 0 || shift > 63) {
      refuse("\"{}\" is out of range: {} / 2^{}", name, multiplier, shift);
    }
    scales[i] = {static_cast<int32_t>(multiplier), static_cast<int>(shift)};
  }
  return scales;
}

void store_scales(Attributes& attributes, const std::string& name, const std::vector<Scale>& scales) {
  Ints pairs;
  for (const Scale& scale : scales) pairs.insert(pairs.end(), {scale.multiplier, scale.shift});
  store_unless(scales == std::vector{Scale{}}, attributes, name, std::move(pairs));
}

struct WindowField {
  const char* name;
  int WindowAxis::* member;
};
constexpr WindowField kWindowFields[] = {{"window", &WindowAxis::size},
                                         {"stride", &WindowAxis::stride},
                                         {"dilation", &WindowAxis::dilation},
                                         {"pad", &WindowAxis::pad}};

}  // namespace

std::string_view name_of(Primitive primitive) { return kNames[static_cast<size_t>(primitive)]; }

std::optional<Primitive> primitive_of(const Node& node) {
  if (node.domain != kPrimitiveDomain) return std::nullopt;
  const auto* found = std::ranges::find(kNames, node.op);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<Primitive>(found - kNames.begin());
}

bool is_elementwise(Primitive primitive) {
  return primitive >= Primitive::kAdd && primitive <= Primitive::kDequantize;
}

Node make_node(Primitive primitive, std::vector<TensorId> inputs, std::vector<TensorId> outputs,
               Attributes attributes, Origin origin) {
  return {.domain = std::string(kPrimitiveDomain),
          .op = std::string(name_of(primitive)),
          .inputs = std::move(inputs),
          .outputs = std::move(outputs),
          .attributes = std::move(attributes),
          .origin = std::move(origin)};
}

int64_t apply(Scale scale, Rounding rounding, int64_t value) {
  using Wide = __int128;
  Wide product = Wide{value} * scale.multiplier;
  const Wide divisor = Wide{1} << scale.shift;
  if (rounding == Rounding::kDouble && scale.shift > 31) product += product < 0 ? -(1 << 30) : 1 << 30;
  if (rounding == Rounding::kDouble || rounding == Rounding::kHalfUp) product += divisor / 2;
  if (rounding == Rounding::kTruncate && product < 0) product += divisor - 1;
  return static_cast<int64_t>(std::clamp<Wide>(product >> scale.shift, INT64_MIN, INT64_MAX));
}

InputStage InputStage::of(const Node& node, int operand) {
  const Attributes& attributes = node.attributes;
  return {static_cast<int32_t>(attributes.integer(operand_key(operand, "zero_point"), 0)),
          static_cast<int>(attributes.integer(operand_key(operand, "left_shift"), 0)),
          scales_of(attributes, operand_key(operand, "scale"))[0]};
}

void InputStage::store(Attributes& attributes, int operand) const {
  store_unless(zero_point == 0, attributes, operand_key(operand, "zero_point"), int64_t{zero_point});
  store_unless(left_shift == 0, attributes, operand_key(operand, "left_shift"), int64_t{left_shift});
  store_scales(attributes, operand_key(operand, "scale"), {scale});
}

OutputStage OutputStage::of(const Node& node) {
  const Attributes& attributes = node.attributes;
  const std::string rounding = attributes.text("rounding", kRoundings[0]);
  const auto* found = std::ranges::find(kRoundings, rounding);
  if (found == kRoundings.end()) refuse("\"{}\" is not a rounding", rounding);
  OutputStage stage{scales_of(attributes, "out_scale"), static_cast<Rounding>(found - kRoundings.begin()),
                    static_cast<int32_t>(attributes.integer("out_zero_point", 0))};
  stage.min = attributes.real("min", stage.min);
  stage.max = attributes.real("max", stage.max);
  return stage;
}

void OutputStage::store(Attributes& attributes) const {
  store_scales(attributes, "out_scale", scales);
  store_unless(rounding == Rounding::kDouble, attributes, "rounding",
               std::string(kRoundings[static_cast<size_t>(rounding)]));
  store_unless(zero_point == 0, attributes, "out_zero_point", int64_t{zero_point});
  store_unless(std::isinf(min) && min < 0, attributes, "min", min);
  store_unless(std::isinf(max) && max > 0, attributes, "max", max);
}

Scale negative_scale_of(const Node& node) { return scales_of(node.attributes, "negative_scale")[0]; }

Window Window::of(const Node& node) {
  Window window;
  for (const auto& [name, member] : kWindowFields) {
    if (!node.attributes.has(name)) continue;
    const Ints pair = node.attributes.ints(name);
    const int least = WindowAxis{}.*member;
    if (pair.size() != 2 || std::ranges::min(pair) < least || std::ranges::max(pair) > INT32_MAX) {
      refuse("\"{}\" must be two values of at least {}", name, least);
    }
    window.y.*member = static_cast<int>(pair[0]);
    window.x.*member = static_cast<int>(pair[1]);
  }
  return window;
}

void Window::store(Attributes& attributes) const {
  for (const auto& [name, member] : kWindowFields) {
    const int usual = WindowAxis{}.*member;
    store_unless(y.*member == usual && x.*member == usual, attributes, name, Ints{y.*member, x.*member});
  }
}

}  // namespace carina::ir
