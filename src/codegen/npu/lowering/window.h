#pragma once

#include "codegen/npu/lowering/terms.h"

// Operations with a window, of any size, stride, dilation and padding.
namespace carina::npu {

// One such operation over [N,H,W,C] tensors.
struct Windowed {
  Operation operation;
  Strided input, output;

  ir::WindowAxis& window(int axis) { return axis == 1 ? operation.window.y : operation.window.x; }
  const ir::WindowAxis& window(int axis) const { return axis == 1 ? operation.window.y : operation.window.x; }
  // How far the last window along axis 1 or 2 reaches past the input.
  int64_t overhang(int axis) const;
  bool is_padded(int axis) const { return window(axis).pad > 0 || overhang(axis) > 0; }
  // What makes outputs first .. first + count - 1 along an axis.
  Windowed part(int axis, int64_t first, int64_t count) const;
};

// Picks the cheapest exact way.
void emit_windowed(LayerBuilder& builder, Operation operation, const Strided& input, const Strided& output);

// The operation as it is, for each item of the batch.
void emit_plainly(LayerBuilder& builder, const Windowed& work);

// With the input's padding along an axis written to memory.
Windowed with_stored_padding(LayerBuilder& builder, Windowed work, int axis);

// Sums over windows, where padding counts as 0, into a sink of any type.
void sum_windows(LayerBuilder& builder, const Term& x, const ir::Window& window, const Sink& sink);

// A convolution by these filters, whose size gives the window's. Missing biases are 0, and missing scales
// are the sink's.
Operation with_filters(Kind kind, const Term& input, Filters filters, const Sink& sink);

}  // namespace carina::npu
