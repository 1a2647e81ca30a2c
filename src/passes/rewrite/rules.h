#pragma once

#include "passes/rewrite/rewriter.h"

namespace carina::passes::rewrite {

Rules movement_rules();  // merging and cancelling reshapes, transposes, slices and the like
Rules stage_rules();     // padding, clamps and offsets become part of their neighbours
Rules table_rules();     // functions of one 8-bit tensor become tables
Rules channel_rules();   // a convolution computes only the channels that are taken from it

// The value of a constant whose elements are all equal.
std::optional<double> uniform_value(Value x);

// Whether it maps each element of its first operand by itself, in the same way everywhere.
bool is_pointwise(const Match& match);

// A pointwise node's copy on an operand of another shape.
Value apply_pointwise(const Match& match, Value x);

// Whether the window reaches outside the node's first operand.
bool is_padded(const ir::Graph& graph, const ir::Node& node);

}  // namespace carina::passes::rewrite
