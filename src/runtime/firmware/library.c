// The entry points of a model's static library, which the generated header declares. The compiler carries
// this file as bitcode. It defines the model's data, and gives every carina_library_ name the model's own
// prefix.
#include "../executor.c"  // NOLINT(bugprone-suspicious-include): one module, so that unused parts go
#include "../status.c"    // NOLINT(bugprone-suspicious-include)

extern const uint8_t carina_library_package[];
extern const carina_kernel carina_library_kernels[];
extern const uint8_t carina_library_test_data[];  // the inputs and then the outputs, each at a multiple of 16

// From Arm's ethosu_driver.h.
struct ethosu_driver;
struct ethosu_driver* ethosu_reserve_driver(void);
void ethosu_release_driver(struct ethosu_driver* driver);
int ethosu_invoke_v3(struct ethosu_driver* driver, const void* payload, int payload_bytes,
                     const uint64_t* addresses, const size_t* sizes, int regions, void* user_argument);

enum { kCacheLine = 32, kContextPointers = 48 };

typedef struct context {
  carina_package package;
  carina_model model;
  int (*hook)(void* user, const char* label, int done);
  void* user;
} context;
_Static_assert(sizeof(context) <= kContextPointers * sizeof(void*),
               "the generated header reserves this much");

// Firmware with a data cache defines its own.
__attribute__((weak)) void carina_clean_cache(void* start, size_t bytes) { (void)start, (void)bytes; }
__attribute__((weak)) void carina_invalidate_cache(void* start, size_t bytes) { (void)start, (void)bytes; }

static size_t round_up(size_t bytes, size_t multiple) { return (bytes + multiple - 1) & -multiple; }

// The compiler removes this from a model that does not use the NPU.
int carina_library_npu(void* opaque, const void* payload, size_t payload_bytes, const uint64_t* addresses,
                       const size_t* sizes, int regions) {
  const context* self = opaque;
  struct ethosu_driver* driver = ethosu_reserve_driver();
  if (driver == NULL) return -1;
  const size_t arena_bytes = round_up(sizes[1], kCacheLine);
  carina_clean_cache(self->model.arena, arena_bytes);
  const int error =
      ethosu_invoke_v3(driver, payload, (int)payload_bytes, addresses, sizes, regions, self->user);
  carina_invalidate_cache(self->model.arena, arena_bytes);
  ethosu_release_driver(driver);
  return error;
}

static int call_hook(void* opaque, const carina_step* step, int done) {
  const context* self = opaque;
  return self->hook(self->user, carina_string(&self->package, step->label), done);
}

int carina_library_init(context* self, void* arena, size_t arena_bytes, void* fast, size_t fast_bytes) {
  carina_package_view(&self->package, carina_library_package);
  self->user = NULL;
  const carina_platform platform = {.npu = carina_library_npu,
                                    .npu_context = self,
                                    .kernels = carina_library_kernels,
                                    .hook_context = self};
  return carina_init(&self->model, &self->package, &platform, arena, arena_bytes, fast, fast_bytes);
}

void carina_library_set_hook(context* self, int (*hook)(void*, const char*, int), void* user) {
  self->hook = hook;
  self->user = user;
  self->model.platform.hook = hook != NULL ? call_hook : NULL;
}

int carina_library_select(context* self, uint32_t profile) { return carina_select(&self->model, profile); }

int carina_library_select_shapes(context* self, const carina_shape* shapes, uint32_t count) {
  uint32_t profile = 0;
  const carina_status status = carina_find_profile(&self->package, shapes, count, &profile);
  return status != CARINA_OK ? status : carina_select(&self->model, profile);
}

static const carina_tensor* tensor_at(const context* self, carina_range tensors, uint32_t index) {
  return index < tensors.count
             ? CARINA_RECORDS(&self->package, TENSORS, carina_tensor) + tensors.first + index
             : NULL;
}

void* carina_library_input(const context* self, uint32_t index) {
  const carina_tensor* tensor = tensor_at(self, self->model.profile->inputs, index);
  return tensor != NULL ? carina_data(&self->model, tensor) : NULL;
}

const void* carina_library_output(const context* self, uint32_t index) {
  const carina_tensor* tensor = tensor_at(self, self->model.profile->outputs, index);
  return tensor != NULL ? carina_data(&self->model, tensor) : NULL;
}

uint32_t carina_library_output_dim(const context* self, uint32_t index, uint32_t axis) {
  const carina_tensor* tensor = tensor_at(self, self->model.profile->outputs, index);
  if (tensor == NULL || axis >= tensor->dims.count) return 0;
  return carina_used(&self->model, &carina_dims(&self->package, tensor)[axis]);
}

int carina_library_run(context* self) { return carina_run(&self->model); }
void carina_library_reset(context* self) { carina_reset(&self->model); }
const char* carina_library_status_text(int status) { return carina_status_text(status); }

// Processors round sums of floats differently; all else is exact.
static bool matches(const carina_tensor* tensor, const void* actual, const void* expected) {
  if (tensor->type != CARINA_FLOAT32) return __builtin_memcmp(actual, expected, tensor->bytes) == 0;
  for (uint32_t i = 0; i < tensor->bytes / sizeof(float); ++i) {
    const float got = ((const float*)actual)[i], wanted = ((const float*)expected)[i];
    const bool is_close = __builtin_fabsf(got - wanted) <= 1e-3F * (1 + __builtin_fabsf(wanted));
    if (!is_close && got != wanted && !(__builtin_isnan(got) && __builtin_isnan(wanted))) return false;
  }
  return true;
}

int carina_library_self_test(context* self) {
  carina_model* model = &self->model;
  carina_select(model, 0);
  carina_reset(model);
  const uint8_t* data = carina_library_test_data;
  for (uint32_t i = 0; i < model->profile->inputs.count; ++i) {
    const carina_tensor* input = carina_input(&self->package, model->profile, i);
    __builtin_memcpy(carina_data(model, input), data, input->bytes);
    data += round_up(input->bytes, CARINA_ALIGNMENT);
  }
  carina_status status = carina_run(model);
  for (uint32_t i = 0; status == CARINA_OK && i < model->profile->outputs.count; ++i) {
    const carina_tensor* output = carina_output(&self->package, model->profile, i);
    if (!matches(output, carina_data(model, output), data)) status = CARINA_SELF_TEST_FAILED;
    data += round_up(output->bytes, CARINA_ALIGNMENT);
  }
  carina_reset(model);
  return status;
}
