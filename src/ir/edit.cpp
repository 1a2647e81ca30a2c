#include "ir/edit.h"

#include <algorithm>
#include <queue>

#include "support/error.h"

namespace carina::ir {
namespace {

// Calls `visit` on every place where the graph names a tensor.
template <typename AnyGraph, typename Visit>
void for_each_mention(AnyGraph& graph, Visit visit) {
  const auto visit_operands = [&](auto& ids) {
    for (auto& id : ids) {
      if (id != kNoTensor) visit(id);
    }
  };
  for (auto& id : graph.inputs) visit(id);
  for (auto& id : graph.outputs) visit(id);
  for (auto& node : graph.nodes) {
    visit_operands(node.inputs);
    visit_operands(node.outputs);
  }
  for (auto& state : graph.states) {
    visit(state.read);
    visit(state.written);
  }
}

}  // namespace

bool has_side_effects(const Graph& graph, const Node& node) {
  // An interpreter's control flow may assign variables in its subgraphs.
  const auto is_subgraph = [](const auto& entry) {
    return std::holds_alternative<std::shared_ptr<const Graph>>(entry.second);
  };
  return node.outputs.empty() ||
         std::ranges::any_of(node.inputs,
                             [&](TensorId id) { return id != kNoTensor && graph[id].is_variable; }) ||
         (node.domain == kTfliteDomain && std::ranges::any_of(node.attributes.entries(), is_subgraph));
}

void remove_dead_nodes(Graph& graph) {
  std::vector<bool> needed(graph.tensors.size());
  for (const TensorId id : graph.outputs) needed[id] = true;
  for (const State& state : graph.states) needed[state.written] = true;
  const auto is_needed = [&](TensorId id) { return id != kNoTensor && needed[id]; };

  std::vector<Node> live;
  live.reserve(graph.nodes.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!std::ranges::any_of(node->outputs, is_needed) && !has_side_effects(graph, *node)) continue;
    for (const TensorId id : node->inputs) {
      if (id != kNoTensor) needed[id] = true;
    }
    live.push_back(std::move(*node));
  }
  std::ranges::reverse(live);
  graph.nodes = std::move(live);
}

std::vector<TensorId> remove_unused_tensors(Graph& graph) {
  std::vector<TensorId> new_ids(graph.tensors.size(), kNoTensor);
  for_each_mention(graph, [&](TensorId id) { new_ids[id] = id; });
  TensorId count = 0;
  for (TensorId& id : new_ids) {
    if (id == kNoTensor) continue;
    if (id != count) graph[count] = std::move(graph[id]);
    id = count++;
  }
  graph.tensors.resize(count);
  for_each_mention(graph, [&](TensorId& id) { id = new_ids[id]; });
  return new_ids;
}

std::vector<TensorId> remove_dead(Graph& graph) {
  remove_dead_nodes(graph);
  return remove_unused_tensors(graph);
}

void sort_topologically(Graph& graph) {
  const Uses uses(graph);
  std::vector<int> waiting_for(graph.nodes.size());
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    waiting_for[index] = std::ranges::count_if(
        graph.nodes[index].inputs, [&](TensorId id) { return id != kNoTensor && uses.producer[id] >= 0; });
    if (waiting_for[index] == 0) ready.push(index);
  }
  std::vector<int> order;
  while (!ready.empty()) {
    const int index = order.emplace_back(ready.top());
    ready.pop();
    for (const TensorId id : graph.nodes[index].outputs) {
      if (id == kNoTensor || uses.producer[id] != index) continue;
      for (const int consumer : uses.consumers[id]) {
        if (--waiting_for[consumer] == 0) ready.push(consumer);
      }
    }
  }
  if (order.size() != graph.nodes.size()) {
    const auto stuck = std::ranges::find_if(waiting_for, [](int count) { return count > 0; });
    refuse("{} is part of a cycle or follows one", graph.nodes[stuck - waiting_for.begin()].origin.str());
  }
  if (std::ranges::is_sorted(order)) return;
  std::vector<Node> sorted;
  sorted.reserve(order.size());
  for (const int index : order) sorted.push_back(std::move(graph.nodes[index]));
  graph.nodes = std::move(sorted);
}

void check_structure(const Graph& graph) {
  for_each_mention(graph, [&](TensorId id) {
    if (id < 0 || id >= std::ssize(graph.tensors)) {
      refuse("tensor {} is used, but there are only {} tensors", id, graph.tensors.size());
    }
  });
  std::vector<bool> defined;
  for (const Tensor& tensor : graph.tensors) defined.push_back(tensor.is_constant() || tensor.is_variable);
  const auto define = [&](TensorId id) {
    if (defined[id]) refuse("tensor \"{}\" is given a value twice", graph[id].name);
    defined[id] = true;
  };
  for (const TensorId id : graph.inputs) define(id);
  for (const State& state : graph.states) define(state.read);
  for (const Node& node : graph.nodes) {
    for (const TensorId id : node.inputs) {
      // A custom operator's operand may be its working memory.
      if (id == kNoTensor || defined[id] || node.domain == kTfliteCustomDomain) continue;
      refuse("{} reads tensor \"{}\" before anything writes it", node.origin.str(), graph[id].name);
    }
    for (const TensorId id : node.outputs) {
      // Vela lists the variables that an operator updates among its outputs.
      if (id != kNoTensor && !(graph[id].is_variable && node.domain == kTfliteCustomDomain)) define(id);
    }
  }
  for (const TensorId id : graph.outputs) {
    if (!defined[id]) refuse("nothing writes the output \"{}\"", graph[id].name);
  }
}

std::vector<TensorId> append_graph(Graph& graph, const Graph& callee, const std::vector<TensorId>& arguments,
                                   std::string_view prefix) {
  CARINA_ASSERT(arguments.size() == callee.inputs.size() && callee.states.empty());
  std::vector<std::optional<TensorId>> new_ids(callee.tensors.size());
  for (size_t i = 0; i < arguments.size(); ++i) new_ids[callee.inputs[i]] = arguments[i];
  const auto translate = [&](std::vector<TensorId> ids) {
    for (TensorId& id : ids) {
      if (id == kNoTensor) continue;
      if (!new_ids[id]) {
        new_ids[id] = graph.add(callee[id]);
        graph.tensors.back().name.insert(0, prefix);
      }
      id = *new_ids[id];
    }
    return ids;
  };
  for (Node node : callee.nodes) {
    node.inputs = translate(std::move(node.inputs));
    node.outputs = translate(std::move(node.outputs));
    graph.nodes.push_back(std::move(node));
  }
  return translate(callee.outputs);
}

TensorId find_tensor(const Graph& graph, std::string_view name) {
  const auto found = std::ranges::find(graph.tensors, name, &Tensor::name);
  return found == graph.tensors.end() ? kNoTensor : static_cast<TensorId>(found - graph.tensors.begin());
}

}  // namespace carina::ir
