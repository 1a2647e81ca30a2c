#pragma once

#include "simulator/layout.h"

namespace carina::sim {

// Refuses a stream whose result would depend on the NPU's timing or on bytes that hold no value: a missing
// wait, a BLOCKDEP too high, overlapping operands, a read of memory never written. Needs check_bounds first.
void check_hazards(const Program& program, const Layout& layout);

}  // namespace carina::sim
