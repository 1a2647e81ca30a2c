#include "isa/performance.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "support/math.h"

namespace carina::isa {
namespace {

// 0 for the smallest member of the family.
int size_class(const Accelerator& npu) {
  const auto per_core = static_cast<unsigned>(npu.macs / npu.cores);
  return std::countr_zero(per_core) - (npu.family == Family::kU85 ? 7 : 5);
}

constexpr int kShortBurst = 64;

// Measured transactions are up to twice as long as the burst length that Arm's files give for a memory.
int burst_bytes(const Accelerator& npu, const Memory& memory, bool external) {
  const int limit = external ? kShortBurst << static_cast<int>(npu.family) : kShortBurst;
  if (memory.burst_bytes == 1) return limit;  // not given
  return std::clamp(static_cast<int>(std::bit_floor(2U * memory.burst_bytes)), npu.bus_bytes, limit);
}

Port port_of(const Target& target, const Calibration& constants, int index) {
  const Accelerator& npu = *target.npu;
  const Memory& memory = target.axi[index];
  const bool external = index == 1;
  int lanes = 1, reads = 32, writes = 16;
  if (npu.family == Family::kU65) reads = 64, writes = 32;
  if (npu.family == Family::kU85) {
    lanes = external ? (npu.macs >= 1024 ? 2 : 1) : (npu.macs >= 2048 ? 4 : 2);
    reads = external ? 64 : 12;
    writes = external ? 32 : 16;
  }
  const auto within = [](int own, int limit) { return limit == 0 ? own : std::min(own, limit); };
  // Without a pulse, the bandwidth still needs a period to be counted over.
  const bool pulsed = memory.pulse_on > 0;
  const double period = pulsed ? memory.pulse_on + memory.pulse_off : 4000;
  return {.lanes = std::min(lanes, memory.ports),
          .burst_bytes = burst_bytes(npu, memory, external),
          .read_latency = memory.read_latency + constants.port_latency,
          .write_latency = memory.write_latency + constants.port_latency,
          .max_reads = within(reads, memory.max_reads),
          .max_writes = within(writes, memory.max_writes),
          .pulse_on = pulsed ? memory.pulse_on : period,
          .period = period,
          .beats_per_period = memory.clock_scale * period};
}

Buffers buffers_of(const Accelerator& npu, const Calibration& constants) {
  const auto whole = [](double value) { return static_cast<int>(value); };
  Buffers buffers{.commands = {whole(constants.command_buffer), kShortBurst},
                  .scales = {256 * npu.cores, kShortBurst},
                  .weights = {whole(constants.weight_buffer) * npu.cores},
                  .dma = {whole(constants.dma_buffer)},
                  .input = {128 * npu.bus_bytes},
                  .output_bytes = 2048 * npu.cores};
  if (npu.family != Family::kU85) return buffers;
  // In 16-byte words, from the smallest U85 to the largest.
  static constexpr int kWeights[] = {128, 128, 256, 416, 512}, kFastWeights[] = {128, 128, 256, 208, 256};
  static constexpr int kCopies[] = {64, 104, 128, 256, 256}, kInput[] = {104, 128, 128, 256, 256};

  const int size = size_class(npu);
  buffers.weights.bytes = 16 * kWeights[size];
  buffers.fast_weights.bytes = 16 * kFastWeights[size];
  buffers.dma.bytes = buffers.streamed_input.bytes = 16 * kCopies[size];
  buffers.input.bytes = 16 * kInput[size];
  buffers.output_bytes = u85_output_buffer_bytes(npu.macs);
  return buffers;
}

double u55_output_cycles(const Accelerator& npu, const OutputUse& use) {
  using Row = double[4];  // for 32, 64, 128 and 256 MACs
  static constexpr Row kUnary32{2, 1, 0.75, 0.625}, kBinary32{3, 1.5, 1.25, 1.125},
      kMulTo32{3, 1.5, 0.75, 0.5};
  const int size = size_class(npu);
  const double scale = 2.0 / (1 << size);
  const auto of_work = [&] {
    if (use.elementwise_inputs > 0 && use.input_bytes == 4) {
      return (use.elementwise_inputs == 2 ? kBinary32 : kUnary32)[size];
    }
    switch (use.work) {
      case OutputWork::kMul: return use.output_bytes == 4 ? kMulTo32[size] : 1.5 * scale;
      case OutputWork::kWideScale: return 1.5 * scale;
      case OutputWork::kAdd: return 2 * scale;
      case OutputWork::kScaledAdd: return 3 * scale;
      case OutputWork::kMaxPool: return scale / 2;
      default: return scale;
    }
  };
  return std::max(of_work(), use.table ? 1.0 : 0.0) / npu.cores;
}

double u85_output_cycles(const Accelerator& npu, const OutputUse& use) {
  using Row = double[5];  // elements per cycle, for 128 to 2048 MACs
  static constexpr Row kTo8{2, 4, 8, 16, 32}, kTo16{2, 4, 8, 8, 16}, kTo32{2, 4, 4, 4, 8};
  static constexpr Row kTo64{1, 2, 2, 2, 4}, kHalfRate{1, 2, 4, 8, 16}, kBinary32{1, 2, 4, 4, 8};
  if (use.work == OutputWork::kDivide) return 33;
  const bool binary32 = use.elementwise_inputs == 2 && use.input_bytes == 4;
  const auto row = [&]() -> const Row& {
    if (use.chained && (use.input_bytes == 4 || use.output_bytes == 4)) return kHalfRate;
    if (use.output_bytes == 8) return kTo64;
    if (binary32) return use.output_bytes == 4 ? kBinary32 : kHalfRate;
    return use.output_bytes == 4 ? kTo32 : use.output_bytes == 2 ? kTo16 : kTo8;
  };
  const int size = size_class(npu);
  const double cycles = 1 / std::min(row()[size], (use.turns_rows ? kHalfRate : kTo8)[size]);
  // No figure is published for bilinear resizing: it is taken as one pass for each of the four samples.
  return use.work == OutputWork::kBilinear ? 4 * cycles : cycles;
}

}  // namespace

Calibration calibration_of(Family family) {
  const auto by_family = [&](double u55, double u65, double u85) {
    return family == Family::kU55 ? u55 : family == Family::kU65 ? u65 : u85;
  };
  return {.word_cycles = 1.5,
          .launch_cycles = 32,
          .job_cycles = 12,
          .block_cycles = 12,
          .pipeline_cycles = 48,
          .packing_cycles = 0.5,
          .pulse_phase = 2250,
          .command_buffer = 512,
          .port_latency = by_family(4, 6, 8),
          .weight_buffer = by_family(512, 1792, 0),
          .dma_buffer = by_family(512, 3072, 0)};
}

double most_beats_per_period(const Port& port, int bus_bytes) {
  const int burst_beats = port.burst_bytes / bus_bytes;
  return std::ceil(port.beats_per_period / burst_beats) * burst_beats;
}

int64_t least_port_cycles(const Port& port, int bus_bytes, int64_t read_beats, int64_t write_beats) {
  const int overshoot = port.burst_bytes / bus_bytes - 1;
  const double periods = static_cast<double>(read_beats + write_beats) / port.lanes /
                         (std::ceil(port.beats_per_period) + overshoot);
  // The first and the last period's beats may come in a rush.
  return std::max(std::max(read_beats, write_beats) / port.lanes,
                  static_cast<int64_t>((periods - 2) * port.period));
}

Performance::Performance(const Target& target, const Calibration& constants)
    : calibration(constants),
      ports{port_of(target, constants, 0), port_of(target, constants, 1)},
      buffers(buffers_of(*target.npu, constants)),
      brick_input_cycles(target.npu->macs == 2048 ? 0.5 : 1) {}

int mac_cycles(const Accelerator& npu, const MacUse& use, int taps, int depth) {
  constexpr int kLeast = 4;  // to read, update and write a micro-block's accumulators
  const int bytes = use.element_bytes;
  if (npu.family == Family::kU85) {
    const int lanes = use.sparse ? 16 : 8;
    switch (use.traversal) {
      case Traversal::kDepthFirst: return std::max(kLeast, taps * bytes * round_up(depth, 16) / lanes);
      case Traversal::kKernelFirst: return std::max(kLeast, taps * bytes * ceil_div(depth, lanes));
      default: return std::max(kLeast, taps * bytes);
    }
  }
  switch (use.traversal) {
    case Traversal::kDepthFirst: return kLeast * taps;  // the IFM block is always padded whole
    case Traversal::kKernelFirst: return round_up(taps * bytes, kLeast) * ceil_div(depth, 8);
    case Traversal::kDepthwise: return round_up(taps, kLeast) * bytes;
    default: return std::max(kLeast, taps) * (npu.macs == 32 ? 1 : bytes);
  }
}

int padded_weights(const Accelerator& npu, const MacUse& use, int taps, int depth) {
  const bool wide = use.element_bytes > 1;
  if (use.traversal == Traversal::kPool) return 0;
  if (npu.family != Family::kU85) {
    if (use.traversal == Traversal::kDepthwise) return round_up(taps, 4);
    if (use.traversal == Traversal::kDepthFirst) return taps * (wide ? 16 : 32);
    return round_up(taps, wide ? 2 : 4) * round_up(depth, 8);
  }
  if (use.traversal == Traversal::kDepthFirst) return taps * round_up(depth, 16);
  if (use.traversal == Traversal::kKernelFirst) {
    return round_up(taps, wide || use.sparse ? 10 : 5) * round_up(depth, use.sparse ? 16 : 8);
  }
  return ceil_div(taps, 10) * (npu.macs > 512 ? 16 : npu.macs > 256 || wide ? 12 : 10);
}

double decode_cycles_per_weight(const Accelerator& npu, bool fast_decoder, double bits_per_weight) {
  if (fast_decoder) return bits_per_weight > 4.5 ? 1.0 / 32 : 1.0 / 64;
  // Below four bits a weight, a stream is mostly runs of zeros, which decode up to four times as fast.
  const double coded = npu.family == Family::kU85 ? std::clamp(bits_per_weight / 4, 0.25, 1.0) : 1;
  return coded / 8 / npu.weight_decoders;
}

MicroBlock working_micro_block(const Accelerator& npu, MicroBlock named, bool is_row_convolution) {
  if (npu.family == Family::kU85) return named;
  if (is_row_convolution && named.h == 2) return {1, 4, named.c * npu.cores};
  return {named.h, named.w, named.c * npu.cores};
}

int kept_input_blocks(const Accelerator& npu, int jobs, int sub_kernels, int64_t ifm_block_bytes) {
  if (sub_kernels > 1) return 0;
  // The U85 walks the IFM's depth back and forth, so it starts with the blocks that it ended with.
  if (npu.family != Family::kU85) return jobs <= 2 ? jobs : 0;
  const int64_t fitting = npu.input_ram_bytes / std::max<int64_t>(ifm_block_bytes, 1);
  return static_cast<int>(std::min<int64_t>({fitting, kMostU85InputBlocks, jobs}));
}

int output_depth(const Accelerator& npu, int depth) {
  return npu.family == Family::kU85 ? depth : round_up(depth, npu.micro_blocks[0].c * npu.cores);
}

double output_cycles_per_element(const Accelerator& npu, const OutputUse& use) {
  return npu.family == Family::kU85 ? u85_output_cycles(npu, use) : u55_output_cycles(npu, use);
}

}  // namespace carina::isa
