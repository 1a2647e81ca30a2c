#pragma once

#include "codegen/npu/lowering/site.h"

namespace carina::npu {

// The primitive's window, with strides and dilations that have no effect set to 1.
ir::Window simplified_window(const Site& site);

// An operation with a window, over [N,H,W,C] tensors.
void emit_windowed(LayerBuilder& builder, Operation operation, Strided input, const Strided& output);

}  // namespace carina::npu
