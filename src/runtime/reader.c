// Decides whether bytes from anywhere are a package that the executor can follow safely.
#include <stdbool.h>

#include "carina_runtime.h"

static uint32_t rotate_left(uint32_t value, int bits) { return value << bits | value >> (32 - bits); }

// XXH32 of a multiple of 16 bytes, which has no tail to hash.
uint32_t carina_checksum(const carina_header* header) {
  const uint32_t prime1 = 2654435761U, prime2 = 2246822519U, prime3 = 3266489917U;
  const uint8_t* data = (const uint8_t*)header + offsetof(carina_header, bytes);
  const uint32_t bytes = header->bytes - offsetof(carina_header, bytes);
  uint32_t lanes[4] = {prime1 + prime2, prime2, 0, 0 - prime1};
  for (const uint8_t* end = data + bytes; data != end; data += sizeof lanes) {
    uint32_t words[4];
    __builtin_memcpy(words, data, sizeof words);
    for (int i = 0; i < 4; ++i) lanes[i] = rotate_left(lanes[i] + words[i] * prime2, 13) * prime1;
  }
  uint32_t hash = rotate_left(lanes[0], 1) + rotate_left(lanes[1], 7) + rotate_left(lanes[2], 12) +
                  rotate_left(lanes[3], 18) + bytes;
  hash = (hash ^ hash >> 15) * prime2;
  hash = (hash ^ hash >> 13) * prime3;
  return hash ^ hash >> 16;
}

static bool within(uint32_t first, uint32_t count, uint32_t limit) {
  return first <= limit && count <= limit - first;
}

static bool within_section(const carina_package* package, carina_section_id id, uint32_t at, uint32_t bytes) {
  return within(at, bytes, package->sections[id].bytes);
}

static bool is_string(const carina_package* package, uint32_t string) {
  return within_section(package, CARINA_SECTION_STRINGS, string, 1);
}

static bool is_type(uint32_t type) {
  const uint32_t size = type & 0xFF;
  if (type == CARINA_BOOL || type == CARINA_BFLOAT16) return true;
  if (type < CARINA_INT8 || type > CARINA_FLOAT64 || type == CARINA_FLOAT16 - 1) return false;
  return size == 1 || size == 2 || size == 4 || size == 8;
}

static bool has_valid_dims(const carina_package* package, const carina_tensor* tensor, uint32_t arena_bytes) {
  if (tensor->dims.count > CARINA_MAX_RANK ||
      !within(tensor->dims.first, tensor->dims.count, CARINA_COUNT(package, DIMS, carina_dim))) {
    return false;
  }
  uint64_t bytes = tensor->type & 0xFF;
  for (uint32_t axis = 0; axis < tensor->dims.count; ++axis) {
    const carina_dim dim = carina_dims(package, tensor)[axis];
    if (dim.used_at != CARINA_NONE && !within(dim.used_at, 4, arena_bytes)) return false;
    bytes *= dim.size;
    if (bytes > UINT32_MAX) return false;
  }
  return bytes == tensor->bytes;
}

static bool is_tensor(const carina_package* package, const carina_tensor* tensor, uint32_t arena_bytes) {
  if (!is_string(package, tensor->name) || !is_type(tensor->type) ||
      !within(tensor->offset, tensor->bytes, arena_bytes) || tensor->offset % (tensor->type & 0xFF) != 0 ||
      !has_valid_dims(package, tensor, arena_bytes) ||
      !within(tensor->scales.first, tensor->scales.count, CARINA_COUNT(package, SCALES, carina_scale))) {
    return false;
  }
  if (tensor->scales.count > 1 &&
      (tensor->scale_axis >= tensor->dims.count ||
       carina_dims(package, tensor)[tensor->scale_axis].size != tensor->scales.count)) {
    return false;
  }
  return tensor->initial == CARINA_NONE ||
         within_section(package, CARINA_SECTION_WEIGHTS, tensor->initial, tensor->bytes);
}

static bool is_step(const carina_package* package, const carina_profile* profile, uint32_t index) {
  const carina_step step = CARINA_RECORDS(package, STEPS, carina_step)[profile->steps.first + index];
  const uint32_t kernels = CARINA_COUNT(package, KERNELS, uint32_t), arena = profile->arena_bytes;
  // A loop needs a kernel to decide its end, so a package that is not a program always finishes.
  const bool is_target = step.a <= profile->steps.count && (step.a > index || kernels > 0);
  if (!is_string(package, step.label)) return false;
  switch (step.kind) {
    case CARINA_STEP_NPU:
      return step.a % CARINA_ALIGNMENT == 0 &&
             within_section(package, CARINA_SECTION_STREAMS, step.a, step.b);
    case CARINA_STEP_KERNEL:
      return step.a < kernels && step.b <= CARINA_COUNT(package, ARGUMENTS, uint32_t) && step.c <= INT32_MAX;
    case CARINA_STEP_COPY: return within(step.a, step.c, arena) && within(step.b, step.c, arena);
    case CARINA_STEP_LOAD:
      return within(step.a, step.c, arena) && within_section(package, CARINA_SECTION_WEIGHTS, step.b, step.c);
    case CARINA_STEP_JUMP: return is_target;
    case CARINA_STEP_JUMP_IF_FALSE: return is_target && step.b < arena;
    default: return false;
  }
}

// Ranges follow one another, so no record is checked twice however many profiles there are.
static bool take(carina_range range, uint32_t* next, uint32_t limit) {
  if (range.first != *next || !within(range.first, range.count, limit)) return false;
  *next += range.count;
  return true;
}

static bool has_valid_profiles(const carina_package* package) {
  const uint32_t tensors = CARINA_COUNT(package, TENSORS, carina_tensor);
  uint32_t next_tensor = 0, next_step = 0;
  for (uint32_t index = 0; index < carina_profile_count(package); ++index) {
    const carina_profile* profile = carina_profile_at(package, index);
    const carina_profile* first = carina_profile_at(package, 0);
    if (profile->arena_bytes > package->header->arena_bytes ||
        profile->fast_bytes > package->header->fast_bytes || profile->inputs.count != first->inputs.count ||
        profile->outputs.count != first->outputs.count || !take(profile->inputs, &next_tensor, tensors) ||
        !take(profile->outputs, &next_tensor, tensors) || !take(profile->states, &next_tensor, tensors) ||
        !take(profile->steps, &next_step, CARINA_COUNT(package, STEPS, carina_step))) {
      return false;
    }
    for (uint32_t i = profile->inputs.first; i < next_tensor; ++i) {
      const carina_tensor* tensor = CARINA_RECORDS(package, TENSORS, carina_tensor) + i;
      if (!is_tensor(package, tensor, profile->arena_bytes)) return false;
    }
    for (uint32_t i = 0; i < profile->steps.count; ++i) {
      if (!is_step(package, profile, i)) return false;
    }
  }
  return carina_profile_count(package) > 0;
}

static bool has_valid_strings(const carina_package* package) {
  const uint32_t bytes = package->sections[CARINA_SECTION_STRINGS].bytes;
  for (uint32_t i = 0; i < CARINA_COUNT(package, KERNELS, uint32_t); ++i) {
    if (!is_string(package, CARINA_RECORDS(package, KERNELS, uint32_t)[i])) return false;
  }
  return bytes > 0 && *carina_string(package, bytes - 1) == '\0';
}

static carina_status check_sections(const carina_header* header) {
  if (header->section_count > (header->bytes - sizeof *header) / sizeof(carina_section)) {
    return CARINA_MALFORMED;
  }
  const carina_section* sections = (const carina_section*)(header + 1);
  uint32_t seen = 0;
  for (const carina_section* section = sections; section != sections + header->section_count; ++section) {
    if (section->offset % CARINA_ALIGNMENT != 0 || !within(section->offset, section->bytes, header->bytes)) {
      return CARINA_MALFORMED;
    }
    if (section->id < CARINA_SECTION_COUNT) {
      if (seen >> section->id & 1) return CARINA_MALFORMED;
      seen |= 1U << section->id;
    } else if ((section->flags & CARINA_SECTION_OPTIONAL) == 0) {
      return CARINA_TOO_NEW;
    }
  }
  return CARINA_OK;
}

carina_status carina_package_open(carina_package* package, const void* data, size_t bytes) {
  const carina_header* header = data;
  if (bytes < sizeof header->magic) return CARINA_NOT_A_PACKAGE;
  for (size_t i = 0; i < sizeof header->magic; ++i) {
    if (((const char*)data)[i] != CARINA_MAGIC[i]) return CARINA_NOT_A_PACKAGE;
  }
  if ((uintptr_t)data % CARINA_ALIGNMENT != 0) return CARINA_MISALIGNED;
  if (bytes < sizeof *header) return CARINA_TRUNCATED;
  if (header->version > CARINA_FORMAT_VERSION) return CARINA_TOO_NEW;
  if (header->bytes > bytes) return CARINA_TRUNCATED;
  if (header->version == 0 || header->bytes < sizeof *header || header->bytes % CARINA_ALIGNMENT != 0) {
    return CARINA_MALFORMED;
  }
  if (header->checksum != carina_checksum(header)) return CARINA_BAD_CHECKSUM;
  const carina_status status = check_sections(header);
  if (status != CARINA_OK) return status;
  carina_package_view(package, data);
  return has_valid_strings(package) && has_valid_profiles(package) ? CARINA_OK : CARINA_MALFORMED;
}
