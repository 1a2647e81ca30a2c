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
  const int64_t *bias, *multiplier, *above, *below, *shift;
  int period;
};

struct ElementType {
  int bytes;
  bool is_signed;
};

struct Kernels {
  const char* name;
  // Both give sums[pixel][channel]. The weights are those of Filters.
  void (*convolve)(const Patches& patches, const int16_t* weights, int32_t* sums);
  void (*depthwise)(const Patches& patches, const int16_t* weights, int32_t* sums);
  // For multipliers below 2^31. Changes nothing and returns false if a value with its bias exceeds 32 bits.
  bool (*rescale)(int64_t* values, int count, const ScaleLanes& lanes);
  // values = elements - zero_point
  void (*load)(const uint8_t* elements, int count, ElementType type, int64_t zero_point, int64_t* values);
  void (*load_bytes)(const uint8_t* elements, int count, bool is_signed, int zero_point, int16_t* values);
  // elements = clamp(values, min, max) + zero_point
  void (*store)(const int64_t* values, int count, int64_t min, int64_t max, int64_t zero_point, int bytes,
                uint8_t* elements);
};

// Those that this processor can run, the fastest first.
std::span<const Kernels* const> available_kernels();

}  // namespace carina::sim
