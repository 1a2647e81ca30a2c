#pragma once

#include "codegen/npu/encoding/weight_slice.h"

// What each way to code an index costs, and the choice of a palette by that.
namespace carina::npu {

// How often each weight occurs, by slot_of(weight).
using WeightCounts = std::array<uint32_t, kWeightCodes>;

// Codings 0-5 are Rice codes by their remainder bits, 6-11 the truncated ones, and 12 is uncompressed.
inline constexpr int kIndexCodings = 13;
SliceFormat format_of_coding(int coding);

inline constexpr int kUncodable = 480;  // bits; more than any detour through another slice
int index_bits(const Palette& palette, int coding, int index);

struct PaletteChoice {
  Palette palette;
  int64_t bits = 0;  // of the counted weights in the best single coding, and of the palette
};

// The cheapest palette that can code every counted weight. `current`, if given, is free to keep.
PaletteChoice choose_palette(const WeightCounts& counts, const Palette* current = nullptr);

}  // namespace carina::npu
