// QEMU has no Ethos-U, so the firmware sends each job to the simulator through two pipes on the host.
// A request is this record, the payload, the constants and the arena. The reply is an int32 status and the
// arena.
#ifndef REMOTE_NPU_H
#define REMOTE_NPU_H

#include <stdint.h>

#define REMOTE_NPU_REQUESTS "npu.requests"
#define REMOTE_NPU_REPLIES "npu.replies"

enum { kConstants, kArena, kFast, kRegions };

typedef struct remote_npu_request {
  uint32_t payload_bytes, region_bytes[kRegions];
} remote_npu_request;

#endif
