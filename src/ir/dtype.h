#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace carina::ir {

enum class DType : uint8_t {
  kUnknown,
  kBool,
  kInt8,
  kUInt8,
  kInt16,
  kUInt16,
  kInt32,
  kUInt32,
  kInt64,
  kUInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  // These have shapes and types, but no back end computes with them.
  kComplex64,
  kComplex128,
  kString,
  kInt4,
  kUInt4,
  kInt2,
  kUInt2,
  kFloat8E4M3FN,
  kFloat8E4M3FNUZ,
  kFloat8E5M2,
  kFloat8E5M2FNUZ,
  kFloat8E8M0,
  kFloat4E2M1,
  kResource,
  kVariant,
};

// Bytes per element. Types narrower than a byte are held unpacked; types without a fixed size give 0.
int size_of(DType dtype);
bool is_integer(DType dtype);
bool is_signed(DType dtype);
bool is_float(DType dtype);

// The range of an integer type or bool. uint64 stops at int64's maximum.
int64_t min_value(DType dtype);
int64_t max_value(DType dtype);

std::string_view name_of(DType dtype);        // NumPy's: "float32"
std::string_view short_name_of(DType dtype);  // the text form's: "f32"
std::optional<DType> parse_dtype(std::string_view either_name);

}  // namespace carina::ir
