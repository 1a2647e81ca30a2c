#pragma once

#include "codegen/npu/layer.h"

namespace carina::npu {

// The U55 and U65 read 32-bit scalars from memory. Where one operator has many, as a softmax does, one layer
// brings them all to SRAM, in place of one transfer for each.
void gather_scalars(LayerGraph& graph);

}  // namespace carina::npu
