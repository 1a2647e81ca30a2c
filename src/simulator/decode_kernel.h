#pragma once

#include "simulator/program.h"
#include "simulator/registers.h"

namespace carina::sim {

// What CONV, DEPTHWISE, POOL, ELEMENTWISE or RESIZE does with these registers.
KernelOp decode_kernel(const Registers& registers, isa::Instruction instruction);

}  // namespace carina::sim
