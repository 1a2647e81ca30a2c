#include <algorithm>
#include <numeric>
#include <utility>

#include "simulator/execute/operations.h"
#include "simulator/execute/output.h"
#include "simulator/jobs.h"
#include "support/math.h"

namespace carina::sim {
namespace {

using isa::PoolMode;

constexpr int kIndexShift = 16;  // of an arg-max's index and a resize's value in the accumulators

// The whole IFM without its zero point.
class Pixels {
 public:
  Pixels(Machine& machine, const FeatureMap& map) : extent_(map.extent) {
    const auto count = static_cast<int>(extent_.elements());
    int64_t* values = machine.inputs.reserve(count + extent_.c);
    Input(machine, map, extent_, machine.ifm).load(0, count, values);
    std::fill_n(values + count, extent_.c, 0);
    values_ = values;
  }

  const int64_t* at(int y, int x) const { return values_ + (int64_t{y} * extent_.w + x) * extent_.c; }
  const int64_t* zeros() const { return at(extent_.h, 0); }

 private:
  Extent extent_;
  const int64_t* values_;
};

// `compute(y, x, values)` gives the channels of one output pixel.
template <typename Compute, typename Finish>
void for_each_pixel(Machine& machine, const KernelOp& op, Compute compute, Finish finish_batch) {
  Output output(machine, op);
  const int pixels = op.size.h * op.size.w, depth = op.size.c, batch = ceil_div(kBatch, depth);
  int64_t* values = machine.values.reserve(batch * depth);
  for (int first = 0, y = 0, x = 0; first < pixels; first += batch) {
    const int count = std::min(batch, pixels - first) * depth;
    for (int i = 0; i < count; i += depth) {
      compute(y, x, values + i);
      if (++x == op.size.w) x = 0, ++y;
    }
    finish_batch(first * depth, values, count);
    output.put(first * depth, values, count);
  }
  output.finish();
}

class Pooler {
 public:
  Pooler(Machine& machine, const KernelOp& op)
      : kernels_(machine.kernels),
        op_(op),
        window_(op.window),
        pixels_(machine, op.ifm),
        depth_(op.ifm.extent.c),

        height_((op.size.h - 1) * window_.stride_y + window_.extent_h() - window_.pad_top -
                window_.pad_bottom),
        width_((op.size.w - 1) * window_.stride_x + window_.extent_w() - window_.pad_left -
               window_.pad_right) {}

  void operator()(int y, int x, int64_t* out) const {
    switch (op_.pool) {
      case PoolMode::kMax: return void(fold(y, x, out, INT32_MIN, Arithmetic::kMax));
      case PoolMode::kMin: return void(fold(y, x, out, UINT32_MAX, Arithmetic::kMin));
      case PoolMode::kArgMaxX:
      case PoolMode::kArgMaxY: return arg_max(y, x, out);
      case PoolMode::kReduceSum:
        *out = 0;
        for_each_tap(y, x,
                     [&](const int64_t* in, int, int) { *out = std::accumulate(in, in + depth_, *out); });
        return;
      default: break;
    }
    const int taps = fold(y, x, out, 0, Arithmetic::kAdd);
    if (divides_ && taps > 0) {
      for (int c = 0; c < depth_; ++c) out[c] = (out[c] + (out[c] < 0 ? -taps : taps) / 2) / taps;
    }
  }

  void divide_by_taps() { divides_ = true; }

 private:
  // Leaves the padding out.
  template <typename Visit>
  void for_each_tap(int y, int x, Visit visit) const {
    const int halve = window_.upscaling() - 1;
    for (int ky = 0; ky < window_.h; ++ky) {
      const int row = y * window_.stride_y + ky * window_.dilation_y - window_.pad_top;
      if (row < 0 || row >= height_) continue;
      for (int kx = 0; kx < window_.w; ++kx) {
        const int column = x * window_.stride_x + kx * window_.dilation_x - window_.pad_left;
        if (column < 0 || column >= width_) continue;
        const bool inserted = window_.upscale == isa::Upscale::kZeros && ((row | column) & 1) != 0;
        visit(inserted ? pixels_.zeros() : pixels_.at(row >> halve, column >> halve), ky, kx);
      }
    }
  }

  // Returns the number of taps.
  int fold(int y, int x, int64_t* out, int64_t start, Arithmetic operation) const {
    int taps = 0;
    std::fill_n(out, depth_, start);
    for_each_tap(y, x, [&](const int64_t* in, int, int) {
      kernels_.combine(operation, out, in, depth_);
      ++taps;
    });
    return taps;
  }

  void arg_max(int y, int x, int64_t* out) const {
    // The index, counted down, lies below the value, so that the first of equal values is the largest.
    constexpr int64_t kLastIndex = (1 << kIndexShift) - 1;
    std::fill_n(out, depth_, INT64_MIN);
    for_each_tap(y, x, [&](const int64_t* in, int ky, int kx) {
      const int64_t from_last = kLastIndex - (op_.pool == PoolMode::kArgMaxX ? kx : ky);
      for (int c = 0; c < depth_; ++c) out[c] = std::max(out[c], in[c] << kIndexShift | from_last);
    });
    for (int c = 0; c < depth_; ++c) out[c] = (~out[c] & kLastIndex) << kIndexShift;
  }

  const Kernels& kernels_;
  const KernelOp& op_;
  const Window& window_;
  Pixels pixels_;
  int depth_;

  int height_, width_;  // upscaled
  bool divides_ = false;
};

// Joins the results with what the accumulators held before.
void resume(const KernelOp& op, const int64_t* initial, int64_t* values, int count) {
  if (op.pool != PoolMode::kMax && op.pool != PoolMode::kMin) {
    if (initial != nullptr || op.ifm.element_bytes > 1) accumulate(op, initial, values, count);
  } else if (initial != nullptr) {
    for (int i = 0; i < count; ++i)
      values[i] =
          op.pool == PoolMode::kMax ? std::max(values[i], initial[i]) : std::min(values[i], initial[i]);
  }
}

// Most pooling only copies, requantises or applies a table.
bool passes_through(const KernelOp& op) {
  return op.pool == PoolMode::kNone ||
         (op.window.is_one_to_one() && op.pool != PoolMode::kReduceSum && op.pool < PoolMode::kArgMaxX);
}

void pass_through(Machine& machine, const KernelOp& op) {
  const Input input(machine, op.ifm, op.ifm.extent, machine.ifm);
  InitialAccumulators initial(machine, op);
  Output output(machine, op);
  const int total = op.size.elements(), batch = round_up(kBatch, op.size.c);
  int64_t* values = machine.values.reserve(batch);
  for (int first = 0; first < total; first += batch) {
    const int count = std::min(batch, total - first);
    input.load(first, count, values);
    if (const int64_t* start = initial.load(first, count)) resume(op, start, values, count);
    output.put(first, values, count);
  }
  output.finish();
}

}  // namespace

void run_pool(Machine& machine, const KernelOp& op) {
  if (passes_through(op)) return pass_through(machine, op);
  Pooler pooler(machine, op);
  if (op.pool == PoolMode::kAverage && (machine.npu->family == isa::Family::kU85 || op.window.padded()))
    pooler.divide_by_taps();
  InitialAccumulators initial(machine, op);
  for_each_pixel(machine, op, pooler, [&](int first, int64_t* values, int count) {
    if (op.pool < PoolMode::kArgMaxX) resume(op, initial.load(first, count), values, count);
  });
}

void run_resize(Machine& machine, KernelOp op) {
  // The same result, with values that are small enough for the vector kernels.
  int shift = kIndexShift;
  if (op.ofm_scale.shift >= shift && op.ofm_scale.double_round + shift <= 30) {
    op.ofm_scale.shift -= shift;
    op.ofm_scale.double_round += std::exchange(shift, 0);
  }
  std::vector<Sample> rows(op.size.h), columns(op.size.w);
  for (int y = 0; y < op.size.h; ++y) rows[y] = sample_of(op.resize, op.resize_y, y, op.ifm.extent.h);
  for (int x = 0; x < op.size.w; ++x) columns[x] = sample_of(op.resize, op.resize_x, x, op.ifm.extent.w);
  const Pixels pixels(machine, op.ifm);
  const int64_t ny = op.resize_y.denominator, nx = op.resize_x.denominator;
  const int depth = op.size.c;
  const auto compute = [&](int y, int x, int64_t* out) {
    const Sample row = rows[y], column = columns[x];
    if (op.resize != isa::ResizeMode::kBilinear) {
      const int64_t* in = pixels.at(row.first, column.first);
      for (int c = 0; c < depth; ++c) out[c] = in[c] << shift;
      return;
    }
    const int64_t *top_left = pixels.at(row.first, column.first),
                  *top_right = pixels.at(row.first, column.second);
    const int64_t *bottom_left = pixels.at(row.second, column.first),
                  *bottom_right = pixels.at(row.second, column.second);
    for (int c = 0; c < depth; ++c) {
      const int64_t top = top_left[c] * (nx - column.fraction) + top_right[c] * column.fraction;
      const int64_t bottom = bottom_left[c] * (nx - column.fraction) + bottom_right[c] * column.fraction;
      out[c] = (top * (ny - row.fraction) + bottom * row.fraction) << shift;
    }
  };
  for_each_pixel(machine, op, compute, [](int, int64_t*, int) {});
}

}  // namespace carina::sim
