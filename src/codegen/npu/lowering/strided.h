#pragma once

#include "codegen/npu/layer.h"

namespace carina::npu {

// A tensor of any rank within a buffer, as NumPy describes one. Offset and strides are in bytes.
struct Strided {
  BufferId buffer = kNoBuffer;
  int element_bytes = 1;
  int64_t offset = 0;
  ir::Ints dims, strides;

  static Strided dense(BufferId buffer, int element_bytes, const ir::Ints& dims);

  int rank() const { return static_cast<int>(dims.size()); }
  bool is_dense() const;
  bool has_adjacent_channels() const;

  // None if it would take a copy.
  std::optional<Strided> reshaped(const ir::Ints& new_dims) const;
  Strided transposed(const ir::Ints& permutation) const;
  Strided sliced(int axis, int64_t begin, int64_t count, int64_t step = 1) const;
  Strided sliced(const ir::Ints& begin, const ir::Ints& counts) const;
  Strided at(int axis, int64_t index) const;         // drops the axis
  Strided broadcast(const ir::Ints& to_dims) const;  // with stride 0

  Strided with_rank(int new_rank) const;     // adds leading axes of size 1
  Strided part(int index, int bytes) const;  // of each element, counted from its low end
  // Replaces an axis by two: `count` positions of a window, and its taps. The padding is ignored.
  Strided windows(int axis, int64_t count, const ir::WindowAxis& window) const;

  // For rank 3 with adjacent channels or columns.
  View view() const;

  // Whether the two have the same elements at the same addresses.
  bool same_as(const Strided& other) const;
};

// Merges the neighbouring axes that are contiguous in all the tensors, which have equal dimensions, and drops
// those of size 1. The last `kept` axes stay as they are.
void merge_axes(std::vector<Strided>& tensors, int kept);

}  // namespace carina::npu
