#pragma once

#include "shape/op.h"

namespace carina::shape {

// A window that slides along one axis. Convolutions, pools and frames of a signal all count their steps here.
struct Window {
  Dim size = 1, stride = 1, dilation = 1;
  Dim pad_before = 0, pad_after = 0;
  bool pads_to_same = false;  // pads as much as one result for each stride needs
  bool rounds_up = false;     // a last window may overhang, if it starts before the padding after

  Dim extent() const { return (size - 1) * dilation + 1; }
};

Dim count_windows(Op& op, const Dim& input, const Window& window);

// From ONNX's auto_pad, pads, strides, dilations and ceil_mode.
std::vector<Window> onnx_windows(Op& op, const Shape& sizes);

}  // namespace carina::shape
