#include "codegen/npu/encoding/weight_coder.h"

#include <algorithm>
#include <utility>

#include "codegen/npu/encoding/weight_palette.h"
#include "support/math.h"

// The stream is cut into sections. Each gets two palettes, one for slices with zero runs and one for slices
// without. A shortest-path search over small units of weights then places the slices and picks their codings.
namespace carina::npu {
namespace {

using Weights = std::span<const int16_t>;

constexpr size_t kSectionWeights = 16384;
// A slice's header, and the unused flags of its last chunk.
constexpr int kSliceBits = kSliceHeaderBits + 6;

// One number for each index coding.
using Lanes = int16_t __attribute__((vector_size(16)));
struct PerCoding {
  Lanes half[2] = {};

  int operator[](int coding) const { return half[coding / 8][coding % 8]; }
  void operator+=(const PerCoding& other) {
    half[0] += other.half[0];
    half[1] += other.half[1];
  }
};
Lanes lanes_of(int value) { return Lanes{} + static_cast<int16_t>(value); }
Lanes least(Lanes a, Lanes b) { return a < b ? a : b; }
int least_lane(Lanes v) {
  v = least(v, __builtin_shufflevector(v, v, 4, 5, 6, 7, 0, 1, 2, 3));
  v = least(v, __builtin_shufflevector(v, v, 2, 3, 0, 1, 4, 5, 6, 7));
  return std::min(v[0], v[1]);
}

// A palette, with the index and the costs of every weight.
struct Codebook {
  Palette palette;
  std::array<uint16_t, kWeightCodes> indices;
  std::array<PerCoding, kWeightCodes> bits;

  void prepare(const Palette& chosen, bool zero_runs) {
    static const auto kBitsOfIndex = [] {
      std::array<PerCoding, kWeightCodes + 1> table;
      for (int index = 0; index <= kWeightCodes; ++index) {
        for (int coding = 0; coding < 16; ++coding) {
          table[index].half[coding / 8][coding % 8] =
              coding < kIndexCodings ? index_bits({}, coding, index) : kUncodable;
        }
      }
      return table;
    }();
    constexpr int kLast = kIndexCodings - 1;  // uncompressed: the only one that depends on the palette
    palette = chosen;
    indices = palette.indices();
    for (int slot = 0; slot < kWeightCodes; ++slot) {
      bits[slot] = kBitsOfIndex[std::min<int>(indices[slot], kWeightCodes)];
      bits[slot].half[1][kLast - 8] = index_bits(palette, kLast, indices[slot]);
    }
    if (zero_runs) bits[0] = {};
  }
};

struct Segment {
  size_t begin = 0, end = 0;
  SliceFormat format;
};

// Finds the cheapest cutting of a section into segments. A state is an index coding in one of five rows: no
// zero runs, or runs with 0 to 3 remainder bits.
class SegmentSearch {
 public:
  // `in_force` says whether the decoder already holds a codebook's palette.
  SegmentSearch(const std::array<Codebook, 2>& books, std::array<bool, 2> in_force) : books_(books) {
    for (auto& row : cost_) row = {{lanes_of(kNever), lanes_of(kNever)}};
    best_.push_back({End{in_force[0] ? 0 : kNever}, End{in_force[1] ? 0 : kNever}});
  }

  std::vector<Segment> run(Weights weights, size_t unit) {
    best_.reserve(weights.size() / unit + 2);
    for (size_t at = 0; at < weights.size(); at += unit) {
      advance(weights.subspan(at, std::min(unit, weights.size() - at)));
    }
    std::vector<Segment> segments;
    size_t at = best_.size() - 1;
    for (int book = best_[at][1].cost < best_[at][0].cost; at > 0;) {
      const End& end = best_[at][book];
      SliceFormat format = format_of_coding(end.coding);
      if (end.row > 0) format.run_remainder_bits = end.row - 1;
      segments.push_back({end.start * unit, std::min(at * unit, weights.size()), format});
      at = end.start;
      if (opening_bits(at, book) != best_[at][book].cost + kSliceBits) book = 1 - book;
    }
    std::ranges::reverse(segments);
    return segments;
  }

 private:
  static constexpr int kNever = 1000;  // with a unit of 64 uncodable weights it still fits a lane

  // The best segment of one codebook that ends at some unit. Costs are relative to the best of all.
  struct End {
    int cost = 0, row = 0, coding = 0, start = 0;
  };

  int opening_bits(size_t at, int book) const {
    const int other = at == 0 ? 0 : best_[at][1 - book].cost;
    return kSliceBits + std::min(best_[at][book].cost, other + books_[book].palette.header_bits());
  }

  // For each row, the bits of the unit's zero runs.
  std::array<int, 5> run_bits(Weights unit) {
    int zeros = 0;
    for (const int16_t weight : unit) zeros += weight == 0;
    const int others = static_cast<int>(unit.size()) - zeros;
    std::array<int, 5> bits = {0, others + zeros, 2 * others, 3 * others, 4 * others};
    if (zeros <= others) return {0, bits[1], bits[2] + zeros / 2, bits[3] + zeros / 4, bits[4] + zeros / 8};
    for (const int16_t weight : unit) {
      run_ = weight == 0 ? run_ + 1 : 0;
      for (int row = 2; row < 5; ++row) bits[row] += run_ != 0 && run_ % (1U << (row - 1)) == 0;
    }
    return bits;
  }

  void advance(Weights unit) {
    PerCoding plain, with_runs;
    for (const int16_t weight : unit) {
      plain += books_[0].bits[slot_of(weight)];
      with_runs += books_[1].bits[slot_of(weight)];
    }
    const std::array<int, 5> runs = run_bits(unit);
    const int at = static_cast<int>(best_.size()) - 1;
    const std::array<int, 2> opening = {opening_bits(at, 0), opening_bits(at, 1)};

    std::array<End, 2> best = {End{INT16_MAX}, End{INT16_MAX}};
    for (int row = 0; row < 5; ++row) {
      const int book = row > 0;
      for (int half = 0; half < 2; ++half) {
        Lanes& cost = cost_[row].half[half];
        const Lanes kept = cost - lanes_of(floor_), opened = lanes_of(opening[book]);
        start_[row].half[half] = opened < kept ? lanes_of(at) : start_[row].half[half];
        cost = least(opened, kept) + (book == 0 ? plain : with_runs).half[half] + lanes_of(runs[row]);
      }
      const int cost = least_lane(least(cost_[row].half[0], cost_[row].half[1]));
      if (cost < best[book].cost) best[book] = {cost, row};
    }
    floor_ = std::min(best[0].cost, best[1].cost);
    for (End& end : best) {
      while (cost_[end.row][end.coding] != end.cost) ++end.coding;
      end.start = start_[end.row][end.coding];
      end.cost -= floor_;
    }
    best_.push_back(best);
  }

  const std::array<Codebook, 2>& books_;
  std::array<PerCoding, 5> cost_, start_;
  std::vector<std::array<End, 2>> best_;
  int floor_ = 0;
  uint32_t run_ = 0;
};

class StreamWriter {
 public:
  explicit StreamWriter(Bytes& out) : out_(out) {}

  void write_section(Weights weights, size_t unit) {
    choose_codebooks(weights);
    std::vector<Segment> segments = SegmentSearch(books_, {holds(0), holds(1)}).run(weights, unit);
    for (size_t i = 0; i < segments.size(); ++i) {
      Segment& segment = segments[i];
      while (i + 1 < segments.size() && pass_zeros_back(weights, segment, segments[i + 1])) ++i;
      const Weights part = weights.subspan(segment.begin, segment.end - segment.begin);
      if (segment.format.has_zero_runs()) {
        write_with_runs(part, segment.format);
      } else {
        write_plain(part, segment.format);
      }
    }
  }

  void finish() { write_end_of_stream(out_); }

 private:
  bool holds(int book) const { return held_book_ == book && held_palette_ == books_[book].palette; }

  void choose_codebooks(Weights weights) {
    WeightCounts counts{};
    for (const int16_t weight : weights) ++counts[slot_of(weight)];
    for (int book = 0; book < 2; ++book) {
      if (book == 1) counts[0] = 0;
      const Palette palette = choose_palette(counts, prepared_ ? &books_[book].palette : nullptr).palette;
      if (!prepared_ || palette != books_[book].palette) books_[book].prepare(palette, book == 1);
    }
    prepared_ = true;
  }

  // A slice that keeps the palette cannot start with a run. Where that is cheaper than sending the palette
  // again, the leading zeros of `next` join the last run of `segment`. Returns whether nothing is left of it.
  bool pass_zeros_back(Weights weights, Segment& segment, Segment& next) const {
    if (!segment.format.has_zero_runs() || !next.format.has_zero_runs()) return false;
    size_t end = next.begin;
    while (end < next.end && weights[end] == 0) ++end;
    const int zeros = static_cast<int>(end - next.begin);
    const int loss = (zeros >> segment.format.run_remainder_bits) - (zeros >> next.format.run_remainder_bits);
    if (loss > books_[1].palette.header_bits()) return false;
    segment.end = next.begin = end;
    return next.begin == next.end;
  }

  void write_plain(Weights weights, const SliceFormat& format) {
    indices_.resize(weights.size());
    for (size_t i = 0; i < weights.size(); ++i) indices_[i] = books_[0].indices[slot_of(weights[i])];
    write(0, books_[0].palette, format, !holds(0), {});
  }

  void write_with_runs(Weights weights, SliceFormat format) {
    indices_.resize(weights.size() + 1);
    runs_.assign(weights.size() + 1, 0);
    size_t count = 0;
    for (const int16_t weight : weights) {
      indices_[count] = books_[1].indices[slot_of(weight)];
      runs_[count] += weight == 0;
      count += weight != 0;
    }
    if (count == 0) {  // a slice needs one coded weight
      indices_ = {0};
      runs_ = {0, runs_[0] - 1};
      format.indices = SliceFormat::Indices::kUncompressed;
      write(1, Palette{}, format, true, runs_);
      return;
    }
    indices_.resize(count);
    const bool new_palette = !holds(1) || runs_[0] > 0;
    write(1, books_[1].palette, format, new_palette,
          std::span(runs_).first(count + 1).subspan(new_palette ? 0 : 1));
  }

  void write(int book, const Palette& palette, const SliceFormat& format, bool new_palette,
             std::span<const uint32_t> runs) {
    write_slice(out_, format, palette, new_palette, indices_, runs);
    held_book_ = book;
    held_palette_ = palette;
  }

  BitWriter out_;
  std::array<Codebook, 2> books_;  // without and with zero runs
  bool prepared_ = false;
  int held_book_ = -1;  // what the decoder has
  Palette held_palette_;
  std::vector<uint16_t> indices_;
  std::vector<uint32_t> runs_;
};

// The distinct weights, zero first, or as many as show that there are more than 16.
std::vector<int16_t> first_distinct(Weights weights) {
  std::vector<int16_t> distinct = {0};
  std::array<bool, kWeightCodes> seen = {true};
  for (size_t i = 0; i < weights.size() && distinct.size() <= 16; ++i) {
    if (!std::exchange(seen[slot_of(weights[i])], true)) distinct.push_back(weights[i]);
  }
  return distinct;
}

std::pair<int, int> range_with_zero(Weights weights) {
  int16_t low = 0, high = 0;
  for (const int16_t weight : weights) {
    low = std::min(low, weight);
    high = std::max(high, weight);
  }
  return {low, high};
}

}  // namespace

void append_standard_stream(Bytes& out, Weights weights) {
  static_assert(kSectionWeights <= kMaxSliceWeights);
  // Padding comes in groups of 8 or more. Long streams have little of it, and take most of the time.
  const size_t unit = weights.size() <= kSectionWeights ? 8 : 32;
  StreamWriter writer(out);
  const size_t sections = ceil_div(weights.size(), kSectionWeights);
  const size_t length = round_up(ceil_div(weights.size(), std::max<size_t>(sections, 1)), 64);
  for (size_t at = 0; at < weights.size(); at += length) {
    writer.write_section(weights.subspan(at, std::min(length, weights.size() - at)), unit);
  }
  writer.finish();
}

int fast_stream_bits(Weights weights, bool allow_table) {
  const size_t distinct = first_distinct(weights).size();
  if (allow_table && distinct <= 16) return distinct <= 4 ? 2 : 4;
  const auto [low, high] = range_with_zero(weights);
  return high - low < 256 ? 8 : 0;
}

void append_fast_stream(Bytes& out, Weights weights, bool allow_table) {
  const int bits = fast_stream_bits(weights, allow_table);
  CARINA_ASSERT(bits != 0);
  std::vector<int16_t> table;
  std::array<uint8_t, kWeightCodes> stored{};
  int offset = 0;
  if (bits == 8) {
    const auto [low, high] = range_with_zero(weights);
    offset = low < -128 ? -128 - low : std::min(0, 127 - high);
    for (int weight = low; weight <= high; ++weight) stored[slot_of(weight)] = weight + offset;
  } else {
    table = first_distinct(weights);
    for (size_t i = 0; i < table.size(); ++i) stored[slot_of(table[i])] = i;
  }
  table.resize(16);

  Bytes stream(12);
  stream[0] = bits == 8 ? 1 : bits == 2 ? 2 : 0;
  BitWriter writer(stream);
  writer.put((offset & 0xFF) << 8, 16);
  for (const int16_t entry : table) writer.put(code_of(entry), 9);
  for (const int16_t weight : weights) writer.put(stored[slot_of(weight)], bits);
  writer.finish(32, false);
  out.insert(out.end(), stream.begin(), stream.end());
}

}  // namespace carina::npu
