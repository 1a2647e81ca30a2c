#pragma once

#include <map>

#include "codegen/npu/schedule/cascade.h"
#include "codegen/npu/schedule/layer_costs.h"

// Cuts the layers into cascades, by dynamic programming over the places to cut.
namespace carina::npu {

struct Partition {
  std::vector<Cascade> cascades;
  // Estimates.
  ir::Ints cascade_bytes;
  int64_t sram_bytes = 0;
};

// The least peak, with as much to spare elsewhere as can be had; or the most to spare under a higher `peak`.
// Stages no constants.
Partition smallest_partition(const Network& network, const Placement& placement, int64_t peak = 0);

struct Budget {
  int64_t bytes = 0;
  std::map<int, int64_t> wishes;  // for some layers: less, to be kept to if that is possible at all
  bool may_stage = true;
};

// None if nothing fits the budget.
std::optional<Partition> fastest_partition(const Network& network, const Placement& placement,
                                           LayerCosts& costs, const Budget& budget);

}  // namespace carina::npu
