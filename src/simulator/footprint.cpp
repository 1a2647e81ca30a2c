#include "simulator/footprint.h"

#include <algorithm>

#include "support/math.h"

namespace carina::sim {
namespace {

// `span`, repeated `count` times at a distance of `stride`.
Addresses repeated(Addresses span, int64_t count, int64_t stride) {
  const int64_t reach = checked_mul(count - 1, stride);
  return {checked_add(span.begin, std::min<int64_t>(reach, 0)),
          checked_add(span.end, std::max<int64_t>(reach, 0))};
}

}  // namespace

Tiles::Tiles(const FeatureMap& map) {
  if (map.place != Place::kMemory) return;
  const int h = map.extent.h, w = map.extent.w;
  const auto add = [&](int tile, int y0, int y1, int x0, int x1) {
    y1 = std::min(y1, h), x1 = std::min(x1, w);
    if (y0 < y1 && x0 < x1) tiles_[count_++] = {map.base[tile], y0, x0, y1 - y0, x1 - x0};
  };
  if (map.stacked) {
    add(0, 0, map.height0, 0, w);
    add(1, map.height0, map.height1, 0, w);
    add(2, map.height1, h, 0, w);
  } else {
    add(0, 0, map.height0, 0, map.width0);
    add(1, 0, map.height1, map.width0, w);
    add(2, map.height0, h, 0, map.width0);
    add(3, map.height1, h, map.width0, w);
  }
}

Addresses span_of(const FeatureMap& map, const Tile& tile) {
  Addresses pixel{tile.base, tile.base + (map.bricks ? 16 : map.extent.c) * map.element_bytes};
  if (map.bricks) pixel = repeated(pixel, ceil_div(map.extent.c, 16), map.stride_c);
  return repeated(repeated(pixel, tile.w, map.stride_x), tile.h, map.stride_y);
}

Rows rows_of(const DmaOp& dma, const DmaSide& side) {
  return {side, dma.row_bytes, side.indexed ? dma.max_index + 1 : dma.rows, dma.planes};
}

Rows index_rows_of(const DmaOp& dma) { return {dma.indices, sizeof(int32_t), dma.rows, dma.planes}; }

Addresses span_of(const Rows& rows) {
  const Addresses row{rows.side.offset, rows.side.offset + rows.bytes};
  return repeated(repeated(row, rows.rows, rows.side.row_stride), rows.planes, rows.side.plane_stride);
}

void Footprint::add(const Footprint& other) {
  intervals_.insert(intervals_.end(), other.intervals_.begin(), other.intervals_.end());
}

void Footprint::add(int64_t origin, const FeatureMap& map, Box box) {
  for (const Tile& tile : Tiles(map)) {
    const int x0 = std::max(box.x0, tile.x), pixels = std::min(box.x1, tile.x + tile.w) - x0;
    if (pixels <= 0) continue;
    for (int y = std::max(box.y0, tile.y); y < std::min(box.y1, tile.y + tile.h); ++y) {
      for (int c = box.c0, next = 0; c < box.c1; c = next) {
        next = map.bricks ? std::min(box.c1, c / 16 * 16 + 16) : box.c1;
        const int64_t first = origin + map.address(y, x0, c), bytes = (next - c) * map.element_bytes;
        if (bytes == map.stride_x) {
          add(first, bytes * pixels);
        } else {
          for (int x = 0; x < pixels; ++x) add(first + x * map.stride_x, bytes);
        }
      }
    }
  }
}

void Footprint::add(int64_t origin, const Rows& rows) {
  for (int64_t plane = 0; plane < (rows.side.indexed && rows.side.plane_stride == 0 ? 1 : rows.planes);
       ++plane) {
    for (int64_t row = 0; row < rows.rows; ++row) add(origin + rows.offset(plane, row), rows.bytes);
  }
}

std::optional<int64_t> Footprint::finish() {
  if (!std::ranges::is_sorted(intervals_, {}, &Addresses::begin))
    std::ranges::sort(intervals_, {}, &Addresses::begin);
  std::optional<int64_t> twice;
  size_t kept = 0;
  for (const Addresses interval : intervals_) {
    if (kept == 0 || interval.begin > intervals_[kept - 1].end) {
      intervals_[kept++] = interval;
      continue;
    }
    Addresses& last = intervals_[kept - 1];
    if (!twice && interval.begin < last.end) twice = interval.begin;
    last.end = std::max(last.end, interval.end);
  }
  intervals_.resize(kept);
  return twice;
}

std::optional<int64_t> Footprint::first_shared(const Footprint& other) const {
  if (intervals_.size() > other.intervals_.size()) return other.first_shared(*this);
  auto theirs = other.intervals_.begin();
  for (const Addresses mine : intervals_) {
    theirs = std::ranges::upper_bound(theirs, other.intervals_.end(), mine.begin, {}, &Addresses::end);
    if (theirs == other.intervals_.end()) break;
    if (theirs->begin < mine.end) return std::max(theirs->begin, mine.begin);
  }
  return std::nullopt;
}

}  // namespace carina::sim
