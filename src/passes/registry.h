#pragma once

#include "passes/expand.h"

namespace carina::passes {

using Expansions = std::vector<Expansion>;

// The row that applies to a node, if any.
std::optional<Expansion> find_expansion(const ir::Node& node);

// The built-in tables.
Expansions tflite_expansions();

}  // namespace carina::passes
