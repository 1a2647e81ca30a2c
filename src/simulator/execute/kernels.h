#pragma once

#include <cstdint>
#include <span>

// The inner loops. kernels.cpp is compiled once for each instruction set.
namespace carina::sim {

// The kernels work on this many output channels at once, and may read and write as many elements too far.
inline constexpr int kLanes = 16;

// Some output pixels of a convolution. Offsets count elements of `input`.
struct Patches {
  const int16_t* input;
  const int32_t* pixel_offsets;  // of each pixel's window
  const int32_t* run_offsets;    // within a window; one for each tap if depthwise
  int pixels, runs, pairs, channels;
};

// value = (p + (p < 0 ? below : above)) >> shift, where p = (value + bias) * multiplier.
// Value i uses entry i % period.
struct ScaleLanes {
  const int32_t *bias, *multiplier, *shift;
  const int64_t *above, *below;
  int period;
};

// element = clamp(value, min, max) + zero_point
struct Clamp {
  int64_t min, max, zero_point;
};

struct ElementType {
  int bytes;
  bool is_signed;
};

enum class Arithmetic : uint8_t { kMul, kAdd, kSub, kMin, kMax };

struct Kernels {
  const char* name;
  // These give sums[pixel][channel]. The weights are those of Filters.
  void (*convolve)(const Patches& patches, const int16_t* weights, int32_t* sums);
  void (*convolve_narrow)(const Patches& patches, const int8_t* weights, int32_t* sums);
  void (*depthwise)(const Patches& patches, const int16_t* weights, int32_t* sums);
  // Both change nothing and return false if a value is too large for 64-bit arithmetic.
  bool (*rescale)(int64_t* values, int count, const ScaleLanes& lanes);
  bool (*rescale_all)(int64_t* values, int count, uint32_t multiplier, int64_t above, int64_t below,
                      int shift);
  // Scales and stores bytes in one pass. Sums with their biases must fit 32 bits, and shifts be at least 32.
  void (*requantise)(const int32_t* sums, int count, const ScaleLanes& lanes, Clamp clamp, uint8_t* elements);
  // a = a `operation` b, wrapping
  void (*combine)(Arithmetic operation, int64_t* a, const int64_t* b, int count);
  // values = elements - zero_point
  void (*load)(const uint8_t* elements, int count, ElementType type, int64_t zero_point, int64_t* values);
  void (*load_bytes)(const uint8_t* elements, int count, bool is_signed, int zero_point, int16_t* values);
  void (*store)(const int64_t* values, int count, Clamp clamp, int bytes, uint8_t* elements);
};

// Those that this processor can run, the fastest first.
std::span<const Kernels* const> available_kernels();

}  // namespace carina::sim
