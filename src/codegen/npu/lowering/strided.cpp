#include "codegen/npu/lowering/strided.h"

#include <algorithm>

#include "support/error.h"

namespace carina::npu {

Strided Strided::dense(BufferId buffer, int element_bytes, const ir::Ints& dims) {
  Strided result{buffer, element_bytes, 0, dims, ir::Ints(dims.size())};
  int64_t stride = element_bytes;
  for (int axis = result.rank() - 1; axis >= 0; --axis) {
    result.strides[axis] = stride;
    stride *= dims[axis];
  }
  return result;
}

bool Strided::is_dense() const {
  Strided packed = dense(buffer, element_bytes, dims);
  packed.offset = offset;
  return same_as(packed);
}

bool Strided::has_adjacent_channels() const {
  return dims.empty() || dims.back() == 1 || strides.back() == element_bytes;
}

bool Strided::same_as(const Strided& other) const {
  if (buffer != other.buffer || offset != other.offset || dims != other.dims) return false;
  for (int axis = 0; axis < rank(); ++axis) {
    if (dims[axis] > 1 && strides[axis] != other.strides[axis]) return false;
  }
  return true;
}

std::optional<Strided> Strided::reshaped(const ir::Ints& new_dims) const {
  Strided result = dense(buffer, element_bytes, new_dims);
  result.offset = offset;
  if (ir::element_count(new_dims) <= 1) return result;
  std::vector<Strided> runs{*this};
  merge_axes(runs, 0);
  // Each contiguous run, innermost first, must be split whole among the new axes.
  int run = runs[0].rank();
  int64_t left = 1, stride = element_bytes;
  for (int axis = result.rank() - 1; axis >= 0; --axis) {
    if (left == 1 && new_dims[axis] > 1) {
      --run;
      left = runs[0].dims[run];
      stride = runs[0].strides[run];
    }
    if (left % new_dims[axis] != 0) return std::nullopt;
    result.strides[axis] = stride;
    left /= new_dims[axis];
    stride *= new_dims[axis];
  }
  return result;
}

Strided Strided::transposed(const ir::Ints& permutation) const {
  Strided result = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    result.dims[axis] = dims[permutation[axis]];
    result.strides[axis] = strides[permutation[axis]];
  }
  return result;
}

Strided Strided::sliced(int axis, int64_t begin, int64_t count, int64_t step) const {
  Strided result = *this;
  result.offset += begin * strides[axis];
  result.dims[axis] = count;
  if (count > 1) result.strides[axis] *= step;
  return result;
}

Strided Strided::sliced(const ir::Ints& begin, const ir::Ints& counts) const {
  Strided result = *this;
  for (int axis = 0; axis < rank(); ++axis) result.offset += begin[axis] * strides[axis];
  result.dims = counts;
  return result;
}

Strided Strided::at(int axis, int64_t index) const {
  Strided result = sliced(axis, index, 1);
  result.dims.erase(result.dims.begin() + axis);
  result.strides.erase(result.strides.begin() + axis);
  return result;
}

Strided Strided::broadcast(const ir::Ints& to_dims) const {
  Strided result = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    if (dims[axis] != to_dims[axis]) result.strides[axis] = 0;
  }
  result.dims = to_dims;
  return result;
}

Strided Strided::with_rank(int new_rank) const {
  Strided result = *this;
  result.dims.insert(result.dims.begin(), new_rank - rank(), 1);
  result.strides.insert(result.strides.begin(), new_rank - rank(), element_bytes);
  return result;
}

Strided Strided::part(int index, int bytes) const {
  return {buffer, bytes, offset + int64_t{index} * bytes, dims, strides};
}

Strided Strided::windows(int axis, int64_t count, const ir::WindowAxis& window) const {
  Strided result = sliced(axis, 0, count, window.stride);
  result.dims.insert(result.dims.begin() + axis + 1, window.size);
  result.strides.insert(result.strides.begin() + axis + 1, strides[axis] * window.dilation);
  return result;
}

View Strided::view() const {
  CARINA_ASSERT(rank() == 3 && (has_adjacent_channels() || strides[1] == element_bytes));
  const Extent extent{static_cast<int>(dims[0]), static_cast<int>(dims[1]), static_cast<int>(dims[2])};
  // The stride of an axis of size 1 means nothing: give it the dense value, so that equal views compare
  // equal.
  const int64_t stride_x = extent.w > 1 ? strides[1] : dims[2] * element_bytes;
  const int64_t stride_y = extent.h > 1 ? strides[0] : std::abs(stride_x) * extent.w;
  return {
      buffer, extent, element_bytes, offset, stride_y, stride_x, has_adjacent_channels() ? 0 : strides[2]};
}

void merge_axes(std::vector<Strided>& tensors, int kept) {
  for (int axis = tensors[0].rank() - kept - 1; axis >= 0; --axis) {
    const int64_t size = tensors[0].dims[axis];
    const bool continues_next =
        axis + 1 < tensors[0].rank() - kept && std::ranges::all_of(tensors, [&](const Strided& tensor) {
          return tensor.strides[axis] == tensor.strides[axis + 1] * tensor.dims[axis + 1];
        });
    if (size != 1 && !continues_next) continue;
    for (Strided& tensor : tensors) {
      if (size != 1) tensor.dims[axis + 1] *= size;
      tensor = tensor.at(axis, 0);
    }
  }
}

}  // namespace carina::npu
