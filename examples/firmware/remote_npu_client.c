// The calls of Arm's core driver that a model's library makes, over semihosting. A board links Arm's own.
#include <stdio.h>

#include "ethosu_driver.h"
#include "remote_npu.h"

static FILE *requests, *replies;

struct ethosu_driver* ethosu_reserve_driver(void) {
  static struct ethosu_driver driver;
  if (requests == NULL) requests = fopen(REMOTE_NPU_REQUESTS, "wb");
  if (replies == NULL) replies = fopen(REMOTE_NPU_REPLIES, "rb");
  return requests != NULL && replies != NULL ? &driver : NULL;
}

void ethosu_release_driver(struct ethosu_driver* drv) { (void)drv; }

int ethosu_invoke_v3(struct ethosu_driver* drv, const void* custom_data_ptr, int custom_data_size,
                     const uint64_t* base_addr, const size_t* base_addr_size, int num_base_addr,
                     void* user_arg) {
  (void)drv, (void)user_arg;
  if (num_base_addr != kRegions) return -1;
  const remote_npu_request request = {custom_data_size,
                                      {base_addr_size[0], base_addr_size[1], base_addr_size[2]}};
  void* arena = (void*)(uintptr_t)base_addr[kArena];
  fwrite(&request, sizeof request, 1, requests);
  fwrite(custom_data_ptr, 1, custom_data_size, requests);
  fwrite((const void*)(uintptr_t)base_addr[kConstants], 1, base_addr_size[kConstants], requests);
  fwrite(arena, 1, base_addr_size[kArena], requests);
  int32_t status = -1;
  if (fflush(requests) != 0 || fread(&status, sizeof status, 1, replies) != 1) return -1;
  return fread(arena, base_addr_size[kArena], 1, replies) == 1 ? status : -1;
}
