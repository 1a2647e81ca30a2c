#pragma once

#include "simulator/program.h"

// The rules for single commands, which hold wherever the regions lie.
namespace carina::sim {

// Refuses what the simulator cannot execute at all, or not within `max_work`.
void check_executable(const Program& program, int64_t max_work);

// Refuses what breaks the NPU's limits: sizes, types, alignment, blocks and chains.
void check_limits(const Program& program);

// `largest_sum` is that of one channel's absolute weights.
void check_weight_sum(const KernelOp& op, int64_t largest_sum);

}  // namespace carina::sim
