#pragma once

#include "simulator/filters.h"
#include "simulator/simulator.h"

namespace carina::sim {

// Runs the commands one after another. The program must have passed check_executable and check_bounds.
// `filters` is by command; where it is null, the weights are decoded from memory.
void execute(const Program& program, std::span<const Filters* const> filters, ByteSpan constants,
             std::span<const Region> regions);

}  // namespace carina::sim
