#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/dim.h"
#include "ir/dtype.h"
#include "support/bytes.h"

namespace carina::ir {

using Ints = std::vector<int64_t>;
using Floats = std::vector<double>;
using Shape = std::vector<Dim>;

enum class Layout : uint8_t { kAny, kNCHW, kNHWC, kNHCWB16 };

struct TensorType {
  DType dtype = DType::kUnknown;
  std::optional<Shape> shape;  // none: the rank is unknown
  Layout layout = Layout::kAny;

  static TensorType of(DType dtype, const Ints& dims) { return {dtype, Shape(dims.begin(), dims.end())}; }
  bool is_static() const;
  std::string str() const;  // "i8[1,H,W,3]"
  bool operator==(const TensorType&) const = default;
};

// real = scale * (stored - zero point): one pair, or one for each index along `axis`.
struct Quantization {
  std::vector<float> scales;
  Ints zero_points;
  int axis = 0;

  float scale() const { return scales.at(0); }
  int64_t zero_point() const { return zero_points.at(0); }
  bool operator==(const Quantization&) const = default;
};

struct Tensor {
  std::string name;
  TensorType type;
  std::optional<Quantization> quantization;
  std::shared_ptr<const Bytes> data;  // a constant's elements, row-major
  Ints stored_dims;                   // TFLite's placeholders under a dynamic signature; never proven
  bool is_variable = false;           // a TFLite tensor that its operator updates in place

  static Tensor of_bytes(DType dtype, const Ints& dims, Bytes bytes);
  // These convert each value to `dtype`.
  static Tensor of_ints(DType dtype, const Ints& dims, const Ints& values);
  static Tensor of_floats(DType dtype, const Ints& dims, const Floats& values);

  DType dtype() const { return type.dtype; }
  bool is_constant() const { return data != nullptr; }
  int rank() const { return static_cast<int>(type.shape.value().size()); }

  // For a static shape.
  Ints dims() const;
  int64_t dim(int axis) const;  // negative axes count from the end
  int64_t element_count() const;
  int64_t byte_size() const;

  // A constant's elements, converted or as stored.
  Ints ints() const;
  Floats floats() const;
  template <typename T>
  std::span<const T> elements() const {
    return {reinterpret_cast<const T*>(data->data()), data->size() / sizeof(T)};
  }
};

// The product, refused if it overflows.
int64_t element_count(const Ints& dims);

}  // namespace carina::ir
