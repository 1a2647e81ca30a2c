// Everything here stays local to this file and uses no library template, since the linker could otherwise
// pick a copy that was compiled for an instruction set which the processor lacks.
#include "simulator/execute/kernels.h"

#include <cstring>

#if defined(__SSE2__)
#include <immintrin.h>
#endif

// Clang would size these loops by their 64-bit values, and then narrow them a few at a time.
#if defined(__clang__) && defined(__AVX2__)
#pragma clang diagnostic ignored "-Wpass-failed"
#define CARINA_WIDE_LOOP _Pragma("clang loop vectorize_width(16) interleave_count(1)")
#else
#define CARINA_WIDE_LOOP
#endif

#ifndef CARINA_KERNELS
#define CARINA_KERNELS kPortableKernels
#define CARINA_KERNELS_NAME "portable"
#endif

namespace carina::sim {
namespace {

#if defined(__AVX512BW__)
constexpr int kVectorBytes = 64, kPixelsAtOnce = 8;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32, kPixelsAtOnce = 5;
#else
constexpr int kVectorBytes = 16, kPixelsAtOnce = 2;
#endif
constexpr int kVectorLanes = kVectorBytes / 4, kVectors = kLanes / kVectorLanes;

// Unsigned, so that sums wrap.
using Words = uint32_t __attribute__((vector_size(kVectorBytes)));
using SignedWords = int32_t __attribute__((vector_size(kVectorBytes)));
using Halves = uint16_t __attribute__((vector_size(kVectorBytes / 2)));

template <typename T>
T read(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

// Each word holds two int16s. Multiplies them pair by pair and adds the two products.
Words multiply_pairs(Words a, Words b) {
#if defined(__AVX512BW__)
  return Words(_mm512_madd_epi16(__m512i(a), __m512i(b)));
#elif defined(__AVX2__)
  return Words(_mm256_madd_epi16(__m256i(a), __m256i(b)));
#elif defined(__SSE2__)
  return Words(_mm_madd_epi16(__m128i(a), __m128i(b)));
#else
  return Words(SignedWords(a << 16) >> 16) * Words(SignedWords(b << 16) >> 16) +
         Words(SignedWords(a) >> 16) * Words(SignedWords(b) >> 16);
#endif
}

Words read_pairs(const int16_t* weights) { return read<Words>(weights); }

Words read_pairs(const int8_t* weights) {
  using Narrow = int8_t __attribute__((vector_size(kVectorBytes / 2)));
  using Wide = int16_t __attribute__((vector_size(kVectorBytes)));
  return Words(__builtin_convertvector(read<Narrow>(weights), Wide));
}

template <int kPixels, typename Weight>
void convolve_pixels(const Patches& patches, int first, const Weight* weights, int32_t* sums) {
  Words totals[kPixels][kVectors] = {};
  for (int run = 0; run < patches.runs; ++run) {
    const int16_t* inputs[kPixels];
    for (int p = 0; p < kPixels; ++p)
      inputs[p] = patches.input + patches.pixel_offsets[first + p] + patches.run_offsets[run];
    for (int64_t pair = 0; pair < patches.pairs; ++pair, weights += 2 * kLanes) {
#pragma GCC unroll 8
      for (int p = 0; p < kPixels; ++p) {
        const Words input = Words{} + read<uint32_t>(inputs[p] + 2 * pair);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v)
          totals[p][v] += multiply_pairs(input, read_pairs(weights + 2 * kVectorLanes * v));
      }
    }
  }
  for (int p = 0; p < kPixels; ++p)
    std::memcpy(sums + (first + p) * patches.channels, totals[p], sizeof totals[p]);
}

// The last group of channels comes first, so that what it writes too far is overwritten.
template <typename Weight>
void convolve(const Patches& patches, const Weight* weights, int32_t* sums) {
  for (int64_t channel = (patches.channels - 1) / kLanes * kLanes; channel >= 0; channel -= kLanes) {
    const Weight* group = weights + channel * 2 * patches.runs * patches.pairs;
    int pixel = 0;
    for (; pixel + kPixelsAtOnce <= patches.pixels; pixel += kPixelsAtOnce)
      convolve_pixels<kPixelsAtOnce>(patches, pixel, group, sums + channel);
    for (; pixel + 2 <= patches.pixels; pixel += 2) convolve_pixels<2>(patches, pixel, group, sums + channel);
    if (pixel < patches.pixels) convolve_pixels<1>(patches, pixel, group, sums + channel);
  }
}

void depthwise(const Patches& patches, const int16_t* weights, int32_t* sums) {
  const auto low_halves = [](const int16_t* values) {
    return __builtin_convertvector(read<Halves>(values), Words);
  };
  for (int pixel = 0; pixel < patches.pixels; ++pixel) {
    for (int channel = 0; channel < patches.channels; channel += kLanes) {
      const int16_t* input = patches.input + patches.pixel_offsets[pixel] + channel;
      Words totals[kVectors] = {};
      for (int64_t tap = 0; tap < patches.runs; ++tap) {
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) {
          totals[v] +=
              multiply_pairs(low_halves(input + patches.run_offsets[tap] + v * kVectorLanes),
                             low_halves(weights + tap * patches.channels + channel + v * kVectorLanes));
        }
      }
      std::memcpy(sums + pixel * patches.channels + channel, totals, sizeof totals);
    }
  }
}

bool rescale(int64_t* __restrict all, int count, const ScaleLanes& lanes) {
  const auto [bias, multiplier, shift, above, below, period] = lanes;
  uint64_t excess = 0;
  for (int first = 0; first < count; first += period) {
    const int64_t* values = all + first;
    const int n = count - first < period ? count - first : period;
    for (int i = 0; i < n; ++i) excess |= static_cast<uint64_t>(values[i]) + bias[i] + (uint64_t{1} << 31);
  }
  if (excess >> 32 != 0) return false;
  for (int first = 0; first < count; first += period) {
    int64_t* values = all + first;
    const int n = count - first < period ? count - first : period;
    for (int i = 0; i < n; ++i) {
      const int64_t product = int64_t{static_cast<int32_t>(values[i] + bias[i])} * multiplier[i];
      const int64_t if_below = below[i], if_above = above[i];
      values[i] = (product + (product < 0 ? if_below : if_above)) >> shift[i];
    }
  }
  return true;
}

// A multiplier of 32 bits is applied in two parts, since vector units multiply 32 signed bits by 32.
bool rescale_all(int64_t* values, int count, uint32_t multiplier, int64_t above, int64_t below, int shift) {
  const int bits = multiplier >> 31 == 0 ? 32 : 31;
  uint64_t excess = 0;
  for (int i = 0; i < count; ++i) excess |= static_cast<uint64_t>(values[i]) + (uint64_t{1} << (bits - 1));
  if (excess >> bits != 0) return false;
  const auto half = static_cast<int32_t>(multiplier / 2);
  const int64_t odd = -static_cast<int64_t>(multiplier % 2);
  for (int i = 0; i < count; ++i) {
    const int64_t product = int64_t{static_cast<int32_t>(values[i])} * half * 2 + (values[i] & odd);
    values[i] = (product + (product < 0 ? below : above)) >> shift;
  }
  return true;
}

template <typename T>
T clamped(T value, T min, T max) {
  const T at_most = value > max ? max : value;
  return at_most < min ? min : at_most;
}

void requantise(const int32_t* __restrict sums, int count, const ScaleLanes& lanes, Clamp clamp,
                uint8_t* __restrict elements) {
  const auto [bias, multiplier, shift, above, below, period] = lanes;
  const auto min = static_cast<int32_t>(clamp.min), max = static_cast<int32_t>(clamp.max),
             zero_point = static_cast<int32_t>(clamp.zero_point);
  for (int first = 0; first < count; first += period) {
    const int n = count - first < period ? count - first : period;
    CARINA_WIDE_LOOP
    for (int i = 0; i < n; ++i) {
      const int64_t product = int64_t{sums[first + i] + bias[i]} * multiplier[i];
      const int64_t if_below = below[i], if_above = above[i];
      const auto high = static_cast<int32_t>((product + (product < 0 ? if_below : if_above)) >> 32);
      elements[first + i] = clamped(high >> (shift[i] - 32), min, max) + zero_point;
    }
  }
}

void combine(Arithmetic operation, int64_t* __restrict a, const int64_t* __restrict b, int count) {
  const auto each = [=](auto function) {
    for (int i = 0; i < count; ++i) a[i] = function(a[i], b[i]);
  };
  switch (operation) {
    case Arithmetic::kMul: return each([](uint64_t x, uint64_t y) { return x * y; });
    case Arithmetic::kAdd: return each([](uint64_t x, uint64_t y) { return x + y; });
    case Arithmetic::kSub: return each([](uint64_t x, uint64_t y) { return x - y; });
    case Arithmetic::kMin: return each([](int64_t x, int64_t y) { return x < y ? x : y; });
    case Arithmetic::kMax: return each([](int64_t x, int64_t y) { return x > y ? x : y; });
  }
}

template <typename Element, typename Value>
void load_as(const uint8_t* __restrict elements, int count, Value zero_point, Value* __restrict values) {
  for (int i = 0; i < count; ++i) values[i] = read<Element>(elements + i * sizeof(Element)) - zero_point;
}

void load(const uint8_t* elements, int count, ElementType type, int64_t zero_point, int64_t* values) {
  switch (type.is_signed ? -type.bytes : type.bytes) {
    case -1: return load_as<int8_t>(elements, count, zero_point, values);
    case 1: return load_as<uint8_t>(elements, count, zero_point, values);
    case -2: return load_as<int16_t>(elements, count, zero_point, values);
    case 2: return load_as<uint16_t>(elements, count, zero_point, values);
    case -4: return load_as<int32_t>(elements, count, zero_point, values);
    case 4: return load_as<uint32_t>(elements, count, zero_point, values);
    default:  // 64 bits in memory hold 48
      for (int i = 0; i < count; ++i) values[i] = read<int64_t>(elements + i * sizeof(int64_t)) << 16 >> 16;
  }
}

void load_bytes(const uint8_t* elements, int count, bool is_signed, int zero_point, int16_t* values) {
  is_signed ? load_as<int8_t, int16_t>(elements, count, zero_point, values)
            : load_as<uint8_t, int16_t>(elements, count, zero_point, values);
}

template <typename Element>
void store_as(const int64_t* __restrict values, int count, Clamp clamp, uint8_t* __restrict elements) {
  CARINA_WIDE_LOOP
  for (int i = 0; i < count; ++i) {
    const auto element = static_cast<Element>(clamped(values[i], clamp.min, clamp.max) + clamp.zero_point);
    std::memcpy(elements + i * sizeof element, &element, sizeof element);
  }
}

void store(const int64_t* values, int count, Clamp clamp, int bytes, uint8_t* elements) {
  switch (bytes) {
    case 1: return store_as<int8_t>(values, count, clamp, elements);
    case 2: return store_as<int16_t>(values, count, clamp, elements);
    case 4: return store_as<int32_t>(values, count, clamp, elements);
    default: return store_as<int64_t>(values, count, clamp, elements);
  }
}

}  // namespace

extern const Kernels CARINA_KERNELS = {CARINA_KERNELS_NAME,
                                       convolve<int16_t>,
                                       convolve<int8_t>,
                                       depthwise,
                                       rescale,
                                       rescale_all,
                                       requantise,
                                       combine,
                                       load,
                                       load_bytes,
                                       store};

}  // namespace carina::sim
