// Runs the firmware's NPU jobs on the simulator, until the firmware exits.
#include <stdio.h>
#include <stdlib.h>

#include "ethosu_driver.h"
#include "remote_npu.h"

static void* allocate(size_t bytes) {
  void* memory = calloc(bytes + 1, 1);  // aligned to the 16 bytes that the driver asks for
  if (memory == NULL) exit(1);
  return memory;
}

static void* receive(FILE* requests, size_t bytes) {
  void* memory = allocate(bytes);
  if (fread(memory, 1, bytes, requests) != bytes) exit(1);
  return memory;
}

int main(void) {
  struct ethosu_driver driver;
  FILE* requests = fopen(REMOTE_NPU_REQUESTS, "rb");
  FILE* replies = fopen(REMOTE_NPU_REPLIES, "wb");
  if (requests == NULL || replies == NULL || ethosu_init(&driver, NULL, NULL, 0, 0, 0) != 0) return 1;
  for (remote_npu_request request; fread(&request, sizeof request, 1, requests) == 1;) {
    void *payload = receive(requests, request.payload_bytes), *regions[kRegions];
    uint64_t addresses[kRegions];
    size_t sizes[kRegions];
    for (int i = 0; i < kRegions; ++i) {
      sizes[i] = request.region_bytes[i];
      regions[i] = i == kFast ? allocate(sizes[i]) : receive(requests, sizes[i]);
      addresses[i] = (uintptr_t)regions[i];
    }
    const int32_t status =
        ethosu_invoke(&driver, payload, (int)request.payload_bytes, addresses, sizes, kRegions);
    fprintf(stderr, "the simulated NPU took %llu cycles\n", (unsigned long long)ethosu_sim_cycles(&driver));
    fwrite(&status, sizeof status, 1, replies);
    fwrite(regions[kArena], 1, sizes[kArena], replies);
    fflush(replies);
    free(payload);
    for (int i = 0; i < kRegions; ++i) free(regions[i]);
  }
  ethosu_deinit(&driver);
  return 0;
}
