#include "driver/artifact.h"

#include <algorithm>
#include <map>

#include "isa/payload.h"
#include "support/math.h"
#include "support/parallel.h"

namespace carina::driver {
namespace {

// The layer of the command at `word`, or -1.
int layer_at(const Stream& stream, int word) {
  const auto mark = std::ranges::upper_bound(stream.marks, word, {}, &npu::CommandStream::Mark::end_word);
  return mark != stream.marks.end() ? mark->layer : -1;
}

// Fills in `operators`, and returns the index there of each layer.
std::vector<size_t> group_layers(const std::vector<LayerInfo>& layers,
                                 std::vector<OperatorTiming>& operators) {
  std::map<std::pair<int, std::string_view>, size_t> rows;
  std::vector<size_t> row_of_layer;
  for (const LayerInfo& layer : layers) {
    const auto [row, is_new] = rows.try_emplace({layer.origin.index, layer.origin.name}, operators.size());
    if (is_new) operators.push_back({.origin = layer.origin});
    OperatorTiming& op = operators[row->second];
    op.stripes = std::max(op.stripes, layer.stripes);
    op.macs += layer.macs;
    op.weight_bytes += layer.weight_bytes;
    row_of_layer.push_back(row->second);
  }
  return row_of_layer;
}

Floors floors_of(const ProfileDescription& profile, const Performance& performance,
                 const isa::Target& target) {
  const isa::Performance speed(target);
  const auto port_cycles = [&](int port, int64_t reads, int64_t writes) {
    return isa::least_port_cycles(speed.ports[port], target.npu->bus_bytes, reads, writes);
  };
  // Stripes may read the same weights many times, but each constant has to be read once.
  int64_t weight_bytes = 0;
  for (const LayerInfo& layer : profile.layers) weight_bytes += layer.weight_bytes;
  if (!profile.streams.empty())
    weight_bytes = std::min(weight_bytes, std::ssize(*profile.streams[0].constants));
  // The three channels that fetch filters have only so many bytes on their way during each round trip.
  const int in_flight = speed.buffers.weights.bytes + speed.buffers.scales.bytes + speed.buffers.dma.bytes;
  const int64_t round_trips = weight_bytes / in_flight * target.axi[target.constants_port].read_latency;
  const sim::Beats& beats = performance.total.beats;
  return {.mac = ceil_div(performance.macs, target.npu->macs),
          .weights = std::max(port_cycles(target.constants_port, weight_bytes / target.npu->bus_bytes, 0),
                              round_trips),
          .memory = std::max(port_cycles(0, beats.sram_read, beats.sram_write),
                             port_cycles(1, beats.ext_read, beats.ext_write))};
}

Performance measure(const ProfileDescription& profile, const isa::Target& target) {
  Performance result;
  const std::vector<size_t> row_of_layer = group_layers(profile.layers, result.operators);
  for (const Stream& stream : profile.streams) {
    const isa::Payload payload = isa::parse_payload(stream.payload);
    if (payload.npu != target.npu)
      refuse("its streams are for both {} and {}", target.npu->name, payload.npu->name);
    const sim::Program& program = result.programs.emplace_back(sim::decode(*payload.npu, payload.words));
    const sim::Timing& timing = result.timings.emplace_back(sim::time_program(program, target));
    int64_t now = result.total.cycles;
    sim::Counters slice;
    for (const sim::CommandTiming& command : timing.commands) {
      const int64_t start = std::exchange(now, now + command.counters.cycles);
      const int layer = layer_at(stream, command.word);
      if (layer < 0) continue;
      result.operators[row_of_layer[layer]].counters += command.counters;
      if (now == start) continue;
      if (result.slices.empty() || result.slices.back().layer != layer) {
        result.slices.push_back({layer, {start, now}});
        slice = {};
      }
      slice += command.counters;
      result.slices.back().time.end = now;
      result.slices.back().bound = slice.bound();
    }
    result.total += timing.total;
  }
  for (const OperatorTiming& op : result.operators) result.macs += op.macs;
  result.floors = floors_of(profile, result, target);
  return result;
}

}  // namespace

Artifact::Artifact(Description description)
    : description_(std::move(description)), caches_(description_.profiles.size()) {}

const std::vector<sim::Simulator>& Artifact::simulators(int profile) const {
  Cache& cache = caches_.at(profile);
  std::call_once(cache.decoded, [&] {
    cache.simulators.clear();
    for (const Stream& stream : profiles()[profile].streams) {
      with_context(fmt::format("command stream {}", cache.simulators.size()), [&] {
        cache.simulators.emplace_back(stream.payload, *stream.constants, simulator_options);
      });
    }
  });
  return cache.simulators;
}

const Performance& Artifact::performance(int profile) const {
  Cache& cache = caches_.at(profile);
  std::call_once(cache.timed, [&] {
    if (!description_.target) return;
    cache.performance = measure(profiles()[profile], *description_.target);
  });
  return cache.performance;
}

int Artifact::slowest_profile() const {
  std::vector<int64_t> cycles(profiles().size());
  parallel_for(cycles.size(), [&](size_t profile) { cycles[profile] = performance(profile).total.cycles; });
  return static_cast<int>(std::ranges::max_element(cycles) - cycles.begin());
}

double Artifact::utilisation(int64_t macs, int64_t cycles) const {
  return cycles == 0 ? 0 : 1.0 * macs / cycles / description_.target->npu->macs;
}

std::string Artifact::trace(int profile) const {
  if (!description_.target) refuse("nothing runs on an NPU, so there is no timeline to write");
  const ProfileDescription& about = profiles()[profile];
  std::vector<sim::TracedStream> traced;
  for (size_t index = 0; index < about.streams.size(); ++index) {
    traced.push_back({&performance(profile).programs[index], &performance(profile).timings[index]});
    for (const sim::Command& command : traced.back().program->commands) {
      const int layer = layer_at(about.streams[index], command.word);
      traced.back().labels.push_back(layer < 0 ? "" : about.layers[layer].origin.name);
    }
  }
  return sim::trace_json(traced, *description_.target);
}

std::string Artifact::disassembly() const {
  std::string text;
  for (size_t profile = 0; profile < profiles().size(); ++profile) {
    const std::vector<Stream>& streams = profiles()[profile].streams;
    for (size_t index = 0; index < streams.size(); ++index) {
      const isa::Payload payload = isa::parse_payload(streams[index].payload);
      text += fmt::format("Profile {}, stream {}: {} words\n", profile, index, payload.words.size());
      text += isa::disassemble(payload.npu->family, payload.words);
    }
  }
  return text;
}

}  // namespace carina::driver
