#include <algorithm>
#include <cmath>

#include "passes/builder.h"
#include "passes/layout/layout.h"

namespace carina::passes {
namespace {

using enum ir::Primitive;
using ir::TensorId;

// y = scale * x + shift, for each channel.
struct ChannelMap {
  ir::Floats scale, shift;

  // Appends `node`, which reads the map's result as `x`, if it is such a map too.
  bool append(const ir::Graph& graph, const ir::Node& node, TensorId x) {
    const std::optional<ir::Primitive> primitive = ir::primitive_of(node);
    if (primitive == kReshape || primitive == kRescale)
      return graph[node.outputs[0]].dtype() == graph[x].dtype();
    const bool is_first = node.inputs[0] == x;
    if (primitive != kAdd && primitive != kSub && primitive != kMul && (primitive != kDiv || !is_first))
      return false;
    const ir::Tensor& other = graph[node.inputs[is_first]];
    const int64_t channels = std::ssize(scale), count = other.element_count();
    const bool per_channel =
        count == channels && other.rank() > 0 && other.dim(-1) == channels && graph[x].dim(-1) == channels;
    if (!other.is_constant() || (count != 1 && !per_channel)) return false;
    ir::Floats values = other.floats();
    for (double& value : values) value = primitive == kDiv ? 1 / value : value;
    if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) return false;
    for (int64_t c = 0; c < channels; ++c) {
      const double value = values[c % count];
      const double factor = primitive == kAdd ? 1 : primitive != kSub ? value : is_first ? 1 : -1;
      scale[c] *= factor;
      shift[c] = shift[c] * factor + (primitive == kAdd ? value : primitive == kSub ? -factor * value : 0);
    }
    return true;
  }
};

void apply_to_weights(ir::Graph& graph, ir::Node& conv, const ChannelMap& map) {
  Builder builder(graph);
  builder.origin = conv.origin;
  const size_t channels = map.scale.size();
  if (map.scale != ir::Floats(channels, 1)) {
    const Value old = builder.value(conv.inputs[1]);
    ir::Floats weights = old.tensor().floats();
    const size_t run = ir::primitive_of(conv) == kConv2d ? weights.size() / channels : 1;
    for (size_t i = 0; i < weights.size(); ++i) weights[i] *= map.scale[i / run % channels];
    conv.inputs[1] = builder.real_constant(old.dtype(), old.dims(), weights).id;
  }
  ir::Floats bias = conv.has_input(2) ? graph[conv.inputs[2]].floats() : ir::Floats(channels);
  for (size_t c = 0; c < channels; ++c) bias[c] = bias[c] * map.scale[c] + map.shift[c];
  conv.inputs.resize(3);
  conv.inputs[2] = builder.real_constant(graph[conv.inputs[0]].dtype(), {std::ssize(bias)}, bias).id;
}

void fold_followers(ir::Graph& graph, const ir::Uses& uses, ir::Node& conv) {
  const int64_t channels = graph[conv.outputs[0]].dim(3);
  ChannelMap map{ir::Floats(channels, 1), ir::Floats(channels, 0)};
  bool changed = false;
  // A clamp ends it.
  for (TensorId x = conv.outputs[0];
       ir::OutputStage::of(conv) == ir::OutputStage{} && uses.sole_consumer(x) >= 0;) {
    ir::Node& next = graph.nodes[uses.sole_consumer(x)];
    if (!map.append(graph, next, x)) break;
    changed |= next.inputs.size() > 1;
    ir::OutputStage::of(next).store(conv.attributes);
    next = ir::make_node(kReshape, {x}, next.outputs, {}, next.origin);
    x = next.outputs[0];
  }
  if (changed) apply_to_weights(graph, conv, map);
}

// A matrix may have become a constant only by folding.
void make_dense_layers(ir::Graph& graph) {
  Builder builder(graph);
  for (ir::Node& node : std::exchange(graph.nodes, {})) {
    const auto operand = [&](size_t i) { return builder.value(node.inputs[i]); };
    if (ir::primitive_of(node) == kMatMul && ir::is_float(operand(0).dtype()) && operand(1).is_constant() &&
        operand(1).dim(0) == 1) {
      builder.origin = node.origin;
      const Value y = dense(operand(0), reshape(operand(1), {operand(1).dim(1), -1}), {},
                            {.out = ir::OutputStage::of(node)});
      node = ir::make_node(kReshape, {y.id}, node.outputs, {}, node.origin);
    }
    graph.nodes.push_back(std::move(node));
  }
}

}  // namespace

void fold_affine(ir::Graph& graph) {
  make_dense_layers(graph);
  const ir::Uses uses(graph);
  for (ir::Node& node : graph.nodes) {
    const std::optional<ir::Primitive> primitive = ir::primitive_of(node);
    if ((primitive == kConv2d || primitive == kDepthwiseConv2d) &&
        ir::is_float(graph[node.inputs[0]].dtype()) && graph[node.inputs[1]].is_constant() &&
        (!node.has_input(2) || graph[node.inputs[2]].is_constant())) {
      fold_followers(graph, uses, node);
    }
  }
}

}  // namespace carina::passes
