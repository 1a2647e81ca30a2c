#pragma once

#include "driver/compile.h"

namespace carina::driver {

// One profile after the passes from graph to graph.
struct LoweredGraph {
  ir::Graph graph;
  std::vector<CpuOperator> kept;  // for a .tflite: why each operator that is not a primitive stayed
};

// Takes a graph with static shapes to primitives.
LoweredGraph run_passes(const ir::Graph& graph, const std::optional<isa::Target>& target,
                        const CompileOptions& options);

// The passes' Evaluator: the CPU back end.
std::vector<Bytes> evaluate_constants(const ir::Graph& graph);

// Shows the graph to options.print_ir.
void show_ir(const CompileOptions& options, std::string_view pass, const ir::Graph& graph);

}  // namespace carina::driver
