#pragma once

#include "codegen/npu/command.h"

// The bytes that a command touches, and whether two such sets meet.
namespace carina::npu {

// A grid of runs of bytes.
struct Patch {
  struct Axis {
    int64_t count = 1, stride = 0;
  };
  int space = 0;  // a region, or kTableSpace
  int64_t base = 0, run = 0;
  std::array<Axis, 2> axes;  // the larger stride first; none is negative
};

inline constexpr int kTableSpace = -1;

// Elements begin .. end - 1 of a feature map along each axis.
struct Box {
  Extent begin{0, 0, 0}, end;
};

class Footprint {
 public:
  void add(int space, int64_t offset, int64_t bytes);
  void add(const Range& range) { add(static_cast<int>(range.region), range.offset, range.bytes); }
  // Bricks count whole, since a write may change their unused lanes.
  void add(const FeatureMap& map, int element_bytes, const Box& box);

  // Exact, except that it gives up on huge grids with unrelated strides and says yes.
  bool overlaps(const Footprint& other) const;

 private:
  std::vector<Patch> patches_;
};

}  // namespace carina::npu
