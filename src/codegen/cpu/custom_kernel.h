#pragma once

#include <Halide.h>

#include "ir/graph.h"

namespace carina::cpu {

// Defines a Func for each of a node's results from one for each operand; an absent operand's is undefined.
// Shapes are static. A Func's first variable is the tensor's last axis, as is usual in Halide, and a scalar
// has none. Reading beyond an operand gives its nearest element. Booleans are uint8, and 16-bit floats their
// bits. The Funcs may be scheduled; whatever they store has to have a constant size, and goes on the stack.
using CustomKernel = std::function<std::vector<Halide::Func>(const ir::Graph& graph, const ir::Node& node,
                                                             const std::vector<Halide::Func>& inputs)>;

void register_kernel(std::string domain, std::string op, CustomKernel kernel);

}  // namespace carina::cpu
