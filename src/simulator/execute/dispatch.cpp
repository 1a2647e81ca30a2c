#include <vector>

#include "simulator/execute/kernels.h"

namespace carina::sim {

extern const Kernels kPortableKernels, kAvx2Kernels, kAvx512Kernels;

std::span<const Kernels* const> available_kernels() {
  static const std::vector<const Kernels*> available = [] {
    std::vector<const Kernels*> kernels;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl")) {
      kernels.push_back(&kAvx512Kernels);
    }
    if (__builtin_cpu_supports("avx2")) kernels.push_back(&kAvx2Kernels);
#endif
    kernels.push_back(&kPortableKernels);
    return kernels;
  }();
  return available;
}

}  // namespace carina::sim
