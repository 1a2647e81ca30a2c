#pragma once

#include "passes/builder.h"

// TFLite's fixed-point routines, as the int32 primitives that every NPU has. "Qn" has n integer bits and
// 31 - n fraction bits. On constants they fold, so tables come from the same code.
namespace carina::passes::tflite {

// The product of a Qm and a Qn, as a Q(m+n).
Value multiply(Value a, Value b, int shift = 31);
Value multiply(Value a, int32_t b);

// x less its zero point, as int32.
Value widen(Value x, int32_t zero_point = 0);

// A whole output stage for an int32.
Value narrow(Value x, ir::OutputStage stage, DType dtype);

Value shift_left(Value x, Operand bits);
// Halves round up.
Value shift_right(Value x, Operand bits, ir::OutputStage stage = {}, DType dtype = DType::kInt32);
// Halves round away from zero.
Value rounding_divide(Value x, Value bits, ir::OutputStage stage = {}, DType dtype = DType::kInt32);

// The left shift that takes a positive x into 2^30 .. 2^31.
Value headroom(Value x);

// 1 / x as a Q2, for a Q0 of at least 1/2. It is at most 2, which `saturating_double` takes to a Q1.
Value reciprocal(Value x);
Value saturating_double(Value x);

// 1 / sqrt(x) = multiplier / 2^(31 + shift), for an integer x.
struct InverseRoot {
  Value multiplier, shift;

  // x / sqrt(...) * 2^exponent
  Value times(Value x, int exponent) const;
};
InverseRoot inverse_root(Value x);

// The logarithm of a Q12 of at least 1, as a Q5.
Value logarithm(Value x);

// Sigmoid and tanh of an int16 that `scale` takes to units of 1 / 12288, as 15-bit fractions.
Value sigmoid16(Value x, ir::Scale scale);
Value tanh16(Value x, ir::Scale scale);

}  // namespace carina::passes::tflite
