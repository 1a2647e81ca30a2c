#pragma once

#include "passes/onnx/call.h"

namespace carina::passes::onnx {

// The elements of one axis that make up each sample, along a further, last axis. Both are floats.
struct Taps {
  Value index, weight;
};

struct Filter {
  std::optional<double> cubic;  // its coefficient; none: linear
  Value narrowing;              // below 1 it spreads the filter, against aliasing; may be absent
  double least_narrowing = 1;

  Taps taps(Value coordinate) const;
};

// With no weight on what lies outside 0..size-1.
Taps only_inside(Taps taps, int64_t size);

Value resize_operator(const Call& c);

}  // namespace carina::passes::onnx
