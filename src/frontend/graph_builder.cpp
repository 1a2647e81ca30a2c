#include "frontend/graph_builder.h"

#include "ir/dim_algebra.h"
#include "ir/edit.h"
#include "ir/text_syntax.h"
#include "support/error.h"

namespace carina {

ir::Tensor& GraphBuilder::at(Tensor tensor) {
  if (tensor.id < 0 || tensor.id >= std::ssize(graph_.tensors))
    usage_error("the tensor is not one of graph \"{}\"", graph_.name);
  return graph_[tensor.id];
}

Tensor GraphBuilder::Data(std::string name, const TensorDesc& desc, InputKind kind) {
  for (const ir::TensorId id : graph_.inputs) {
    if (graph_[id].name == name) usage_error("there is already an input \"{}\"", name);
  }
  const Tensor input{graph_.add({.name = std::move(name)})};
  Describe(input, desc);
  graph_.inputs.push_back(input.id);
  SetInputKind(input, kind);
  return input;
}

Tensor GraphBuilder::Const(ir::Tensor value) {
  if (value.name.empty()) value.name = fmt::format("constant{}", graph_.tensors.size());
  if (!value.is_constant() || !value.type.is_static() || std::ssize(*value.data) != value.byte_size()) {
    usage_error("the data of \"{}\" is missing or does not fit {}", value.name, value.type.str());
  }
  return {graph_.add(std::move(value))};
}

Tensor GraphBuilder::Op(std::string_view type, const std::vector<Tensor>& inputs, ir::Attributes attributes) {
  return Op(type, inputs, std::move(attributes), 1)[0];
}

std::vector<Tensor> GraphBuilder::Op(std::string_view type, const std::vector<Tensor>& inputs,
                                     ir::Attributes attributes, int output_count) {
  ir::Node node{.attributes = std::move(attributes)};
  ir::set_operator(node, type);
  node.origin = {.index = static_cast<int>(graph_.nodes.size()), .type = node.op};
  for (const Tensor input : inputs) {
    if (input.id != ir::kNoTensor) at(input);
    node.inputs.push_back(input.id);
  }
  std::vector<Tensor> outputs;
  for (int i = 0; i < output_count; ++i) {
    outputs.push_back({graph_.add({.name = fmt::format("{}_{}:{}", node.op, node.origin.index, i)})});
    node.outputs.push_back(outputs.back().id);
  }
  graph_.nodes.push_back(std::move(node));
  return outputs;
}

void GraphBuilder::Describe(Tensor tensor, const TensorDesc& desc) {
  ir::Tensor& described = at(tensor);
  const size_t rank = desc.shape.size();
  if (described.is_constant()) usage_error("\"{}\" is a constant, and describes itself", described.name);
  if (rank > ir::kMaxRank)
    usage_error("\"{}\" has rank {}, and the limit is {}", described.name, rank, ir::kMaxRank);
  if (desc.layout == ir::Layout::kNHCWB16 || (desc.layout != ir::Layout::kAny && rank != 4)) {
    usage_error("\"{}\" of rank {} cannot be described as {}", described.name, rank, name_of(desc.layout));
  }
  if (const auto& q = desc.quantization;
      q && (q->scales.empty() || q->scales.size() != q->zero_points.size())) {
    usage_error("\"{}\" needs a scale, and a zero point for each scale", described.name);
  }
  ir::Shape shape;
  for (const int64_t size : desc.shape) {
    if (size < -1) usage_error("\"{}\" has the size {}", described.name, size);
    shape.push_back(size == -1 ? ir::unknown_dim() : size);
  }
  described.type = {desc.dtype, std::move(shape), desc.layout};
  described.quantization = desc.quantization;
}

void GraphBuilder::Output(std::string name, Tensor tensor) {
  at(tensor);
  // An input or an earlier output keeps its name.
  if (std::ranges::count(graph_.inputs, tensor.id) + std::ranges::count(graph_.outputs, tensor.id) > 0) {
    const Tensor original = std::exchange(tensor, Op("Identity", {tensor}));
    at(tensor).quantization = at(original).quantization;
  }
  at(tensor).name = std::move(name);
  graph_.outputs.push_back(tensor.id);
}

Tensor GraphBuilder::Find(std::string_view name) const {
  const ir::TensorId id = find_tensor(graph_, name);
  if (id == ir::kNoTensor) usage_error("graph \"{}\" has no tensor \"{}\"", graph_.name, name);
  return {id};
}

void GraphBuilder::SetInputKind(Tensor input, InputKind kind) {
  if (std::ranges::count(graph_.inputs, input.id) == 0) usage_error("\"{}\" is not an input", at(input).name);
  kinds_[input.id] = kind;
}

void GraphBuilder::SetStorageLayout(Tensor input_or_output, ir::Layout layout) {
  const ir::TensorId id = input_or_output.id;
  if (std::ranges::count(graph_.inputs, id) + std::ranges::count(graph_.outputs, id) == 0) {
    usage_error("\"{}\" is neither an input nor an output, so the compiler chooses its layout",
                at(input_or_output).name);
  }
  storage_layouts_[id] = layout;
}

InputKind GraphBuilder::kind_of(ir::TensorId input) const {
  return kinds_.contains(input) ? kinds_.at(input) : InputKind::kPlaceholder;
}

}  // namespace carina
