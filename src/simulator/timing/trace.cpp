#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "simulator/timing/timing.h"

namespace carina::sim {
namespace {

using nlohmann::json;

json details_of(const Command& command, const CommandTiming& timing) {
  const Counters& counters = timing.counters;
  json details = {{"command", name_of(command)},
                  {"byte_offset", 4 * command.word},
                  {"cycles", counters.cycles},
                  {"mac_active_cycles", counters.mac_active_cycles},
                  {"sram_read_beats", counters.beats.sram_read},
                  {"sram_write_beats", counters.beats.sram_write},
                  {"ext_read_beats", counters.beats.ext_read},
                  {"ext_write_beats", counters.beats.ext_write}};
  if (counters.cycles > 0) details["bound"] = name_of(counters.bound());
  if (const auto* op = std::get_if<KernelOp>(&command.work)) {
    details["output"] = fmt::format("{}x{}x{}", op->size.h, op->size.w, op->size.c);
    details["block"] = fmt::format("{}x{}x{}", op->block.h, op->block.w, op->block.c);
  }
  if (const auto* dma = std::get_if<DmaOp>(&command.work)) details["bytes"] = dma->bytes();
  return details;
}

}  // namespace

std::string trace_json(std::span<const TracedStream> streams, const isa::Target& target) {
  static constexpr const char* kTracks[kEngines] = {"Commands", "DMA",       "Input",
                                                    "Weights",  "MAC array", "Output"};
  std::string text = R"({"displayTimeUnit":"ns","traceEvents":[)";
  text +=
      json{{"ph", "M"}, {"pid", 1}, {"name", "process_name"}, {"args", {{"name", target.npu->name}}}}.dump();
  // A model's names need not be UTF-8.
  const auto emit = [&](const json& event) {
    text += ",\n" + event.dump(-1, ' ', false, json::error_handler_t::replace);
  };
  for (int track = 0; track < kEngines; ++track) {
    emit({{"ph", "M"},
          {"pid", 1},
          {"tid", track + 1},
          {"name", "thread_name"},
          {"args", {{"name", kTracks[track]}}}});
  }
  // Perfetto counts whole nanoseconds, and drops a slice that starts before its neighbour on the track ends.
  const auto nanoseconds = [&](int64_t cycles) {
    return std::round(static_cast<double>(cycles) * 1e9 / target.core_clock);
  };
  int64_t origin = 0;
  std::array<double, kEngines> track_free{};
  for (const TracedStream& stream : streams) {
    for (size_t index = 0; index < stream.timing->commands.size(); ++index) {
      const Command& command = stream.program->commands[index];
      const CommandTiming& timing = stream.timing->commands[index];
      const bool labelled = index < stream.labels.size() && !stream.labels[index].empty();
      const json details = details_of(command, timing);
      for (int track = 0; track < kEngines; ++track) {
        const double start = std::max(track_free[track], nanoseconds(origin + timing.engines[track].start));
        const double end = nanoseconds(origin + timing.engines[track].end);
        if (end <= start) continue;
        track_free[track] = end;
        const bool by_source = labelled && track != static_cast<int>(Engine::kCommands);
        emit({{"ph", "X"},
              {"pid", 1},
              {"tid", track + 1},
              {"name", by_source ? stream.labels[index] : name_of(command)},
              {"ts", start / 1000},
              {"dur", (end - start) / 1000},
              {"args", details}});
      }
    }
    origin += stream.timing->total.cycles;
  }
  return text + "]}\n";
}

}  // namespace carina::sim
