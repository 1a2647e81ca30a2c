#pragma once

#include "passes/expand.h"

namespace carina::passes {

// The numeric operators of ONNX, and ONNX Runtime's common quantised and fused ones.
std::vector<Expansion> onnx_expansions();

}  // namespace carina::passes
