#include "codegen/npu/encoding/weight_palette.h"

#include <algorithm>
#include <bit>
#include <limits>

namespace carina::npu {
namespace {

constexpr int kUncompressed = kIndexCodings - 1;
constexpr int64_t kImpossible = std::numeric_limits<int64_t>::max() / 2;

struct Counted {
  int code = 0;
  uint32_t count = 0;
};

bool commoner(const Counted& a, const Counted& b) {
  return a.count != b.count ? a.count > b.count : a.code < b.code;
}

// Only plain Rice codes and uncompressed indices are weighed: truncation gains little and hardly moves the
// choice.
int64_t coded_bits(std::span<const Counted> used, const Palette& palette) {
  std::array<int16_t, kWeightCodes> entry_of;
  entry_of.fill(-1);
  for (int i = palette.size - 1; i >= 0; --i) entry_of[palette.entries[i]] = i;

  std::array<int64_t, 6> quotients{};
  int64_t total = 0;
  int largest = 0;
  for (const auto [code, count] : used) {
    if (entry_of[code] < 0 && code < palette.direct_offset) return kImpossible;
    const int index = entry_of[code] >= 0 ? entry_of[code] : code - palette.direct_offset + palette.size;
    for (int bits = 0; bits < 6; ++bits) quotients[bits] += int64_t{count} * (index >> bits);
    total += count;
    largest = std::max(largest, index);
  }
  if (largest >= kWeightCodes) return kImpossible;
  int64_t best = total * index_bits(palette, kUncompressed, largest);
  for (int bits = 0; bits < 6; ++bits) best = std::min(best, total * (bits + 1) + quotients[bits]);
  return best;
}

// The palette of all used codes below `low`, and of the `extra` commonest others, commonest first.
Palette palette_of(std::span<const Counted> by_code, std::span<const Counted> commonest, int low, int extra) {
  std::vector<Counted> chosen;
  for (size_t i = 0; i < by_code.size() && by_code[i].code < low; ++i) chosen.push_back(by_code[i]);
  const size_t limit = std::min<size_t>(chosen.size() + extra, Palette::kMaxSize);
  for (const Counted& counted : commonest) {
    if (counted.code >= low && chosen.size() < limit) chosen.push_back(counted);
  }
  std::ranges::sort(chosen, commoner);
  if (chosen.size() == 1) chosen.push_back({chosen[0].code == 0 ? 2 : 0, 0});

  Palette palette;
  int widest = 0;
  for (const Counted& counted : chosen) {
    palette.entries[palette.size++] = counted.code;
    widest = std::max(widest, counted.code);
  }
  const auto first_direct = std::ranges::find_if(by_code, [&](const Counted& counted) {
    return std::ranges::find(chosen, counted.code, &Counted::code) == chosen.end();
  });
  if (first_direct != by_code.end()) {
    palette.direct_offset = std::min(first_direct->code, Palette::kMaxDirectOffset);
  }
  if (chosen.empty() && !by_code.empty()) widest = by_code.back().code;
  palette.entry_bits = std::max<int>(2, std::bit_width(static_cast<unsigned>(widest)));
  return palette;
}

}  // namespace

SliceFormat format_of_coding(int coding) {
  if (coding == kUncompressed) return {.indices = SliceFormat::Indices::kUncompressed};
  return {coding < 6 ? SliceFormat::Indices::kRice : SliceFormat::Indices::kTruncatedRice, coding % 6};
}

int index_bits(const Palette& palette, int coding, int index) {
  if (index >= kWeightCodes) return kUncodable;
  if (coding == kUncompressed) {
    const int limit = palette.size > 0 ? palette.size : 1 << palette.entry_bits;
    return index < limit ? palette.uncompressed_bits() : kUncodable;
  }
  const int remainder_bits = coding % 6, quotient = index >> remainder_bits;
  if (coding < 6) return quotient < 32 ? remainder_bits + 1 + quotient : kUncodable;
  return quotient < 3 ? remainder_bits + std::min(quotient + 1, 2) : kUncodable;
}

PaletteChoice choose_palette(const WeightCounts& counts, const Palette* current) {
  std::vector<Counted> by_code;
  by_code.reserve(kWeightCodes);
  for (int code = 0; code < kWeightCodes; code += code == 0 ? 2 : 1) {
    if (const uint32_t count = counts[slot_of(weight_of(code))]) by_code.push_back({code, count});
  }
  std::vector<Counted> commonest(std::min<size_t>(by_code.size(), Palette::kMaxSize));
  std::ranges::partial_sort_copy(by_code, commonest, commoner);

  PaletteChoice best{.bits = kImpossible};
  if (current != nullptr) best = {*current, coded_bits(by_code, *current)};
  // Entries for the low codes close the gap that "minus zero" leaves and cost no index, since the direct
  // offset moves past them. Each other entry costs every direct weight one step.
  constexpr std::pair<int, int> kShapes[] = {{0, 0},  {3, 0},  {3, 2},  {3, 6}, {9, 0},
                                             {17, 0}, {31, 0}, {0, 16}, {0, 32}};
  for (const auto& [low, extra] : kShapes) {
    const Palette palette = palette_of(by_code, commonest, low, extra);
    const int64_t bits = coded_bits(by_code, palette) + palette.header_bits();
    if (bits < best.bits) best = {palette, bits};
  }
  return best;
}

}  // namespace carina::npu
