#pragma once

#include "ir/dtype.h"
#include "support/bytes.h"

// Files pack types narrower than a byte, lowest bits first; a Tensor gives each element a byte.
namespace carina::frontend {

bool is_packed(ir::DType dtype);

// The bytes that `count` elements take in a file.
int64_t stored_size(ir::DType dtype, int64_t count);

Bytes unpack(ir::DType dtype, int64_t count, ByteSpan stored);
Bytes pack(ir::DType dtype, ByteSpan elements);

}  // namespace carina::frontend
