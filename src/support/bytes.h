#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace carina {

using Bytes = std::vector<uint8_t>;
using ByteSpan = std::span<const uint8_t>;

// The memory of a contiguous range: a vector, a span or a string.
template <typename Range>
ByteSpan bytes_of(const Range& range) {
  return {reinterpret_cast<const uint8_t*>(range.data()), range.size() * sizeof(*range.data())};
}

inline std::string_view text_of(ByteSpan bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace carina
