#pragma once

#include "codegen/cpu/options.h"
#include "ir/graph.h"

namespace carina::cpu {

// A package that runs a graph of primitives, with static shapes, on the CPU alone. Give it to a
// package::Runner to run it many times. Any tensor may be listed in graph.outputs.
Bytes compile_graph(const ir::Graph& graph, const Options& options);

// The graph's outputs, as constants, for these values of its inputs.
std::vector<ir::Tensor> evaluate(const ir::Graph& graph, std::span<const ir::Tensor> inputs = {});

}  // namespace carina::cpu
