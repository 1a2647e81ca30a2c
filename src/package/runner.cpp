#include <algorithm>
#include <cstdlib>
#include <utility>

#include "package/package.h"
#include "support/math.h"

namespace carina::package {
namespace {

constexpr size_t kCacheLine = 64;

// Large blocks from calloc cost nothing until they are touched.
void* allocate(uint32_t bytes) {
  void* memory = std::calloc(bytes + kCacheLine, 1);
  if (memory == nullptr) refuse("there is not enough memory for an arena of {} bytes", bytes);
  return memory;
}

void* aligned(void* memory) {
  return static_cast<uint8_t*>(memory) + -reinterpret_cast<uintptr_t>(memory) % kCacheLine;
}

void check(carina_status status) {
  if (status != CARINA_OK) refuse("{}", carina_status_text(status));
}

// Appends the leading `used` indices of each axis of a block with the sizes `dims`.
void append_used(ByteSpan block, std::span<const int64_t> dims, std::span<const int64_t> used,
                 Bytes& result) {
  if (std::ranges::equal(dims, used) || block.empty()) {
    result.insert(result.end(), block.begin(), block.end());
    return;
  }
  const size_t stride = block.size() / dims[0];
  for (int64_t i = 0; i < used[0]; ++i) {
    append_used(block.subspan(i * stride, stride), dims.subspan(1), used.subspan(1), result);
  }
}

}  // namespace

Runner::Runner(Package package, RunnerOptions options)
    : package_(std::move(package)),
      options_(std::move(options)),
      arena_(allocate(package_.header().arena_bytes), std::free),
      fast_(allocate(package_.header().fast_bytes), std::free) {
  carina_platform platform = make_platform();
  carina_hosted* hosted = nullptr;
  const carina_status status = carina_hosted_load(&hosted, package_.get(), options_.threads, &platform);
  if (status == CARINA_WRONG_HOST) {
    refuse("the package's kernels are for {}, and this processor is {}; compile it with --host native",
           host_name(package_.header().host), host_name(carina_native_host()));
  }
  check(status);
  hosted_.reset(hosted);
  check(carina_init(&model_, package_.get(), &platform, aligned(arena_.get()), package_.header().arena_bytes,
                    aligned(fast_.get()), package_.header().fast_bytes));
}

// Exceptions must not unwind through C.
template <typename Work>
int Runner::catching(const Work& work) noexcept {
  try {
    work();
    return 0;
  } catch (...) {
    failure_ = std::current_exception();
    return 1;
  }
}

carina_platform Runner::make_platform() {
  carina_platform platform{.npu_context = this, .hook_context = this};
  if (options_.npu) {
    platform.npu = [](void* context, const void* payload, size_t bytes, const uint64_t* addresses,
                      const size_t* sizes, int regions) {
      NpuJob job{.payload = {static_cast<const uint8_t*>(payload), bytes}};
      for (int i = 0; i < regions; ++i) job.regions[i] = {reinterpret_cast<uint8_t*>(addresses[i]), sizes[i]};
      auto* self = static_cast<Runner*>(context);
      return self->catching([&] { self->options_.npu(job); });
    };
  }
  if (options_.hook) {
    platform.hook = [](void* context, const carina_step* step, int done) {
      auto* self = static_cast<Runner*>(context);
      return self->catching([&] { self->options_.hook(*step, done != 0); });
    };
  }
  return platform;
}

int Runner::profile() const {
  return static_cast<int>(model_.profile - carina_profile_at(package_.get(), 0));
}

void Runner::set_inputs(std::span<const ir::Tensor> inputs) {
  if (inputs.size() != model_.profile->inputs.count) {
    refuse("the model takes {} inputs, not {}", model_.profile->inputs.count, inputs.size());
  }
  std::vector<ir::Ints> shapes;
  for (const ir::Tensor& input : inputs) shapes.push_back(input.dims());
  check(carina_select(&model_, package_.find_profile(shapes)));
  const std::vector<ir::Tensor> expected = package_.inputs(profile());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].dtype() != expected[i].dtype()) {
      refuse("input \"{}\" has to be {}, not {}", expected[i].name, ir::name_of(expected[i].dtype()),
             ir::name_of(inputs[i].dtype()));
    }
    const carina_tensor* record = carina_input(package_.get(), model_.profile, i);
    if (!inputs[i].data || inputs[i].data->size() != record->bytes) {
      refuse("input \"{}\" needs {} bytes of data", expected[i].name, record->bytes);
    }
    std::ranges::copy(*inputs[i].data, static_cast<uint8_t*>(carina_data(&model_, record)));
  }
}

void Runner::invoke() {
  const carina_status status = carina_run(&model_);
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  check(status);
}

std::vector<ir::Tensor> Runner::outputs() const {
  std::vector<ir::Tensor> outputs = package_.outputs(profile());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const carina_tensor* record = carina_output(package_.get(), model_.profile, i);
    ir::Ints used;
    for (const carina_dim& dim : std::span(carina_dims(package_.get(), record), record->dims.count)) {
      used.push_back(carina_used(&model_, &dim));
    }
    Bytes data;
    append_used({static_cast<const uint8_t*>(carina_data(&model_, record)), record->bytes}, outputs[i].dims(),
                used, data);
    outputs[i].type = ir::TensorType::of(outputs[i].dtype(), used);
    outputs[i].data = std::make_shared<const Bytes>(std::move(data));
  }
  return outputs;
}

std::vector<ir::Tensor> Runner::run(std::span<const ir::Tensor> inputs) {
  set_inputs(inputs);
  invoke();
  return outputs();
}

}  // namespace carina::package
