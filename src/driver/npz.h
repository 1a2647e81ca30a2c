#pragma once

#include "ir/tensor.h"

// NumPy's archives. An array is a constant ir::Tensor.
namespace carina::driver {

std::vector<ir::Tensor> parse_npz(ByteSpan content);
std::vector<ir::Tensor> read_npz(const std::string& path);
Bytes serialize_npz(std::span<const ir::Tensor> arrays);

// One member of an archive, for element types that a Tensor cannot hold. `descr` is NumPy's, such as "|O".
struct NpyFile {
  std::string name, descr;
  ir::Ints dims;
  ByteSpan data;

  static NpyFile of(const ir::Tensor& array);
};
Bytes serialize_npz(std::span<const NpyFile> files);

// The array for each of `names`: the one of that name, or else arr_0, arr_1, ... A single input also takes
// "x", or the only array. Refuses a missing one.
std::vector<ir::Tensor> select_arrays(std::span<const ir::Tensor> arrays, std::span<const std::string> names);

}  // namespace carina::driver
