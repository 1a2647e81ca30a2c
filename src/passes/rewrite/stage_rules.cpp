#include <algorithm>
#include <cmath>

#include "passes/indexing.h"
#include "passes/rewrite/rules.h"

namespace carina::passes::rewrite {
namespace {

using enum ir::Primitive;

// What every NPU can pad by itself.
constexpr int64_t kMaxWindowPadding = 127;

struct Interval {
  double min, max;
};

Interval type_range(DType dtype) {
  if (ir::is_float(dtype)) return {-HUGE_VAL, HUGE_VAL};
  return {static_cast<double>(ir::min_value(dtype)), static_cast<double>(ir::max_value(dtype))};
}

Interval result_range(const Stages& stages) {
  const Interval range = type_range(stages.dtype);
  return {std::max(range.min, stages.out.min), std::min(range.max, stages.out.max)};
}

Interval operand_range(const Match& node) {
  return node.source() ? result_range(node.source().stages()) : type_range(node.input(0).dtype());
}

void set_clamp(Stages& stages, Interval range) {
  const Interval whole = type_range(stages.dtype);
  stages.out.min = range.min > whole.min ? range.min : -HUGE_VAL;
  stages.out.max = range.max < whole.max ? range.max : HUGE_VAL;
}

int64_t overhang(const ir::WindowAxis& axis, int64_t input, int64_t output) {
  return (output - 1) * axis.stride + axis.extent() - axis.pad - input;
}

// What a rescale adds to each value before its clamp, if it does nothing else.
std::optional<int32_t> plain_offset(const Match& node) {
  if (!node.is(kRescale)) return std::nullopt;
  const Stages stages = node.stages();
  const DType from = node.input(0).dtype();
  if (ir::is_float(from)) return from == stages.dtype ? std::optional(0) : std::nullopt;
  const ir::Scale scale = stages.out.scale();
  if (scale.shift > 30 || scale.multiplier != 1 << scale.shift || ir::size_of(from) > 4) return std::nullopt;
  return stages.out.zero_point - stages.a.zero_point;
}

bool never_clamps(const Match& rescale, int32_t offset) {
  const Interval in = operand_range(rescale), out = result_range(rescale.stages());
  return in.min + offset >= out.min && in.max + offset <= out.max;
}

Value drop_identity_rescale(const Match& node) {
  const bool is_identity =
      plain_offset(node) == 0 && node.input(0).dtype() == node.output().dtype() && never_clamps(node, 0);
  return is_identity ? node.input(0) : Value{};
}

// A clamp, or a change between int8 and uint8, joins the output stage before it.
Value offset_into_producer(const Match& node) {
  const Match before = node.sole_source();
  const std::optional<int32_t> offset = plain_offset(node);
  if (!before || !offset) return {};
  const DType from = node.input(0).dtype(), to = node.output().dtype();
  const ir::Primitive kind = before.primitive;
  const bool scales = kind == kConv2d || kind == kDepthwiseConv2d || kind == kMatMul || kind == kAdd ||
                      kind == kSub || kind == kMul || kind == kRescale || kind == kShiftRight;
  const bool clamps = scales || kind == kMaxPool || kind == kAveragePool;
  const bool only_clamps = *offset == 0 && from == to && (ir::is_float(to) || ir::size_of(to) <= 2);
  const bool is_8_bit =
      ir::is_integer(from) && ir::is_integer(to) && ir::size_of(from) == 1 && ir::size_of(to) == 1;
  if (!(clamps && only_clamps) && !(scales && is_8_bit)) return {};

  Stages stages = before.stages();
  const Interval inner = result_range(stages), outer = result_range(node.stages());
  stages.dtype = to;
  stages.out.zero_point += *offset;
  const Interval allowed = type_range(to);
  if (outer.min > outer.max || stages.out.zero_point < allowed.min || stages.out.zero_point > allowed.max)
    return {};
  set_clamp(stages, {std::clamp(inner.min + *offset, outer.min, outer.max),
                     std::clamp(inner.max + *offset, outer.min, outer.max)});
  return before.with(before.inputs(), {}, stages);
}

// A convolution reads uint8 as well as int8, given the right zero point.
Value offset_into_convolution(const Match& node) {
  const Match before = node.source();
  const std::optional<int32_t> offset = plain_offset(before);
  if (!offset || !never_clamps(before, *offset)) return {};
  const Value x = before.input(0);
  if (!ir::is_integer(x.dtype()) || ir::size_of(x.dtype()) != 1 || ir::size_of(node.input(0).dtype()) != 1)
    return {};
  Stages stages = node.stages();
  stages.a.zero_point -= *offset;
  if (stages.a.zero_point < ir::min_value(x.dtype()) || stages.a.zero_point > ir::max_value(x.dtype()))
    return {};
  return node.with({x, node.input(1), node.input(2)}, {}, stages);
}

// Padding with what a window takes for nothing: the zero point, or for a maximum the least value.
Value pad_into_window(const Match& node) {
  const Match padding = node.source();
  if (!padding.is(kPad)) return {};
  const double fill = padding.input(1).tensor().floats()[0];
  if (node.is(kMaxPool) ? !(fill <= operand_range(padding).min) : fill != node.stages().a.zero_point)
    return {};

  const Value x = padding.input(0), result = node.output();
  const Ints before = padding.attributes().ints("before");
  const bool pads_channels = x.dim(3) != node.input(0).dim(3);
  if (x.dim(0) != result.dim(0)) return {};
  if (pads_channels && !(node.is(kConv2d) && node.input(1).is_constant() && !node.attributes().has("groups")))
    return {};
  ir::Window window = ir::Window::of(*node.node);
  for (const int index : {1, 2}) {
    ir::WindowAxis& axis = index == 1 ? window.y : window.x;
    const int64_t limit = std::min<int64_t>(axis.extent() - 1, kMaxWindowPadding);
    if (axis.pad + before[index] > limit || (node.is(kMaxPool) && axis.dilation > 1)) return {};
    axis.pad += static_cast<int>(before[index]);
    if (overhang(axis, x.dim(index), result.dim(index)) > limit) return {};
  }
  Values inputs = node.inputs();
  inputs[0] = x;
  if (pads_channels) inputs[1] = slice_axis(inputs[1], 3, before[3], x.dim(3));
  ir::Attributes changes;
  window.store(changes);
  return node.with(inputs, {}, {}, changes);
}

// A one-dimensional convolution gets its axis of size 1 between the padding and the window.
Value pad_through_reshape(const Match& node) {
  const Match moved = node.sole_source();
  const Match padding = moved.is(kReshape) ? moved.sole_source() : Match{};
  if (!padding.is(kPad)) return {};
  const Ints padded = padding.output().dims(), amounts = padding.attributes().ints("before"),
             image = moved.output().dims();
  Ints inner = image, before(image.size(), 0);
  size_t axis = 0;
  for (size_t from = 0; from < padded.size(); ++from) {
    if (padded[from] == 1) continue;
    while (axis < image.size() && image[axis] == 1) ++axis;
    if (axis == image.size() || image[axis] != padded[from]) return {};
    inner[axis] = padding.input(0).dim(from);
    before[axis++] = amounts[from];
  }
  Values inputs = node.inputs();
  inputs[0] =
      padding.with({reshape(padding.input(0), inner), padding.input(1)}, image, {}, {{"before", before}});
  return node.with(inputs);
}

Value trivial_pool(const Match& node) {
  const ir::Window window = ir::Window::of(*node.node);
  if (window.y.size != 1 || window.x.size != 1 || is_padded(node.rewriter->builder.graph, *node.node))
    return {};
  const Value picked =
      slice(node.input(0), {0, 0, 0, 0}, node.output().dims(), {1, window.y.stride, window.x.stride, 1});
  return unary(kRescale, picked, node.stages());
}

// x + 0, x * 1 and the like, on integers without scaling.
Value drop_neutral_operand(const Match& node) {
  const Value x = node.input(0);
  if (ir::is_float(x.dtype()) && !node.is(kMul) && !node.is(kDiv)) return {};
  if (x.tensor().type != node.output().tensor().type || !node.stages().attributes().entries().empty())
    return {};
  return uniform_value(node.input(1)) == (node.is(kMul) || node.is(kDiv) ? 1 : 0) ? x : Value{};
}

}  // namespace

bool is_padded(const ir::Graph& graph, const ir::Node& node) {
  const ir::Window window = ir::Window::of(node);
  const ir::Tensor &x = graph[node.inputs[0]], &result = graph[node.outputs[0]];
  return window.y.pad > 0 || window.x.pad > 0 || overhang(window.y, x.dim(1), result.dim(1)) > 0 ||
         overhang(window.x, x.dim(2), result.dim(2)) > 0;
}

Rules stage_rules() {
  return {
      {{kRescale}, drop_identity_rescale},
      {{kRescale}, offset_into_producer},
      {{kConv2d, kDepthwiseConv2d}, offset_into_convolution},
      {{kConv2d, kDepthwiseConv2d, kMaxPool}, pad_into_window},
      {{kConv2d, kDepthwiseConv2d, kMaxPool}, pad_through_reshape},
      {{kMaxPool, kAveragePool}, trivial_pool},
      {{kAdd, kSub, kMul, kDiv, kShiftLeft, kShiftRight}, drop_neutral_operand},
  };
}

}  // namespace carina::passes::rewrite
