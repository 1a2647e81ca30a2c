#include "simulator/timing/timing.h"

#include <algorithm>
#include <cmath>

#include "simulator/timing/pipeline.h"
#include "support/error.h"
#include "support/math.h"

namespace carina::sim {
namespace {

using timing::KernelRun;
using timing::Record;
using Shares = std::array<double, kBounds>;

int64_t whole(double cycles) { return std::llround(cycles); }

Period period_of(const timing::Span& span) {
  return span.start == timing::kNever ? Period{} : Period{whole(span.start), whole(span.end)};
}

void add(Beats& sum, const Beats& more) {
  sum.sram_read += more.sram_read;
  sum.sram_write += more.sram_write;
  sum.ext_read += more.ext_read;
  sum.ext_write += more.ext_write;
}

// Why a kernel ended `run.done - before` cycles after the one before it. `dma_bound` is what its DMAs
// carried.
Shares blame(const KernelRun& run, double before, Bound dma_bound) {
  Shares shares{};
  double left = run.done - before;
  const auto charge = [&](Bound bound, double cycles) {
    cycles = std::clamp(cycles, 0.0, left);
    shares[static_cast<int>(bound)] += cycles;
    left -= cycles;
  };
  const double late = run.launched - before;
  charge(dma_bound, std::min(late, run.launch_wait_for_dma));
  charge(Bound::kCommands, late - run.launch_wait_for_dma);
  const Bound first_wait = run.first_wait_was_weights  ? Bound::kWeights
                           : run.held_by_kernel_before ? Bound::kDependency
                                                       : Bound::kMemory;
  charge(first_wait, run.work_start - std::max(before, run.launched));
  charge(Bound::kMac, run.mac_busy);
  const double starved = run.mac_wait_input + run.mac_wait_weights;
  const double visible = starved > left ? left / starved : 1;
  charge(Bound::kWeights, run.mac_wait_weights * visible);
  charge(Bound::kMemory, run.mac_wait_input * visible);
  // The rest passed behind the MAC array.
  const double behind = left;
  const double output = run.output_busy + run.output_wait_scales + run.output_wait_memory;
  const double scale = output > behind ? behind / output : 1;
  charge(Bound::kOutput, run.output_busy * scale);
  charge(Bound::kWeights, run.output_wait_scales * scale);
  charge(Bound::kMemory, left);
  return shares;
}

// Rounds so that nothing is lost.
void set_cycles(Counters& counters, const Shares& shares, int64_t cycles) {
  counters.cycles = cycles;
  double sum = 0;
  int64_t given = 0;
  for (int bound = 0; bound < kBounds; ++bound) {
    sum += shares[bound];
    const int64_t due = std::min(cycles, whole(sum));
    counters.cycles_by_bound[bound] = due - std::exchange(given, due);
  }
  counters.cycles_by_bound[std::ranges::max_element(shares) - shares.begin()] += cycles - given;
}

void copy_record(const Record& record, CommandTiming& command) {
  for (int engine = 0; engine < kEngines; ++engine) {
    if (engine != static_cast<int>(Engine::kCommands))
      command.engines[engine] = period_of(record.engines[engine]);
  }
  command.time = {whole(record.launched), whole(record.done)};
  add(command.counters.beats, record.beats);
}

// Each command pays for the words up to its own; the last also for those after it.
void count_command_words(const Program& program, const isa::Target& target, Timing& timing) {
  int64_t counted = 0;
  for (size_t index = 0; index < timing.commands.size(); ++index) {
    const int end = index + 1 == timing.commands.size() ? program.words : program.commands[index].word + 1;
    const int64_t beats = ceil_div(int64_t{4} * end, program.npu->bus_bytes);
    Beats& sum = timing.commands[index].counters.beats;
    (target.constants_port == 0 ? sum.sram_read : sum.ext_read) += beats - std::exchange(counted, beats);
  }
}

Bound bound_of(const DmaOp& dma) { return dma.from.region == 0 ? Bound::kWeights : Bound::kMemory; }

void charge_kernels(const timing::Run& run, Timing& timing) {
  double before = 0;
  auto dma = run.dmas.begin();
  Bound dma_bound = Bound::kWeights;
  for (const KernelRun& kernel : run.kernels) {
    for (; dma != run.dmas.end() && dma->command < kernel.command && dma->done <= kernel.launched; ++dma) {
      dma_bound = bound_of(*dma->op);
    }
    timing.commands[kernel.command].counters.mac_active_cycles = whole(kernel.mac_active);
    set_cycles(timing.commands[kernel.command].counters, blame(kernel, before, dma_bound),
               whole(kernel.done) - whole(before));
    before = kernel.done;
  }
  // What is left is a last DMA, or words that no kernel follows.
  const bool ends_with_dma = !run.dmas.empty() && run.dmas.back().done > before;
  const int64_t rest = whole(run.end) - whole(before);
  Counters& last =
      (ends_with_dma ? timing.commands[run.dmas.back().command] : timing.commands.back()).counters;
  last.cycles += rest;
  last.cycles_by_bound[static_cast<int>(ends_with_dma ? bound_of(*run.dmas.back().op) : Bound::kCommands)] +=
      rest;
}

}  // namespace

const char* name_of(Bound bound) {
  static constexpr const char* kNames[] = {"mac", "output", "weights", "memory", "dependency", "commands"};
  return kNames[static_cast<int>(bound)];
}

Bound Counters::bound() const {
  return static_cast<Bound>(std::ranges::max_element(cycles_by_bound) - cycles_by_bound.begin());
}

Counters& Counters::operator+=(const Counters& other) {
  cycles += other.cycles;
  mac_active_cycles += other.mac_active_cycles;
  add(beats, other.beats);
  for (int bound = 0; bound < kBounds; ++bound) cycles_by_bound[bound] += other.cycles_by_bound[bound];
  return *this;
}

Counters Timing::sum(int first_word, int end_word) const {
  Counters counters;
  auto command = std::ranges::lower_bound(commands, first_word, {}, &CommandTiming::word);
  for (; command != commands.end() && command->word < end_word; ++command) counters += command->counters;
  return counters;
}

Timing time_program(const Program& program, const isa::Target& target) {
  return time_program(program, target, isa::calibration_of(program.npu->family));
}

Timing time_program(const Program& program, const isa::Target& target, const isa::Calibration& calibration) {
  if (program.npu != target.npu) {
    refuse("the command stream is for an {}, not an {}", program.npu->name, target.npu->name);
  }
  Timing timing;
  if (program.commands.empty()) return timing;
  const timing::Run run = timing::run_pipeline(program, target, isa::Performance(target, calibration));
  for (size_t index = 0; index < program.commands.size(); ++index) {
    CommandTiming& command = timing.commands.emplace_back();
    command.word = program.commands[index].word;
    command.time = command.engines[static_cast<int>(Engine::kCommands)] = period_of(run.control[index]);
  }
  for (const Record& record : run.kernels) copy_record(record, timing.commands[record.command]);
  for (const Record& record : run.dmas) copy_record(record, timing.commands[record.command]);
  count_command_words(program, target, timing);
  charge_kernels(run, timing);
  timing.total = timing.sum(0, program.words);
  return timing;
}

}  // namespace carina::sim
