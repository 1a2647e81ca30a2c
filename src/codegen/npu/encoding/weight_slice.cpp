#include "codegen/npu/encoding/weight_slice.h"

#include <algorithm>
#include <bit>

namespace carina::npu {
namespace {

constexpr int kFlagsPerChunk = 12;
constexpr uint32_t low_bits(int count) { return (1U << count) - 1; }

// An index's quotient is sent in steps. Each has a flag "at least 1", and if that is set another "2, and go
// on". These are the steps of one quotient.
struct Steps {
  uint16_t first_flags = 0, second_flags = 0;
  uint8_t first_count = 0, second_count = 0;
};

constexpr auto kRiceSteps = [] {
  std::array<Steps, 32> table;
  for (int quotient = 0; quotient < 32; ++quotient) {
    const int set = (quotient + 1) / 2;
    table[quotient] = {uint16_t(low_bits(set)), uint16_t(low_bits(quotient / 2)), uint8_t(quotient / 2 + 1),
                       uint8_t(set)};
  }
  return table;
}();
constexpr Steps kTruncatedSteps[] = {{0, 0, 1, 0}, {1, 0, 1, 1}, {1, 1, 1, 1}};

// Cuts the quotients of a slice's indices into chunks.
class IndexChunks {
 public:
  IndexChunks(std::span<const uint16_t> indices, const SliceFormat& format, int remainder_bits)
      : indices_(indices),
        remainder_bits_(remainder_bits),
        steps_(format.indices == SliceFormat::Indices::kRice            ? kRiceSteps.data()
               : format.indices == SliceFormat::Indices::kTruncatedRice ? kTruncatedSteps
                                                                        : nullptr) {}

  // The indices whose quotient has been sent in full.
  size_t done() const { return next_ - (first_count_ > 0 ? 1 : 0); }

  void write_first_flags(BitWriter& out) {
    if (steps_ == nullptr) {
      next_ = std::min(indices_.size(), next_ + (remainder_bits_ > 5 ? 8 : 12));
      return;
    }
    while (first_count_ < kFlagsPerChunk && next_ < indices_.size()) {
      const Steps& steps = steps_[indices_[next_++] >> remainder_bits_];
      first_ |= uint32_t{steps.first_flags} << first_count_;
      second_ |= uint32_t{steps.second_flags} << second_count_;
      first_count_ += steps.first_count;
      second_count_ += steps.second_count;
    }
    out.put(first_ & low_bits(kFlagsPerChunk), kFlagsPerChunk);
    first_ >>= kFlagsPerChunk;
    first_count_ = std::max(0, first_count_ - kFlagsPerChunk);
  }

  void write_second_flags(BitWriter& out) {
    const int left_over = std::bit_width(first_);  // what remains of a quotient has its set flags first
    const int count = second_count_ - left_over;
    out.put(second_ & low_bits(count), count);
    second_ >>= count;
    second_count_ = left_over;
  }

 private:
  std::span<const uint16_t> indices_;
  int remainder_bits_;
  const Steps* steps_;
  size_t next_ = 0;
  uint32_t first_ = 0, second_ = 0;
  int first_count_ = 0, second_count_ = 0;
};

// Cuts the unary quotients of a slice's zero runs into chunks.
class RunChunks {
 public:
  RunChunks(std::span<const uint32_t> runs, int remainder_bits)
      : runs_(runs), remainder_bits_(remainder_bits) {}

  size_t done() const { return next_; }

  void write(BitWriter& out) {
    const uint32_t length = remainder_bits_ < 3 ? 12 : 8;
    uint32_t bits = 0;
    for (uint32_t used = 0; used < length && next_ < runs_.size(); ++used) {
      const uint32_t ones = std::min((runs_[next_] >> remainder_bits_) - ones_sent_, length - used);
      bits |= low_bits(ones) << used;
      used += ones;
      if (used == length) {
        ones_sent_ += ones;
      } else {
        ones_sent_ = 0;
        ++next_;
      }
    }
    out.put(bits, length);
  }

 private:
  std::span<const uint32_t> runs_;
  int remainder_bits_;
  size_t next_ = 0;
  uint32_t ones_sent_ = 0;
};

template <typename T>
void write_remainders(BitWriter& out, std::span<const T> values, size_t& begin, size_t end, int bits) {
  if (bits * (end - begin) > 64) {
    for (; begin < end; ++begin) out.put(values[begin] & low_bits(bits), bits);
    return;
  }
  uint64_t packed = 0;
  int length = 0;
  for (; begin < end; ++begin, length += bits) packed |= uint64_t{values[begin] & low_bits(bits)} << length;
  out.put(static_cast<uint32_t>(packed), std::min(length, 32));
  out.put(packed >> 32, std::max(length - 32, 0));
}

void write_palette(BitWriter& out, const Palette& palette) {
  out.put(palette.direct_offset, 5);
  out.put(std::max(palette.size - 1, 0), 5);
  out.put(palette.entry_bits - 2, 3);
  for (int i = 0; i < palette.size; ++i) out.put(palette.entries[i], palette.entry_bits);
}

}  // namespace

int Palette::uncompressed_bits() const { return size > 0 ? std::bit_width(size - 1U) : entry_bits; }

std::array<uint16_t, kWeightCodes> Palette::indices() const {
  std::array<uint16_t, kWeightCodes> table;
  table.fill(kWeightCodes);
  for (int code = direct_offset; code < kWeightCodes; ++code) {
    if (code != 1) table[slot_of(weight_of(code))] = code - direct_offset + size;
  }
  for (int i = size - 1; i >= 0; --i) table[slot_of(weight_of(entries[i]))] = i;
  return table;
}

void write_slice(BitWriter& out, const SliceFormat& format, const Palette& palette, bool new_palette,
                 std::span<const uint16_t> indices, std::span<const uint32_t> runs) {
  const bool uncompressed = format.indices == SliceFormat::Indices::kUncompressed;
  out.put(format.run_remainder_bits, 3);
  out.put(indices.size() - 1, 15);
  out.put(uncompressed ? 7 : format.index_remainder_bits, 3);
  out.put(format.indices == SliceFormat::Indices::kTruncatedRice, 1);
  out.put(new_palette, 1);
  if (new_palette) write_palette(out, palette);

  const int index_bits = uncompressed ? palette.uncompressed_bits() : format.index_remainder_bits;
  IndexChunks index_chunks(indices, format, index_bits);
  RunChunks run_chunks(runs, format.run_remainder_bits);
  size_t index_remainders = 0, run_remainders = 0;
  for (bool more = true; more;) {
    const size_t indices_done = index_chunks.done(), runs_done = run_chunks.done();
    const bool send_indices = indices_done < indices.size() && (runs.empty() || indices_done < runs_done + 8);
    const bool send_runs = runs_done < runs.size() && indices_done >= runs_done;
    if (send_indices) index_chunks.write_first_flags(out);
    if (send_runs) run_chunks.write(out);
    if (send_indices) index_chunks.write_second_flags(out);
    // Remainders trail their quotients by one chunk.
    write_remainders(out, indices, index_remainders, indices_done, index_bits);
    write_remainders(out, runs, run_remainders, runs_done, format.run_remainder_bits);
    more = send_indices || send_runs;
  }
}

void write_end_of_stream(BitWriter& out) {
  out.put(7, 3);
  out.finish(16, true);
}

}  // namespace carina::npu
