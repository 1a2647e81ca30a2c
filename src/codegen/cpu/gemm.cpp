#include "codegen/cpu/gemm.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "support/math.h"

namespace carina::cpu {
namespace {

// Rough cycles for one step along the depth, or infinity if the registers do not suffice.
double step_cost(const Machine& machine, const Packing& packing, int vectors, int pixels) {
  constexpr double kNever = std::numeric_limits<double>::infinity();
  const int sums = vectors * pixels, loads = vectors + pixels;
  // Helium issues one instruction at a time, and sums only into even-numbered scalar registers.
  if (machine.is_helium() && packing.dot > 1) return sums > 6 ? kNever : sums + loads + 1;
  const bool needs_product = machine.dot == DotProduct::kPairs && !packing.is_float;
  const int held = sums * packing.sum_bytes / 4 + (pixels > 1 ? vectors : 1) + 1 + needs_product;
  if (held > machine.vector_registers) return kNever;
  const double latency = needs_product ? 1 : 4;
  return std::max({sums / 2.0, loads / 2.0, latency}) + 0.15 * loads + 0.3;
}

void choose_registers(const Machine& machine, const Convolution& conv, const Packing& packing,
                      GemmSchedule& schedule) {
  const int64_t channels = conv.group_outputs(), width = conv.output[2], height = conv.output[1];
  // A register holds channels of one group.
  const uint64_t most =
      conv.groups > 1 ? channels & -channels : std::bit_ceil(static_cast<uint64_t>(channels));
  const bool sums_into_scalars = machine.is_helium() && packing.dot > 1;
  schedule.lanes = sums_into_scalars ? 1 : static_cast<int>(std::min<uint64_t>(machine.lanes(), most));
  double best = std::numeric_limits<double>::infinity();
  for (int vectors = 1; vectors <= 8; ++vectors) {
    const int tile_channels = vectors * schedule.lanes;
    if (conv.groups > 1 && channels % tile_channels != 0) continue;
    for (int w = 1; w <= std::min<int64_t>(width, 12); ++w) {
      for (int h = 1; h <= std::min<int64_t>(height, width < 8 ? 12 / w : 1); ++h) {
        const int64_t tiles = ceil_div(channels, tile_channels) * ceil_div(width, w) * ceil_div(height, h);
        const double cost = static_cast<double>(tiles) * step_cost(machine, packing, vectors, w * h);
        if (cost >= best) continue;
        best = cost;
        schedule.registers = {tile_channels, w, h};
      }
    }
  }
}

// The block of about `limit` that covers `size` with the fewest tiles. Blocks and tiles overlap at their
// ends.
int cheapest_block(int64_t size, int tile, int64_t limit) {
  limit = std::clamp<int64_t>(limit, tile, size);
  const auto tiles = [&](int64_t block) { return ceil_div(size, block) * (8 * ceil_div(block, tile) + 1); };
  int64_t best = limit;
  for (int64_t block = limit; block >= std::max<int64_t>(tile, limit / 2); --block) {
    if (tiles(block) < tiles(best)) best = block;
  }
  return static_cast<int>(best);
}

}  // namespace

Convolution::Convolution(const Site& site) : input(site.operand(0).dims()), output(site.result().dims()) {
  const ir::Node& node = site.head();
  if (ir::primitive_of(node) == ir::Primitive::kMatMul) {
    weight_strides = {.batch = site.operand(1).dim(0) == 1 ? 0 : output[2] * input[2], .output = input[2]};
    input.insert(input.begin() + 2, 1);
    output.insert(output.begin() + 2, 1);
  } else if (window = ir::Window::of(node); ir::primitive_of(node) == ir::Primitive::kConv2d) {
    groups = node.attributes.integer("groups", 1);
    weight_strides = {.output = depth(), .y = window.x.size * group_inputs(), .x = group_inputs()};
  } else {
    groups = input[3];
    weight_strides = {.output = 1, .y = window.x.size * output[3], .x = output[3]};
  }
  if (window == ir::Window{} && weight_strides.batch == 0 && input[1] == output[1] && input[2] == output[2]) {
    const int64_t pixels = input[0] * input[1] * input[2];
    input = {1, pixels, 1, input[3]};
    output = {1, pixels, 1, output[3]};
  }
}

int64_t Packing::steps() const { return ceil_div(run, dot); }

int64_t Packing::row_length(const Convolution& conv) const {
  const ir::WindowAxis& x = conv.window.x;
  const int64_t last_run = ((conv.output[2] - 1) * x.stride + (runs - 1) * x.dilation) * conv.input[3];
  return last_run + conv.input[3] - conv.group_inputs() + steps() * dot;
}

GemmSchedule schedule_gemm(const Machine& machine, const Convolution& conv, const Packing& packing) {
  GemmSchedule schedule;
  choose_registers(machine, conv, packing, schedule);
  const Tile& tile = schedule.registers;
  // Inside another loop, each unrolled load would get a pointer of its own, and the registers would not
  // suffice.
  schedule.unrolls_run =
      machine.is_helium() && packing.steps() <= 4 && packing.runs * conv.window.y.size == 1;
  Tile& block = schedule.block;
  const int64_t channels = conv.output[3], width = conv.output[2], height = conv.output[1];
  const int64_t row_bytes = packing.copies_input ? packing.row_length(conv) * packing.element_bytes : 0;
  const int64_t column_bytes =
      conv.window.y.size * packing.runs * packing.steps() * packing.dot * packing.element_bytes;

  // Weights that outgrow the nearest cache, or that have to be packed first, are worth many pixels for each
  // visit.
  const bool is_reloaded = !machine.is_helium() && column_bytes * channels > machine.tile_bytes;
  const int64_t least_pixels = machine.is_helium()                 ? 1
                               : packing.packs_weights_at_run_time ? 192
                               : is_reloaded                       ? 64
                                                                   : 1;
  const int64_t held_pixels =
      std::max<int64_t>(std::min(least_pixels, width * height), 4 * tile.width * tile.height);

  // Blocks of channels are whole tiles, so that the packed weights line up with them.
  block.channels = static_cast<int>(channels);
  for (int64_t part = tile.channels;
       part < channels && part * held_pixels * packing.sum_bytes <= machine.tile_bytes;
       part += tile.channels) {
    const bool whole_fits = channels * held_pixels * packing.sum_bytes <= machine.tile_bytes;
    if (!whole_fits && channels % part == 0 && part >= 2 * machine.lanes())
      block.channels = static_cast<int>(part);
  }
  const int64_t pixel_bytes = round_up(block.channels, tile.channels) * packing.sum_bytes;
  block.width = cheapest_block(width, tile.width,
                               std::max(least_pixels, machine.tile_bytes / pixel_bytes / tile.height));
  const int64_t rows_that_fit =
      machine.tile_bytes / (block.width * pixel_bytes + conv.window.y.stride * row_bytes);
  block.height =
      cheapest_block(height, tile.height, std::max(rows_that_fit, ceil_div(least_pixels, block.width)));

  const int64_t input_rows = (block.height - 1) * int64_t{conv.window.y.stride} + conv.window.y.extent();
  const int64_t stack_bytes = input_rows * row_bytes + int64_t{block.width} * block.height * pixel_bytes +
                              (packing.packs_weights_at_run_time ? column_bytes * tile.channels : 0);
  schedule.fits = stack_bytes <= machine.stack_bytes;
  return schedule;
}

PackedWeights pack_weights(const Convolution& conv, const Packing& packing, int tile, const Weights& weights,
                           ir::DType dtype) {
  const auto& strides = conv.weight_strides;
  const int64_t dot = packing.dot, channels = conv.output[3], inputs = conv.group_inputs();
  const int64_t run_size = packing.steps() * tile * dot, runs = conv.window.y.size * packing.runs;
  PackedWeights packed{Table(dtype, ceil_div(channels, tile) * runs * run_size), ir::Floats(channels)};
  for (int64_t c = 0; c < channels; ++c) {
    double sum = 0;
    for (int64_t run = 0; run < runs; ++run) {
      int64_t to = (c / tile * runs + run) * run_size + c % tile * dot;
      int64_t from = c * strides.output + run / packing.runs * strides.y + run % packing.runs * strides.x;
      for (int64_t done = 0, product = 0; done < packing.run; done += inputs, from += strides.x) {
        for (int64_t i = 0; i < inputs; ++i) {
          const double weight = weights[from + i];
          packed.table.set(to + product, weight);
          sum += weight;
          if (++product == dot) to += std::exchange(product, 0) * tile;
        }
      }
    }
    packed.sums[c] = sum;
  }
  return packed;
}

}  // namespace carina::cpu
