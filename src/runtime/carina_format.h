// The records of a .carina package, as they lie in the file. docs/package.md describes the format.
// Released packages have to open forever: nothing here changes its meaning, and new facts get new sections.
#ifndef CARINA_FORMAT_H
#define CARINA_FORMAT_H

#include <stdint.h>

#define CARINA_MAGIC "\211CARINA\n"
#define CARINA_FORMAT_VERSION 1U
#define CARINA_ALIGNMENT 16U  // of a package, its sections, an arena and the tensors in it
#define CARINA_MAX_RANK 16U
#define CARINA_NONE 0xFFFFFFFFU

typedef struct carina_header {
  char magic[8];
  uint32_t version;
  uint32_t checksum;  // XXH32, with seed 0, of everything from `bytes` on
  uint32_t bytes;     // of the whole package
  uint32_t host;      // carina_host
  uint32_t arena_bytes, fast_bytes;
  uint32_t section_count;  // the carina_section records that follow the header
  uint32_t reserved[3];
} carina_header;

// The processor that the kernels are for.
typedef enum carina_host {
  CARINA_HOST_NONE,  // there are no kernels
  CARINA_HOST_X86_SSE4,
  CARINA_HOST_X86_AVX2,
  CARINA_HOST_X86_AVX512_VNNI,
  CARINA_HOST_AARCH64_NEON,
  CARINA_HOST_AARCH64_DOT,
  CARINA_HOST_CORTEX_M55,
  CARINA_HOST_CORTEX_M85,
} carina_host;

typedef enum carina_section_id {
  CARINA_SECTION_STRINGS,    // NUL-terminated; a "string" below is an offset into it
  CARINA_SECTION_PROFILES,   // carina_profile
  CARINA_SECTION_TENSORS,    // carina_tensor
  CARINA_SECTION_DIMS,       // carina_dim
  CARINA_SECTION_SCALES,     // carina_scale
  CARINA_SECTION_STEPS,      // carina_step
  CARINA_SECTION_KERNELS,    // for each kernel, the string of its symbol
  CARINA_SECTION_ARGUMENTS,  // 32-bit words for the kernels
  CARINA_SECTION_STREAMS,    // payloads for the NPU's driver
  CARINA_SECTION_CONSTANTS,  // the NPU's region 0
  CARINA_SECTION_WEIGHTS,    // what the CPU reads
  CARINA_SECTION_CODE,       // an ELF shared object; empty where the kernels are linked in
  CARINA_SECTION_METADATA,   // Zstandard-compressed JSON, which the runtime does not read
  CARINA_SECTION_COUNT,
} carina_section_id;

#define CARINA_SECTION_OPTIONAL 1U  // a reader that does not know the section may skip it

typedef struct carina_section {
  uint32_t id, flags, offset, bytes;
} carina_section;

// Consecutive records of another section.
typedef struct carina_range {
  uint32_t first, count;
} carina_range;

typedef struct carina_profile {
  carina_range inputs, outputs, states;  // tensors
  carina_range steps;
  uint32_t arena_bytes, fast_bytes;
} carina_profile;

// The low byte is the size of an element.
typedef enum carina_type {
  CARINA_BOOL = 0x001,
  CARINA_INT8 = 0x101,
  CARINA_INT16 = 0x102,
  CARINA_INT32 = 0x104,
  CARINA_INT64 = 0x108,
  CARINA_UINT8 = 0x201,
  CARINA_UINT16 = 0x202,
  CARINA_UINT32 = 0x204,
  CARINA_UINT64 = 0x208,
  CARINA_FLOAT16 = 0x302,
  CARINA_FLOAT32 = 0x304,
  CARINA_FLOAT64 = 0x308,
  CARINA_BFLOAT16 = 0x402,
} carina_type;

// Dense and row-major, in the arena.
typedef struct carina_tensor {
  uint32_t name;  // string
  uint32_t type;  // carina_type
  uint32_t offset, bytes;
  carina_range dims;
  carina_range scales;  // none, one, or one for each index along `scale_axis`
  uint32_t scale_axis;
  uint32_t initial;  // of a state: where its first value is in the weights, or CARINA_NONE for zeros
} carina_tensor;

typedef struct carina_dim {
  uint32_t size;
  // CARINA_NONE, or the axis depends on data: after a run, the int32 at this arena offset says how many of
  // its `size` indices are used.
  uint32_t used_at;
} carina_dim;

// real = scale * (stored - zero_point)
typedef struct carina_scale {
  float scale;
  int32_t zero_point;
} carina_scale;

typedef enum carina_step_kind {
  CARINA_STEP_NPU,            // the payload of `b` bytes at offset `a` of the streams
  CARINA_STEP_KERNEL,         // kernel `a`, with the arguments from word `b` on, in `c` independent tasks
  CARINA_STEP_COPY,           // `c` bytes to arena offset `a` from arena offset `b`
  CARINA_STEP_LOAD,           // `c` bytes to arena offset `a` from offset `b` of the weights
  CARINA_STEP_JUMP,           // to the profile's step `a`
  CARINA_STEP_JUMP_IF_FALSE,  // likewise, if the byte at arena offset `b` is 0
} carina_step_kind;

typedef struct carina_step {
  uint32_t kind;    // carina_step_kind
  uint32_t label;   // string: the model's operators that it computes
  uint32_t source;  // the index of the plan's step that it belongs to, as in the metadata, or CARINA_NONE
  uint32_t a, b, c;
} carina_step;

#endif
