#pragma once

#include "codegen/cpu/kernels/kernel.h"

// The arithmetic of ir/primitives.h on single elements.
namespace carina::cpu {

// IEEE operations on floats, which nothing reorders or fuses; the usual ones on integers.
namespace exact {
Expr add(const Expr& a, const Expr& b);
Expr sub(const Expr& a, const Expr& b);
Expr mul(const Expr& a, const Expr& b);
Expr div(const Expr& a, const Expr& b);
Expr min(const Expr& a, const Expr& b);  // b if either is NaN
Expr max(const Expr& a, const Expr& b);
Expr less(const Expr& a, const Expr& b);
Expr less_equal(const Expr& a, const Expr& b);
Expr equal(const Expr& a, const Expr& b);
}  // namespace exact

// Between a stored element and a number: they differ for 16-bit floats.
Expr decode(const Expr& stored, ir::DType dtype);
Expr encode(const Expr& number, ir::DType dtype);

// The type that holds every value of `dtype` and has at least 32 bits; `wide` asks for 64.
Type arithmetic_type(ir::DType dtype, bool wide = false);

// What is known about a value that is to be scaled. It only opens faster ways to the same result.
struct ScaleHints {
  int magnitude_bits = 31;
  bool ignore_negative = false;  // any result of at most 0 will do for a negative value
};

// As ir::apply, with one scale or one for each `channel`. The result may be wider than the value.
Expr apply_scales(Kernel& kernel, const Expr& value, std::vector<ir::Scale> scales, ir::Rounding rounding,
                  const Expr& channel = {}, ScaleHints hints = {});

// value * multiplier / 2^shift, in 64 bits.
Expr scale_exactly(const Expr& value, const Expr& multiplier, const Expr& shift, ir::Rounding rounding);

// A stored element of a node's operand, after its InputStage.
Expr input_stage(Kernel& kernel, const ir::Node& node, int operand, const Expr& stored, Type type);

// The stored element of a node's result.
Expr output_stage(Kernel& kernel, const ir::Node& node, const Expr& value, const Expr& channel = {},
                  int magnitude_bits = 31);

// The end of the OutputStage: zero point, clamp and narrowing.
Expr saturate(Kernel& kernel, const Expr& scaled, const ir::OutputStage& stage, ir::DType dtype);

// A function of kMath, or a two-argument one of the C library, on float32 or float64.
Expr math_function(const std::string& name, const std::vector<Expr>& arguments);

}  // namespace carina::cpu
