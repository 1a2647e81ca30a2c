#pragma once

#include "ir/graph.h"

// Rewrites that change no result. A node that is not a primitive is opaque: it stays, and its operands and
// results keep their name, shape, type and quantisation. So do the graph's inputs, outputs and states.
namespace carina::passes {

// Applies the rules of passes/rewrite until none fits, and removes what is then dead.
void simplify(ir::Graph& graph);

// Removes the primitives that nothing needs, and the tensors that nothing names. This renumbers tensors.
void remove_dead_code(ir::Graph& graph);

}  // namespace carina::passes
