#pragma once

#include "codegen/npu/layer.h"
#include "isa/accelerator.h"

namespace carina::npu {

// On the U85, makes each elementwise layer that alone reads the result of the layer before it a link of that
// layer, so that the result never goes to memory.
void form_chains(LayerGraph& graph, const isa::Accelerator& npu);

}  // namespace carina::npu
