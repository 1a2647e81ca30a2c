#pragma once

#include <array>
#include <string>

#include "codegen/npu/operation.h"
#include "isa/accelerator.h"

// An operation's input and output stages in the terms of the NPU's registers.
namespace carina::npu {

struct ScaleRegister {
  uint32_t multiplier = 1;
  int shift = 0;
  int double_round = 0;  // U85: the left shift that double rounding is to assume
};

struct Arithmetic {
  std::array<ScaleRegister, 2> inputs;  // in the order of Operation::inputs
  // U55 and U65 sums: the one input with a 32-bit scale, if any. Otherwise both have 16-bit multipliers.
  std::optional<int> finely_scaled;
  ScaleRegister output;
  ir::Rounding rounding = ir::Rounding::kDouble;
  bool wide_accumulators = false;

  // The type in which the zero point and the clamp are read, and the type that is stored.
  ir::DType clamp_type = ir::DType::kInt8, stored_type = ir::DType::kInt8;
  int zero_point = 0, min = 0, max = 0;

  std::optional<std::string> why_inexact;  // then the rest means nothing
};

Arithmetic arithmetic_of(const isa::Accelerator& npu, const Operation& operation);

// 40 bits, or 48 on the U85.
bool has_wide_accumulators(const isa::Accelerator& npu, const Operation& operation);

// The same scale with a multiplier below 2^bits, if there is one that gives the same results.
std::optional<ir::Scale> narrowed(ir::Scale scale, ir::Rounding rounding, int bits);

// The largest sum of the weights' magnitudes in one filter.
int64_t largest_filter_sum(const Filters& filters);

}  // namespace carina::npu
