#pragma once

#include "ir/graph.h"

namespace carina::ir {

// Whether a node matters even if nothing reads its results: it has none, or it updates a variable.
bool has_side_effects(const Graph& graph, const Node& node);

// Removes the nodes that no output, state or side effect depends on. Tensor ids stay valid.
void remove_dead_nodes(Graph& graph);

// Removes the tensors that nothing mentions. Returns each old id's new one, or kNoTensor.
std::vector<TensorId> remove_unused_tensors(Graph& graph);

// Both of the above.
std::vector<TensorId> remove_dead(Graph& graph);

// Puts each node after the producers of its inputs, moving none that already is. Refuses a cycle.
void sort_topologically(Graph& graph);

// Refuses ids out of range, and a tensor that is defined twice or read before it is written.
void check_structure(const Graph& graph);

// Appends the nodes of `callee`, reading `arguments` for its inputs, and returns what stands for its
// outputs. Its other tensors are copied with `prefix` before their names.
std::vector<TensorId> append_graph(Graph& graph, const Graph& callee, const std::vector<TensorId>& arguments,
                                   std::string_view prefix = {});

// The first tensor of that name, or kNoTensor. Takes linear time.
TensorId find_tensor(const Graph& graph, std::string_view name);

}  // namespace carina::ir
