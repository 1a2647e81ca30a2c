#pragma once

#include "codegen/npu/lowering/terms.h"

namespace carina::npu {

// Combines the elements along `axes` by kAdd, kMul, kMax or kMin. The sink has size 1 there.
void reduce(LayerBuilder& builder, Kind kind, const Term& x, const ir::Ints& axes, const Sink& sink);

}  // namespace carina::npu
