#include "codegen/npu/cost.h"

#include <algorithm>
#include <cmath>

#include "codegen/npu/encoding/blocks.h"
#include "support/math.h"

// A command is a pipeline of engines: input fetch, weight decoder, MAC array, output unit. In a steady run it
// takes as long as the busiest of them, or of the two memory ports.
namespace carina::npu {
namespace {

constexpr int kCommandBytes = 80;  // of the registers that typically change
constexpr int kCommandCycles = 60;
constexpr double kWeightsPerDecoderCycle = 8;

double bytes_per_cycle(const isa::Target& target, int port) {
  const isa::Memory& memory = target.axi[port];
  const double peak = target.npu->bus_bytes * memory.clock_scale * memory.ports;
  const double in_flight = (memory.max_reads > 0 ? memory.max_reads : 32) * std::max(memory.burst_bytes, 32);
  return std::min(peak, in_flight / std::max(memory.read_latency, 1));
}

class Model {
 public:
  Model(const isa::Target& target, const Workload& work)
      : target_(target),
        npu_(*target.npu),
        work_(work),
        operation_(*work.operation),
        rules_(npu_, work),
        u85_(npu_.family == isa::Family::kU85),
        input_bytes_(ir::size_of(operation_.inputs[0].dtype)),
        rates_{bytes_per_cycle(target, 0), bytes_per_cycle(target, 1)} {}

  const BlockRules& rules() const { return rules_; }

  Cost estimate(const BlockConfig& config) const {
    const Extent &output = work_.output.extent, &block = config.block;
    const double areas = double(ceil_div(output.h, block.h)) * ceil_div(output.w, block.w);
    const double blocks = areas * ceil_div(output.c, block.c);
    std::array<double, 2> ports = port_cycles(config, areas);
    const double computing = std::max(mac_cycles(config, areas), output_cycles());
    const isa::Memory& source = memory_of(work_.inputs[0].region);
    // The input is double-buffered, so each job hides at most one other's latency.
    const double jobs = blocks * (mixes_channels(operation_.kind) ? input_blocks(config) : 1);
    const double busiest = std::max({computing, ports[0], ports[1], jobs * (source.read_latency / 2.0 + 8)});
    const double latency = source.read_latency + memory_of(work_.output.region).write_latency +
                           (ports[port_of(work_.inputs[0].region)] / jobs + output_cycles() / blocks);
    return {std::llround(busiest) + kCommandCycles, std::llround(latency), std::llround(ports[1])};
  }

 private:
  int port_of(Region region) const { return target_.port_of_region(static_cast<int>(region)); }
  const isa::Memory& memory_of(Region region) const { return target_.axi[port_of(region)]; }

  int input_blocks(const BlockConfig& config) const {
    return ceil_div(work_.inputs[0].extent.c, input_block_depth(npu_, operation_, config.order));
  }

  // The bytes of whole beats that move `pixels` pixels, `depth` channels at a time.
  double moved_bytes(const Workload::Map& map, int bytes, double pixels, int depth) const {
    if (map.chained) return 0;
    const int channels = map.extent.c, piece = std::min(depth, channels) * bytes;
    if (map.format == Format::kBricks) return pixels * round_up(channels, 16) * bytes;
    if (piece == map.pixel_bytes) return pixels * piece;
    const int misaligned = map.pixel_bytes % npu_.bus_bytes != 0 ? npu_.bus_bytes / 2 : 0;
    return pixels * ceil_div(channels, depth) * (round_up(piece, npu_.bus_bytes) + misaligned);
  }

  std::array<double, 2> port_cycles(const BlockConfig& config, double areas) const {
    const Extent &output = work_.output.extent, &block = config.block;
    std::array<double, 2> bytes{};
    const bool mixes = mixes_channels(operation_.kind);
    const auto side = [](const ir::WindowAxis& axis, int outputs, int per_block) {
      const int halo = std::min(axis.extent(), kSubKernelExtent) - axis.stride;
      return double(outputs * axis.stride + ceil_div(outputs, per_block) * halo) *
             ceil_div(axis.extent(), kSubKernelExtent);
    };
    for (size_t i = 0; i < operation_.inputs.size(); ++i) {
      if (operation_.inputs[i].scalar) continue;
      const Workload::Map& map = work_.inputs[i];
      double pixels =
          side(operation_.window.y, output.h, block.h) * side(operation_.window.x, output.w, block.w);
      if (operation_.upscale != Upscale::kNone) pixels /= 4;
      if (i == 1 || is_elementwise(operation_.kind))
        pixels = std::min(pixels, areas * map.extent.h * map.extent.w);
      if (mixes && i == 0) pixels *= ceil_div(output.c, block.c);
      bytes[port_of(map.region)] += moved_bytes(
          map, input_bytes_, pixels, mixes ? input_block_depth(npu_, operation_, config.order) : block.c);
    }
    bytes[port_of(work_.output.region)] +=
        moved_bytes(work_.output, ir::size_of(operation_.output_type), double(output.h) * output.w, block.c);
    bytes[port_of(work_.filters_region)] += areas * work_.filter_bytes;
    bytes[target_.constants_port] += kCommandBytes;
    return {bytes[0] / rates_[0], bytes[1] / rates_[1]};
  }

  double mac_cycles(const BlockConfig& config, double areas) const {
    if (is_elementwise(operation_.kind)) return 0;
    const Extent &output = work_.output.extent, &micro = config.micro_block;
    const int depth = work_.inputs[0].extent.c, taps = operation_.window.y.size * operation_.window.x.size;
    const double channels = round_up(output.c, micro.c * npu_.cores);
    const double outputs = channels * round_up(output.h, micro.h) * round_up(output.w, micro.w);
    double weights = 0, steps = 0;  // for each output: decoded, and MAC slots taken
    if (!mixes_channels(operation_.kind)) {
      weights = operation_.filters ? round_up(taps, u85_ ? 10 : 4) : 0;
      steps = (u85_ ? 2.0 : 8.0) * std::max<double>(weights, taps);
    } else if (config.order.kernel_first) {
      weights = u85_ ? round_up(taps, 5) * round_up(depth, 16)
                     : round_up(taps, 4 / input_bytes_) * round_up(depth, 8);
      steps = u85_ ? std::max(taps, 2) * round_up(depth, 16) : weights;
    } else {
      weights = double(taps) * input_blocks(config) * input_block_depth(npu_, operation_, config.order);
      steps = u85_ ? double(taps) * round_up(depth, 32) : weights;
    }
    const double decoding =
        operation_.filters ? areas * channels * weights / (kWeightsPerDecoderCycle * npu_.weight_decoders)
                           : 0;
    return std::max(outputs * steps * input_bytes_ / npu_.macs, decoding / (u85_ ? 2 : 1));
  }

  double output_cycles() const {
    const double elements = static_cast<double>(work_.output.extent.elements());
    if (u85_) return elements * 64 / npu_.macs * (ir::size_of(operation_.output_type) == 4 ? 2 : 1);
    const Kind kind = operation_.kind;
    const double passes = kind == Kind::kAdd || kind == Kind::kSub           ? 3
                          : input_bytes_ == 4                                ? 2.5
                          : kind == Kind::kMul || rules_.wide_accumulators() ? 1.5
                          : kind == Kind::kMaxPool && !operation_.table      ? 0.5
                                                                             : 1;
    return elements * passes * 64 / npu_.macs;
  }

  const isa::Target& target_;
  const isa::Accelerator& npu_;
  const Workload& work_;
  const Operation& operation_;
  BlockRules rules_;
  bool u85_;
  int input_bytes_;
  std::array<double, 2> rates_;
};

}  // namespace

BlockChoice choose_blocks(const isa::Target& target, const Workload& work, std::optional<WeightOrder> order) {
  const Model model(target, work);
  std::optional<BlockChoice> best;
  // The port to external memory is shared with the transfers of weights, so its use breaks ties.
  const auto score = [](const Cost& cost) {
    return 16 * (cost.cycles + cost.latency) + cost.external_cycles;
  };
  model.rules().for_each(order, [&](const BlockConfig& config) {
    const Cost cost = model.estimate(config);
    if (!best || score(cost) < score(best->cost)) best = {config, cost};
  });
  return *best;
}

Cost estimate(const isa::Target& target, const Workload& work, const BlockConfig& config) {
  return Model(target, work).estimate(config);
}

int64_t estimate_dma_cycles(const isa::Target& target, Region from, Region to, int64_t bytes) {
  const int source = target.port_of_region(static_cast<int>(from));
  const int destination = target.port_of_region(static_cast<int>(to));
  const double rate = std::min(bytes_per_cycle(target, source), bytes_per_cycle(target, destination));
  return std::llround(bytes / rate) + target.axi[source].read_latency + target.axi[destination].write_latency;
}

}  // namespace carina::npu
