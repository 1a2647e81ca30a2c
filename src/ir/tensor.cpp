#include "ir/tensor.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "support/math.h"

namespace carina::ir {
namespace {

struct BFloat16 {
  uint16_t bits = 0;

  BFloat16() = default;
  explicit BFloat16(double value) {
    const auto wide = std::bit_cast<uint32_t>(static_cast<float>(value));
    bits = std::isnan(value) ? 0x7fc0 : (wide + 0x7fff + ((wide >> 16) & 1)) >> 16;
  }
  explicit operator double() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

// Calls `visit` with a value of the C++ type that stores `dtype`.
template <typename Visit>
auto with_storage_type(DType dtype, Visit visit) {
  using enum DType;
  switch (dtype) {
    case kInt2:
    case kInt4:
    case kInt8: return visit(int8_t{});
    case kBool:
    case kUInt2:
    case kUInt4:
    case kUInt8: return visit(uint8_t{});
    case kInt16: return visit(int16_t{});
    case kUInt16: return visit(uint16_t{});
    case kInt32: return visit(int32_t{});
    case kUInt32: return visit(uint32_t{});
    case kInt64: return visit(int64_t{});
    case kUInt64: return visit(uint64_t{});
    case kFloat16: return visit(_Float16{});
    case kBFloat16: return visit(BFloat16{});
    case kFloat32: return visit(float{});
    case kFloat64: return visit(double{});
    default: refuse("cannot compute with constants of type {}", name_of(dtype));
  }
}

// As C converts, except that a float beyond an integer type saturates and NaN gives 0.
template <typename To, typename From>
To convert(From value) {
  if constexpr (std::is_integral_v<To> && std::is_integral_v<From>) {
    return static_cast<To>(value);
  } else if constexpr (std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    const auto real = static_cast<double>(value);
    if (std::isnan(real)) return 0;
    if (real >= static_cast<double>(Limits::max())) return Limits::max();
    return real <= static_cast<double>(Limits::min()) ? Limits::min() : static_cast<To>(real);
  } else {
    return static_cast<To>(static_cast<double>(value));
  }
}

template <typename Value>
Bytes encode(DType dtype, const std::vector<Value>& values) {
  return with_storage_type(dtype, [&]<typename T>(T) {
    Bytes bytes(values.size() * sizeof(T));
    for (size_t i = 0; i < values.size(); ++i) {
      const T element = convert<T>(dtype == DType::kBool ? Value(values[i] != 0) : values[i]);
      std::memcpy(&bytes[i * sizeof(T)], &element, sizeof(T));
    }
    return bytes;
  });
}

template <typename Value>
std::vector<Value> decode(const Tensor& tensor) {
  if (!tensor.is_constant()) refuse("tensor \"{}\" must be a constant", tensor.name);
  return with_storage_type(tensor.dtype(), [&]<typename T>(T) {
    const std::span<const T> elements = tensor.elements<T>();
    std::vector<Value> values(elements.size());
    std::ranges::transform(elements, values.begin(), convert<Value, T>);
    return values;
  });
}

const Shape& static_shape(const Tensor& tensor) {
  if (!tensor.type.is_static()) {
    refuse("tensor \"{}\" has no fixed shape: {}", tensor.name, tensor.type.str());
  }
  return *tensor.type.shape;
}

}  // namespace

bool TensorType::is_static() const { return shape && std::ranges::all_of(*shape, &Dim::is_constant); }

std::string TensorType::str() const {
  std::string text(short_name_of(dtype));
  if (!shape) return text;
  text += '[';
  for (const Dim& dim : *shape) text += (&dim == shape->data() ? "" : ",") + dim.str();
  return text + ']';
}

Tensor Tensor::of_bytes(DType dtype, const Ints& dims, Bytes bytes) {
  Tensor tensor{.type = TensorType::of(dtype, dims)};
  CARINA_ASSERT(size_of(dtype) == 0 || std::ssize(bytes) == tensor.byte_size());
  tensor.data = std::make_shared<const Bytes>(std::move(bytes));
  return tensor;
}

Tensor Tensor::of_ints(DType dtype, const Ints& dims, const Ints& values) {
  return of_bytes(dtype, dims, encode(dtype, values));
}

Tensor Tensor::of_floats(DType dtype, const Ints& dims, const Floats& values) {
  return of_bytes(dtype, dims, encode(dtype, values));
}

Ints Tensor::dims() const {
  const Shape& shape = static_shape(*this);
  Ints dims(shape.size());
  std::ranges::transform(shape, dims.begin(), &Dim::value);
  return dims;
}

int64_t Tensor::dim(int axis) const {
  const Shape& shape = static_shape(*this);
  if (axis < -rank() || axis >= rank()) refuse("tensor \"{}\" {} has no axis {}", name, type.str(), axis);
  return shape[axis < 0 ? axis + rank() : axis].value();
}

int64_t Tensor::element_count() const {
  int64_t count = 1;
  for (const Dim& dim : static_shape(*this)) count = checked_mul(count, dim.value());
  return count;
}

int64_t Tensor::byte_size() const { return checked_mul(element_count(), size_of(dtype())); }

Ints Tensor::ints() const { return decode<int64_t>(*this); }
Floats Tensor::floats() const { return decode<double>(*this); }

int64_t element_count(const Ints& dims) {
  int64_t count = 1;
  for (const int64_t dim : dims) count = checked_mul(count, dim);
  return count;
}

}  // namespace carina::ir
