#include "ir/dtype.h"

#include <iterator>

namespace carina::ir {
namespace {

enum Class : uint8_t { kOther, kSigned, kUnsigned, kFloat };

struct Row {
  std::string_view name, short_name;
  int bits;
  Class type_class;
};

// In the order of DType.
constexpr Row kRows[] = {
    {"unknown", "?", 0, kOther},
    {"bool", "bool", 1, kOther},
    {"int8", "i8", 8, kSigned},
    {"uint8", "u8", 8, kUnsigned},
    {"int16", "i16", 16, kSigned},
    {"uint16", "u16", 16, kUnsigned},
    {"int32", "i32", 32, kSigned},
    {"uint32", "u32", 32, kUnsigned},
    {"int64", "i64", 64, kSigned},
    {"uint64", "u64", 64, kUnsigned},
    {"float16", "f16", 16, kFloat},
    {"bfloat16", "bf16", 16, kFloat},
    {"float32", "f32", 32, kFloat},
    {"float64", "f64", 64, kFloat},
    {"complex64", "c64", 64, kOther},
    {"complex128", "c128", 128, kOther},
    {"object", "str", 0, kOther},
    {"int4", "i4", 4, kSigned},
    {"uint4", "u4", 4, kUnsigned},
    {"int2", "i2", 2, kSigned},
    {"uint2", "u2", 2, kUnsigned},
    {"float8_e4m3fn", "f8e4m3fn", 8, kFloat},
    {"float8_e4m3fnuz", "f8e4m3fnuz", 8, kFloat},
    {"float8_e5m2", "f8e5m2", 8, kFloat},
    {"float8_e5m2fnuz", "f8e5m2fnuz", 8, kFloat},
    {"float8_e8m0fnu", "f8e8m0", 8, kFloat},
    {"float4_e2m1fn", "f4e2m1", 4, kFloat},
    {"resource", "resource", 0, kOther},
    {"variant", "variant", 0, kOther},
};
static_assert(std::size(kRows) == static_cast<int>(DType::kVariant) + 1);

const Row& row(DType dtype) { return kRows[static_cast<int>(dtype)]; }

}  // namespace

int size_of(DType dtype) { return (row(dtype).bits + 7) / 8; }
bool is_integer(DType dtype) {
  return row(dtype).type_class == kSigned || row(dtype).type_class == kUnsigned;
}
bool is_signed(DType dtype) { return row(dtype).type_class == kSigned || is_float(dtype); }
bool is_float(DType dtype) { return row(dtype).type_class == kFloat; }

int64_t min_value(DType dtype) { return is_signed(dtype) ? -max_value(dtype) - 1 : 0; }

int64_t max_value(DType dtype) {
  const int bits = row(dtype).bits - (is_signed(dtype) ? 1 : 0);
  return bits >= 63 ? INT64_MAX : (int64_t{1} << bits) - 1;
}

std::string_view name_of(DType dtype) { return row(dtype).name; }
std::string_view short_name_of(DType dtype) { return row(dtype).short_name; }

std::optional<DType> parse_dtype(std::string_view either_name) {
  for (const Row& candidate : kRows) {
    if (either_name == candidate.name || either_name == candidate.short_name) {
      return static_cast<DType>(&candidate - kRows);
    }
  }
  return std::nullopt;
}

}  // namespace carina::ir
