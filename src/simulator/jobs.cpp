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

Spans block_at(const KernelOp& op, int64_t index) {
  const int64_t deep = ceil_div(op.size.c, op.block.c), across = ceil_div(op.size.w, op.block.w);
  return {piece(index / deep / across, op.block.h, op.size.h),
          piece(index / deep % across, op.block.w, op.size.w), piece(index % deep, op.block.c, op.size.c)};
}

Span window_span(Span outputs, int stride, int extent, int pad, int upscaling, int size) {
  const int first = std::max(0, outputs.first * stride - pad),
            end = std::max(0, (outputs.end - 1) * stride + extent - pad);
  return {first / upscaling, std::min(size, ceil_div(end, upscaling))};
}

Span resize_span(isa::ResizeMode mode, const ResizeAxis& axis, Span outputs, int size) {
  return {sample_of(mode, axis, outputs.first, size).first,
          sample_of(mode, axis, outputs.end - 1, size).second + 1};
}

Box broadcast(const Spans& block, Extent extent) {
  const auto along = [](Span span, int size) { return size == 1 ? Span{0, 1} : span; };
  return box_of({along(block[0], extent.h), along(block[1], extent.w), along(block[2], extent.c)});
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

Box stored_block(const KernelOp& op, int64_t index) {
  Spans block = block_at(op, index);
  if (op.reverse != isa::Reverse::kNone) {
    const int axis = static_cast<int>(op.reverse) - 1,
              size = std::array{op.size.h, op.size.w, op.size.c}[axis];
    block[axis] = {size - block[axis].end, size - block[axis].first};
  }
  const auto axes = stored_axes(op.transpose);
  return box_of({block[axes[0]], block[axes[1]], block[axes[2]]});
}

JobInputs job_inputs(const isa::Accelerator& npu, const KernelOp& op, int64_t index) {
  const Extent ifm = op.ifm.extent;
  const int step = ifm_depth_step(npu, op), steps = op.reduces_depth() ? ceil_div(ifm.c, step) : 1;
  if (index / steps >= block_count(op)) return {};
  const Spans block = block_at(op, index / steps);
  if (op.kind == Kind::kElementwise) return {broadcast(block, ifm), broadcast(block, op.ifm2.extent)};
  if (op.kind == Kind::kResize) {
    return {box_of({resize_span(op.resize, op.resize_y, block[0], ifm.h),
                    resize_span(op.resize, op.resize_x, block[1], ifm.w), block[2]})};
  }

  const bool backwards = npu.family == isa::Family::kU85 && block[2].first / op.block.c % 2 == 1;
  const Span channels = op.reduces_depth()
                            ? piece(backwards ? steps - 1 - index % steps : index % steps, step, ifm.c)
                            : block[2];
  const Window& window = op.window;
  return {box_of({window_span(block[0], window.stride_y, window.extent_h(), window.pad_top,
                              window.upscaling(), ifm.h),
                  window_span(block[1], window.stride_x, window.extent_w(), window.pad_left,
                              window.upscaling(), ifm.w),
                  channels}),
          box_of(op.kind == Kind::kMatMul ? Spans{Span{0, 1}, block[2], channels} : block)};
}

}  // namespace carina::sim
