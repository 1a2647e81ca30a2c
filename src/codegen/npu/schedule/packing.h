#pragma once

#include <cstdint>
#include <vector>

// Gives offsets to blocks of memory with known lifetimes, so that the highest end is low.
namespace carina::npu {

struct Block {
  int64_t bytes = 0;
  int alignment = 16;
  int first = 0, last = 0;  // inclusive
};

// These two may overlap although both are alive, if `high` starts at least `distance` above `low`.
struct Overlap {
  int low = 0, high = 0;
  int64_t distance = 0;
};

struct Packing {
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
};

// Stops at `goal`, or when the effort is spent. The same arguments give the same result.
Packing pack(const std::vector<Block>& blocks, const std::vector<Overlap>& overlaps, int64_t goal,
             int effort);

}  // namespace carina::npu
