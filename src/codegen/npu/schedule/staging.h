#pragma once

#include "codegen/npu/schedule/footprint.h"
#include "codegen/npu/schedule/layer_costs.h"

namespace carina::npu {

// Decides which of a cascade's constants go through `room` bytes of SRAM, and estimates its cycles.
class Stager {
 public:
  Stager(const Network& network, const Placement& placement, LayerCosts& costs, bool may_stage)
      : network_(network),
        placement_(placement),
        costs_(costs),
        may_stage_(may_stage && network.stages_constants()) {}

  int64_t whole(Cascade& cascade, int64_t room);
  int64_t striped(Cascade& cascade, const Footprint& footprint, int64_t room);

  // The room that all of these layers' constants need.
  int64_t wanted_room(Interval layers) const;

 private:
  int64_t constant_bytes(int layer) const;
  int64_t sliced_cycles(const Cascade& cascade, int depth, int64_t slice_bytes, bool overlaps);

  const Network& network_;
  const Placement& placement_;
  LayerCosts& costs_;
  bool may_stage_;
};

}  // namespace carina::npu
