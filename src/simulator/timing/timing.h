#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "isa/performance.h"
#include "simulator/program.h"

// How long a command stream takes. No tensor data is needed.
namespace carina::sim {

// What the NPU was waiting for.
enum class Bound : uint8_t {
  kMac,         // the MAC array
  kOutput,      // the output unit, which also does the elementwise operations
  kWeights,     // weights and scales: their DMA, their fetch or their decoding
  kMemory,      // feature maps: reading, writing or copying them
  kDependency,  // the operation before: the pipeline drains and fills again
  kCommands,    // fetching and decoding the command words
};
inline constexpr int kBounds = 6;

// "mac", "output", "weights", "memory", "dependency", "commands"
const char* name_of(Bound bound);

// AXI beats, as the PMU counts them: `sram` is AXI0 and `ext` is AXI1.
struct Beats {
  int64_t sram_read = 0, sram_write = 0, ext_read = 0, ext_write = 0;
};

struct Counters {
  int64_t cycles = 0;
  int64_t mac_active_cycles = 0;
  Beats beats;
  std::array<int64_t, kBounds> cycles_by_bound{};  // these add up to `cycles`

  Bound bound() const;  // the one with most cycles
  Counters& operator+=(const Counters& other);
};

struct Period {
  int64_t start = 0, end = 0;  // cycles from the start of the stream
};

enum class Engine : uint8_t { kCommands, kDma, kInput, kWeights, kMac, kOutput };
inline constexpr int kEngines = 6;

struct CommandTiming {
  int word = 0;  // Command::word
  Period time;   // neighbours overlap
  // Its `cycles` are those by which it moved the end of the stream's work, so a hidden DMA has none, and all
  // commands' counters add up to the stream's.
  Counters counters;
  std::array<Period, kEngines> engines;  // empty for those that it does not use
};

struct Timing {
  Counters total;
  std::vector<CommandTiming> commands;  // as Program::commands

  // Over the commands whose word lies in [first_word, end_word): a source operator, say.
  Counters sum(int first_word, int end_word) const;
};

// Regions 3 to 7 lie with the arena. The time it takes is linear in the number of AXI transactions; a stream
// with billions of them is refused at once.
Timing time_program(const Program& program, const isa::Target& target);
Timing time_program(const Program& program, const isa::Target& target, const isa::Calibration& calibration);

// One command stream of an inference. They are shown one after the other.
struct TracedStream {
  const Program* program = nullptr;
  const Timing* timing = nullptr;
  std::vector<std::string> labels;  // optional: for each command, its source operator
};

// A timeline in the Trace Event Format, which Perfetto opens, with a track for each engine.
std::string trace_json(std::span<const TracedStream> streams, const isa::Target& target);

}  // namespace carina::sim
