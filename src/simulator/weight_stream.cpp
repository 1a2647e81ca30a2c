#include "simulator/weight_stream.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "support/math.h"

namespace carina::sim {
namespace {

constexpr int kMaxCode = 511;

// Reads zeros past the end, so that callers need to check only now and then.
class BitReader {
 public:
  explicit BitReader(ByteSpan bytes) : bytes_(bytes) {}

  uint32_t take(int bits) {
    const size_t byte = position_ / 8;
    uint32_t word = 0;
    if (byte + sizeof word <= bytes_.size()) {
      std::memcpy(&word, &bytes_[byte], sizeof word);
    } else if (byte < bytes_.size()) {
      std::memcpy(&word, &bytes_[byte], bytes_.size() - byte);
    }
    word >>= position_ % 8;
    position_ += bits;
    return word & ((1U << bits) - 1);
  }

  void skip_to_byte() { position_ = round_up(position_, 8); }
  bool at_end() const { return position_ / 8 >= bytes_.size(); }
  bool overran() const { return position_ > bytes_.size() * 8; }

 private:
  ByteSpan bytes_;
  size_t position_ = 0;
};

int16_t weight_of(uint32_t code) {
  return static_cast<int16_t>((code & 1) != 0 ? -static_cast<int>(code / 2) : code / 2);
}

[[noreturn]] void wrong_count(std::string_view found, int64_t count) {
  refuse("the weight stream holds {} weights, but the operation needs {}", found, count);
}

// Golomb-Rice numbers, whose remainders come one chunk after their quotients.
struct Symbols {
  std::vector<int64_t> values;
  int wanted = 0, remainder_bits = 0;
  int started = 0, finished = 0;
  int64_t quotient = 0;  // of the number that is being read

  void reset(int count, int bits) {
    values.resize(count + 13);  // the last chunk may start more than are wanted
    wanted = count, remainder_bits = bits;
    started = finished = 0, quotient = 0;
  }

  void step(int amount, bool ends) {
    quotient += amount;
    values[started] = quotient;
    started += ends ? 1 : 0;
    quotient = ends ? 0 : quotient;
  }

  void read_remainders(BitReader& bits, int until) {
    for (until = std::min(until, wanted); finished < until; ++finished) {
      values[finished] = values[finished] << remainder_bits | bits.take(remainder_bits);
    }
  }
};

class StandardDecoder {
 public:
  StandardDecoder(ByteSpan stream, int64_t count) : bits_(stream), count_(count) {
    // A zero run takes at least one bit for every eight zeros; one-entry palettes do not exist.
    if (count > std::ssize(stream) * 64) wrong_count(fmt::format("at most {}", stream.size() * 64), count);
    result_.values.resize(count);
  }

  DecodedWeights decode() {
    bool first = true;
    while (!bits_.at_end()) {
      const uint32_t run_bits = bits_.take(3);
      if (run_bits == kEnd) {
        bits_.skip_to_byte();
        first = true;
        continue;
      }
      read_header(run_bits, first);
      read_chunks();
      emit();
      first = false;
    }
    if (filled_ != count_) wrong_count(std::to_string(filled_), count_);
    return std::move(result_);
  }

 private:
  static constexpr uint32_t kNoRuns = 6, kEnd = 7, kUncompressed = 7;

  void read_header(uint32_t run_bits, bool first) {
    const bool had_runs = has_runs_;
    has_runs_ = run_bits != kNoRuns;
    const int length = bits_.take(15) + 1;
    int index_bits = bits_.take(3);
    truncated_ = bits_.take(1) != 0;
    new_palette_ = bits_.take(1) != 0;
    if ((has_runs_ && run_bits > 3) || index_bits == 6)
      refuse("the weight stream has a reserved slice header");
    if (!new_palette_ && (first || had_runs != has_runs_))
      refuse("a slice of the weight stream lacks its palette");
    if (new_palette_) read_palette();
    uncompressed_ = index_bits == kUncompressed;
    if (uncompressed_) index_bits = palette_size_ > 0 ? std::bit_width(palette_size_ - 1U) : entry_bits_;
    indices_.reset(length, index_bits);
    runs_.reset(has_runs_ ? length + (new_palette_ ? 1 : 0) : 0, has_runs_ ? run_bits : 0);
  }

  void read_palette() {
    const int direct_offset = bits_.take(5);
    palette_size_ = bits_.take(5);
    if (palette_size_ > 0) ++palette_size_;
    entry_bits_ = bits_.take(3) + 2;
    weights_.clear();
    for (int i = 0; i < palette_size_; ++i) weights_.push_back(weight_of(bits_.take(entry_bits_)));
    for (int code = direct_offset; code <= kMaxCode; ++code) weights_.push_back(weight_of(code));
  }

  void read_chunks() {
    const int index_flags = uncompressed_ && indices_.remainder_bits > 5 ? 8 : 12;
    const int run_flags = runs_.remainder_bits == 3 ? 8 : 12;
    for (bool more = true; more;) {
      const int indices_before = indices_.started, runs_before = runs_.started;
      const int lead = has_runs_ ? indices_before - runs_before : 0;
      const bool with_indices = lead < 8 && indices_before < indices_.wanted;
      const bool with_runs = lead >= 0 && runs_before < runs_.wanted;
      const uint32_t steps = with_indices && !uncompressed_ ? bits_.take(12) : 0;
      if (with_runs) {
        const uint32_t unary = bits_.take(run_flags);
        for (int i = 0; i < run_flags; ++i) runs_.step(unary >> i & 1, (unary >> i & 1) == 0);
      }
      if (with_indices) {
        uint32_t second_steps = bits_.take(std::popcount(steps));
        for (int i = 0; i < index_flags; ++i) {
          const uint32_t first = steps >> i & 1, second = second_steps & first;
          second_steps >>= first;
          indices_.step(first + second, second == 0 || truncated_);
        }
      }
      indices_.read_remainders(bits_, indices_before);
      runs_.read_remainders(bits_, runs_before);
      if (bits_.overran()) refuse("the weight stream ends within a slice");
      more = with_indices || with_runs;
    }
    if (indices_.finished < indices_.wanted || runs_.finished < runs_.wanted)
      refuse("a slice of the weight stream is damaged");
  }

  void emit() {
    const int64_t* run = runs_.values.data();
    if (has_runs_ && new_palette_) filled_ += *run++;
    for (int i = 0; i < indices_.wanted; ++i) {
      if (indices_.values[i] >= std::ssize(weights_)) refuse("the weight stream holds a weight beyond 255");
      if (filled_ >= count_) wrong_count("more", count_);
      result_.values[filled_++] = weights_[indices_.values[i]];
      if (has_runs_) filled_ += *run++;
    }
    result_.coded += indices_.wanted;
    ++result_.slices;
  }

  BitReader bits_;
  int64_t count_, filled_ = 0;
  DecodedWeights result_;
  Symbols indices_, runs_;
  std::vector<int16_t> weights_;  // by index: the palette, then the direct codes
  int palette_size_ = 0, entry_bits_ = 0;
  bool has_runs_ = false, truncated_ = false, new_palette_ = false, uncompressed_ = false;
};

}  // namespace

DecodedWeights decode_weights(ByteSpan stream, int64_t count) {
  return StandardDecoder(stream, count).decode();
}

DecodedWeights decode_fast_weights(ByteSpan stream, int64_t count) {
  constexpr int kHeaderBytes = 32, kOffsetByte = 13;
  if (stream.size() < kHeaderBytes) refuse("the fast weight stream has no header");
  const bool raw = (stream[0] & 1) != 0;
  const int width = raw ? 8 : (stream[0] & 2) != 0 ? 2 : 4;
  const ByteSpan body = stream.subspan(kHeaderBytes);
  if (round_up(ceil_div(count * width, 8), kHeaderBytes) != std::ssize(body)) {
    wrong_count(fmt::format("room for {}", body.size() * 8 / width), count);
  }
  std::array<int16_t, 256> weights{};
  BitReader palette(stream.subspan(kOffsetByte + 1));
  for (int i = 0; i < (raw ? 256 : 16); ++i) {
    weights[i] =
        raw ? static_cast<int8_t>(i) - static_cast<int8_t>(stream[kOffsetByte]) : weight_of(palette.take(9));
  }
  DecodedWeights result{std::vector<int16_t>(count), count, 1};
  BitReader bits(body);
  for (int16_t& value : result.values) value = weights[bits.take(width)];
  return result;
}

}  // namespace carina::sim
