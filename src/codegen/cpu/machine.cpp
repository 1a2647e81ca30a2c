#include "codegen/cpu/machine.h"

#include "support/error.h"

namespace carina::cpu {

const Machine& machine_of(carina_host host) {
  using enum DotProduct;
  constexpr int64_t kTile = 24 << 10, kStack = 1 << 20;
  // In the order of carina_host. Halide has no M-profile target, but 32-bit Arm has the same data layout.
  // It uses VNNI only for Zen 4 and later, whose other instructions not all processors with VNNI have.
  static constexpr Machine kMachines[] = {
      {"x86-64-linux-sse41", nullptr, 16, 16, kPairs, kTile, kStack},
      {"x86-64-linux-sse41-avx-avx2-fma-f16c", nullptr, 32, 16, kPairs, kTile, kStack},
      {"x86-64-linux-sse41-avx-avx2-fma-f16c-avx512-avx512_skylake-avx512_cannonlake-avx512_zen4",
       "cascadelake", 64, 32, kMixedQuads, kTile, kStack},
      {"arm-64-linux", nullptr, 16, 32, kWidening, kTile, kStack},
      {"arm-64-linux-arm_dot_prod", nullptr, 16, 32, kSignedQuads, kTile, kStack},
      {"arm-32-linux-no_neon", "cortex-m55", 16, 8, kAcrossVector, 6 << 10, 16 << 10},
      {"arm-32-linux-no_neon", "cortex-m85", 16, 8, kAcrossVector, 6 << 10, 16 << 10},
  };
  if (host == CARINA_HOST_NONE) refuse("Carina has no kernels for this processor; name one with --host");
  return kMachines[host - 1];
}

}  // namespace carina::cpu
