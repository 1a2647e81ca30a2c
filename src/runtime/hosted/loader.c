#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../carina_hosted.h"
#include "thread_pool.h"

struct carina_hosted {
  int file;  // open while the library is: dlopen would take a new file with the same number for the old one
  void* library;
  carina_thread_pool* pool;
  carina_kernel kernels[];
};

int carina_host_is_supported(carina_host host) {
  switch (host) {
    case CARINA_HOST_NONE: return true;
#if defined(__x86_64__)
    case CARINA_HOST_X86_SSE4: return __builtin_cpu_supports("sse4.1") != 0;
    case CARINA_HOST_X86_AVX2: return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    case CARINA_HOST_X86_AVX512_VNNI:
      return __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512vl") &&
             __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
#elif defined(__aarch64__)
    case CARINA_HOST_AARCH64_NEON: return true;
    case CARINA_HOST_AARCH64_DOT: return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
    default: return false;
  }
}

carina_host carina_native_host(void) {
  carina_host host = CARINA_HOST_AARCH64_DOT;
  while (!carina_host_is_supported(host)) --host;
  return host;
}

static bool write_all(int file, const uint8_t* data, size_t bytes) {
  while (bytes > 0) {
    const ssize_t written = write(file, data, bytes);
    if (written <= 0) return false;
    data += written;
    bytes -= written;
  }
  return true;
}

static bool load_kernels(carina_hosted* hosted, const carina_package* package) {
  hosted->file = memfd_create("carina-kernels", MFD_CLOEXEC);
  if (hosted->file < 0 || !write_all(hosted->file, package->sections[CARINA_SECTION_CODE].data,
                                     package->sections[CARINA_SECTION_CODE].bytes)) {
    return false;
  }
  // Kernels call the maths library, which the program itself may not have linked.
  if (dlopen("libm.so.6", RTLD_NOW | RTLD_GLOBAL) == NULL) return false;
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", hosted->file);
  hosted->library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (hosted->library == NULL) return false;
  for (uint32_t i = 0; i < CARINA_COUNT(package, KERNELS, uint32_t); ++i) {
    const char* symbol = carina_string(package, CARINA_RECORDS(package, KERNELS, uint32_t)[i]);
    hosted->kernels[i] = (carina_kernel)dlsym(hosted->library, symbol);
    if (hosted->kernels[i] == NULL) return false;
  }
  return true;
}

carina_status carina_hosted_load(carina_hosted** hosted, const carina_package* package, int threads,
                                 carina_platform* platform) {
  *hosted = NULL;
  const uint32_t kernels = CARINA_COUNT(package, KERNELS, uint32_t);
  if (kernels == 0) return CARINA_OK;
  if (!carina_host_is_supported(package->header->host)) return CARINA_WRONG_HOST;
  carina_hosted* loaded = calloc(1, sizeof *loaded + kernels * sizeof(carina_kernel));
  if (loaded == NULL) return CARINA_LOAD_FAILED;
  if (threads > 1) loaded->pool = carina_thread_pool_create(threads - 1);
  if (!load_kernels(loaded, package) || (threads > 1 && loaded->pool == NULL)) {
    carina_hosted_free(loaded);
    return CARINA_LOAD_FAILED;
  }
  platform->kernels = loaded->kernels;
  platform->parallel = loaded->pool != NULL ? carina_thread_pool_run : NULL;
  platform->parallel_context = loaded->pool;
  *hosted = loaded;
  return CARINA_OK;
}

void carina_hosted_free(carina_hosted* hosted) {
  if (hosted == NULL) return;
  carina_thread_pool_free(hosted->pool);
  if (hosted->library != NULL) dlclose(hosted->library);
  if (hosted->file >= 0) close(hosted->file);
  free(hosted);
}
