#include "simulator/jobs.h"

#include <algorithm>

#include "simulator/blocks.h"
#include "support/math.h"

namespace carina::sim {
namespace {

struct Span {
  int first, end;
};
using Spans = std::array<Span, 3>;  // h, w, c

Box box_of(const Spans& spans) {
  return {spans[0].first, spans[0].end, spans[1].first, spans[1].end, spans[2].first, spans[2].end};
}

Span piece(int64_t index, int step, int size) {
  return {static_cast<int>(index * step), static_cast<int>(std::min<int64_t>((index + 1) * step, size))};
}

}  // namespace

Sample sample_of(isa::ResizeMode mode, const ResizeAxis& axis, int64_t output, int size) {
  const int64_t position = output * axis.step + axis.offset;
  int64_t first = floor_div(position, axis.denominator), fraction = position - first * axis.denominator;
  if (mode == isa::ResizeMode::kNearest && 2 * fraction >= axis.denominator) ++first;
  if (mode != isa::ResizeMode::kBilinear) fraction = 0;
  const auto inside = [&](int64_t index) {
    return static_cast<int>(std::clamp<int64_t>(index, 0, size - 1));
  };
  return {inside(first), inside(fraction > 0 ? first + 1 : first), fraction};
}

int64_t block_count(const KernelOp& op) {
  return Extent{ceil_div(op.size.h, op.block.h), ceil_div(op.size.w, op.block.w),
                ceil_div(op.size.c, op.block.c)}
      .elements();
}

Box block_box(const KernelOp& op, int64_t index) {
  const int64_t deep = ceil_div(op.size.c, op.block.c), across = ceil_div(op.size.w, op.block.w);
  return box_of({piece(index / deep / across, op.block.h, op.size.h),
                 piece(index / deep % across, op.block.w, op.size.w),
                 piece(index % deep, op.block.c, op.size.c)});
}

Box stored_box(const KernelOp& op, const Box& box) {
  Spans spans{Span{box.y0, box.y1}, {box.x0, box.x1}, {box.c0, box.c1}};
  if (op.reverse != isa::Reverse::kNone) {
    const int axis = static_cast<int>(op.reverse) - 1,
              size = std::array{op.size.h, op.size.w, op.size.c}[axis];
    spans[axis] = {size - spans[axis].end, size - spans[axis].first};
  }
  const auto axes = stored_axes(op.transpose);
  return box_of({spans[axes[0]], spans[axes[1]], spans[axes[2]]});
}

Box broadcast_input(const Box& box, Extent input) {
  const auto along = [](Span span, int size) { return size == 1 ? Span{0, 1} : span; };
  return box_of(
      {along({box.y0, box.y1}, input.h), along({box.x0, box.x1}, input.w), along({box.c0, box.c1}, input.c)});
}

Box resize_input(const KernelOp& op, const Box& box) {
  const auto along = [&](const ResizeAxis& axis, Span outputs, int size) {
    return Span{sample_of(op.resize, axis, outputs.first, size).first,
                sample_of(op.resize, axis, outputs.end - 1, size).second + 1};
  };
  return box_of({along(op.resize_y, {box.y0, box.y1}, op.ifm.extent.h),
                 along(op.resize_x, {box.x0, box.x1}, op.ifm.extent.w),
                 {box.c0, box.c1}});
}

Box window_input(const KernelOp& op, const Box& box, const Box& taps) {
  const Window& window = op.window;
  const auto along = [&](Span outputs, Span used, int stride, int dilation, int pad, int size) {
    const int first = std::max(0, outputs.first * stride + used.first * dilation - pad);
    const int end = std::max(0, (outputs.end - 1) * stride + (used.end - 1) * dilation + 1 - pad);
    return Span{first / window.upscaling(), std::min(size, ceil_div(end, window.upscaling()))};
  };
  return box_of({along({box.y0, box.y1}, {taps.y0, taps.y1}, window.stride_y, window.dilation_y,
                       window.pad_top, op.ifm.extent.h),
                 along({box.x0, box.x1}, {taps.x0, taps.x1}, window.stride_x, window.dilation_x,
                       window.pad_left, op.ifm.extent.w),
                 {taps.c0, taps.c1}});
}

JobInputs job_inputs(const isa::Accelerator& npu, const KernelOp& op, int64_t index) {
  const Extent ifm = op.ifm.extent;
  const int step = ifm_depth_step(npu, op), steps = op.reduces_depth() ? ceil_div(ifm.c, step) : 1;
  if (index / steps >= block_count(op)) return {};
  const Box block = block_box(op, index / steps);
  if (op.kind == Kind::kElementwise)
    return {broadcast_input(block, ifm), broadcast_input(block, op.ifm2.extent)};
  if (op.kind == Kind::kResize) return {resize_input(op, block)};

  const bool backwards = npu.family == isa::Family::kU85 && block.c0 / op.block.c % 2 == 1;
  const auto [c0, c1] = op.reduces_depth()
                            ? piece(backwards ? steps - 1 - index % steps : index % steps, step, ifm.c)
                            : Span{block.c0, block.c1};
  return {window_input(op, block, {0, op.window.h, 0, op.window.w, c0, c1}),
          op.kind == Kind::kMatMul ? Box{0, 1, block.c0, block.c1, c0, c1} : block};
}

}  // namespace carina::sim
