#pragma once

#include "codegen/npu/operation.h"

namespace carina::npu {

// The U55 and U65 add faster when both operands have 16-bit factors than when one has a 32-bit scale. Gives
// such a form of an 8-bit sum or difference, if there is one with the same result for all 65,536 inputs.
std::optional<Operation> with_whole_factors(const Operation& operation);

}  // namespace carina::npu
