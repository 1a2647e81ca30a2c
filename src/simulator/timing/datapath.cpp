#include "simulator/timing/datapath.h"

#include "support/math.h"

namespace carina::sim::timing {
namespace {

// The U55 and U65 cannot move their buffers while an operation still uses them.
bool moves_buffers(const KernelOp& before, const KernelOp& op) {
  return before.ifm_end_bank != op.ifm_end_bank || before.accumulator_start_bank != op.accumulator_start_bank;
}

}  // namespace

Datapath::Datapath(Scheduler& scheduler, Bus& bus, const isa::Accelerator& npu,
                   const isa::Performance& performance, std::span<KernelRun> kernels)
    : bus_(bus),
      npu_(npu),
      performance_(performance),
      constants_(performance.calibration),
      buffers_(performance.buffers),
      kernels_(kernels),
      loader_(scheduler),
      weight_fetch_(scheduler),
      scale_fetch_(scheduler),
      streamer_(scheduler),
      output_(scheduler),
      mac_(scheduler),
      output_write_(scheduler) {}

std::array<Task, 7> Datapath::start_engines() {
  return {load_inputs(), fetch_weights(), fetch_scales(), stream_inputs(),
          multiply(),    make_outputs(),  write_outputs()};
}

void Datapath::launch_next(double time) {
  for (Follower* engine : {&loader_, &weight_fetch_, &scale_fetch_, &streamer_, &output_}) {
    engine->launched.add(1, time + constants_.launch_cycles);
  }
}

int64_t Datapath::Dealer::deal(double fraction, bool ends_pass) {
  used += fraction;
  const int64_t due = std::min(pass_bytes, static_cast<int64_t>(used * static_cast<double>(pass_bytes)));
  const int64_t bytes = (ends_pass ? pass_bytes : due) - dealt;
  *this = ends_pass ? Dealer{pass_bytes} : Dealer{pass_bytes, due, used};
  return bytes;
}

// Job j may start while the last BLOCKDEP - j blocks of the kernel before are unwritten.
Task Datapath::await_kernel_before(Follower& engine, KernelRun& run, int64_t job) const {
  const bool drains = &run != kernels_.data() && moves_buffers((&run - 1)->kernel.head(), run.kernel.head());
  const int64_t unwritten = drains ? 0 : std::max<int64_t>(run.kernel.blockdep() - job, 0);
  const double waited = co_await engine.written.reach(engine, run.blocks_before - unwritten);
  if (job == 0 && waited > 0) run.held_by_kernel_before = true;
}

Task Datapath::load_inputs() {
  Follower& self = loader_;
  for (int64_t count = 0; KernelRun& run : kernels_) {
    const Kernel& kernel = run.kernel;
    co_await self.launched.reach(self, ++count);
    if (!kernel.uses_input_ram()) continue;
    for (int64_t index = 0, started = 0; index < kernel.blocks(); ++index) {
      const Block block = kernel.block(index);
      for (int j = 0; j < kernel.jobs(); ++j, ++started) {
        if (started <= npu_.max_blockdep) co_await await_kernel_before(self, run, started);
        const Job job = kernel.job(block, j);
        if (job.loads) {
          co_await load_job(run, block, job);
        } else {
          input_ram_.filled.add(block.strips, self.now);
        }
      }
    }
    run.span(Engine::kInput).cover(input_ram_.filled.last().time);
    issued.add(1, self.now);
  }
}

Task Datapath::load_job(KernelRun& run, const Block& block, const Job& job) {
  Follower& self = loader_;
  for (int strip = 0; strip < block.strips; ++strip) {
    co_await input_ram_.claim(self, run.kernel.input_shares(block), kShares);
    run.span(Engine::kInput).cover(self.now);
    const std::array accesses = run.kernel.loads(block, job, strip);
    for (const int i : {0, 1}) {
      const Access& access = accesses[i];
      if (access.pixel_groups == 0) continue;
      const FeatureMap& map = i == 0 ? run.kernel.head().ifm : run.kernel.head().ifm2;
      input_ram_free_ =
          std::max(input_ram_free_, self.now + bus_.read_latency(access.region)) +
          performance_.input_cycles(map.bricks, map.stride_x) * static_cast<double>(access.pixel_groups);
    }
    co_await bus_.load(self, input_arrivals_, accesses, run.beats);
    input_ram_.filled.add(1, std::max({self.now, input_ram_free_, input_arrivals_.last().time}));
  }
}

Task Datapath::fetch_weights() {
  Follower& self = weight_fetch_;
  for (int64_t count = 0; KernelRun& run : kernels_) {
    co_await self.launched.reach(self, ++count);
    const KernelOp& op = run.kernel.head();
    const std::array streams = run.kernel.weights();
    if (bus_.room(streams) == 0) continue;
    if (op.kind == Kind::kMatMul) co_await await_kernel_before(self, run, 0);

    const isa::Buffer buffer = op.kind == Kind::kMatMul ? buffers_.streamed_input
                               : op.fast_decoder        ? buffers_.fast_weights
                                                        : buffers_.weights;
    run.span(Engine::kWeights).cover(self.now);
    for (int64_t place = 0; place < run.kernel.spatial_blocks(); ++place) {
      co_await bus_.read(self, weights_, buffer, streams, run.beats);
    }
    run.span(Engine::kWeights).cover(weights_.filled.last().time);
  }
}

Task Datapath::fetch_scales() {
  Follower& self = scale_fetch_;
  for (int64_t count = 0; KernelRun& run : kernels_) {
    co_await self.launched.reach(self, ++count);
    const std::array streams = run.kernel.scales();
    if (bus_.room(streams) == 0) continue;
    for (int64_t place = 0; place < run.kernel.spatial_blocks(); ++place) {
      co_await bus_.read(self, scales_, buffers_.scales, streams, run.beats);
    }
  }
}

Task Datapath::stream_inputs() {
  Follower& self = streamer_;
  for (int64_t count = 0; KernelRun& run : kernels_) {
    const Kernel& kernel = run.kernel;
    co_await self.launched.reach(self, ++count);
    for (int64_t index = 0; kernel.has_streamed_inputs() && index < kernel.blocks(); ++index) {
      if (index <= npu_.max_blockdep) co_await await_kernel_before(self, run, index);
      run.span(Engine::kInput).cover(self.now);
      const Block block = kernel.block(index);
      for (int p = 0; p < block.parts(); ++p) {
        for (Box rest = kernel.part(block, p).box; !rest.empty(); rest.c0 += kernel.group_depth()) {
          const std::array inputs = kernel.streamed_inputs(kernel.first_group(rest));
          co_await bus_.read(self, streamed_, buffers_.streamed_input, inputs, run.beats);
        }
      }
      run.span(Engine::kInput).cover(streamed_.filled.last().time);
    }
    if (!kernel.uses_input_ram()) issued.add(1, self.now);
  }
}

Task Datapath::multiply() {
  for (KernelRun& run : kernels_) {
    const Kernel& kernel = run.kernel;
    Dealer weights{bus_.room(kernel.weights())};
    for (int64_t index = 0; kernel.uses_input_ram() && index < kernel.blocks(); ++index) {
      const Block block = kernel.block(index);
      for (int j = 0; j < kernel.jobs(); ++j) co_await multiply_job(run, block, j, weights);
    }
    if (kernel.uses_mac_array()) run.span(Engine::kMac) = {run.work_start, mac_.now};
  }
}

// An elementwise block of the U55 or U65 passes through untouched, and keeps its input until it is output.
Task Datapath::multiply_job(KernelRun& run, const Block& block, int index, Dealer& weights) {
  Actor& self = mac_;
  const Kernel& kernel = run.kernel;
  const Job job = kernel.job(block, index);
  const bool last_job = index + 1 == kernel.jobs();
  for (int p = 0; p < block.parts(); ++p) {
    const Part part = kernel.part(block, p);
    if (index == 0) co_await accumulators_.claim(self, kernel.accumulator_shares(block), kShares);
    if (part.first_slice) {
      const double waited = co_await input_ram_.filled.reach(self, ++input_ram_.taken);
      if (run.work_start != kNever && kernel.uses_mac_array()) run.mac_wait_input += waited;
    }
    if (kernel.uses_mac_array()) {
      const double active = kernel.mac_cycles(job, part);
      const double cycles = active + (p == 0 ? constants_.job_cycles : 0);
      const bool ends_pass = last_job && part.box.c1 == kernel.head().size.c;
      const int64_t bytes = part.strip == 0 ? weights.deal(kernel.weight_fraction(job, part), ends_pass) : 0;
      if (bytes > 0) {
        co_await multiply_with_weights(run, bytes, kernel.decoded_weights(job, part), cycles);
      } else {
        run.work_start = std::min(run.work_start, self.now);
        self.now += cycles;
      }
      run.mac_active += active;
      run.mac_busy += cycles;
      if (part.last_slice && job.releases) input_ram_.freed.add(kernel.input_shares(block), self.now);
    }
    if (last_job) accumulators_.filled.add(1, self.now);
  }
}

// The MAC array uses weights as the decoders deliver them, and they may be a little ahead.
Task Datapath::multiply_with_weights(KernelRun& run, int64_t bytes, double weights, double cycles) {
  Actor& self = mac_;
  const double cycles_per_byte = cycles / static_cast<double>(bytes);
  const double decode_cycles_per_byte =
      weights * run.kernel.decode_cycles_per_weight() / static_cast<double>(bytes);
  const double lead = isa::kDecodedWeights * npu_.weight_decoders * cycles / weights;
  while (bytes > 0) {
    const Progress::Step delivery = co_await weights_.next(self);
    const int64_t taken = weights_.take(delivery, bytes);
    const double decoding = std::max({decoder_free_, delivery.time, self.now - lead});
    decoder_free_ = decoding + decode_cycles_per_byte * static_cast<double>(taken);
    weights_.freed.add(taken, decoder_free_);
    const double work = cycles_per_byte * static_cast<double>(taken);
    const double waited = self.advance_to(std::max(decoding, decoder_free_ - work));
    if (run.work_start == kNever) {
      run.work_start = self.now;
      run.first_wait_was_weights = waited > 0;
    } else {
      run.mac_wait_weights += waited;
    }
    self.now += work;
    bytes -= taken;
  }
}

Task Datapath::make_outputs() {
  Follower& self = output_;
  for (int64_t count = 0; KernelRun& run : kernels_) {
    const Kernel& kernel = run.kernel;
    co_await self.launched.reach(self, ++count);
    if (!kernel.uses_input_ram() && kernel.has_streamed_inputs()) {
      co_await streamed_.filled.reach(self, streamed_.taken + 1);
    }
    Dealer scales{bus_.room(kernel.scales())};
    for (int64_t index = 0; index < kernel.blocks(); ++index) {
      const Block block = kernel.block(index);
      for (int p = 0; p < block.parts(); ++p) {
        if (kernel.uses_input_ram()) co_await accumulators_.filled.reach(self, ++accumulators_.taken);
        run.work_start = std::min(run.work_start, self.now);
        run.span(Engine::kOutput).cover(self.now);
        if (p == 0) self.now += constants_.block_cycles, run.output_busy += constants_.block_cycles;
        const Part part = kernel.part(block, p);
        co_await make_part(run, part, scales);
        if (!kernel.uses_input_ram()) continue;
        accumulators_.freed.add(kernel.accumulator_shares(block), self.now);
        if (!kernel.uses_mac_array()) input_ram_.freed.add(kernel.input_shares(block), self.now);
      }
      blocks_made_.add(1, self.now);
    }
  }
}

// Each group of channels loads its scales, and then goes into the output buffer a quarter of it at a time.
Task Datapath::make_part(KernelRun& run, const Part& part, Dealer& scales) {
  Actor& self = output_;
  const Kernel& kernel = run.kernel;
  const int capacity = std::max(buffers_.output_bytes, bus_.least_write_buffer());
  const int depth = kernel.head().size.c;
  for (Box rest = part.box; !rest.empty(); rest.c0 += kernel.group_depth()) {
    const Box group = kernel.first_group(rest);
    if (part.strip == 0 && scales.pass_bytes > 0) {
      const int64_t bytes = scales.deal(static_cast<double>(group.depth()) / depth, group.c1 == depth);
      co_await consume(self, scales_, bytes, 0, run.output_wait_scales);
    }
    const int64_t inputs = kernel.has_streamed_inputs() ? bus_.room(kernel.streamed_inputs(group)) : 0;
    const int64_t outputs = kernel.output(group).room(bus_.bus_bytes());
    const double packing = performance_.packing_cycles(kernel.ofm().bricks, kernel.ofm().stride_x);
    const double cycles = kernel.output_cycles(group) + packing * group.height() * group.width();
    const int64_t steps = std::max<int64_t>(1, ceil_div(outputs, capacity / 4));
    for (int64_t step = 0; step < steps; ++step) {
      const int64_t output = outputs * (step + 1) / steps - outputs * step / steps;
      run.output_wait_memory += co_await outputs_.claim(self, output, capacity);
      const double work = cycles / static_cast<double>(steps);
      if (inputs > 0) {
        const int64_t input = inputs * (step + 1) / steps - inputs * step / steps;
        co_await consume(self, streamed_, input, work, run.output_wait_memory);
      } else {
        self.now += work;
      }
      outputs_.filled.add(output, self.now + constants_.pipeline_cycles);
    }
    run.output_busy += cycles;
  }
}

Task Datapath::write_outputs() {
  Actor& self = output_write_;
  for (KernelRun& run : kernels_) {
    const Kernel& kernel = run.kernel;
    for (int64_t index = 0, untold = 1; index < kernel.blocks(); ++index, ++untold) {
      const Block block = kernel.block(index);
      for (int p = 0; p < block.parts(); ++p) {
        for (Box rest = kernel.part(block, p).box; !rest.empty(); rest.c0 += kernel.group_depth()) {
          co_await bus_.write(self, outputs_, kernel.output(kernel.first_group(rest)), run.beats, run.done);
        }
      }
      const Progress::Step made = co_await blocks_made_.step(self, run.blocks_before + index + 1);
      run.done = std::max({run.done, made.time, done.last().time});
      if (kernel.blocks() - index > npu_.max_blockdep + 1) continue;  // nobody can wait for this block
      for (Follower* engine : {&loader_, &weight_fetch_, &streamer_}) engine->written.add(untold, run.done);
      untold = 0;
    }
    run.span(Engine::kOutput).cover(run.done);
    done.add(1, run.done);
  }
}

}  // namespace carina::sim::timing
