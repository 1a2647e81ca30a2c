#include "codegen/npu/encoding/footprint.h"

#include <algorithm>

#include "support/math.h"

namespace carina::npu {
namespace {

constexpr int kBrick = 16;
constexpr int kMaxSteps = 512;

int64_t span_of(const Patch& patch) {
  int64_t span = patch.run;
  for (const Patch::Axis& axis : patch.axes) span += (axis.count - 1) * axis.stride;
  return span;
}

Patch normalised(Patch patch) {
  for (Patch::Axis& axis : patch.axes) {
    if (axis.stride < 0) patch.base += (axis.count - 1) * axis.stride;
    axis =
        axis.count == 1 || axis.stride == 0 ? Patch::Axis{} : Patch::Axis{axis.count, std::abs(axis.stride)};
  }
  if (patch.axes[0].stride < patch.axes[1].stride) std::swap(patch.axes[0], patch.axes[1]);
  for (Patch::Axis* axis : {&patch.axes[1], &patch.axes[0]}) {
    if (axis->stride > patch.run) break;
    patch.run += (axis->count - 1) * axis->stride;
    *axis = {};
  }
  return patch;
}

// Step `index` along the outer axis.
Patch part_of(Patch patch, int64_t index) {
  patch.base += index * patch.axes[0].stride;
  patch.axes = {patch.axes[1], Patch::Axis{}};
  return patch;
}

bool meet(const Patch& a, const Patch& b, int& steps) {
  if (a.base >= b.base + span_of(b) || b.base >= a.base + span_of(a)) return false;
  if (a.axes[0].stride < b.axes[0].stride) return meet(b, a, steps);
  const int64_t stride = a.axes[0].stride;
  if (stride == 0) return true;

  // With equal strides only the difference of the two indices matters.
  const bool in_step = b.axes[0].stride == stride;
  const Patch other = in_step ? part_of(b, 0) : b;
  const int64_t first = std::max(in_step ? 1 - b.axes[0].count : 0,
                                 floor_div(other.base - a.base - span_of(part_of(a, 0)), stride) + 1);
  const int64_t last =
      std::min(a.axes[0].count - 1, floor_div(other.base + span_of(other) - 1 - a.base, stride));
  for (int64_t index = first; index <= last; ++index) {
    ++steps;
    if (steps > kMaxSteps || meet(part_of(a, index), other, steps)) return true;
  }
  return false;
}

Patch patch_of(const FeatureMap& map, int bytes, const Box& box, int64_t first_row, int rows) {
  const int64_t columns = box.end.w - box.begin.w, channels = box.end.c - box.begin.c;
  Patch patch{.space = static_cast<int>(map.region), .base = first_row};
  patch.axes[0] = {rows, map.stride_y};
  switch (map.format) {
    case Format::kNhwc:
      patch.base += box.begin.w * map.stride_x + box.begin.c * bytes;
      patch.axes[1] = {columns, map.stride_x};
      patch.run = channels * bytes;
      break;
    case Format::kBricks:
      patch.base += box.begin.c / kBrick * map.stride_c + box.begin.w * kBrick * bytes;
      patch.axes[1] = {ceil_div(box.end.c, kBrick) - box.begin.c / kBrick, map.stride_c};
      patch.run = columns * kBrick * bytes;
      break;
    case Format::kTransposed:
      patch.base += box.begin.c * map.stride_c + box.begin.w * bytes;
      patch.axes[1] = {channels, map.stride_c};
      patch.run = columns * bytes;
      break;
  }
  return normalised(patch);
}

}  // namespace

void Footprint::add(int space, int64_t offset, int64_t bytes) {
  if (bytes > 0) patches_.push_back({space, offset, bytes});
}

void Footprint::add(const FeatureMap& map, int element_bytes, const Box& box) {
  if (map.chained || box.begin.w >= box.end.w || box.begin.c >= box.end.c) return;
  const int wrap =
      std::clamp(map.wrap_row > 0 ? map.wrap_row : box.end.h, box.begin.h, std::max(box.begin.h, box.end.h));
  if (box.begin.h < wrap) {
    patches_.push_back(
        patch_of(map, element_bytes, box, map.base + box.begin.h * map.stride_y, wrap - box.begin.h));
  }
  if (wrap < box.end.h) {
    patches_.push_back(patch_of(map, element_bytes, box, map.wrap_base + (wrap - map.wrap_row) * map.stride_y,
                                box.end.h - wrap));
  }
}

bool Footprint::overlaps(const Footprint& other) const {
  for (const Patch& a : patches_) {
    for (const Patch& b : other.patches_) {
      int steps = 0;
      if (a.space == b.space && meet(a, b, steps)) return true;
    }
  }
  return false;
}

}  // namespace carina::npu
