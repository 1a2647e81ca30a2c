#pragma once

#include "ir/graph.h"

// Rewrites of graphs that come from channels-first frameworks. Nodes that are not primitives are opaque, and
// the graph's inputs, outputs and states keep their layout.
namespace carina::passes {

// Keeps each tensor in the order of axes that its producer or its readers need, so that transpositions
// cancel, and folds those before a dense layer into its weights. Changes no value, and never moves more
// bytes.
void choose_layouts(ir::Graph& graph);

// Moves the transposition of a float input before its quantisation. One CPU kernel then does both in the pass
// that it has to make anyway, where an NPU would move a few channels at a time.
void transpose_while_quantizing(ir::Graph& graph);

// Folds what follows a float convolution and scales or shifts each channel by a constant, such as a batch
// norm or a bias, into its weights. This changes rounding errors. Constants must have been folded.
void fold_affine(ir::Graph& graph);

}  // namespace carina::passes
