#include "driver/package_writer.h"

#include "codegen/cpu/emitter.h"
#include "isa/payload.h"
#include "package/c_header.h"
#include "support/math.h"

namespace carina::driver {
namespace {

package::Profile make_profile(const Plan& plan, const PackageContents& contents, package::Builder& builder,
                              cpu::Emitter& emitter) {
  package::Profile profile = cpu::make_profile(plan.graph, plan.offsets);
  profile.arena_bytes = plan.arena_bytes;
  profile.fast_bytes = plan.fast_bytes;
  std::vector<carina_step>& steps = profile.steps;
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    const size_t first = steps.size();
    if (const auto* cpu_step = std::get_if<CpuStep>(&plan.steps[index])) {
      emitter.emit(plan.graph, cpu_step->call, plan.offsets, cpu_step->scratch_offset, steps);
    } else {
      const Bytes payload =
          isa::wrap_payload(*contents.npu, std::get<NpuStep>(plan.steps[index]).stream.words);
      steps.push_back({.kind = CARINA_STEP_NPU,
                       .label = builder.add_string(contents.npu->name),
                       .a = builder.add_payload(payload),
                       .b = package::to_word(std::ssize(payload))});
    }
    for (carina_step& step : std::span(steps).subspan(first)) step.source = index;
  }
  const size_t planned = steps.size();
  emitter.emit_constant_outputs(plan.graph, plan.offsets, steps);
  for (carina_step& step : std::span(steps).subspan(planned)) step.source = CARINA_NONE;
  return profile;
}

void add_plans(const PackageContents& contents, package::Builder& builder, cpu::Emitter& emitter) {
  for (const Plan& plan : contents.plans) builder.add_profile(make_profile(plan, contents, builder, emitter));
  builder.set_section(CARINA_SECTION_CONSTANTS, contents.constants);
}

Bytes test_data(const LibraryOptions& options, const package::Package& package) {
  const std::vector<ir::Tensor> declared = package.outputs(0);
  for (size_t i = 0; i < options.test_outputs.size(); ++i) {
    if (options.test_outputs[i].type != declared[i].type) {
      refuse("a self-test cannot check \"{}\", whose size depends on the data", declared[i].name);
    }
  }
  Bytes data;
  for (const auto* tensors : {&options.test_inputs, &options.test_outputs}) {
    for (const ir::Tensor& tensor : *tensors) {
      data.insert(data.end(), tensor.data->begin(), tensor.data->end());
      data.resize(round_up(data.size(), CARINA_ALIGNMENT));
    }
  }
  return data;
}

}  // namespace

Bytes write_package(const PackageContents& contents) {
  package::Builder builder;
  cpu::Emitter emitter(builder, contents.cpu);
  add_plans(contents, builder, emitter);
  builder.set_section(CARINA_SECTION_METADATA, bytes_of(contents.metadata));
  emitter.link();
  return builder.finish(contents.cpu.host);
}

Library write_library(const PackageContents& contents, const LibraryOptions& options) {
  constexpr int64_t kOtherFramesBytes = 512;  // the runtime's and the maths library's
  package::Builder builder;
  cpu::Emitter emitter(builder, contents.cpu);
  add_plans(contents, builder, emitter);
  const carina_host host = contents.cpu.host;
  const cpu::Machine& machine = cpu::machine_of(host);
  const Bytes file = builder.finish(host);
  const package::Package package(file);
  const toolchain::LibraryParts parts{.host = host,
                                      .processor = machine.retarget_to,
                                      .prefix = package::symbol_prefix(options.name),
                                      .package = file,
                                      .kernels = emitter.compile_objects(),
                                      .uses_npu = !package.section(CARINA_SECTION_STREAMS).empty(),
                                      .test_data = test_data(options, package)};
  toolchain::Archive archive = cpu::load_toolchain().make_archive(parts);
  const package::HeaderOptions header{
      .prefix = parts.prefix,
      .host = host,
      .npu = parts.uses_npu ? contents.npu->name : "",
      .stack_bytes = machine.is_helium() ? archive.kernel_stack_bytes + kOtherFramesBytes : 0,
      .has_self_test = !parts.test_data.empty()};
  return {std::move(archive.content), package::c_header(package, header)};
}

}  // namespace carina::driver
