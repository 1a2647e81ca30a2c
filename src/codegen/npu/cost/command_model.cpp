#include "codegen/npu/cost/command_model.h"

#include "support/math.h"

namespace carina::npu {
namespace {

constexpr int kCommandWords = 28;  // of the registers that typically change
constexpr int kScaleBytes = 10;    // of one channel
constexpr int kBrick = 16;

constexpr int lowest_bit(int64_t value) { return static_cast<int>((value | 256) & -(value | 256)); }

bool resizes(Kind kind) { return kind == Kind::kResizeNearest || kind == Kind::kResizeBilinear; }

isa::OutputWork output_work(const Operation& operation, bool wide_accumulators) {
  using enum isa::OutputWork;
  switch (operation.kind) {
    case Kind::kMul: return kMul;
    case Kind::kAdd:
    case Kind::kSub: {
      const ir::Scale &a = operation.inputs[0].stage.scale, &b = operation.inputs[1].stage.scale;
      return a == b || a.shift + b.shift == 0 ? kAdd : kScaledAdd;
    }
    case Kind::kMaxPool: return kMaxPool;
    case Kind::kResizeNearest: return kNearest;
    case Kind::kResizeBilinear: return kBilinear;
    default: return wide_accumulators && !is_elementwise(operation.kind) ? kWideScale : kScale;
  }
}

// Two stages that are about as slow as each other also wait for each other.
double slower(double a, double b) {
  const double most = std::max(a, b), ratio = most > 0 ? std::min(a, b) / most : 0;
  return most * (1 + 0.05 * ratio * ratio * ratio * ratio);
}

// The inputs that all blocks and sub-kernels along one axis read together, on average.
double inputs_read(const ir::WindowAxis& axis, int outputs, int blocks, int sub_kernels, int inputs,
                   int upscale) {
  const int span = (outputs - 1) * axis.stride + axis.extent();
  const int halo = ceil_div(axis.extent(), sub_kernels) - axis.stride;
  const int padding = std::max(span - inputs * upscale, 0);
  const double read =
      std::max(outputs * axis.stride + blocks * halo - padding, 1) / static_cast<double>(upscale);
  return sub_kernels * std::min<double>(read, 1.0 * blocks * inputs);
}

}  // namespace

CommandModel::CommandModel(const isa::Target& target, const Workload& work)
    : npu_(*target.npu),
      work_(work),
      operation_(*work.operation),
      performance_(target),
      rules_(npu_, work),
      u85_(npu_.family == isa::Family::kU85),
      mixes_(mixes_channels(operation_.kind)),
      uses_array_(!is_elementwise(operation_.kind) && !resizes(operation_.kind)),
      input_bytes_(ir::size_of(operation_.inputs[0].dtype)),
      output_bytes_(ir::size_of(operation_.output_type)),
      input_ports_{PortModel(target, performance_, work.inputs[0].region),
                   PortModel(target, performance_, work.inputs[1].region)},
      output_port_(target, performance_, work.output.region),
      filter_port_(target, performance_,
                   operation_.kind == Kind::kMatMul ? work.inputs[1].region : work.filters_region),
      command_port_(target, performance_, Region::kConstants),
      output_cycles_per_element_(isa::output_cycles_per_element(
          npu_, {.work = output_work(operation_, rules_.wide_accumulators()),
                 .elementwise_inputs =
                     is_elementwise(operation_.kind) ? static_cast<int>(operation_.inputs.size()) : 0,
                 .input_bytes = input_bytes_,
                 .output_bytes = output_bytes_,
                 .table = operation_.table != nullptr,
                 .chained = work.output.chained})),
      sub_rows_(ceil_div(operation_.window.y.extent(), isa::kSubKernel)),
      sub_columns_(ceil_div(operation_.window.x.extent(), isa::kSubKernel)) {
  if (!operation_.filters) return;
  const isa::Buffer& buffer = performance_.buffers.scales;
  scales_ = filter_port_.stream(round_up(kScaleBytes * work.output.extent.c, 16), buffer.burst_bytes);
  scale_fetch_cycles_ = filter_port_.read_cycles(scales_, buffer.bytes);
}

void CommandModel::prepare(const BlockConfig& config) {
  if (config.order == depth_.order && config.micro_block == depth_.named_micro_block) return;
  const Extent &output = work_.output.extent, &micro = config.micro_block;
  const bool one_row =
      operation_.kind == Kind::kConv && output.h == 1 && operation_.window.y.size == 1 && output.w % 2 == 0;
  depth_ = {.order = config.order,
            .named_micro_block = micro,
            .micro = isa::working_micro_block(npu_, {micro.h, micro.w, micro.c}, one_row),
            .blocks = ceil_div(output.c, config.block.c),
            .job_channels = std::min(config.block.c, output.c)};
  const double packing =
      performance_.packing_cycles(work_.output.format == Format::kBricks, work_.output.pixel_bytes);
  depth_.output_cycles = 1.0 * output.h * output.w *
                         (output_cycles_per_element_ * isa::output_depth(npu_, output.c) +
                          packing * ceil_div(output.c, kBrick * npu_.cores));
  if (uses_array_) prepare_array(depth_);
}

void CommandModel::prepare_array(Depth& depth) const {
  const Extent& output = work_.output.extent;
  const WeightOrder& order = depth.order;
  const isa::MacUse use{.traversal = operation_.kind == Kind::kDepthwise ? isa::Traversal::kDepthwise
                                     : !mixes_                           ? isa::Traversal::kPool
                                     : order.kernel_first                ? isa::Traversal::kKernelFirst
                                                                         : isa::Traversal::kDepthFirst,
                        .element_bytes = input_bytes_,
                        .sparse = order.sparse};
  const int inputs = mixes_ ? work_.inputs[0].extent.c : 1;
  if (mixes_) {
    const int most = !u85_ && input_bytes_ == 4 ? 8 : input_block_depth(npu_, operation_, order);
    depth.job_channels = std::min(most, inputs);
  }
  const int step = mixes_ ? depth.job_channels : 1, rest = inputs % step;
  depth.depth_jobs = ceil_div(inputs, step);
  const int sub_kernels = (u85_ ? 1 : sub_rows_) * sub_columns_;
  depth.jobs = depth.depth_jobs * sub_kernels;
  const int taps = ceil_div(operation_.window.y.size * operation_.window.x.size, sub_kernels);
  const auto over_jobs = [&](auto of_job) {
    const auto each =
        inputs / step * of_job(npu_, use, taps, step) + (rest > 0 ? of_job(npu_, use, taps, rest) : 0);
    return 1.0 * sub_kernels * each;
  };
  const int micro_blocks = ceil_div(output.c, depth.micro.c);
  depth.column_cycles = micro_blocks * over_jobs(isa::mac_cycles);
  depth.mac_cycles =
      depth.column_cycles * ceil_div(output.h, depth.micro.h) * ceil_div(output.w, depth.micro.w);

  const bool from_input = operation_.kind == Kind::kMatMul;
  if (!operation_.filters && !from_input) return;
  const double weights = micro_blocks * depth.micro.c * over_jobs(isa::padded_weights);
  const double bytes = from_input ? 1.0 * output.c * inputs * input_bytes_
                       : order.fast_decoder
                           ? weights * work_.filter_forms.fast_bits / 8
                           : std::max<double>(work_.filter_bytes - kScaleBytes * output.c, 16);
  const isa::Buffers& buffers = performance_.buffers;
  depth.weight_buffer = (from_input           ? buffers.streamed_input
                         : order.fast_decoder ? buffers.fast_weights
                                              : buffers.weights)
                            .bytes;
  depth.decode_cycles =
      weights * isa::decode_cycles_per_weight(npu_, order.fast_decoder || from_input, 8 * bytes / weights);
  depth.weights = filter_port_.stream(bytes);
  depth.weight_fetch_cycles = filter_port_.read_cycles(depth.weights, depth.weight_buffer);
}

double CommandModel::least_cycles(const BlockConfig& config) {
  prepare(config);
  return std::max(depth_.mac_cycles, depth_.output_cycles);
}

// For `pixels` neighbours in a row, with all channels of the map moved `depth` at a time.
Traffic CommandModel::row_traffic(const Workload::Map& map, const PortModel& port, int bytes, double pixels,
                                  int depth, int first_x_step) const {
  if (map.chained) return {};
  const int channels = map.extent.c;
  if (map.format == Format::kBricks) {
    const int alignment = lowest_bit((first_x_step | map.extent.w) * kBrick * bytes);
    return port.run(pixels * kBrick * bytes, alignment) * ceil_div(channels, kBrick);
  }
  if (map.format == Format::kTransposed) {
    return port.run(pixels * bytes, lowest_bit((first_x_step | map.extent.w) * bytes)) * channels;
  }
  const int64_t pixel_bytes = map.pixel_bytes != 0 ? map.pixel_bytes : int64_t{channels} * bytes;
  if (depth >= channels && pixel_bytes == channels * bytes) {
    return port.run(pixels * channels * bytes, lowest_bit((first_x_step | map.extent.w) * pixel_bytes));
  }
  const int alignment = lowest_bit(pixel_bytes | (depth < channels ? depth * bytes : 0));
  const int whole_runs = channels / depth;
  Traffic pixel = port.run(depth * bytes, alignment) * whole_runs;
  if (channels % depth != 0) pixel += port.run(channels % depth * bytes, alignment);
  return pixel * pixels;
}

CommandModel::Loads CommandModel::window_loads(const BlockConfig& config, const Grid& grid) const {
  const Workload::Map& map = work_.inputs[0];
  const Extent& output = work_.output.extent;
  const auto& [y, x] = operation_.window;
  const int upscale = operation_.upscale == Upscale::kNone ? 1 : 2;
  const double rows = inputs_read(y, output.h, grid.down, u85_ ? 1 : sub_rows_, map.extent.h, upscale);
  const double columns = inputs_read(x, output.w, grid.across, sub_columns_, map.extent.w, upscale);
  const int pieces = grid.across * sub_columns_;

  Loads loads{.jobs = grid.blocks * depth_.jobs, .latency = input_ports_[0].read_latency()};
  int64_t block_bytes = 0;
  if (u85_) {
    const Extent block = rules_.input_block(config);
    block_bytes = int64_t{std::min(block.h, map.extent.h)} * std::min(block.w, map.extent.w) *
                  std::min(block.c, round_up(map.extent.c, kBrick)) * input_bytes_;
    loads.slots = std::min<double>(1.0 * npu_.input_ram_bytes / block_bytes, isa::kMostU85InputBlocks);
    if (mixes_) loads.slots = std::floor(loads.slots);
  }
  double passes = 1;
  if (mixes_) {
    const int kept = isa::kept_input_blocks(npu_, depth_.depth_jobs, sub_rows_ * sub_columns_, block_bytes);
    passes += (depth_.blocks - 1.0) * (depth_.depth_jobs - kept) / depth_.depth_jobs;
    loads.once_for_all_depths = kept == depth_.depth_jobs && depth_.blocks > 1;
    loads.jobs *= passes / depth_.blocks;
  }
  const int first_x_step = grid.across == 1 ? 0 : x.size == 1 ? grid.block.w * x.stride : 1;
  loads.traffic[0] =
      row_traffic(map, input_ports_[0], input_bytes_, columns / pieces, depth_.job_channels, first_x_step) *
      (rows * pieces * passes);
  const double pixel_groups =
      rows * columns * passes * ceil_div(map.extent.c, std::min(kBrick, depth_.job_channels));
  loads.cycles =
      std::max(input_ports_[0].read_cycles(loads.traffic[0], performance_.buffers.input.bytes),
               pixel_groups * performance_.input_cycles(map.format == Format::kBricks, map.pixel_bytes));
  return loads;
}

CommandModel::Loads CommandModel::elementwise_loads(const Grid& grid) const {
  const Extent& output = work_.output.extent;
  const int depth = u85_ ? kBrick : depth_.job_channels;
  const int buffer = (u85_ ? performance_.buffers.streamed_input : performance_.buffers.input).bytes;
  Loads loads{.jobs = grid.blocks};
  double storing = 0;
  for (size_t i = 0; i < operation_.inputs.size(); ++i) {
    if (operation_.inputs[i].scalar) continue;
    const Workload::Map& map = work_.inputs[i];
    const double rows = resizes(operation_.kind) ? 2 * output.h : map.extent.h == 1 ? grid.down : output.h;
    const double pixels = std::max(1.0 * map.extent.w / grid.across, 1.0);
    const int repeats = map.extent.c == output.c ? 1 : u85_ ? ceil_div(output.c, kBrick) : depth_.blocks;
    const double times = rows * grid.across * repeats;
    loads.traffic[i] =
        row_traffic(map, input_ports_[i], input_bytes_, pixels, depth, grid.across == 1 ? 0 : grid.block.w) *
        times;
    storing += times * pixels * ceil_div(map.extent.c, kBrick) *
               performance_.input_cycles(map.format == Format::kBricks, map.pixel_bytes);
  }
  // Both operands pass through one buffer in turn, so the slower port sets the pace.
  Traffic both = loads.traffic[0];
  both += loads.traffic[1];
  for (const int i : {0, 1}) {
    if (loads.traffic[i].beats == 0) continue;
    loads.latency = std::max(loads.latency, input_ports_[i].read_latency());
    loads.cycles = std::max({loads.cycles, input_ports_[i].read_cycles(loads.traffic[i], buffer),
                             input_ports_[i].buffered_cycles(u85_ ? both : loads.traffic[i], buffer)});
  }
  if (!u85_) loads.cycles = std::max(loads.cycles, storing);
  return loads;
}

Traffic CommandModel::writes(const Grid& grid) const {
  const Extent& output = work_.output.extent;
  const int depth = std::min(kBrick * npu_.cores, grid.block.c);
  return row_traffic(work_.output, output_port_, output_bytes_, 1.0 * output.w / grid.across, depth,
                     grid.across == 1 ? 0 : grid.block.w) *
         (1.0 * output.h * grid.across);
}

// Each place of a block in the plane reads all weights, however few pixels it has.
double CommandModel::array_cycles(const Grid& grid) const {
  const Extent& output = work_.output.extent;
  const double overhead = performance_.calibration.job_cycles * depth_.blocks * depth_.jobs;
  if (depth_.weights.beats == 0) return depth_.mac_cycles + grid.areas * overhead;
  const double buffered = depth_.weight_buffer / (depth_.weights.beats * npu_.bus_bytes);
  const auto pass = [&](int height, int width) {
    const double mac =
        depth_.column_cycles * ceil_div(height, depth_.micro.h) * ceil_div(width, depth_.micro.w);
    const double unhindered = std::max(mac + overhead, depth_.decode_cycles);
    return slower(unhindered * filter_port_.stall_factor(unhindered * buffered), depth_.weight_fetch_cycles);
  };
  const int last_h = output.h - (grid.down - 1) * grid.block.h,
            last_w = output.w - (grid.across - 1) * grid.block.w;
  double cycles = pass(last_h, last_w);
  if (grid.down > 1) cycles += (grid.down - 1) * pass(grid.block.h, last_w);
  if (grid.across > 1) cycles += (grid.across - 1) * pass(last_h, grid.block.w);
  if (grid.down > 1 && grid.across > 1)
    cycles += (grid.down - 1) * (grid.across - 1) * pass(grid.block.h, grid.block.w);
  return cycles;
}

CommandModel::Grid CommandModel::grid_of(const BlockConfig& config) const {
  const Extent &output = work_.output.extent, &block = config.block;
  Grid grid{.block = {std::min(block.h, output.h), std::min(block.w, output.w), std::min(block.c, output.c)},
            .down = ceil_div(output.h, block.h),
            .across = ceil_div(output.w, block.w)};
  grid.areas = 1.0 * grid.down * grid.across;
  grid.blocks = grid.areas * depth_.blocks;
  if (u85_) {
    grid.slices = ceil_div(grid.block.c, std::max(kBrick, depth_.micro.c));
    if (!mixes_) grid.strips = std::min(isa::kMostStrips, ceil_div(grid.block.h, depth_.micro.h));
  }
  return grid;
}

double CommandModel::output_cycles(const Grid& grid, const Traffic& written) const {
  const double unit = depth_.output_cycles + grid.blocks * performance_.calibration.block_cycles;
  return std::max({unit, output_port_.write_cycles(written), grid.areas * scale_fetch_cycles_});
}

std::array<double, 2> CommandModel::port_cycles(const Grid& grid, const Loads& loads,
                                                const Traffic& written) const {
  std::array<Traffic, 2> reads, writes;
  for (const int i : {0, 1}) reads[input_ports_[i].index()] += loads.traffic[i];
  reads[filter_port_.index()] += depth_.weights * grid.areas;
  reads[filter_port_.index()] += scales_ * grid.areas;
  reads[command_port_.index()] +=
      command_port_.stream(4 * kCommandWords, performance_.buffers.commands.burst_bytes);
  writes[output_port_.index()] = written;
  std::array<double, 2> cycles{};
  for (const PortModel* port :
       {&input_ports_[0], &input_ports_[1], &output_port_, &filter_port_, &command_port_}) {
    const int index = port->index();
    if (cycles[index] == 0) cycles[index] = port->busy_cycles(reads[index], writes[index]);
  }
  return cycles;
}

// A job holds its share of the input RAM from its first request until its last use. `use` is the time of all
// uses.
double CommandModel::input_ram_cycles(const Grid& grid, const Loads& loads, double use) const {
  if (streams()) return 0;
  const double load = loads.cycles / loads.jobs;
  const double spare = loads.slots - depth_.jobs;
  if (loads.once_for_all_depths &&
      spare < depth_.jobs) {  // the next place's loads wait for the last block of this
    const double job = use / (grid.blocks * depth_.jobs), before_last = (depth_.jobs - 1) * job;
    const double late = loads.latency + std::max(load - before_last - spare * job,
                                                 (depth_.jobs - spare) * load - 2 * before_last);
    return use + (grid.areas - 1) * std::max(late, 0.0);
  }
  const double held = loads.latency + (load + use / loads.jobs) / (grid.slices == 1 ? grid.strips : 1);
  return (loads.jobs - 1) * held / loads.slots;
}

// With two sets of accumulators, the output of each block runs beside the MAC array's work on the next. A
// short last block in depth is a poor partner for the full ones on both sides.
double CommandModel::paired_cycles(const Grid& grid, double array, double output) const {
  if (u85_ || depth_.blocks == 1 || grid.areas == 1) return slower(array, output);
  const int full_blocks = depth_.blocks - 1;
  const double last =
      1.0 * round_up(work_.output.extent.c - full_blocks * grid.block.c, depth_.micro.c) / grid.block.c;
  const double pairs =
      (full_blocks - 1) * slower(array, output) + slower(array * last, output) + slower(array, output * last);
  return pairs / (full_blocks + last);
}

Estimate CommandModel::estimate(const BlockConfig& config) {
  prepare(config);
  const isa::Calibration& constants = performance_.calibration;
  const Grid grid = grid_of(config);
  const Loads loads = uses_array_ ? window_loads(config, grid) : elementwise_loads(grid);
  const Traffic written = writes(grid);
  const double array = uses_array_ ? array_cycles(grid) : 0, output = output_cycles(grid, written);

  Estimate result{.port_cycles = port_cycles(grid, loads, written)};
  const double computing = std::max(paired_cycles(grid, array, output),
                                    input_ram_cycles(grid, loads, uses_array_ ? array : output));
  const double moving = std::max({result.port_cycles[0], result.port_cycles[1], loads.cycles});
  // The words of a command are decoded while the one before runs.
  result.cycles = std::max(slower(computing, moving), kCommandWords * constants.word_cycles);
  result.waits_for_decoder = grid.areas * depth_.decode_cycles > 0.7 * result.cycles;

  // One step of each stage passes before or after the slowest one works.
  const double slowest = std::max({loads.cycles, array, output}),
               parts = grid.blocks * grid.strips * grid.slices;
  double steps = 0;
  if (!streams() && loads.cycles < slowest) steps += loads.cycles / (loads.jobs * grid.strips);
  if (array < slowest) steps += array / parts / (loads.cycles == slowest ? depth_.jobs : 1);
  if (!streams() && output < slowest) {  // the output starts on the first part that the last job finishes
    steps +=
        std::max(output / parts, output / grid.blocks - (array / grid.blocks - array / parts) / depth_.jobs);
  }
  result.latency = constants.launch_cycles +
                   std::max(loads.latency, operation_.filters ? filter_port_.read_latency() : 0) + steps +
                   constants.pipeline_cycles + (work_.output.chained ? 0 : output_port_.write_latency());
  return result;
}

}  // namespace carina::npu
