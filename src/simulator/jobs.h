#pragma once

#include "simulator/footprint.h"

// The order in which an operation works: OFM blocks depth first, then across, then down; and in each block
// one job for each step through the input channels.
namespace carina::sim {

int64_t block_count(const KernelOp& op);

Box block_box(const KernelOp& op, int64_t index);

// Where a box of the result lies in the stored OFM, after mirroring and transposition.
Box stored_box(const KernelOp& op, const Box& box);

// What a box of the result reads: of an elementwise operand, of a resize's input, and of the IFM for the taps
// in the rows and columns of `taps` and its channels.
Box broadcast_input(const Box& box, Extent input);
Box resize_input(const KernelOp& op, const Box& box);
Box window_input(const KernelOp& op, const Box& box, const Box& taps);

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
