#include "codegen/npu/lowering/window.h"

#include <bit>

#include "support/error.h"

namespace carina::npu {
namespace {

bool overhangs(const ir::WindowAxis& axis, int64_t input_size, int64_t output_size) {
  return axis.pad > 0 || (output_size - 1) * axis.stride + axis.extent() > input_size;
}

// Slightly above 1 / taps, so that rounding half up takes exact halves away from zero.
ir::Scale reciprocal(int64_t taps) {
  const int shift = 30 + static_cast<int>(std::bit_width(static_cast<uint64_t>(taps - 1)));
  return {static_cast<int32_t>((int64_t{1} << shift) / taps + 1), shift};
}

}  // namespace

ir::Window simplified_window(const Site& site) {
  ir::Window window = ir::Window::of(site.node);
  for (const auto& [axis, output_size] :
       {std::pair{&window.y, site.result().dim(1)}, {&window.x, site.result().dim(2)}}) {
    if (output_size == 1) axis->stride = 1;
    if (axis->size == 1) axis->dilation = 1;
  }
  return window;
}

void emit_windowed(LayerBuilder& builder, Operation operation, Strided input, const Strided& output) {
  // Under a single tap, a view steps further than the NPU strides.
  for (const auto& [window, axis] : {std::pair{&operation.window.y, 1}, {&operation.window.x, 2}}) {
    if (window->size == 1 && window->stride > 3 && !overhangs(*window, input.dims[axis], output.dims[axis])) {
      input = input.sliced(axis, 0, output.dims[axis], window->stride);
      window->stride = 1;
    }
  }
  if (input.dims[0] > 1 && operation.window.y == ir::WindowAxis{} && input.dims[1] == output.dims[1] &&
      operation.upscale == Upscale::kNone) {
    const int64_t rows = input.dims[0] * input.dims[1];
    const auto from = input.reshaped({rows, input.dims[2], input.dims[3]});
    const auto to = output.reshaped({rows, output.dims[2], output.dims[3]});
    if (from && to && rows <= 65536) return builder.emit(operation, {*from}, *to);
  }
  for (int64_t item = 0; item < input.dims[0]; ++item)
    builder.emit(operation, {input.at(0, item)}, output.at(0, item));
}

void lower_pool(const Site& site) {
  const bool average = ir::primitive_of(site.node) == ir::Primitive::kAveragePool;
  Operation operation = site.operation(average ? Kind::kAveragePool : Kind::kMaxPool);
  operation.window = simplified_window(site);
  const auto& [y, x] = operation.window;
  const Strided input = site.input(0);
  const int64_t taps = int64_t{y.size} * x.size;
  const bool padded =
      overhangs(y, input.dims[1], site.output.dims[1]) || overhangs(x, input.dims[2], site.output.dims[2]);
  // The reciprocal's error, times the largest sum, has to stay below half a step between averages.
  const bool divides_exactly = taps << (8 * input.element_bytes) <= int64_t{1} << 29;
  if (average && !padded && divides_exactly && operation.output.scale() == ir::Scale{}) {
    operation.kind = Kind::kSumPool;
    operation.output.scales = {reciprocal(taps)};
    operation.output.rounding = ir::Rounding::kHalfUp;
  }
  emit_windowed(site.builder, operation, input, site.output);
}

}  // namespace carina::npu
