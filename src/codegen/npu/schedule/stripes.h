#pragma once

#include <map>

#include "codegen/npu/schedule/cascade.h"

// The exact commands of a cascade, and the memory that they need.
namespace carina::npu {

struct Stripe {
  int layer = 0, step = 0;
  Interval units;
};

struct RollingBuffer {
  int rows = 0;
  bool carried = true;  // it holds rows from one step to the next
};

struct Stripes {
  bool upwards = false;         // from the last row to the first
  std::vector<Stripe> stripes;  // in order; units count in the direction of travel
  std::map<BufferId, RollingBuffer> rolling;

  // The output rows of one stripe, counted from the top.
  Interval output_rows(const Network& network, const Stripe& stripe) const;
};

Stripes make_stripes(const Network& network, Interval layers, int step_units, bool upwards);

// By how many bytes the heir must start ahead of the donor, against the direction of travel, so that no
// command writes to a byte that it or a later one reads.
int64_t takeover_lead(const Network& network, const Placement& placement, const Stripes& stripes,
                      BufferId donor, BufferId heir);

}  // namespace carina::npu
