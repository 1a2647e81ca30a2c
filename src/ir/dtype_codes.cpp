#include "ir/dtype_codes.h"

#include <iterator>

#include "support/text.h"

namespace carina::ir {

DType dtype_of_onnx(int64_t data_type) {
  using enum DType;
  constexpr DType kByCode[] = {
      kUnknown,   kFloat32,    kUInt8,      kInt8,         kUInt16,         kInt16,      kInt32,
      kInt64,     kString,     kBool,       kFloat16,      kFloat64,        kUInt32,     kUInt64,
      kComplex64, kComplex128, kBFloat16,   kFloat8E4M3FN, kFloat8E4M3FNUZ, kFloat8E5M2, kFloat8E5M2FNUZ,
      kUInt4,     kInt4,       kFloat4E2M1, kFloat8E8M0,   kUInt2,          kInt2};
  return data_type >= 0 && data_type < std::ssize(kByCode) ? kByCode[data_type] : kUnknown;
}

DType dtype_of_tflite(std::string_view name) {
  if (name == "STRING") return DType::kString;
  return parse_dtype(lower_case(name)).value_or(DType::kUnknown);
}

}  // namespace carina::ir
