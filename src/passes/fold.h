#pragma once

#include <functional>

#include "ir/graph.h"

namespace carina::passes {

// Runs a graph of primitives that has no inputs, and gives the bytes of its outputs.
using Evaluator = std::function<std::vector<Bytes>(const ir::Graph&)>;

// Replaces each primitive that depends only on constants by its value. Arithmetic goes to `evaluate` in one
// call, and stays in the graph without one; moving elements never needs it.
void fold_constants(ir::Graph& graph, const Evaluator& evaluate = {});

// The result of a primitive that only moves the elements of constants; otherwise nothing.
std::optional<Bytes> fold_movement(const ir::Graph& graph, const ir::Node& node);

}  // namespace carina::passes
