#pragma once

#include <unordered_map>

#include "codegen/npu/command.h"
#include "support/bytes.h"

namespace carina::npu {

// How a set of filters was cut and ordered.
struct FilterCoding {
  int slice_channels = 0;
  std::vector<WeightOrder> orders;  // for each slice
};

// The NPU's read-only region. Equal pieces are stored once, each at a multiple of 16.
class ConstantPool {
 public:
  int64_t add(ByteSpan piece);
  const Bytes& bytes() const { return bytes_; }

  // By a hash of the filters. A later profile that codes them the same way adds no bytes.
  std::unordered_map<size_t, FilterCoding> codings;

 private:
  Bytes bytes_;
  std::unordered_multimap<size_t, int64_t> offsets_by_hash_;
};

}  // namespace carina::npu
