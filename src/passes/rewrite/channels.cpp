#include "passes/rewrite/channels.h"

#include <algorithm>

#include "passes/indexing.h"
#include "passes/rewrite/rules.h"
#include "support/error.h"

namespace carina::passes::rewrite {
namespace {

using enum ir::Primitive;

bool has_constant_parameters(const ir::Graph& graph, const ir::Node& node) {
  return !node.inputs.empty() &&
         std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                     [&](ir::TensorId id) { return id == ir::kNoTensor || graph[id].is_constant(); });
}

Value only_filters(const Match& convolution, const Ints& channels) {
  Builder& builder = convolution.rewriter->builder;
  if (!convolution || !is_plain_convolution(builder.graph, *convolution.node)) return {};
  ir::Node smaller = with_channels(builder, *convolution.node, convolution.input(0), channels);
  return builder.value(builder.graph.nodes.emplace_back(std::move(smaller)).outputs[0]);
}

Value slice_into_filters(const Match& node) {
  const Value x = node.input(0);
  if (!node.sole_source() || x.rank() != 4) return {};
  Ints begin = node.attributes().ints("begin"), step = node.attributes().ints("step"), channels;
  for (int64_t i = 0; i < node.output().dim(3); ++i) channels.push_back(begin[3] + i * step[3]);
  const Value smaller = channels == range(0, x.dim(3)) ? Value{} : only_filters(node.source(), channels);
  begin[3] = 0;
  step[3] = 1;
  return smaller ? slice(smaller, begin, node.output().dims(), step) : Value{};
}

Value gather_into_filters(const Match& node) {
  const Match moved = node.sole_source();
  const Match convolution = moved.is(kReshape) ? moved.sole_source() : Match{};
  const Value x = node.input(0), indices = node.input(1);
  if (!convolution.is(kConv2d) || !indices.is_constant() || indices.dim(0) != 1 || x.dim(3) != 1 ||
      x.dim(2) != convolution.output().dim(3) || indices.count() > x.dim(2)) {
    return {};
  }
  Ints channels = indices.tensor().ints();
  for (int64_t& channel : channels) channel = std::clamp<int64_t>(channel, 0, x.dim(2) - 1);
  return only_filters(convolution, channels);
}

}  // namespace

bool is_plain_convolution(const ir::Graph& graph, const ir::Node& node) {
  return ir::primitive_of(node) == kConv2d && node.attributes.integer("groups", 1) == 1 &&
         has_constant_parameters(graph, node);
}

bool is_plain_depthwise(const ir::Graph& graph, const ir::Node& node) {
  return ir::primitive_of(node) == kDepthwiseConv2d && has_constant_parameters(graph, node) &&
         graph[node.inputs[0]].dim(3) == graph[node.outputs[0]].dim(3);
}

bool is_channelwise(const ir::Graph& graph, const ir::Node& node) {
  const std::optional<ir::Primitive> primitive = ir::primitive_of(node);
  if (!primitive || !has_constant_parameters(graph, node)) return false;
  const ir::Tensor &x = graph[node.inputs[0]], &result = graph[node.outputs[0]];
  if (x.rank() == 0 || result.rank() == 0 || x.dim(-1) != result.dim(-1)) return false;
  return ir::is_elementwise(*primitive) || is_plain_depthwise(graph, node) || primitive == kMaxPool ||
         primitive == kAveragePool || primitive == kReduce || primitive == kReshape || primitive == kPad ||
         primitive == kResize;
}

ir::Node with_channels(Builder& builder, const ir::Node& node, Value x, const Ints& channels) {
  const ir::Primitive primitive = *ir::primitive_of(node);
  ir::Node copy = node;
  copy.inputs[0] = x.id;
  for (size_t i = 1; i < node.inputs.size() && primitive != kTable && primitive != kPad; ++i) {
    if (!node.has_input(i)) continue;
    const Value parameter = builder.value(node.inputs[i]);
    const int axis = primitive == kConv2d ? 0 : -1;
    if (parameter.dim(axis) > 1 || primitive <= kDepthwiseConv2d)
      copy.inputs[i] = pick(parameter, axis, channels).id;
  }
  if (ir::OutputStage stage = ir::OutputStage::of(node); stage.scales.size() > 1) {
    const std::vector<ir::Scale> all = std::exchange(stage.scales, {});
    for (int64_t channel : channels) stage.scales.push_back(all[channel]);
    stage.store(copy.attributes);
  }
  ir::Tensor result = builder.graph[node.outputs[0]];
  result.type.shape->back() = std::ssize(channels);
  result.name += fmt::format("#{}", builder.graph.tensors.size());
  copy.outputs = {builder.add(std::move(result)).id};
  return copy;
}

Rules channel_rules() { return {{{kSlice}, slice_into_filters}, {{kGather}, gather_into_filters}}; }

}  // namespace carina::passes::rewrite
