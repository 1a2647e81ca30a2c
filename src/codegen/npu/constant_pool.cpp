#include "codegen/npu/constant_pool.h"

#include "support/math.h"

namespace carina::npu {

int64_t ConstantPool::add(ByteSpan piece) {
  const size_t hash = std::hash<std::string_view>{}(text_of(piece));
  for (auto [entry, end] = offsets_by_hash_.equal_range(hash); entry != end; ++entry) {
    if (text_of(bytes_).substr(entry->second).starts_with(text_of(piece))) return entry->second;
  }
  const auto offset = static_cast<int64_t>(bytes_.size());
  bytes_.insert(bytes_.end(), piece.begin(), piece.end());
  bytes_.resize(round_up(bytes_.size(), 16));
  offsets_by_hash_.emplace(hash, offset);
  return offset;
}

}  // namespace carina::npu
