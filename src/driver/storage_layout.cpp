#include "driver/storage_layout.h"

#include "ir/dim_algebra.h"
#include "ir/edit.h"
#include "ir/text_syntax.h"
#include "support/math.h"

namespace carina::driver {
namespace {

using ir::Ints;
using ir::Layout;
using ir::TensorId;

constexpr int64_t kBrickDepth = 16;

// Appends ONNX operators that only move a tensor's elements.
class Chain {
 public:
  Chain(ir::Graph& graph, TensorId first) : graph_(graph), last_(first), like_(graph[first]) {}

  TensorId last() const { return last_; }

  void to_nhwc(Layout from, int64_t channels) {
    if (from == Layout::kNCHW) transpose({0, 2, 3, 1});
    if (from != Layout::kNHCWB16) return;
    transpose({0, 1, 3, 2, 4});
    apply("Reshape", {{0, 0, 0, -1}});
    apply("Slice", {{0}, {channels}, {3}});
  }

  void from_nhwc(Layout to, int64_t channels) {
    if (to == Layout::kNCHW) transpose({0, 3, 1, 2});
    if (to != Layout::kNHCWB16) return;
    apply("Pad", {{0, 0, 0, 0, 0, 0, 0, round_up(channels, kBrickDepth) - channels}});
    apply("Reshape", {{0, 0, 0, -1, kBrickDepth}});
    transpose({0, 1, 3, 2, 4});
  }

 private:
  void transpose(const Ints& permutation) { apply("Transpose", {}, {{"perm", permutation}}); }

  void apply(std::string_view op, const std::vector<Ints>& operands, ir::Attributes attributes = {}) {
    ir::Node node{.inputs = {last_}, .attributes = std::move(attributes)};
    ir::set_operator(node, op);
    for (const Ints& values : operands)
      node.inputs.push_back(graph_.add(ir::Tensor::of_ints(ir::DType::kInt64, {std::ssize(values)}, values)));
    last_ = graph_.add(
        {fmt::format("{}/{}", like_.name, graph_.tensors.size()), {like_.dtype()}, like_.quantization});
    node.outputs = {last_};
    node.origin = {.type = node.op, .name = like_.name + "/layout"};
    graph_.nodes.push_back(std::move(node));
  }

  ir::Graph& graph_;
  TensorId last_;
  ir::Tensor like_;
};

ir::Shape stored_shape(ir::Shape shape, Layout own, Layout stored) {
  if (own == Layout::kNCHW) std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  if (stored == Layout::kNCHW) std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  if (stored != Layout::kNHCWB16) return shape;
  return {shape[0], shape[1], ir::ceil_div(shape[3], kBrickDepth), shape[2], kBrickDepth};
}

}  // namespace

void store_in_layout(ir::Graph& graph, TensorId id, Layout layout) {
  const ir::Tensor tensor = graph[id];
  const Layout own = tensor.type.layout;
  if (layout == Layout::kAny || layout == own) return;
  if (own == Layout::kAny || !tensor.type.shape) {
    usage_error("\"{}\" is not known to be NCHW or NHWC, so it cannot be stored as {}; describe its layout",
                tensor.name, name_of(layout));
  }
  const ir::Dim channel_dim = (*tensor.type.shape)[own == Layout::kNCHW ? 1 : 3];
  if (layout == Layout::kNHCWB16 && !channel_dim.is_constant()) {
    usage_error("\"{}\" has a dynamic number of channels, so it cannot be stored as NHCWB16", tensor.name);
  }
  const int64_t channels = layout == Layout::kNHCWB16 ? channel_dim.value() : 0;

  const auto input = std::ranges::find(graph.inputs, id);
  const bool is_input = input != graph.inputs.end();
  if (is_input)
    *input = graph.add(
        {tensor.name, {tensor.dtype(), stored_shape(*tensor.type.shape, own, layout)}, tensor.quantization});
  Chain chain(graph, is_input ? *input : id);
  chain.to_nhwc(is_input ? layout : own, channels);
  chain.from_nhwc(is_input ? own : layout, channels);
  graph[id].name += fmt::format("/{}", name_of(own));
  if (is_input) {
    graph.nodes.back().outputs = {id};
    sort_topologically(graph);
  } else {
    graph[chain.last()].name = tensor.name;
    std::ranges::replace(graph.outputs, id, chain.last());
  }
}

}  // namespace carina::driver
