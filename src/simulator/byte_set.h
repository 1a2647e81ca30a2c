#pragma once

#include <algorithm>
#include <bit>
#include <optional>
#include <vector>

#include "simulator/footprint.h"

namespace carina::sim {

// One bit for each byte of an address space.
class ByteSet {
 public:
  explicit ByteSet(int64_t bytes) : words_(bytes / 64 + 1) {}

  void assign(Addresses bytes, bool member) {
    for (int64_t word = bytes.begin / 64; word * 64 < bytes.end; ++word) {
      words_[word] = member ? words_[word] | mask(bytes, word) : words_[word] & ~mask(bytes, word);
    }
  }

  // The first of `bytes` that is, or is not, a member.
  std::optional<int64_t> find(Addresses bytes, bool member) const {
    for (int64_t word = bytes.begin / 64; word * 64 < bytes.end; ++word) {
      const uint64_t found = (member ? words_[word] : ~words_[word]) & mask(bytes, word);
      if (found != 0) return word * 64 + std::countr_zero(found);
    }
    return std::nullopt;
  }

  void copy(Addresses from, int64_t to) {
    const int64_t distance = to - from.begin;
    for (bool member = true; from.begin < from.end; member = !member) {
      const int64_t end = find(from, !member).value_or(from.end);
      assign({from.begin + distance, end + distance}, member);
      from.begin = end;
    }
  }

 private:
  static uint64_t mask(Addresses bytes, int64_t word) {
    const int64_t below = std::max<int64_t>(bytes.begin - word * 64, 0),
                  above = std::max<int64_t>(word * 64 + 64 - bytes.end, 0);
    return ~uint64_t{0} << below & ~uint64_t{0} >> above;
  }

  std::vector<uint64_t> words_;
};

}  // namespace carina::sim
