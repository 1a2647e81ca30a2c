#pragma once

#include "codegen/npu/schedule/layer_costs.h"

// The choices of format and region that the search starts from.
namespace carina::npu {

// Bricks wherever they pad nothing, and SRAM wherever the buffer may be there.
Placement compact_placement(const Network& network);

// Also pads buffers to bricks where that makes their layers faster.
Placement padded_placement(const Network& network, LayerCosts& costs);

// With dedicated SRAM: moves the buffers above `largest` bytes to external memory, and then others until the
// rest fits.
Placement spilled(const Network& network, Placement placement, int64_t largest, int64_t sram_budget);

}  // namespace carina::npu
