#pragma once

#include "simulator/timing/events.h"
#include "simulator/timing/kernel.h"
#include "simulator/timing/timing.h"

// What the engines note while they run. Times and waits are in cycles.
namespace carina::sim::timing {

struct Span {
  double start = kNever, end = 0;

  void cover(double time) { start = std::min(start, time), end = std::max(end, time); }
};

struct Record {
  int command = 0;  // for a chain, its first
  double launched = 0, done = 0;
  std::array<Span, kEngines> engines;
  Beats beats;

  Span& span(Engine engine) { return engines[static_cast<int>(engine)]; }
};

struct KernelRun : Record {
  explicit KernelRun(Kernel planned) : kernel(std::move(planned)) {}

  Kernel kernel;
  int last_command = 0;
  int64_t blocks_before = 0;  // of all earlier kernels

  double launch_wait_for_dma = 0;  // since the kernel before was launched
  double work_start = kNever;      // in the MAC array, or in the output unit if it does not use the array
  bool held_by_kernel_before = false, first_wait_was_weights = false;
  double mac_active = 0, mac_busy = 0, mac_wait_input = 0, mac_wait_weights = 0;
  double output_busy = 0, output_wait_scales = 0, output_wait_memory = 0;
};

struct DmaRun : Record {
  const DmaOp* op = nullptr;
};

struct Run {
  std::vector<KernelRun> kernels;
  std::vector<DmaRun> dmas;
  std::vector<Span> control;  // for each command, from its first word until it let the stream go on
  double end = 0;
};

}  // namespace carina::sim::timing
