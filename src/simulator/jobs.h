#pragma once

#include "simulator/footprint.h"

// The order in which an operation works: OFM blocks depth first, then across, then down; and in each block
// one job for each step through the input channels.
namespace carina::sim {

int64_t block_count(const KernelOp& op);

// What block `index` writes, in the coordinates of the stored OFM.
Box stored_block(const KernelOp& op, int64_t index);

// The two inputs that an output of a resize lies between, and how far it is from the first.
struct Sample {
  int first, second;
  int64_t fraction;
};

Sample sample_of(isa::ResizeMode mode, const ResizeAxis& axis, int64_t output, int size);

struct JobInputs {
  Box ifm, ifm2;
};

// What job `index` reads; empty boxes past the last job.
JobInputs job_inputs(const isa::Accelerator& npu, const KernelOp& op, int64_t index);

}  // namespace carina::sim
