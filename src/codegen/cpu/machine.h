#pragma once

#include <cstdint>

#include "runtime/carina_format.h"

namespace carina::cpu {

// The best instruction for sums of integer products.
enum class DotProduct : uint8_t {
  kWidening,      // 16 x 16 bits into each 32-bit lane: smlal
  kPairs,         // two 16-bit products into each lane: pmaddwd
  kSignedQuads,   // four int8 products into each lane: sdot
  kMixedQuads,    // four uint8 x int8 products into each lane: vpdpbusd
  kAcrossVector,  // all of a vector's products into a scalar register: vmladava
};

// All that the schedules know about a processor.
struct Machine {
  const char* halide_target;
  const char* retarget_to;  // LLVM's name of a processor that Halide has no target for
  int vector_bytes, vector_registers;
  DotProduct dot;
  int64_t tile_bytes;   // how much a kernel likes to keep on the stack between its phases
  int64_t stack_bytes;  // and how much it may

  int lanes() const { return vector_bytes / 4; }
  bool is_x86() const { return dot == DotProduct::kPairs || dot == DotProduct::kMixedQuads; }
  bool is_helium() const { return dot == DotProduct::kAcrossVector; }
};

const Machine& machine_of(carina_host host);

}  // namespace carina::cpu
