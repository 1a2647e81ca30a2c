#include <algorithm>

#include "passes/builder.h"
#include "passes/indexing.h"
#include "support/error.h"
#include "support/math.h"

namespace carina::passes {
namespace {

using enum ir::Primitive;

// Bounds the phases of a transposed convolution, which each become a node.
constexpr int64_t kMaxPhases = 4096;

Value emit_windowed(ir::Primitive primitive, const Values& inputs, const ir::Window& window, const Ints& dims,
                    const Stages& stages, int64_t groups = 1) {
  ir::Attributes attributes = stages.attributes();
  window.store(attributes);
  if (groups != 1) attributes.set("groups", groups);
  const DType dtype = stages.dtype == DType::kUnknown ? inputs[0].dtype() : stages.dtype;
  return inputs[0].builder->emit(primitive, inputs, dtype, dims, std::move(attributes));
}

ir::Window sized_by(Value weights, ir::Window window) {
  window.y.size = static_cast<int>(weights.dim(1));
  window.x.size = static_cast<int>(weights.dim(2));
  return window;
}

Value flat(Value bias) { return bias ? reshape(bias, {-1}) : bias; }

Value swap_last_axes(Value x) {
  Ints permutation = range(0, x.rank());
  std::swap(permutation[x.axis(-1)], permutation[x.axis(-2)]);
  return transpose(x, permutation);
}

// Outputs q * stride + phase of a transposed convolution are an ordinary convolution over q. This is its
// window for some phases, and for each phase the original tap behind each of its own; `axis.size` means none.
struct Phases {
  ir::WindowAxis window;
  std::vector<Ints> taps;
};

Phases phases_of(const ir::WindowAxis& axis, const Ints& phases) {
  const auto for_each_tap = [&](auto&& visit) {
    for (size_t index = 0; index < phases.size(); ++index) {
      for (int64_t tap = 0; tap < axis.size; ++tap) {
        const int64_t distance = phases[index] + axis.pad - tap * axis.dilation;
        if (distance % axis.stride == 0) visit(index, tap, distance / axis.stride);
      }
    }
  };
  int64_t first = 0, last = INT64_MIN;
  for_each_tap([&](size_t, int64_t, int64_t offset) {
    first = std::min(first, offset);
    last = std::max(last, offset);
  });
  const int64_t size = std::max(last, first) - first + 1;
  Phases result{{.pad = static_cast<int>(-first)}, std::vector(phases.size(), Ints(size, axis.size))};
  for_each_tap([&](size_t index, int64_t tap, int64_t offset) { result.taps[index][offset - first] = tap; });
  return result;
}

}  // namespace

Value conv2d(Value x, Value weights, Value bias, ir::Window window, int64_t height, int64_t width,
             const Stages& stages) {
  if (weights.dim(3) == 0) refuse("the weights are empty");
  return emit_windowed(kConv2d, {x, weights, flat(bias)}, sized_by(weights, window),
                       {x.dim(0), height, width, weights.dim(0)}, stages, x.dim(3) / weights.dim(3));
}

Value depthwise_conv2d(Value x, Value weights, Value bias, ir::Window window, int64_t height, int64_t width,
                       const Stages& stages) {
  return emit_windowed(kDepthwiseConv2d, {x, weights, flat(bias)}, sized_by(weights, window),
                       {x.dim(0), height, width, weights.dim(3)}, stages);
}

// The phases along x become channels, and those along y are concatenated along x. Row-major order then is
// already that of the result.
Value transpose_conv2d(Value x, Value weights, Value bias, ir::Window window, int64_t height, int64_t width,
                       const Stages& stages) {
  window = sized_by(weights, window);
  const int64_t y_stride = window.y.stride, x_stride = window.x.stride;
  if (y_stride < 1 || x_stride < 1 || y_stride * x_stride > kMaxPhases)
    refuse("the strides are out of range");
  const int64_t rows = ceil_div(height, y_stride), columns = ceil_div(width, x_stride);
  const Value padded = pad(weights, {0, 0, 0, 0}, {0, 1, 1, 0}, stages.b.zero_point);

  // Groups fix the order of the output channels, so that phases cannot share a convolution.
  const int64_t together = weights.dim(3) == x.dim(3) ? x_stride : 1;
  Stages repeated = stages;
  for (int64_t i = 1; i < together && stages.out.scales.size() > 1; ++i) {
    repeated.out.scales.insert(repeated.out.scales.end(), stages.out.scales.begin(), stages.out.scales.end());
  }
  const Value biases = bias ? tile(flat(bias), {together}) : bias;

  Values row_phases;
  for (int64_t y_phase = 0; y_phase < y_stride; ++y_phase) {
    const Phases down = phases_of(window.y, {y_phase});
    const Value row_weights = pick(padded, 1, down.taps[0]);
    Values column_phases;
    for (int64_t x_phase = 0; x_phase < x_stride; x_phase += together) {
      const Phases across = phases_of(window.x, range(x_phase, x_phase + together));
      Values filters;
      for (const Ints& taps : across.taps) filters.push_back(pick(row_weights, 2, taps));
      column_phases.push_back(
          conv2d(x, concat(filters, 0), biases, {down.window, across.window}, rows, columns, repeated));
    }
    row_phases.push_back(concat(column_phases, 3));
  }
  const Value whole =
      reshape(concat(row_phases, 2), {x.dim(0), rows * y_stride, columns * x_stride, weights.dim(0)});
  return slice(whole, {0, 0, 0, 0}, {x.dim(0), height, width, weights.dim(0)});
}

Value pool(ir::Primitive primitive, Value x, const ir::Window& window, int64_t height, int64_t width,
           const Stages& stages) {
  return emit_windowed(primitive, {x}, window, {x.dim(0), height, width, x.dim(3)}, stages);
}

Value dense(Value x, Value weights, Value bias, const Stages& stages) {
  const Ints outer = sublist(x.dims(), 0, x.axis(-1));
  const int64_t depth = x.dim(-1), units = weights.dim(0);
  const int64_t width = outer.empty() ? 1 : outer.back(),
                height = ir::element_count(outer) / std::max<int64_t>(width, 1);
  const Value image = reshape(x, {1, height, width, depth});
  const Value result = conv2d(image, reshape(weights, {units, 1, 1, depth}), bias, {}, height, width, stages);
  return reshape(result, join({outer, {units}}));
}

Value matmul(Value a, Value b, const Stages& stages) {
  const int64_t m = a.dim(-2), k = a.dim(-1), n = b.dim(-1);
  if (b.dim(-2) != k) refuse("inner dimensions differ: {} and {}", k, b.dim(-2));
  const Ints b_batch = sublist(b.dims(), 0, b.rank() - 2);
  const Ints batch = broadcast_dims(sublist(a.dims(), 0, a.rank() - 2), b_batch);
  const Ints dims = join({batch, {m, n}});
  const DType dtype = stages.dtype == DType::kUnknown ? a.dtype() : stages.dtype;
  if (a.count() == 0 || b.count() == 0) return a.builder->full(dtype, dims, stages.out.zero_point);

  b = swap_last_axes(b);
  if (ir::element_count(b_batch) == 1) {
    if (b.is_constant()) return reshape(dense(a, reshape(b, {n, k}), {}, stages), dims);
    a = reshape(a, {1, -1, k});
  } else {
    a = reshape(broadcast_to(a, join({batch, {m, k}})), {-1, m, k});
    b = broadcast_to(b, join({batch, {n, k}}));
  }
  return reshape(a.builder->emit(kMatMul, {a, reshape(b, {-1, n, k})}, dtype, {a.dim(0), a.dim(1), n},
                                 stages.attributes()),
                 dims);
}

}  // namespace carina::passes
