// Reads and runs .carina packages. Freestanding: it allocates nothing and has no global state.
//
//   carina_package_open(&package, bytes, size);
//   carina_init(&model, &package, &platform, arena, arena_size, fast, fast_size);
//   memcpy(carina_data(&model, carina_input(&package, model.profile, 0)), ...);
//   carina_run(&model);
#ifndef CARINA_RUNTIME_H
#define CARINA_RUNTIME_H

#include <stddef.h>

#include "carina_format.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum carina_status {
  CARINA_OK,
  CARINA_NOT_A_PACKAGE,
  CARINA_TOO_NEW,
  CARINA_TRUNCATED,
  CARINA_BAD_CHECKSUM,
  CARINA_MALFORMED,
  CARINA_MISALIGNED,
  CARINA_ARENA_TOO_SMALL,
  CARINA_NO_SUCH_PROFILE,
  CARINA_NO_DRIVER,
  CARINA_NO_KERNELS,
  CARINA_NPU_FAILED,
  CARINA_STOPPED,
  CARINA_WRONG_HOST,
  CARINA_LOAD_FAILED,
  CARINA_SELF_TEST_FAILED,
} carina_status;

const char* carina_status_text(carina_status status);

// A view of a package's bytes, which have to outlive it.
typedef struct carina_package {
  const carina_header* header;
  struct {
    const uint8_t* data;
    uint32_t bytes;
  } sections[CARINA_SECTION_COUNT];
} carina_package;

// Checks the checksum and every record. It runs none of the package's code. `data` is 16-byte aligned.
carina_status carina_package_open(carina_package* package, const void* data, size_t bytes);

// Without the checks, for a package that is part of the program.
void carina_package_view(carina_package* package, const void* data);

// What `checksum` has to be, for a package of header->bytes bytes.
uint32_t carina_checksum(const carina_header* header);

// The records of a section: CARINA_RECORDS(package, STEPS, carina_step)[3].
#define CARINA_RECORDS(package, id, type) \
  ((const type*)(const void*)(package)->sections[CARINA_SECTION_##id].data)
#define CARINA_COUNT(package, id, type) \
  ((uint32_t)((package)->sections[CARINA_SECTION_##id].bytes / sizeof(type)))

static inline uint32_t carina_profile_count(const carina_package* package) {
  return CARINA_COUNT(package, PROFILES, carina_profile);
}
static inline const carina_profile* carina_profile_at(const carina_package* package, uint32_t index) {
  return CARINA_RECORDS(package, PROFILES, carina_profile) + index;
}
static inline const char* carina_string(const carina_package* package, uint32_t string) {
  return CARINA_RECORDS(package, STRINGS, char) + string;
}
static inline const carina_tensor* carina_input(const carina_package* package, const carina_profile* profile,
                                                uint32_t index) {
  return CARINA_RECORDS(package, TENSORS, carina_tensor) + profile->inputs.first + index;
}
static inline const carina_tensor* carina_output(const carina_package* package, const carina_profile* profile,
                                                 uint32_t index) {
  return CARINA_RECORDS(package, TENSORS, carina_tensor) + profile->outputs.first + index;
}
static inline const carina_tensor* carina_state(const carina_package* package, const carina_profile* profile,
                                                uint32_t index) {
  return CARINA_RECORDS(package, TENSORS, carina_tensor) + profile->states.first + index;
}
static inline const carina_dim* carina_dims(const carina_package* package, const carina_tensor* tensor) {
  return CARINA_RECORDS(package, DIMS, carina_dim) + tensor->dims.first;
}
static inline const carina_scale* carina_scales(const carina_package* package, const carina_tensor* tensor) {
  return CARINA_RECORDS(package, SCALES, carina_scale) + tensor->scales.first;
}

typedef struct carina_shape {
  uint32_t rank;
  const uint32_t* dims;
} carina_shape;

// Finds the profile whose inputs have these shapes.
carina_status carina_find_profile(const carina_package* package, const carina_shape* inputs, uint32_t count,
                                  uint32_t* index);

// Computes tasks first .. first + count - 1 of a step.
typedef int (*carina_kernel)(uint8_t* arena, const uint8_t* weights, const uint32_t* arguments, int32_t first,
                             int32_t count);

#define CARINA_NPU_REGIONS 3  // constants, arena, fast memory

// What the runtime calls. Whatever a package does not need may be null.
typedef struct carina_platform {
  // Runs a payload to its end, as ethosu_invoke_v3 does. 0: success.
  int (*npu)(void* context, const void* payload, size_t payload_bytes, const uint64_t* addresses,
             const size_t* sizes, int regions);
  void* npu_context;

  const carina_kernel* kernels;  // in the package's order
  // Shares a kernel's tasks among threads and waits for them. Null: the calling thread does them all.
  void (*parallel)(void* context, carina_kernel kernel, uint8_t* arena, const uint8_t* weights,
                   const uint32_t* arguments, int32_t tasks);
  void* parallel_context;

  // Called before (`done` is 0) and after each step. Any result but 0 ends the run with CARINA_STOPPED.
  int (*hook)(void* context, const carina_step* step, int done);
  void* hook_context;
} carina_platform;

// A package with its memory. One thread uses it at a time; several can share a package.
typedef struct carina_model {
  const carina_package* package;
  const carina_profile* profile;  // the selected one
  carina_platform platform;
  uint8_t *arena, *fast;
} carina_model;

// Selects the first profile. The arena has header->arena_bytes and the fast memory, which is the NPU's
// dedicated SRAM, header->fast_bytes; both are 16-byte aligned.
carina_status carina_init(carina_model* model, const carina_package* package, const carina_platform* platform,
                          void* arena, size_t arena_bytes, void* fast, size_t fast_bytes);

// Changing the profile moves the inputs and outputs, and resets the states.
carina_status carina_select(carina_model* model, uint32_t profile);

// Gives every state its first value.
void carina_reset(carina_model* model);

// A run may overwrite its inputs, and filling the inputs may overwrite the outputs of the run before.
carina_status carina_run(carina_model* model);

static inline void* carina_data(const carina_model* model, const carina_tensor* tensor) {
  return model->arena + tensor->offset;
}

// After a run, how many indices of an axis are used: all, unless it depends on data.
uint32_t carina_used(const carina_model* model, const carina_dim* dim);

#ifdef __cplusplus
}
#endif

#endif
