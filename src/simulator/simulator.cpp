#include "simulator/simulator.h"

#include <mutex>

#include "isa/payload.h"
#include "simulator/execute/execute.h"
#include "simulator/hazards.h"
#include "simulator/limits.h"

namespace carina::sim {
namespace {

using ParameterList = std::vector<Parameters>;

Program checked_program(ByteSpan payload, const Options& options) {
  const isa::Payload parsed = isa::parse_payload(payload);
  Program program = decode(*parsed.npu, parsed.words);
  check_executable(program, options.max_work);
  if (options.check) check_limits(program);
  return program;
}

void note_weight_statistics(Program& program, const ParameterList& parameters) {
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].filters == nullptr) continue;
    auto& streams = std::get<KernelOp>(program.commands[i].work).weights;
    for (size_t s = 0; s < streams.size(); ++s) {
      const Range range = streams[s].range;
      streams[s] = parameters[i].filters->streams[s];
      streams[s].range = range;
    }
  }
}

}  // namespace

struct Simulator::State {
  State(ByteSpan payload, ByteSpan constants, Options options)
      : options(options),
        constants(constants),
        program(checked_program(payload, options)),
        cache(constants, options.check) {
    const Layout layout = separate_layout(*program.npu, constants);
    check_bounds(program, layout);
    note_weight_statistics(program, cache.parameters_of(program, layout));
  }

  std::shared_ptr<const ParameterList> prepare(const Layout& layout) {
    const std::scoped_lock lock(mutex);
    for (const auto& [known, parameters] : prepared) {
      if (known == layout) return parameters;
    }
    check_bounds(program, layout);
    if (options.check) check_hazards(program, layout);
    if (prepared.size() == kMostLayouts) prepared.erase(prepared.begin());
    return prepared
        .emplace_back(layout, std::make_shared<ParameterList>(cache.parameters_of(program, layout)))
        .second;
  }

  static constexpr size_t kMostLayouts = 64;

  Options options;
  ByteSpan constants;
  Program program;
  std::mutex mutex;  // for the two below
  ParameterCache cache;
  std::vector<std::pair<Layout, std::shared_ptr<const ParameterList>>> prepared;
};

Simulator::Simulator(ByteSpan payload, ByteSpan constants, Options options)
    : state_(std::make_unique<State>(payload, constants, options)) {}
Simulator::Simulator(Simulator&&) noexcept = default;
Simulator& Simulator::operator=(Simulator&&) noexcept = default;
Simulator::~Simulator() = default;

const Program& Simulator::program() const { return state_->program; }

void Simulator::run(std::span<const Region> regions) const {
  const auto parameters = state_->prepare(layout_of(*program().npu, state_->constants, regions));
  execute(program(), *parameters, state_->constants, regions);
}

}  // namespace carina::sim
