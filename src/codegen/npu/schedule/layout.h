#pragma once

#include "codegen/npu/schedule/partition.h"
#include "codegen/npu/schedule/stripes.h"

// From cascades to an address for every buffer.
namespace carina::npu {

struct Storage {
  Region region = Region::kConstants;
  Format format = Format::kNhwc;
  int rows = 0;  // fewer than the buffer's if it rolls
  int64_t offset = 0, bytes = 0;
  Interval cascades;  // during which it is alive
};

struct Layout {
  Placement placement;
  std::vector<Cascade> cascades;
  std::vector<const Stripes*> stripes;      // for each cascade
  std::vector<Storage> storage;             // for each buffer
  int64_t arena_bytes = 0, fast_bytes = 0;  // of the buffers
  int64_t sram_bytes = 0;                   // with the room that the cascades' constants need
  ir::Ints tops;                            // for each layer: the highest end in SRAM of all that is alive
};

class LayoutMaker {
 public:
  LayoutMaker(const Network& network, int host_alignment)
      : network_(network), host_alignment_(host_alignment) {}

  // Packs until the SRAM is down to `goal`, or the effort is spent. The result points into this object.
  Layout make(const Placement& placement, const std::vector<Cascade>& cascades, int64_t goal, int effort);

 private:
  const Stripes& stripes_of(const Cascade& cascade, bool upwards);
  void pack_region(Layout& layout, Region region, int64_t goal, int effort) const;

  const Network& network_;
  int host_alignment_;
  std::map<std::tuple<Interval, int, bool>, Stripes> known_stripes_;
};

}  // namespace carina::npu
