#pragma once

#include "simulator/simulator.h"

namespace carina::sim {

// The regions in one address space, in which they overlap just as the caller's memory does.
struct Layout {
  struct Area {
    int64_t start = 0, size = 0;
    bool initialised = false;

    bool operator==(const Area&) const = default;
  };
  std::vector<Area> areas;  // the eight regions, the internal one, then the caller's further entries
  int64_t end = 0;

  int64_t start_of(int region) const { return areas[region].start; }
  bool operator==(const Layout&) const = default;
};

Layout layout_of(const isa::Accelerator& npu, ByteSpan constants, std::span<const Region> regions);

// Regions that are as large as can be and do not overlap, for as long as the real ones are unknown.
Layout separate_layout(const isa::Accelerator& npu, ByteSpan constants);

// Refuses any access outside a region, and any write to the constants.
void check_bounds(const Program& program, const Layout& layout);

}  // namespace carina::sim
