#pragma once

#include "passes/fold.h"

// Rewrites that change no result. A node that is not a primitive is opaque: it stays, and its operands and
// results keep their name, shape, type and quantisation. So do the graph's inputs, outputs and states.
namespace carina::passes {

// Applies the rules of passes/rewrite until none fits, and removes what is then dead. This renumbers tensors.
// With `evaluate`, float arithmetic between two 8-bit tensors can become a table too.
void simplify(ir::Graph& graph, const Evaluator& evaluate = {});

// Lets the weights of convolutions absorb channel shuffles and constant gathers. `simplify` starts with this,
// but a shuffle is easiest to recognise before anything has moved its transposes.
void absorb_shuffles(ir::Graph& graph);

}  // namespace carina::passes
