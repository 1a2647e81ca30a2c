#pragma once

#include "isa/target.h"

// How fast the NPU's parts are. The simulator's timing model and the compiler's cost model both rest on this.
namespace carina::isa {

// What Arm does not publish, fitted to measurements by `./dev bench timing --refit`.
struct Calibration {
  // The same for all families.
  double word_cycles = 0;      // to decode one command word
  double launch_cycles = 0;    // from an operation's command to its first request
  double job_cycles = 0;       // the MAC array idles between two jobs
  double block_cycles = 0;     // the output unit idles between two blocks
  double pipeline_cycles = 0;  // through the MAC array and the output unit
  double packing_cycles =
      0;                   // more for each pixel read or written, if NHWC pixels are not whole 16-byte words
  double pulse_phase = 0;  // how far into their period the timing adapters are when a stream starts
  double command_buffer = 0;  // how many bytes of commands are read ahead
  // For each family. Arm gives the U85's buffers.
  double port_latency = 0;  // the NPU's own share of a transaction's round trip
  double weight_buffer = 0, dma_buffer = 0;
};

Calibration calibration_of(Family family);

// One AXI port as the NPU sees it: the memory's settings within the NPU's own limits.
struct Port {
  int lanes = 1;  // parallel ports to the same memory
  int burst_bytes = 0;
  double read_latency = 0, write_latency = 0;
  int max_reads = 0, max_writes = 0;  // for each lane
  double pulse_on = 0, period = 0;
  double beats_per_period = 0;  // no further transaction starts once a lane has had these
};

// The last burst of a period may overshoot the cap.
double most_beats_per_period(const Port& port, int bus_bytes);

// No stream moves these beats over the port in fewer cycles.
int64_t least_port_cycles(const Port& port, int bus_bytes, int64_t read_beats, int64_t write_beats);

// What a channel can have on its way or waiting, and its longest transaction.
struct Buffer {
  int bytes = 0;
  int burst_bytes = 256;
};

struct Buffers {
  Buffer commands, scales, weights, fast_weights, dma, input, streamed_input;
  int output_bytes = 0;
};

// The U85's, between the output unit and memory.
constexpr int u85_output_buffer_bytes(int macs) { return macs <= 256 ? 2048 : macs <= 1024 ? 4096 : 8192; }

// An NPU in its system, with everything that its speed depends on.
struct Performance {
  explicit Performance(const Target& target) : Performance(target, calibration_of(target.npu->family)) {}
  Performance(const Target& target, const Calibration& constants);

  // For up to 16 channels of one pixel of a map: to store them in the input RAM, and on top of the output
  // unit's work. `pixel_bytes` is from one pixel to the next.
  double input_cycles(bool bricks, int64_t pixel_bytes) const {
    return bricks ? brick_input_cycles : 1 + packing_cycles(bricks, pixel_bytes);
  }
  double packing_cycles(bool bricks, int64_t pixel_bytes) const {
    return bricks || pixel_bytes % 16 == 0 ? 0 : calibration.packing_cycles;
  }

  Calibration calibration;
  Port ports[2];
  Buffers buffers;
  double brick_input_cycles;
};

enum class Traversal : uint8_t { kDepthFirst, kKernelFirst, kDepthwise, kPool };

// How an operation uses the MAC array. A job is one OFM block, one sub-kernel and one IFM depth block.
struct MacUse {
  Traversal traversal = Traversal::kDepthFirst;
  int element_bytes = 1;
  bool sparse = false;
};

inline constexpr int kSubKernel = 8;  // its side, dilation included

// For one micro-block in a job of `taps` kernel positions and `depth` input channels.
int mac_cycles(const Accelerator& npu, const MacUse& use, int taps, int depth);

// How many weights such a job decodes for each output channel, with the padding of the weight order.
int padded_weights(const Accelerator& npu, const MacUse& use, int taps, int depth);

// For all decoders together. The standard decoder of the U85 is faster on zeros, which a short stream has.
double decode_cycles_per_weight(const Accelerator& npu, bool fast_decoder, double bits_per_weight);

// The micro-block that the array really works in. It covers both cores, and the U55 and U65 lay it flat for
// a convolution along one row.
MicroBlock working_micro_block(const Accelerator& npu, MicroBlock named, bool is_row_convolution);

// How many of an OFM block's `jobs` IFM blocks are still on chip for the next OFM block in depth.
int kept_input_blocks(const Accelerator& npu, int jobs, int sub_kernels, int64_t ifm_block_bytes);

inline constexpr int kMostU85InputBlocks = 4;
// The U85 starts on a depthwise or pooling block as its first rows arrive. Quarters are fine enough.
inline constexpr int kMostStrips = 4;
inline constexpr int kDecodedWeights = 512;  // by which each decoder may be ahead of the MAC array

enum class OutputWork : uint8_t {
  kScale,      // after the MAC array; also the elementwise operations not named below
  kWideScale,  // from 40- or 48-bit accumulators
  kMaxPool,
  kMul,
  kAdd,        // with 16-bit operand scales
  kScaledAdd,  // with a 32-bit operand scale
  kDivide,
  kNearest,
  kBilinear,
};

struct OutputUse {
  OutputWork work = OutputWork::kScale;
  int elementwise_inputs = 0;
  int input_bytes = 1, output_bytes = 1;  // of one element
  bool table = false;
  bool chained = false;     // U85: the result stays on chip
  bool turns_rows = false;  // U85: it swaps height and width, or mirrors the width
};

double output_cycles_per_element(const Accelerator& npu, const OutputUse& use);

// The channels that the output unit spends time on to produce `depth` of them.
int output_depth(const Accelerator& npu, int depth);

}  // namespace carina::isa
