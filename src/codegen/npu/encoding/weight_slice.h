#pragma once

#include <array>
#include <cstring>

#include "support/bytes.h"

// The syntax of the standard weight stream: slices of Golomb-Rice coded palette indices and runs of zeros.
namespace carina::npu {

// A weight's code is twice its magnitude, plus one if it is negative.
inline constexpr int kWeightCodes = 512;
constexpr int code_of(int weight) { return weight < 0 ? 1 - 2 * weight : 2 * weight; }

// Tables over weights are indexed by the weight's nine bits.
constexpr int slot_of(int weight) { return weight & (kWeightCodes - 1); }
constexpr int weight_of(int code) { return code % 2 != 0 ? -(code / 2) : code / 2; }

inline constexpr int kMaxSliceWeights = 32767;
inline constexpr int kSliceHeaderBits = 23;

// Indices below `size` pick an entry. The others count on from the code `direct_offset`.
struct Palette {
  static constexpr int kMaxSize = 32, kMaxDirectOffset = 31;

  int size = 0;  // never 1
  int direct_offset = 0;
  int entry_bits = 2;  // without entries: the width of uncompressed indices
  std::array<uint16_t, kMaxSize> entries{};

  int header_bits() const { return 13 + size * entry_bits; }
  int uncompressed_bits() const;
  // By slot_of(weight); kWeightCodes or more for a weight that has none.
  std::array<uint16_t, kWeightCodes> indices() const;
  bool operator==(const Palette&) const = default;
};

struct SliceFormat {
  enum class Indices : uint8_t { kRice, kTruncatedRice, kUncompressed };
  static constexpr int kNoZeroRuns = 6;

  Indices indices = Indices::kRice;
  int index_remainder_bits = 0;          // 0 to 5
  int run_remainder_bits = kNoZeroRuns;  // or 0 to 3

  bool has_zero_runs() const { return run_remainder_bits != kNoZeroRuns; }
};

// Appends fields to a byte vector, lowest bit first.
class BitWriter {
 public:
  explicit BitWriter(Bytes& bytes) : bytes_(bytes), end_(bytes.size()) {}

  void put(uint32_t value, int bits) {
    pending_ |= uint64_t{value} << pending_bits_;
    pending_bits_ += bits;
    if (pending_bits_ < 32) return;
    if (end_ + 4 > bytes_.size()) bytes_.resize(2 * end_ + 64);
    std::memcpy(&bytes_[end_], &pending_, 4);
    end_ += 4;
    pending_ >>= 32;
    pending_bits_ -= 32;
  }

  // Fills with `bit` up to a multiple of `bytes`, itself a multiple of 4, from the vector's start.
  void finish(size_t bytes, bool bit) {
    while (pending_bits_ != 0 || end_ % bytes != 0) {
      put(bit ? ~0U >> pending_bits_ : 0, 32 - pending_bits_);
    }
    bytes_.resize(end_);
  }

 private:
  Bytes& bytes_;
  size_t end_;
  uint64_t pending_ = 0;
  int pending_bits_ = 0;
};

// With zero runs, one follows each index, and one more comes first if there is a `new_palette`.
void write_slice(BitWriter& out, const SliceFormat& format, const Palette& palette, bool new_palette,
                 std::span<const uint16_t> indices, std::span<const uint32_t> runs);

void write_end_of_stream(BitWriter& out);

}  // namespace carina::npu
