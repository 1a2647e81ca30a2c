#pragma once

#include "ir/graph.h"

namespace carina::driver {

// Makes an input or output of a graph with inferred types have `layout` for the caller, by converting it
// within the graph. It keeps its name and position.
void store_in_layout(ir::Graph& graph, ir::TensorId id, ir::Layout layout);

}  // namespace carina::driver
