#pragma once

#include "simulator/timing/record.h"

// The NPU as engines that run side by side, with buffers between them:
//
//   command fetch -> control -> DMA read -> DMA write
//                            -> the datapath, which runs the kernels
namespace carina::sim::timing {

Run run_pipeline(const Program& program, const isa::Target& target, const isa::Performance& performance);

}  // namespace carina::sim::timing
