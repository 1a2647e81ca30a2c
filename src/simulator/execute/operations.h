#pragma once

#include "simulator/execute/machine.h"
#include "simulator/filters.h"

namespace carina::sim {

void run_convolution(Machine& machine, const KernelOp& op, const Filters& filters);
void run_matmul(Machine& machine, const KernelOp& op);
void run_pool(Machine& machine, const KernelOp& op);
void run_resize(Machine& machine, KernelOp op);
void run_elementwise(Machine& machine, const KernelOp& op);

}  // namespace carina::sim
