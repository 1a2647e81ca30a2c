#include "driver/package_writer.h"

#include "codegen/cpu/emitter.h"
#include "isa/payload.h"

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

}  // namespace

Bytes write_package(const PackageContents& contents) {
  package::Builder builder;
  cpu::Emitter emitter(builder, contents.cpu);
  add_plans(contents, builder, emitter);
  builder.set_section(CARINA_SECTION_METADATA, bytes_of(contents.metadata));
  emitter.link();
  return builder.finish(contents.cpu.host);
}

}  // namespace carina::driver
