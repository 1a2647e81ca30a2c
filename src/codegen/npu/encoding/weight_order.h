#pragma once

#include "codegen/npu/command.h"
#include "isa/accelerator.h"

namespace carina::npu {

// The weights of output channels first .. first + count - 1 in the order in which the NPU takes them, with
// padding: one list for each core or standard decoder, or one for the fast decoder.
std::vector<std::vector<int16_t>> order_weights(const isa::Accelerator& npu, const Operation& operation,
                                                const WeightOrder& order, int first, int count);

}  // namespace carina::npu
