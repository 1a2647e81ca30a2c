#pragma once

#include <functional>

#include "ir/tensor.h"
#include "runtime/carina_hosted.h"

// The C runtime for C++ callers: it owns the memory, and errors are exceptions.
namespace carina::package {

// Refuses a type that no package can hold.
carina_type stored_type(ir::DType dtype);

// The --host name: "x86-64", "cortex-m55".
std::string_view host_name(uint32_t host);
// Takes "native" too. Anything else is a usage error that lists the names.
carina_host parse_host(std::string_view name);

bool is_package(ByteSpan file);  // by its first bytes

// A checked package. Reading it runs none of its code.
class Package {
 public:
  explicit Package(Bytes file);

  const carina_package* get() const { return &view_; }
  const carina_header& header() const { return *view_.header; }
  ByteSpan section(carina_section_id id) const { return {view_.sections[id].data, view_.sections[id].bytes}; }
  std::string_view metadata() const { return text_of(section(CARINA_SECTION_METADATA)); }
  std::string_view string(uint32_t at) const { return carina_string(&view_, at); }

  int profile_count() const { return static_cast<int>(carina_profile_count(&view_)); }
  // Names, types, shapes and quantisation, without data. An axis that depends on data has its upper bound.
  std::vector<ir::Tensor> inputs(int profile) const;
  std::vector<ir::Tensor> outputs(int profile) const;
  std::vector<ir::Tensor> states(int profile) const;
  std::span<const carina_step> steps(int profile) const;
  ByteSpan payload(const carina_step& npu_step) const;

  // The profile for inputs of these shapes. A miss is refused with the list of profiles.
  int find_profile(std::span<const ir::Ints> shapes) const;

 private:
  std::vector<ir::Tensor> describe(carina_range tensors) const;

  std::shared_ptr<const Bytes> file_;
  carina_package view_{};
};

// What the NPU's driver gets for one step. The first region is read-only.
struct NpuJob {
  ByteSpan payload;
  std::span<uint8_t> regions[CARINA_NPU_REGIONS];
};

struct RunnerOptions {
  int threads = 1;
  // Exceptions from these two come out of Runner::invoke.
  std::function<void(const NpuJob&)> npu;
  std::function<void(const carina_step&, bool done)> hook;
};

// A package with its kernels loaded and an arena. States persist between its runs.
class Runner {
 public:
  explicit Runner(Package package, RunnerOptions options = {});
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  const Package& package() const { return package_; }
  int profile() const;

  // Selects the profile by the inputs' shapes and copies them in. Refuses another count, type or shape.
  void set_inputs(std::span<const ir::Tensor> inputs);
  // May overwrite the inputs.
  void invoke();
  // Copies, cut to their used size where that depends on data.
  std::vector<ir::Tensor> outputs() const;
  // All three.
  std::vector<ir::Tensor> run(std::span<const ir::Tensor> inputs);

  void reset() { carina_reset(&model_); }
  const carina_model& model() const { return model_; }

 private:
  using Memory = std::unique_ptr<void, void (*)(void*)>;

  carina_platform make_platform();
  template <typename Work>
  int catching(const Work& work) noexcept;

  Package package_;
  RunnerOptions options_;
  Memory arena_, fast_;
  std::unique_ptr<carina_hosted, void (*)(carina_hosted*)> hosted_{nullptr, carina_hosted_free};
  carina_model model_{};
  std::exception_ptr failure_;
};

}  // namespace carina::package
