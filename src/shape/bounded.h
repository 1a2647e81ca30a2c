#pragma once

#include "ir/graph.h"

namespace carina::shape {

// Gives each size that depends on data its upper bound, in a graph whose other sizes are known. The operator
// that decides it gets one more result, the size itself, which reaches the caller as an ir::UsedSize.
// Operators after it work on the unused indices too, so only those that keep indices apart are bounded.
void bound_data_dependent_sizes(ir::Graph& graph);

}  // namespace carina::shape
