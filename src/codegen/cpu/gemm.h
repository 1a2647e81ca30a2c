#pragma once

#include "codegen/cpu/weights.h"
#include "ir/primitives.h"

// The sizes and the decisions of a convolution's kernel.
namespace carina::cpu {

// A convolution, a depthwise one with a multiplier, or a matrix product, all as the first.
// Pointwise ones have one pixel in each row.
struct Convolution {
  explicit Convolution(const Site& site);

  int64_t group_inputs() const { return input[3] / groups; }
  int64_t group_outputs() const { return output[3] / groups; }
  int64_t depth() const { return group_inputs() * window.x.size * window.y.size; }

  ir::Ints input, output;  // N, H, W, C
  ir::Window window;
  int64_t groups = 1;
  struct {
    int64_t batch = 0, output = 0, y = 0, x = 0, input = 1;
  } weight_strides;
};

// How the operands are laid out for the dot product instruction.
struct Packing {
  int element_bytes = 4, sum_bytes = 4;
  bool is_float = false;
  int dot = 1;  // products that one lane sums at once
  // A row of the window is read as `runs` stretches of `run` neighbouring elements.
  int64_t runs = 1, run = 1;
  bool copies_input = false;  // into padded rows of the packed type
  bool packs_weights_at_run_time = false;

  int64_t steps() const;                         // dot products in a run
  int64_t row_length(const Convolution&) const;  // of the padded rows
};

// Extents in output channels, columns and rows.
struct Tile {
  int channels = 1, width = 1, height = 1;
};

struct GemmSchedule {
  int lanes = 1;   // output channels in a register
  Tile registers;  // summed together
  Tile block;      // summed onto the stack, and then taken through the output stage
  bool unrolls_run = false;
  bool fits = false;
};

GemmSchedule schedule_gemm(const Machine& machine, const Convolution& conv, const Packing& packing);

// [tile of channels][row][run][step][channel][product], with zeros beyond the channels and the runs.
struct PackedWeights {
  Table table;
  ir::Floats sums;  // of each output channel's weights
};

PackedWeights pack_weights(const Convolution& conv, const Packing& packing, int tile, const Weights& weights,
                           ir::DType dtype);

}  // namespace carina::cpu
