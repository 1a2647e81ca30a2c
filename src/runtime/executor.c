// Walks a profile's steps. This is all of the runtime that firmware needs.
#include <stdbool.h>

#include "carina_runtime.h"

void carina_package_view(carina_package* package, const void* data) {
  const carina_header* header = data;
  package->header = header;
  for (int id = 0; id < CARINA_SECTION_COUNT; ++id) {
    package->sections[id].data = data;
    package->sections[id].bytes = 0;
  }
  const carina_section* sections = (const carina_section*)(header + 1);
  for (const carina_section* section = sections; section != sections + header->section_count; ++section) {
    if (section->id >= CARINA_SECTION_COUNT) continue;
    package->sections[section->id].data += section->offset;
    package->sections[section->id].bytes = section->bytes;
  }
}

static bool has_shape(const carina_package* package, const carina_tensor* tensor, carina_shape shape) {
  if (tensor->dims.count != shape.rank) return false;
  for (uint32_t axis = 0; axis < shape.rank; ++axis) {
    if (carina_dims(package, tensor)[axis].size != shape.dims[axis]) return false;
  }
  return true;
}

carina_status carina_find_profile(const carina_package* package, const carina_shape* inputs, uint32_t count,
                                  uint32_t* index) {
  for (uint32_t candidate = 0; candidate < carina_profile_count(package); ++candidate) {
    const carina_profile* profile = carina_profile_at(package, candidate);
    bool matches = profile->inputs.count == count;
    for (uint32_t i = 0; matches && i < count; ++i) {
      matches = has_shape(package, carina_input(package, profile, i), inputs[i]);
    }
    if (matches) {
      *index = candidate;
      return CARINA_OK;
    }
  }
  return CARINA_NO_SUCH_PROFILE;
}

carina_status carina_init(carina_model* model, const carina_package* package, const carina_platform* platform,
                          void* arena, size_t arena_bytes, void* fast, size_t fast_bytes) {
  if (arena_bytes < package->header->arena_bytes || fast_bytes < package->header->fast_bytes) {
    return CARINA_ARENA_TOO_SMALL;
  }
  if (((uintptr_t)arena | (uintptr_t)fast) % CARINA_ALIGNMENT != 0) return CARINA_MISALIGNED;
  *model = (carina_model){.package = package, .platform = *platform, .arena = arena, .fast = fast};
  return carina_select(model, 0);
}

carina_status carina_select(carina_model* model, uint32_t profile) {
  if (profile >= carina_profile_count(model->package)) return CARINA_NO_SUCH_PROFILE;
  if (model->profile != carina_profile_at(model->package, profile)) {
    model->profile = carina_profile_at(model->package, profile);
    carina_reset(model);
  }
  return CARINA_OK;
}

static const uint8_t* weights_of(const carina_model* model) {
  return model->package->sections[CARINA_SECTION_WEIGHTS].data;
}

void carina_reset(carina_model* model) {
  for (uint32_t i = 0; i < model->profile->states.count; ++i) {
    const carina_tensor* state = carina_state(model->package, model->profile, i);
    if (state->initial == CARINA_NONE) {
      __builtin_memset(carina_data(model, state), 0, state->bytes);
    } else {
      __builtin_memcpy(carina_data(model, state), weights_of(model) + state->initial, state->bytes);
    }
  }
}

uint32_t carina_used(const carina_model* model, const carina_dim* dim) {
  uint32_t used = dim->size;
  if (dim->used_at != CARINA_NONE) __builtin_memcpy(&used, model->arena + dim->used_at, sizeof used);
  return used < dim->size ? used : dim->size;
}

static carina_status run_npu(const carina_model* model, const carina_step* step) {
  const carina_package* package = model->package;
  const carina_platform* platform = &model->platform;
  if (platform->npu == NULL) return CARINA_NO_DRIVER;
  // Without fast memory the third region is the arena again. Arm's driver may overwrite its address.
  const bool has_fast = model->profile->fast_bytes > 0;
  uint64_t addresses[CARINA_NPU_REGIONS] = {(uintptr_t)package->sections[CARINA_SECTION_CONSTANTS].data,
                                            (uintptr_t)model->arena,
                                            (uintptr_t)(has_fast ? model->fast : model->arena)};
  const size_t sizes[CARINA_NPU_REGIONS] = {package->sections[CARINA_SECTION_CONSTANTS].bytes,
                                            model->profile->arena_bytes, model->profile->fast_bytes};
  const uint8_t* payload = package->sections[CARINA_SECTION_STREAMS].data + step->a;
  const int error =
      platform->npu(platform->npu_context, payload, step->b, addresses, sizes, CARINA_NPU_REGIONS);
  return error == 0 ? CARINA_OK : CARINA_NPU_FAILED;
}

static carina_status run_kernel(const carina_model* model, const carina_step* step) {
  const carina_platform* platform = &model->platform;
  if (platform->kernels == NULL) return CARINA_NO_KERNELS;
  const carina_kernel kernel = platform->kernels[step->a];
  const uint32_t* arguments = CARINA_RECORDS(model->package, ARGUMENTS, uint32_t) + step->b;
  const int32_t tasks = (int32_t)step->c;
  if (tasks > 1 && platform->parallel != NULL) {
    platform->parallel(platform->parallel_context, kernel, model->arena, weights_of(model), arguments, tasks);
  } else {
    kernel(model->arena, weights_of(model), arguments, 0, tasks);
  }
  return CARINA_OK;
}

static carina_status run_step(const carina_model* model, const carina_step* step, uint32_t* next) {
  uint8_t* arena = model->arena;
  switch (step->kind) {
    case CARINA_STEP_NPU: return run_npu(model, step);
    case CARINA_STEP_KERNEL: return run_kernel(model, step);
    case CARINA_STEP_COPY: __builtin_memmove(arena + step->a, arena + step->b, step->c); break;
    case CARINA_STEP_LOAD: __builtin_memcpy(arena + step->a, weights_of(model) + step->b, step->c); break;
    default:
      if (step->kind == CARINA_STEP_JUMP || arena[step->b] == 0) *next = step->a;
  }
  return CARINA_OK;
}

static bool stops(const carina_platform* platform, const carina_step* step, int done) {
  return platform->hook != NULL && platform->hook(platform->hook_context, step, done) != 0;
}

carina_status carina_run(carina_model* model) {
  const carina_step* steps = CARINA_RECORDS(model->package, STEPS, carina_step) + model->profile->steps.first;
  for (uint32_t next = 0; next < model->profile->steps.count;) {
    const carina_step* step = &steps[next++];
    if (stops(&model->platform, step, 0)) return CARINA_STOPPED;
    const carina_status status = run_step(model, step, &next);
    if (status != CARINA_OK) return status;
    if (stops(&model->platform, step, 1)) return CARINA_STOPPED;
  }
  return CARINA_OK;
}
