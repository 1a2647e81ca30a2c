#include <algorithm>

#include "ir/edit.h"
#include "ir/limits.h"
#include "shape/bounded.h"
#include "shape/fact.h"
#include "shape/infer.h"
#include "shape/profile.h"
#include "support/join.h"

namespace carina::shape {
namespace {

using ir::TensorId;

constexpr Options kForCompiling{.strict = false, .malformed = ErrorKind::kRefused};

bool changes_fixed_size(const std::optional<Shape>& declared, const std::optional<Shape>& given) {
  return declared && given && !std::ranges::equal(*declared, *given, [](const Dim& before, const Dim& after) {
           return !before.is_constant() || before == after;
         });
}

void forget_declared_shapes(ir::Graph& graph) {
  for (ir::Node& node : graph.nodes) {
    for (const TensorId id : node.outputs) {
      if (id != ir::kNoTensor) graph[id].type.shape.reset();
    }
    for (const auto& [name, value] : node.attributes.entries()) {
      if (!std::holds_alternative<std::shared_ptr<const ir::Graph>>(value)) continue;
      auto subgraph = std::make_shared<ir::Graph>(node.attributes.graph(name));
      forget_declared_shapes(*subgraph);
      node.attributes.set(name, std::move(subgraph));
    }
  }
}

// The first condition of the model that these input sizes break, in words; empty if there is none.
std::string broken_condition(ir::Graph model, const Profile& profile) {
  const Result symbolic = infer(model, kForCompiling);
  std::map<std::string, Dim> values;
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    const std::optional<Shape>& shape = model[model.inputs[i]].type.shape;
    for (size_t axis = 0; shape && axis < shape->size(); ++axis)
      values[(*shape)[axis].str()] = profile.inputs[i][axis];
  }
  for (const auto& [condition, origin] : symbolic.conditions) {
    std::set<std::string> used;
    const ir::Condition bound = condition.substitute([&](const std::string& symbol) -> std::optional<Dim> {
      if (!values.contains(symbol)) return {};
      used.insert(fmt::format("{} is {}", symbol, values[symbol].str()));
      return values[symbol];
    });
    if (bound.truth() != false) continue;
    return fmt::format("the condition {}, which {} needs: {}", condition.str(), origin.str(),
                       join(used, ", "));
  }
  return "";
}

bool is_decided_if(const ir::Graph& graph, const ir::Node& node) {
  return node.domain == ir::kOnnxDomain && node.op == "If" && graph[node.inputs[0]].is_constant();
}

// Returns whether there was any. Ifs within the branches are left for the next round.
bool inline_decided_ifs(ir::Graph& graph) {
  if (std::ranges::none_of(graph.nodes, [&](const ir::Node& node) { return is_decided_if(graph, node); }))
    return false;
  for (ir::Node& node : std::exchange(graph.nodes, {})) {
    if (!is_decided_if(graph, node)) {
      graph.nodes.push_back(std::move(node));
      continue;
    }
    const ir::Graph& branch =
        node.attributes.graph(graph[node.inputs[0]].ints()[0] ? "then_branch" : "else_branch");
    const std::vector<TensorId> results =
        append_graph(graph, branch, {node.inputs.begin() + 1, node.inputs.end()});
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] == ir::kNoTensor) continue;
      graph.nodes.push_back(
          {node.domain, "Identity", node.version, {results[i]}, {node.outputs[i]}, {}, node.origin});
    }
  }
  return true;
}

void check_static(const ir::Graph& graph, const Result& result) {
  const auto check = [&](TensorId id, const ir::Origin* producer) {
    if (id == ir::kNoTensor) return;
    const ir::Tensor& tensor = graph[id];
    const auto subject = [&] {
      return fmt::format("{}tensor \"{}\" is {}", producer ? producer->str() + ": " : "", tensor.name,
                         tensor.type.str());
    };
    if (!is_complete(tensor.type) || !tensor.type.is_static()) {
      if (!result.diagnostics.empty()) refuse("{}", result.diagnostics[0].message);
      refuse("{}: its shape depends on the data, and must be known when compiling", subject());
    }
    double bytes = std::max(1, size_of(tensor.dtype()));
    for (const int64_t dim : tensor.dims()) bytes *= static_cast<double>(std::max<int64_t>(dim, 1));
    if (bytes > ir::kMaxTensorBytes)
      refuse("{}, larger than the limit of {} bytes", subject(), ir::kMaxTensorBytes);
  };
  for (const TensorId id : graph.inputs) check(id, nullptr);
  for (const ir::Node& node : graph.nodes) {
    for (const TensorId id : node.inputs) check(id, &node.origin);
    for (const TensorId id : node.outputs) check(id, &node.origin);
  }
}

}  // namespace

void set_input_shapes(ir::Graph& graph, const std::vector<std::optional<Shape>>& shapes) {
  CARINA_ASSERT(shapes.size() == graph.inputs.size());
  bool overridden = false;
  for (size_t i = 0; i < shapes.size(); ++i) {
    overridden |= changes_fixed_size(graph[graph.inputs[i]].type.shape, shapes[i]);
    graph[graph.inputs[i]].type.shape = shapes[i];
  }
  if (overridden) forget_declared_shapes(graph);
}

ir::Graph specialize(ir::Graph graph, const Profile& profile) {
  std::vector<std::optional<Shape>> declared, given;
  for (const TensorId id : graph.inputs) declared.push_back(graph[id].type.shape);
  for (const Ints& dims : profile.inputs) given.emplace_back(Shape(dims.begin(), dims.end()));
  const std::optional<ir::Graph> model = declared != given ? std::optional(graph) : std::nullopt;
  set_input_shapes(graph, given);

  Result result = infer(graph, kForCompiling);
  if (!result.ok() && model) {
    const std::string condition = broken_condition(*model, profile);
    if (!condition.empty()) refuse("the input shape {} breaks {}", profile.str(graph), condition);
    with_context("with the input shape " + profile.str(graph), [&] { result.check(); });
  }
  for (result.check(), fold_values(graph, result); inline_decided_ifs(graph); fold_values(graph, result)) {
    result = infer(graph, kForCompiling);
    result.check();
  }
  remove_dead(graph);
  bound_data_dependent_sizes(graph);
  check_static(graph, result);
  for (ir::Tensor& tensor : graph.tensors) {
    tensor.stored_dims.clear();
    tensor.type.layout = ir::Layout::kAny;
  }
  return graph;
}

}  // namespace carina::shape
