#pragma once

#include <random>

#include "codegen/npu/cost.h"
#include "codegen/npu/encode.h"
#include "simulator/timing/timing.h"
#include "support/math.h"

namespace carina::npu {

// One layer, or a stripe of one, with its maps laid out in memory.
struct Sample {
  Operation operation;
  Workload work;  // without its pointer to the operation

  Workload workload() const {
    Workload bound = work;
    bound.operation = &operation;
    return bound;
  }
};

inline FeatureMap placed(const Workload::Map& map, int bytes, int64_t base) {
  const Extent& extent = map.extent;
  const bool bricks = map.format == Format::kBricks;
  return {.extent = extent,
          .format = map.format,
          .region = map.region,
          .base = base,
          .stride_y = int64_t{extent.w} * (bricks ? round_up(extent.c, 16) : extent.c) * bytes,
          .stride_x = (bricks ? 16 : extent.c) * bytes,
          .stride_c = bricks ? extent.w * 16 * bytes : 0};
}

// The timing model reads no weights, so streams of the right length do.
inline EncodedFilters filters_of_size(const isa::Accelerator& npu, int channels, int64_t bytes) {
  EncodedFilters filters;
  int64_t end = 0;
  const auto add = [&](auto& streams, int count, int64_t total) {
    for (int i = 0; i < count; ++i) {
      streams.push_back({end, round_up(total / count, 16)});
      end += streams.back().bytes;
    }
  };
  add(filters.scales, npu.cores, 10 * channels);
  add(filters.weights, npu.weight_decoders, bytes - 10 * channels);
  return filters;
}

inline KernelCommand command_of(const Sample& sample, const BlockConfig& config,
                                const EncodedFilters& filters) {
  const Operation& operation = sample.operation;
  const int bytes = ir::size_of(operation.inputs[0].dtype);
  return {.operation = &operation,
          .inputs = {placed(sample.work.inputs[0], bytes, 0), placed(sample.work.inputs[1], bytes, 1 << 22)},
          .output = placed(sample.work.output, ir::size_of(operation.output_type), 2 << 22),
          .pad_top = operation.window.y.pad,
          .pad_left = operation.window.x.pad,
          .config = config,
          .filters = operation.filters ? &filters : nullptr,
          .filters_at = {sample.work.filters_region, 3 << 22}};
}

inline sim::Timing time_commands(const isa::Target& target, std::span<const Command> commands) {
  return sim::time_program(sim::decode(*target.npu, encode_commands(*target.npu, commands).words), target);
}

// From the command's launch to its last write, with nothing else running; on average over where in their
// period the timing adapters are.
inline int64_t timed_cycles(const isa::Target& target, const Sample& sample, const BlockConfig& config) {
  const EncodedFilters filters =
      filters_of_size(*target.npu, sample.work.output.extent.c, sample.work.filter_bytes);
  const Command command{command_of(sample, config, filters)};
  const sim::Program program = sim::decode(*target.npu, encode_commands(*target.npu, {&command, 1}).words);
  isa::Calibration calibration = isa::calibration_of(target.npu->family);
  int64_t sum = 0;
  int runs = 0;
  for (; runs < 8 && sum < 50000; ++runs) {
    calibration.pulse_phase = runs * 0.618 * (target.axi[1].pulse_on + target.axi[1].pulse_off);
    const sim::Period time = sim::time_program(program, target, calibration).commands.back().time;
    sum += time.end - time.start;
  }
  return sum / runs;
}

// Layers as networks have them, in any format and any memory of the target.
inline Sample random_sample(std::mt19937& random, const isa::Target& target) {
  const auto one_of = [&]<typename T>(std::initializer_list<T> values) {
    return values.begin()[random() % values.size()];
  };
  const Kind kind = one_of({Kind::kConv, Kind::kConv, Kind::kConv, Kind::kConv, Kind::kDepthwise,
                            Kind::kDepthwise, Kind::kMaxPool, Kind::kSumPool, Kind::kAdd, Kind::kMul});
  const ir::DType type = random() % 8 == 0 ? ir::DType::kInt16 : ir::DType::kInt8;
  const bool binary = is_elementwise(kind);
  Sample sample{{.kind = kind, .inputs = std::vector<Input>(binary ? 2 : 1, {type}), .output_type = type}};
  sample.operation.output.scales = {{1, 0}};
  const int width = one_of({1, 5, 7, 14, 24, 28, 56, 96});
  const auto depth = [&] {
    return width > 28 ? one_of({3, 8, 16, 24, 32, 48}) : one_of({8, 17, 32, 64, 96, 140, 256});
  };
  const Extent output{one_of({1, 2, 4, width, width}), width, depth()};
  const int size = binary || kind == Kind::kSumPool ? 1
                   : kind == Kind::kConv            ? one_of({1, 1, 3})
                                                    : one_of({3, 3, 5});
  const int stride = size == 1 ? 1 : one_of({1, 1, 2});
  sample.operation.window.y = sample.operation.window.x = {.size = size, .stride = stride, .pad = size / 2};
  const Extent input{output.h * stride, output.w * stride, kind == Kind::kConv ? depth() : output.c};

  const Region sram = target.has_dedicated_sram() ? Region::kFast : Region::kArena;
  const auto map = [&](Extent extent) {
    return Workload::Map{extent, one_of({Format::kBricks, Format::kBricks, Format::kNhwc}),
                         one_of({sram, sram, sram, Region::kArena}), extent.c * ir::size_of(type)};
  };
  sample.work = {.inputs = {map(input), binary ? map(input) : Workload::Map{}}, .output = map(output)};
  if (kind != Kind::kConv && kind != Kind::kDepthwise) return sample;
  Filters filters{output.c, size, size, kind == Kind::kConv ? input.c : 1};
  filters.biases.resize(output.c);
  filters.scales.resize(output.c, {1, 0});
  sample.work.filter_bytes = 64 + output.c * (10 + size * size * filters.depth);
  sample.work.filters_region = one_of({sram, sram, sram, Region::kConstants});
  sample.operation.filters = std::make_shared<Filters>(std::move(filters));
  return sample;
}

}  // namespace carina::npu
