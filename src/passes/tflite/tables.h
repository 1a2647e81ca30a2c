#pragma once

#include "passes/registry.h"

// TFLite's operators as primitives. Integer results are those of TFLite Micro's reference kernels, and of
// TensorFlow Lite's for what it lacks. That extends to whether a scale is worked out in float or in double.
namespace carina::passes::tflite {

struct Row {
  const char* op;
  Results (*expand)(const Op&);
  const char* note;
};

using Rows = std::vector<Row>;

Rows activation_rows();
Rows arithmetic_rows();
Rows control_rows();
Rows linear_rows();
Rows movement_rows();
Rows recurrent_rows();
Rows reduction_rows();
Rows selection_rows();
Rows softmax_rows();

// a * b / c for an operand of this type. TFLite Micro works in double; uint8 is TensorFlow Lite's, in float.
inline double factor(DType dtype, float a, float b, float c) {
  return dtype == DType::kUInt8 ? a * b / c : double{a} * b / c;
}

// The notes that most rows have.
inline constexpr const char* kAnyType = "any type";
inline constexpr const char* kFloatOnly = "float";
inline constexpr const char* kQuantized = "float; quantised int8, uint8, int16";
inline constexpr const char* kNumeric = "float, integers; quantised int8, uint8, int16";

}  // namespace carina::passes::tflite
