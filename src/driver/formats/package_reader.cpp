#include <zstd.h>

#include <algorithm>

#include "driver/formats/formats.h"
#include "driver/stopwatch.h"
#include "package/package.h"

namespace carina::driver {
namespace {

std::string expand_metadata(const package::Package& package) {
  const std::string_view packed = package.metadata();
  if (packed.empty()) return {};
  const uint64_t bytes = ZSTD_getFrameContentSize(packed.data(), packed.size());  // an error is a huge size
  if (bytes > 100 * uint64_t{package.header().bytes} + (16 << 20))
    refuse("the package's metadata is damaged");
  std::string text(bytes, '\0');
  if (ZSTD_decompress(text.data(), bytes, packed.data(), packed.size()) != bytes)
    refuse("the package's metadata is damaged");
  return text;
}

Description describe_package(const package::Package& package, const SystemOptions& system) {
  Description description;
  const ByteSpan constants = package.section(CARINA_SECTION_CONSTANTS);
  const auto shared_constants = std::make_shared<const Bytes>(constants.begin(), constants.end());
  for (int index = 0; index < package.profile_count(); ++index) {
    const carina_profile* record = carina_profile_at(package.get(), index);
    ProfileDescription profile{
        {package.inputs(index), package.outputs(index)}, record->arena_bytes, record->fast_bytes};
    for (const carina_step& step : package.steps(index)) {
      if (step.kind != CARINA_STEP_NPU) continue;
      const ByteSpan payload = package.payload(step);
      profile.streams.push_back({Bytes(payload.begin(), payload.end()), shared_constants});
    }
    description.has_state |= record->states.count != 0;
    description.profiles.push_back(std::move(profile));
  }
  decode_metadata(expand_metadata(package), description);
  if (description.target && !system.empty()) {
    // What the options leave out stays as it was compiled.
    const isa::Target compiled = *description.target;
    isa::Target& target = *(
        description.target = find_target(
            compiled.npu->name, {system.config_files,
                                 system.system_config.empty() ? compiled.system_config : system.system_config,
                                 system.memory_mode.empty() ? compiled.memory_mode : system.memory_mode}));
    target.arena_cache_size = compiled.arena_cache_size;
  }
  return description;
}

class PackageRunner : public Runner {
 public:
  PackageRunner(const Program& program, const package::Package& package, int threads,
                CpuStepObserver observer)
      : program_(program), observer_(std::move(observer)), runner_(package, runner_options(threads)) {}

  void set_inputs(std::span<const ir::Tensor> inputs) override {
    program_.simulators(program_.select_profile(inputs));  // decoding is part of loading
    runner_.set_inputs(inputs);
  }
  void invoke() override { runner_.invoke(); }
  std::vector<ir::Tensor> outputs() const override { return runner_.outputs(); }
  void reset_state() override { runner_.reset(); }

 private:
  package::RunnerOptions runner_options(int threads) {
    package::RunnerOptions options{.threads = threads, .npu = [this](const auto& job) { run_on_npu(job); }};
    if (!observer_) return options;
    options.hook = [this](const carina_step& step, bool done) {
      if (done && step.kind == CARINA_STEP_KERNEL)
        observer_(runner_.package().string(step.label), stopwatch_.seconds());
      stopwatch_ = {};
    };
    return options;
  }

  void run_on_npu(const package::NpuJob& job) {
    const int profile = runner_.profile();
    const std::vector<Stream>& streams = program_.profiles()[profile].streams;
    const auto stream = std::ranges::find_if(
        streams, [&](const Stream& candidate) { return std::ranges::equal(candidate.payload, job.payload); });
    std::vector<sim::Region> regions(isa::kRegions);
    for (size_t i = 1; i < std::size(job.regions); ++i)
      regions[i] = {job.regions[i].data(), job.regions[i].size()};
    for (const npu::Range& input : stream->inputs) {
      regions.push_back({job.regions[1].data() + input.offset, static_cast<size_t>(input.bytes), true});
    }
    program_.simulators(profile)[stream - streams.begin()].run(regions);
  }

  const Program& program_;
  CpuStepObserver observer_;
  Stopwatch stopwatch_;
  package::Runner runner_;
};

class PackageProgram : public Program {
 public:
  PackageProgram(package::Package package, const RunOptions& options)
      : Program(describe_package(package, options.system)),
        package_(std::move(package)),
        threads_(options.threads) {}

  std::unique_ptr<Runner> make_runner(const RunnerOptions& options) const override {
    return std::make_unique<PackageRunner>(*this, package_, options.one_thread ? 1 : threads_,
                                           options.observer);
  }

 private:
  package::Package package_;
  int threads_;
};

}  // namespace

std::string compress_metadata(std::string_view metadata) {
  constexpr int kLevel = 9;
  std::string packed(ZSTD_compressBound(metadata.size()), '\0');
  const size_t bytes = ZSTD_compress(packed.data(), packed.size(), metadata.data(), metadata.size(), kLevel);
  CARINA_ASSERT(!ZSTD_isError(bytes));
  packed.resize(bytes);
  return packed;
}

std::unique_ptr<Program> load_package(Bytes content, const RunOptions& options) {
  return std::make_unique<PackageProgram>(package::Package(std::move(content)), options);
}

}  // namespace carina::driver
