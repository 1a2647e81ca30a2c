#pragma once

#include <optional>

#include "simulator/program.h"

// Which bytes feature maps and transfers cover.
namespace carina::sim {

struct Addresses {
  int64_t begin = 0, end = 0;

  bool operator==(const Addresses&) const = default;
};

// The half-open ranges of some elements.
struct Box {
  int y0 = 0, y1 = 0, x0 = 0, x1 = 0, c0 = 0, c1 = 0;

  int height() const { return y1 - y0; }
  int width() const { return x1 - x0; }
  int depth() const { return c1 - c0; }
  bool empty() const { return y1 <= y0 || x1 <= x0 || c1 <= c0; }
};

inline Box whole(Extent extent) { return {0, extent.h, 0, extent.w, 0, extent.c}; }

struct Tile {
  int64_t base;
  int y, x, h, w;
};

// The tiles of a feature map that hold elements; none unless it is in memory.
class Tiles {
 public:
  explicit Tiles(const FeatureMap& map);

  const Tile* begin() const { return tiles_.data(); }
  const Tile* end() const { return tiles_.data() + count_; }

 private:
  std::array<Tile, 4> tiles_{};
  int count_ = 0;
};

// From the first to the last byte of a tile, with whole bricks.
Addresses span_of(const FeatureMap& map, const Tile& tile);

// One side of a transfer.
struct Rows {
  DmaSide side;
  int64_t bytes, rows, planes;

  int64_t offset(int64_t plane, int64_t row) const {
    return side.offset + plane * side.plane_stride + row * side.row_stride;
  }
};

// An indexed side has every row that an index may name.
Rows rows_of(const DmaOp& dma, const DmaSide& side);
Rows index_rows_of(const DmaOp& dma);
Addresses span_of(const Rows& rows);

// A set of bytes. Add intervals in any order, then call `finish`.
class Footprint {
 public:
  void add(int64_t begin, int64_t bytes) {
    if (!intervals_.empty() && intervals_.back().end == begin) {
      intervals_.back().end += bytes;
    } else if (bytes > 0) {
      intervals_.push_back({begin, begin + bytes});
    }
  }
  void add(const Footprint& other);
  // `origin` is the address of the region.
  void add(int64_t origin, const FeatureMap& map, Box box);
  void add(int64_t origin, const Rows& rows);

  // Returns an address that was added twice, if there is one.
  std::optional<int64_t> finish();

  std::span<const Addresses> intervals() const { return intervals_; }
  std::optional<int64_t> first_shared(const Footprint& other) const;

 private:
  std::vector<Addresses> intervals_;
};

}  // namespace carina::sim
