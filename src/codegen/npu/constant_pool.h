#pragma once

#include <unordered_map>

#include "support/bytes.h"

namespace carina::npu {

// The NPU's read-only region. Equal pieces are stored once, each at a multiple of 16.
class ConstantPool {
 public:
  int64_t add(ByteSpan piece);
  const Bytes& bytes() const { return bytes_; }

 private:
  Bytes bytes_;
  std::unordered_multimap<size_t, int64_t> offsets_by_hash_;
};

}  // namespace carina::npu
