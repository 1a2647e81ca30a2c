#include "passes/fold.h"

#include <algorithm>

#include "ir/primitives.h"
#include "support/error.h"

namespace carina::passes {
namespace {

using ir::TensorId;

// The values of `wanted`, which `nodes` compute from constants.
std::vector<Bytes> evaluate_nodes(const ir::Graph& graph, std::vector<ir::Node> nodes,
                                  const std::vector<TensorId>& wanted, const Evaluator& evaluate) {
  ir::Graph part{.name = "constants", .nodes = std::move(nodes), .outputs = wanted};
  std::map<TensorId, TensorId> ids = {{ir::kNoTensor, ir::kNoTensor}};
  const auto import = [&](std::vector<TensorId>& list) {
    for (TensorId& id : list) {
      const auto [entry, is_new] = ids.try_emplace(id);
      if (is_new) entry->second = part.add(graph[id]);
      id = entry->second;
    }
  };
  for (ir::Node& node : part.nodes) {
    import(node.inputs);
    import(node.outputs);
  }
  import(part.outputs);
  std::vector<Bytes> values = evaluate(part);
  CARINA_ASSERT(values.size() == wanted.size());
  return values;
}

void set_value(ir::Tensor& tensor, Bytes bytes) {
  CARINA_ASSERT(std::ssize(bytes) == tensor.byte_size());
  tensor.data = std::make_shared<const Bytes>(std::move(bytes));
}

// What escapes must be written by a node, so its constant is copied.
void copy_escaping_constants(ir::Graph& graph, const std::vector<ir::Node>& folded) {
  const ir::Uses uses(graph);
  for (const ir::Node& node : folded) {
    const TensorId id = node.outputs[0];
    if (!uses.escapes[id]) continue;
    ir::Tensor value = graph[id];
    value.name += "#value";
    graph[id].data = nullptr;
    const TensorId source = graph.add(std::move(value));
    for (int reader : uses.consumers[id]) std::ranges::replace(graph.nodes[reader].inputs, id, source);
    graph.nodes.push_back(ir::make_node(ir::Primitive::kReshape, {source}, {id}, {}, node.origin));
  }
}

}  // namespace

void fold_constants(ir::Graph& graph, const Evaluator& evaluate) {
  std::vector<bool> is_pending(graph.tensors.size());
  std::vector<ir::Node> kept, folded, pending;
  const auto is_known = [&](TensorId id) {
    return id == ir::kNoTensor || is_pending[id] || graph[id].is_constant();
  };
  for (ir::Node& node : graph.nodes) {
    if (!ir::primitive_of(node) || !std::ranges::all_of(node.inputs, is_known)) {
      kept.push_back(std::move(node));
    } else if (std::optional<Bytes> value = fold_directly(graph, node)) {
      set_value(graph[node.outputs[0]], std::move(*value));
      folded.push_back(std::move(node));
    } else if (evaluate) {
      is_pending[node.outputs[0]] = true;
      pending.push_back(node);
      folded.push_back(std::move(node));
    } else {
      kept.push_back(std::move(node));
    }
  }
  graph.nodes = std::move(kept);

  const ir::Uses uses(graph);
  std::vector<TensorId> wanted;
  for (const ir::Node& node : pending) {
    const TensorId id = node.outputs[0];
    if (uses.escapes[id] || !uses.consumers[id].empty()) wanted.push_back(id);
  }
  if (!wanted.empty()) {
    std::vector<Bytes> values = evaluate_nodes(graph, std::move(pending), wanted, evaluate);
    for (size_t i = 0; i < wanted.size(); ++i) set_value(graph[wanted[i]], std::move(values[i]));
  }
  copy_escaping_constants(graph, folded);
}

std::optional<Bytes> evaluate_tensor(const ir::Graph& graph, TensorId id, const Evaluator& evaluate) {
  if (graph[id].is_constant()) return *graph[id].data;
  if (!evaluate) return std::nullopt;
  std::vector<ir::Node> needed;
  std::vector<TensorId> missing = {id};
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend() && !missing.empty(); ++node) {
    if (node->outputs.size() != 1 || std::erase(missing, node->outputs[0]) == 0) continue;
    if (!ir::primitive_of(*node)) return std::nullopt;
    needed.push_back(*node);
    for (TensorId input : node->inputs) {
      if (input != ir::kNoTensor && !graph[input].is_constant()) missing.push_back(input);
    }
  }
  if (!missing.empty()) return std::nullopt;
  std::ranges::reverse(needed);
  return std::move(evaluate_nodes(graph, std::move(needed), {id}, evaluate)[0]);
}

}  // namespace carina::passes
