#pragma once

#include "simulator/program.h"

// How an operation's blocks use the NPU's buffers.
namespace carina::sim {

// The input channels that one pass over the accumulators takes, if the IFM has as many.
int ifm_depth_step(const isa::Accelerator& npu, const KernelOp& op);

// As allocated in the input buffer.
Extent ifm_block_of(const isa::Accelerator& npu, const KernelOp& op);

// Refuses a block that the NPU cannot work in, or that does not fit its buffers.
void check_block(const isa::Accelerator& npu, const KernelOp& op);

}  // namespace carina::sim
