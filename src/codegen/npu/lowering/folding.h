#pragma once

#include "codegen/npu/lowering/window.h"

namespace carina::npu {

// Adds the ways to run a convolution with few channels that move columns into the channels, so that more of
// the MAC array has work. They refer to `work`.
void add_folded_ways(LayerBuilder& builder, const Windowed& work, std::vector<LayerBuilder::Way>& ways);

}  // namespace carina::npu
