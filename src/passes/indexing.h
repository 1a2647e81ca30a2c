#pragma once

#include <numeric>

#include "ir/tensor.h"

// Arithmetic on shapes and row-major positions.
namespace carina::passes {

// begin, begin + 1, ..., end - 1
inline ir::Ints range(int64_t begin, int64_t end) {
  ir::Ints values(std::max<int64_t>(end - begin, 0));
  std::iota(values.begin(), values.end(), begin);
  return values;
}

inline ir::Ints sublist(const ir::Ints& values, size_t begin, size_t end = SIZE_MAX) {
  end = std::min(end, values.size());
  return {values.begin() + std::min(begin, end), values.begin() + end};
}

inline ir::Ints join(std::initializer_list<ir::Ints> lists) {
  ir::Ints joined;
  for (const ir::Ints& list : lists) joined.insert(joined.end(), list.begin(), list.end());
  return joined;
}

inline int64_t product(const ir::Ints& dims, size_t begin, size_t end) {
  return ir::element_count(sublist(dims, begin, end));
}

inline ir::Ints permuted(const ir::Ints& values, const ir::Ints& permutation) {
  ir::Ints result;
  for (int64_t source : permutation) result.push_back(values[source]);
  return result;
}

// In elements; 0 along axes of size 1, which therefore broadcast.
inline ir::Ints strides_of(const ir::Ints& dims) {
  ir::Ints strides(dims.size());
  int64_t stride = 1;
  for (size_t axis = dims.size(); axis-- > 0; stride *= dims[axis])
    strides[axis] = dims[axis] == 1 ? 0 : stride;
  return strides;
}

// Calls visit(start + index . strides) for every index of `dims`, in row-major order.
template <typename Visit>
void for_each_offset(const ir::Ints& dims, const ir::Ints& strides, int64_t start, Visit&& visit) {
  ir::Ints index(dims.size());
  int64_t offset = start;
  for (int64_t left = ir::element_count(dims); left > 0; --left) {
    visit(offset);
    for (size_t axis = dims.size(); axis-- > 0;) {
      offset += strides[axis];
      if (++index[axis] < dims[axis]) break;
      offset -= strides[axis] * dims[axis];
      index[axis] = 0;
    }
  }
}

}  // namespace carina::passes
