#include "simulator/execute/machine.h"

#include <algorithm>
#include <cstring>

#include "simulator/footprint.h"

namespace carina::sim {
namespace {

using Strides = std::array<int64_t, 3>;

// A size that the compiler knows makes a copy one instruction.
void copy_pieces(uint8_t* to, int64_t to_stride, const uint8_t* from, int64_t from_stride, int count,
                 int64_t bytes) {
  const auto copy = [&](auto size) {
    for (int i = 0; i < count; ++i) std::memcpy(to + i * to_stride, from + i * from_stride, size);
  };
  if (to_stride == bytes && from_stride == bytes) return void(std::memcpy(to, from, count * bytes));
  switch (bytes) {
    case 1: return copy(std::integral_constant<size_t, 1>());
    case 2: return copy(std::integral_constant<size_t, 2>());
    case 4: return copy(std::integral_constant<size_t, 4>());
    case 8: return copy(std::integral_constant<size_t, 8>());
    case 16: return copy(std::integral_constant<size_t, 16>());
    case 32: return copy(std::integral_constant<size_t, 32>());
    default: return copy(bytes);
  }
}

// Calls visit(address, dense offset, pixels, bytes) for each row of each tile and brick.
template <typename Visit>
void for_each_row(const FeatureMap& map, Visit visit) {
  const int depth = map.extent.c, step = map.bricks ? 16 : depth;
  for (const Tile& tile : Tiles(map)) {
    for (int y = 0; y < tile.h; ++y) {
      for (int c = 0; c < depth; c += step) {
        visit(tile.base + y * map.stride_y + c / 16 * map.stride_c,
              ((int64_t{tile.y + y} * map.extent.w + tile.x) * depth + c) * map.element_bytes, tile.w,
              std::min(step, depth - c) * map.element_bytes);
      }
    }
  }
}

Strides dense_strides(Extent extent, int64_t element_bytes) {
  return {element_bytes * extent.w * extent.c, element_bytes * extent.c, element_bytes};
}

// Fills a dense tensor with elements that lie at any strides.
void rearrange(uint8_t* to, Extent extent, int element_bytes, const uint8_t* from, Strides strides) {
  const Strides dense = dense_strides(extent, element_bytes);
  for (int y = 0; y < extent.h; ++y) {
    for (int x = 0; x < extent.w; ++x) {
      copy_pieces(to + y * dense[0] + x * dense[1], element_bytes, from + y * strides[0] + x * strides[1],
                  strides[2], extent.c, element_bytes);
    }
  }
}

void read_dense(Machine& machine, const FeatureMap& map, uint8_t* dense) {
  if (map.place == Place::kChained) {
    std::memcpy(dense, machine.chained[map.region].data(), map.extent.elements() * map.element_bytes);
    return;
  }
  const uint8_t* region = machine.regions[map.region];
  for_each_row(map, [&](int64_t address, int64_t offset, int pixels, int bytes) {
    copy_pieces(dense + offset, map.extent.c * map.element_bytes, region + address, map.stride_x, pixels,
                bytes);
  });
}

const uint8_t* in_stored_order(Machine& machine, const KernelOp& op, const uint8_t* result) {
  if (op.transpose == isa::Transpose::kHwc && op.reverse == isa::Reverse::kNone) return result;
  Strides strides = dense_strides(op.size, op.ofm.element_bytes);
  if (op.reverse != isa::Reverse::kNone) {
    const int axis = static_cast<int>(op.reverse) - 1;
    result += (std::array{op.size.h, op.size.w, op.size.c}[axis] - 1) * strides[axis];
    strides[axis] = -strides[axis];
  }
  const auto axes = stored_axes(op.transpose);
  uint8_t* stored = machine.rearranged.reserve(op.size.elements() * op.ofm.element_bytes);
  rearrange(stored, op.ofm.extent, op.ofm.element_bytes, result,
            {strides[axes[0]], strides[axes[1]], strides[axes[2]]});
  return stored;
}

}  // namespace

Input::Input(Machine& machine, const FeatureMap& map, Extent extent, Scratch<uint8_t>& scratch)
    : kernels_(machine.kernels), map_(map) {
  if (map.place == Place::kNone || map.place == Place::kScalar) return;
  uint8_t* dense = scratch.reserve(extent.elements() * map.element_bytes);
  elements_ = dense;
  if (extent == map.extent) {
    read_dense(machine, map, dense);
    return;
  }
  uint8_t* small = machine.rearranged.reserve(map.extent.elements() * map.element_bytes);
  read_dense(machine, map, small);
  const Strides strides = dense_strides(map.extent, map.element_bytes);
  rearrange(dense, extent, map.element_bytes, small,
            {map.extent.h == 1 ? 0 : strides[0], map.extent.w == 1 ? 0 : strides[1],
             map.extent.c == 1 ? 0 : strides[2]});
}

void Input::load(int64_t first, int count, int64_t* values) const {
  if (elements_ == nullptr) {
    std::fill_n(values, count, int64_t{map_.scalar} - map_.zero_point);
  } else {
    kernels_.load(elements_ + first * map_.element_bytes, count, {map_.element_bytes, map_.is_signed},
                  map_.zero_point, values);
  }
}

void write_ofm(Machine& machine, const KernelOp& op, const uint8_t* result) {
  const FeatureMap& map = op.ofm;
  const uint8_t* dense = in_stored_order(machine, op, result);
  if (map.place == Place::kChained) {
    const int64_t bytes = map.extent.elements() * map.element_bytes;
    std::memcpy(machine.chained[map.region].reserve(bytes), dense, bytes);
    return;
  }
  uint8_t* region = machine.regions[map.region];
  for_each_row(map, [&](int64_t address, int64_t offset, int pixels, int bytes) {
    copy_pieces(region + address, map.stride_x, dense + offset, map.extent.c * map.element_bytes, pixels,
                bytes);
  });
}

}  // namespace carina::sim
