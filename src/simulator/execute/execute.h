#pragma once

#include "simulator/parameters.h"
#include "simulator/simulator.h"

namespace carina::sim {

// Runs the commands one after another. The program must have passed check_executable and check_bounds.
// `parameters` is by command; what it lacks is decoded from memory.
void execute(const Program& program, std::span<const Parameters> parameters, ByteSpan constants,
             std::span<const Region> regions);

}  // namespace carina::sim
