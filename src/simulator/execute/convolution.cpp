#include <algorithm>
#include <numeric>

#include "simulator/execute/operations.h"
#include "simulator/execute/output.h"
#include "support/math.h"

namespace carina::sim {
namespace {

constexpr int kPixelMultiple = 40;  // suits the tiles of all kernels

// The IFM without its zero point, upscaled and padded. 16-bit input is split into a plane of low bytes and
// one of high bytes, whose sums each fit 32 bits.
class PaddedInput {
 public:
  PaddedInput(Machine& machine, const KernelOp& op)
      : machine_(machine),
        op_(op),
        height_((op.size.h - 1) * op.window.stride_y + op.window.extent_h()),
        width_((op.size.w - 1) * op.window.stride_x + op.window.extent_w()),
        depth_(op.ifm.extent.c),
        data_(machine.padded.reserve(planes() * plane_size())) {
    const Window& window = op.window;
    const Input input(machine, op.ifm, op.ifm.extent, machine.ifm);
    if (window.padded() || window.upscale == isa::Upscale::kZeros)
      std::fill_n(data_, planes() * plane_size(), 0);
    if (op.ifm.extent.h == 0) return;
    for (int y = 0; y < height_ - window.pad_top - window.pad_bottom; ++y) {
      if (window.upscale == isa::Upscale::kZeros && y % 2 == 1) continue;
      for (int plane = 0; plane < planes(); ++plane) {
        fill_row(input, y / window.upscaling(), plane,
                 data_ + plane * plane_size() + offset(y + window.pad_top, window.pad_left));
      }
    }
  }

  int planes() const { return op_.ifm.element_bytes; }
  const int16_t* plane(int index) const { return data_ + index * plane_size(); }
  int offset(int y, int x) const { return (y * width_ + x) * depth_; }

 private:
  int64_t plane_size() const { return int64_t{height_} * width_ * depth_; }

  void load_row(const Input& input, int y, int plane, int16_t* row) {
    const int count = op_.ifm.extent.w * depth_;
    if (planes() == 1) {
      machine_.kernels.load_bytes(input.elements() + y * count, count, op_.ifm.is_signed, op_.ifm.zero_point,
                                  row);
      return;
    }
    int64_t* values = machine_.inputs.reserve(count);
    input.load(y * count, count, values);
    for (int i = 0; i < count; ++i) row[i] = plane == 0 ? values[i] & 255 : values[i] >> 8;
  }

  void fill_row(const Input& input, int y, int plane, int16_t* to) {
    const Window& window = op_.window;
    if (window.upscale == isa::Upscale::kNone) return load_row(input, y, plane, to);
    int16_t* row = machine_.row.reserve(op_.ifm.extent.w * depth_);
    load_row(input, y, plane, row);
    for (int x = 0; x < width_ - window.pad_left - window.pad_right;
         x += window.upscale == isa::Upscale::kZeros ? 2 : 1) {
      std::copy_n(row + x / 2 * depth_, depth_, to + x * depth_);
    }
  }

  Machine& machine_;
  const KernelOp& op_;
  int height_, width_, depth_;
  int16_t* data_;
};

Patches patches_of(Machine& machine, const KernelOp& op, const PaddedInput& input, int pairs,
                   bool whole_rows) {
  const Window& window = op.window;
  int32_t* offsets = machine.run_offsets.reserve(window.h * window.w);
  int runs = 0;
  for (int y = 0; y < window.h; ++y) {
    for (int x = 0; x < (whole_rows ? 1 : window.w); ++x)
      offsets[runs++] = input.offset(y * window.dilation_y, x * window.dilation_x);
  }
  return {.run_offsets = offsets, .runs = runs, .pairs = pairs, .channels = op.size.c};
}

// Calls work(patches, first element, elements) for batches of output pixels.
template <typename Work>
void for_each_batch(Machine& machine, const KernelOp& op, const PaddedInput& input, Patches patches,
                    Work work) {
  const int pixels = op.size.h * op.size.w,
            batch = std::min(pixels, round_up(ceil_div(kBatch, op.size.c), kPixelMultiple));
  int32_t* offsets = machine.pixel_offsets.reserve(batch);
  patches.input = input.plane(0);
  patches.pixel_offsets = offsets;
  for (int first = 0, y = 0, x = 0; first < pixels; first += batch) {
    patches.pixels = std::min(batch, pixels - first);
    for (int i = 0; i < patches.pixels; ++i) {
      offsets[i] = input.offset(y * op.window.stride_y, x * op.window.stride_x);
      if (++x == op.size.w) x = 0, ++y;
    }
    work(patches, first * op.size.c, patches.pixels * op.size.c);
  }
}

}  // namespace

void run_convolution(Machine& machine, const KernelOp& op, const Filters& filters) {
  const bool depthwise = op.kind == Kind::kDepthwise;
  const auto sum = [&](const Patches& patches, int32_t* sums) {
    if (depthwise) return machine.kernels.depthwise(patches, filters.weights.data(), sums);
    if (filters.weights.empty())
      return machine.kernels.convolve_narrow(patches, filters.narrow_weights.data(), sums);
    machine.kernels.convolve(patches, filters.weights.data(), sums);
  };
  const PaddedInput input(machine, op);
  InitialAccumulators initial(machine, op);
  Output output(machine, op);
  const bool in_one_pass = input.planes() == 1 && op.accumulator_input == isa::AccumulatorInput::kZero &&
                           output.takes_sums(filters.largest_sum * (256 + std::abs(op.ifm.zero_point)));
  const Patches all = patches_of(machine, op, input, filters.pairs, !depthwise && op.window.dilation_x == 1);
  for_each_batch(machine, op, input, all, [&](Patches patches, int first, int count) {
    int32_t* sums = machine.sums.reserve(count);
    sum(patches, sums);
    if (in_one_pass) return output.put(first, sums, count);
    int64_t* values = machine.values.reserve(count);
    machine.kernels.load(reinterpret_cast<const uint8_t*>(sums), count, {sizeof *sums, true}, 0, values);
    if (input.planes() == 2) {
      patches.input = input.plane(1);
      sum(patches, sums);
      for (int i = 0; i < count; ++i) values[i] += int64_t{sums[i]} * 256;
    }
    accumulate(op, initial.load(first, count), values, count);
    output.put(first, values, count);
  });
  output.finish();
}

void run_matmul(Machine& machine, const KernelOp& op) {
  const PaddedInput input(machine, op);
  const int depth = op.ifm.extent.c;
  int64_t* weights = machine.second_values.reserve(op.size.c * depth);
  Input(machine, op.ifm2, op.ifm2.extent, machine.ifm2).load(0, op.size.c * depth, weights);
  InitialAccumulators initial(machine, op);
  Output output(machine, op);
  for_each_batch(machine, op, input, {}, [&](const Patches& patches, int first, int count) {
    int64_t* values = machine.values.reserve(count);
    for (int i = 0; i < count; ++i) {
      values[i] = 0;
      for (int plane = input.planes() - 1; plane >= 0; --plane) {
        const int16_t* row = input.plane(plane) + patches.pixel_offsets[i / op.size.c];
        values[i] = std::inner_product(row, row + depth, weights + i % op.size.c * depth, values[i] * 256);
      }
    }
    accumulate(op, initial.load(first, count), values, count);
    output.put(first, values, count);
  });
  output.finish();
}

}  // namespace carina::sim
