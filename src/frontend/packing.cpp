#include "frontend/packing.h"

#include "support/math.h"

namespace carina::frontend {
namespace {

using ir::DType;

int elements_per_byte(DType dtype) {
  if (dtype == DType::kInt2 || dtype == DType::kUInt2) return 4;
  return dtype == DType::kInt4 || dtype == DType::kUInt4 || dtype == DType::kFloat4E2M1 ? 2 : 1;
}

}  // namespace

bool is_packed(DType dtype) { return elements_per_byte(dtype) > 1; }

int64_t stored_size(DType dtype, int64_t count) {
  return is_packed(dtype) ? -floor_div(-count, elements_per_byte(dtype)) : checked_mul(count, size_of(dtype));
}

Bytes unpack(DType dtype, int64_t count, ByteSpan stored) {
  if (!is_packed(dtype)) return {stored.begin(), stored.end()};
  const int per_byte = elements_per_byte(dtype);
  const int bits = 8 / per_byte;
  const int sign = is_integer(dtype) && is_signed(dtype) ? 1 << (bits - 1) : 0;
  Bytes elements(count);
  for (int64_t i = 0; i < count; ++i) {
    const int field = (stored[i / per_byte] >> (i % per_byte * bits)) & ((1 << bits) - 1);
    elements[i] = (field ^ sign) - sign;
  }
  return elements;
}

Bytes pack(DType dtype, ByteSpan elements) {
  const int per_byte = elements_per_byte(dtype);
  const int bits = 8 / per_byte;
  Bytes stored(ceil_div(elements.size(), per_byte));
  for (size_t i = 0; i < elements.size(); ++i) {
    stored[i / per_byte] |= (elements[i] & ((1 << bits) - 1)) << (i % per_byte * bits);
  }
  return stored;
}

}  // namespace carina::frontend
