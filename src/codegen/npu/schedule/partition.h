#pragma once

#include "codegen/npu/schedule/cascade.h"
#include "codegen/npu/schedule/layer_costs.h"

// Cuts the layers into cascades, by dynamic programming over the places to cut.
namespace carina::npu {

struct Partition {
  std::vector<Cascade> cascades;
  // Estimates.
  ir::Ints cascade_bytes;
  int64_t sram_bytes = 0, cycles = 0;
};

// Stages no constants.
Partition smallest_partition(const Network& network, const Placement& placement);

// None if nothing fits the budget.
std::optional<Partition> fastest_partition(const Network& network, const Placement& placement,
                                           LayerCosts& costs, int64_t sram_budget, bool may_stage = true);

}  // namespace carina::npu
