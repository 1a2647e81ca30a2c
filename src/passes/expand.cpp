#include "passes/expand.h"

#include <algorithm>

#include "passes/expander.h"
#include "passes/registry.h"
#include "shape/infer.h"

namespace carina::passes {
namespace {

// Far above real use: these stop endless recursion and unrolling.
constexpr int kMaxDepth = 64;
constexpr size_t kMaxNodes = 1'000'000;

bool is_tflite(const ir::Node& node) {
  return node.domain == ir::kTfliteDomain || node.domain == ir::kTfliteCustomDomain;
}

bool uses_resource_variables(const ir::Node& node) {
  return node.domain == ir::kTfliteDomain && (node.op == "VAR_HANDLE" || node.op == "READ_VARIABLE" ||
                                              node.op == "ASSIGN_VARIABLE" || node.op == "CALL_ONCE");
}

bool is_custom(const ir::Node& node) {
  return node.domain != ir::kTfliteDomain && node.domain != ir::kOnnxDomain;
}

void expect_static_shape(const ir::Tensor& tensor) {
  if (tensor.dtype() == DType::kResource) return;
  if (!tensor.type.is_static()) unsupported("the shape of \"{}\" depends on data", tensor.name);
  if (ir::size_of(tensor.dtype()) == 0 || tensor.dtype() == DType::kComplex64 ||
      tensor.dtype() == DType::kComplex128) {
    unsupported("tensors of type {} are not supported", ir::name_of(tensor.dtype()));
  }
}

// Shapes that vary from one iteration of a loop to the next are known once the loop's counter is.
ir::Graph inferred_for(ir::Graph graph, const Values& inputs) {
  const auto is_known = [](const ir::Tensor& tensor) {
    return tensor.type.is_static() || tensor.dtype() == DType::kResource;
  };
  if (std::ranges::all_of(graph.tensors, is_known)) return graph;
  for (ir::Tensor& tensor : graph.tensors) {
    if (!is_known(tensor)) tensor.type.shape.reset();
  }
  const std::vector<ir::TensorId> parameters = std::exchange(graph.inputs, {});
  for (size_t i = 0; i < inputs.size(); ++i) {
    ir::Tensor& parameter = graph[parameters[i]];
    if (inputs[i]) {
      parameter.type = inputs[i].tensor().type;
      parameter.data = inputs[i].tensor().data;
    }
    if (!parameter.is_constant()) graph.inputs.push_back(parameters[i]);
  }
  shape::infer(graph, {.warn_unresolved = false, .malformed = ErrorKind::kRefused}).check();
  graph.inputs = parameters;
  return graph;
}

}  // namespace

void throw_unsupported(fmt::string_view format, fmt::format_args args) {
  throw Unsupported(fmt::vformat(format, args));
}

Expander::Expander(ir::Graph& graph, const ExpandOptions& options)
    : options(options),
      builder(graph),
      variables(builder),
      graph_(graph),
      keep_(options.keep),
      outputs_(graph.outputs.begin(), graph.outputs.end()) {
  for (const ir::State& state : graph.states) outputs_.insert(state.written);
  // An interpreter that runs one operator on resource variables must run them all.
  const auto is_kept = [&](const ir::Node& node) { return uses_resource_variables(node) && stays(node); };
  if (std::ranges::any_of(graph.nodes, is_kept)) {
    for (const ir::Node& node : graph.nodes) {
      if (uses_resource_variables(node)) keep_.insert(node.origin.index);
    }
  }
}

std::vector<KeptOperator> Expander::run() {
  for (const ir::Node& node : std::exchange(graph_.nodes, {})) {
    builder.origin = node.origin;
    if (builder.origin.type.empty()) builder.origin.type = node.op;
    with_context(builder.origin.str(), [&] { expand_or_keep(node); });
  }
  variables.finish();
  return std::move(kept_);
}

bool Expander::stays(const ir::Node& node) const {
  return node.domain == ir::kPrimitiveDomain ||
         (is_tflite(node) && (options.keep_tflite || keep_.contains(node.origin.index)));
}

void Expander::expand_or_keep(const ir::Node& node) {
  const size_t first_node = graph_.nodes.size(), first_kept = kept_.size();
  try {
    depth_ = 0;
    expand(node);
  } catch (const Unsupported& reason) {
    if (!options.keep_unsupported) throw;
    graph_.nodes.resize(first_node);
    kept_.resize(first_kept);
    graph_.nodes.push_back(node);
    kept_.push_back({node.origin, reason.what()});
  }
}

void Expander::expand(const ir::Node& node) {
  if (graph_.nodes.size() > kMaxNodes) refuse("the model expands to more than {} primitives", kMaxNodes);
  if (stays(node)) return graph_.nodes.push_back(node);
  const std::optional<Expansion> expansion = find_expansion(node);
  if (!expansion) {
    if (!is_custom(node)) unsupported("{} is not supported", node.op);
    kept_.push_back({node.origin, "a custom operator"});
    return graph_.nodes.push_back(node);
  }
  for (ir::TensorId id : node.inputs) {
    if (id != ir::kNoTensor) expect_static_shape(graph_[id]);
  }
  if (++depth_ > kMaxDepth) refuse("operators are nested more than {} deep", kMaxDepth);
  const size_t first_node = graph_.nodes.size();
  const Results results = expansion->expand(Op(*this, node));
  bind_results(node, results.values, first_node);
  --depth_;
}

void Expander::bind_results(const ir::Node& node, const Values& results, size_t first_node) {
  Values fitted;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const ir::TensorId target = node.outputs[i];
    if (target == ir::kNoTensor || graph_[target].dtype() == DType::kResource) {
      fitted.emplace_back();
      continue;
    }
    if (i >= results.size() || !results[i]) unsupported("result {} is not supported", i);
    // Where inference could not tell, the expansion decides.
    ir::TensorType& type = graph_[target].type;
    if (!type.is_static()) type.shape = results[i].tensor().type.shape;
    if (type.dtype == DType::kUnknown) type.dtype = results[i].dtype();
    if (results[i].dtype() != type.dtype) {
      unsupported("a result of type {} is not supported here", ir::name_of(type.dtype));
    }
    fitted.push_back(reshape(results[i], graph_[target].dims()));
  }

  // A result that a new node computes simply becomes the operator's own tensor.
  const std::span added = std::span(graph_.nodes).subspan(first_node);
  std::map<ir::TensorId, ir::TensorId> renamed;
  for (const ir::Node& other : added) {
    for (ir::TensorId id : other.outputs) renamed[id] = id;
  }
  std::vector<size_t> copied;
  for (size_t i = 0; i < fitted.size(); ++i) {
    if (!fitted[i]) continue;
    const auto entry = renamed.find(fitted[i].id);
    if (entry != renamed.end() && entry->second == entry->first && !variables.holds(entry->first)) {
      entry->second = node.outputs[i];
      graph_[node.outputs[i]].data = nullptr;
    } else {
      copied.push_back(i);
    }
  }
  const auto rename = [&](ir::TensorId& id) {
    if (const auto entry = renamed.find(id); entry != renamed.end()) id = entry->second;
  };
  for (ir::Node& other : added) {
    std::ranges::for_each(other.inputs, rename);
    std::ranges::for_each(other.outputs, rename);
  }
  for (size_t i : copied) {
    rename(fitted[i].id);
    bind(node.outputs[i], fitted[i]);
  }
}

void Expander::bind(ir::TensorId target, Value value) {
  const bool is_constant = value.is_constant() && !outputs_.contains(target);
  graph_[target].data = is_constant ? value.tensor().data : nullptr;
  if (!is_constant) {
    graph_.nodes.push_back(ir::make_node(ir::Primitive::kReshape, {value.id}, {target}, {}, builder.origin));
  }
}

Op::Op(Expander& expander, const ir::Node& node)
    : node(node), attributes(node.attributes), builder(expander.builder), expander(expander) {}

Value Op::optional_input(size_t index) const {
  if (!node.has_input(index)) return {};
  const ir::Tensor& tensor = builder.graph[node.inputs[index]];
  if (!tensor.is_variable) return builder.value(node.inputs[index]);
  return expander.variables.read(node.inputs[index], ir::Tensor(tensor));
}

Value Op::input(size_t index) const {
  if (!node.has_input(index)) refuse("operand {} is missing", index);
  return optional_input(index);
}

Values Op::inputs() const {
  Values values;
  for (size_t i = 0; i < node.inputs.size(); ++i) values.push_back(optional_input(i));
  return values;
}

std::optional<ir::Tensor> Op::try_constant(Value value) const {
  if (value.is_constant()) return value.tensor();
  std::optional<Bytes> bytes = evaluate_tensor(builder.graph, value.id, expander.options.evaluate);
  if (!bytes) return std::nullopt;
  ir::Tensor tensor = value.tensor();
  tensor.data = std::make_shared<const Bytes>(std::move(*bytes));
  return tensor;
}

ir::Tensor Op::constant(size_t index) const {
  std::optional<ir::Tensor> tensor = try_constant(input(index));
  if (!tensor) unsupported("operand {} (\"{}\") must be a constant", index, input(index).tensor().name);
  return std::move(*tensor);
}

ir::Tensor Op::output(size_t index) const {
  if (index >= node.outputs.size() || node.outputs[index] == ir::kNoTensor)
    refuse("result {} is missing", index);
  const ir::Tensor& tensor = builder.graph[node.outputs[index]];
  expect_static_shape(tensor);
  return tensor;
}

void Op::update(size_t index, Value value) const {
  const ir::Tensor like = input(index).tensor();
  expander.variables.assign(node.inputs[index], reshape(value, like.dims()));
}

Values Op::call(std::string_view domain, std::string_view op, const Values& inputs,
                const std::vector<ir::Tensor>& results, ir::Attributes attributes, int version) const {
  ir::Node callee{std::string(domain),   std::string(op), version, {}, {},
                  std::move(attributes), builder.origin};
  for (Value input : inputs) callee.inputs.push_back(input.id);
  Values outputs;
  for (const ir::Tensor& result : results) {
    outputs.push_back(builder.add({.type = result.type, .quantization = result.quantization}));
    callee.outputs.push_back(outputs.back().id);
  }
  expander.expand(callee);
  return outputs;
}

Values Op::inline_graph(const ir::Graph& subgraph, const Values& inputs) const {
  if (inputs.size() != subgraph.inputs.size()) {
    refuse("the subgraph takes {} inputs, not {}", subgraph.inputs.size(), inputs.size());
  }
  const ir::Graph graph = node.domain == ir::kTfliteDomain ? inferred_for(subgraph, inputs) : subgraph;
  std::vector<ir::TensorId> ids;
  for (ir::Tensor tensor : graph.tensors) {
    tensor.name += fmt::format("#{}", builder.graph.tensors.size());
    ids.push_back(builder.add(std::move(tensor)).id);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    ir::TensorId& id = ids[graph.inputs[i]];
    if (!inputs[i] || inputs[i].dtype() == DType::kResource) {
      id = inputs[i].id;
    } else {
      builder.graph[id].type = inputs[i].tensor().type;
      expander.bind(id, inputs[i]);
    }
  }
  const auto translate = [&](ir::TensorId& id) { id = id == ir::kNoTensor ? id : ids[id]; };
  for (ir::Node inner : graph.nodes) {
    std::ranges::for_each(inner.inputs, translate);
    std::ranges::for_each(inner.outputs, translate);
    inner.origin = builder.origin;
    expander.expand(inner);
  }
  Values outputs;
  for (ir::TensorId id : graph.outputs) outputs.push_back(builder.value(ids[id]));
  return outputs;
}

std::vector<KeptOperator> expand(ir::Graph& graph, const ExpandOptions& options) {
  return Expander(graph, options).run();
}

}  // namespace carina::passes
