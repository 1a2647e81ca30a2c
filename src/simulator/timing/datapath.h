#pragma once

#include "simulator/timing/bus.h"
#include "simulator/timing/record.h"

namespace carina::sim::timing {

// The engines that run kernels, each of which takes them in order:
//
//   input load ----> MAC array -> output unit -> output write
//   weight fetch ------^            ^      ^
//                         scale fetch      streamed inputs
class Datapath {
 public:
  Datapath(Scheduler& scheduler, Bus& bus, const isa::Accelerator& npu, const isa::Performance& performance,
           std::span<KernelRun> kernels);

  std::array<Task, 7> start_engines();
  void launch_next(double time);

  Progress issued;  // kernels that have requested all of their input
  Progress done;    // kernels whose output is written

 private:
  // An engine that starts on a kernel when it is launched.
  struct Follower : Actor {
    using Actor::Actor;

    Progress launched;  // kernels
    Progress written;   // OFM blocks
  };

  // Deals a stream's bytes out over its uses, so that each pass ends on its last byte.
  struct Dealer {
    int64_t pass_bytes = 0, dealt = 0;
    double used = 0;

    int64_t deal(double fraction, bool ends_pass);
  };

  Task await_kernel_before(Follower& engine, KernelRun& run, int64_t job) const;

  Task load_inputs();
  Task load_job(KernelRun& run, const Block& block, const Job& job);
  Task fetch_weights();
  Task fetch_scales();
  Task stream_inputs();
  Task multiply();
  Task multiply_job(KernelRun& run, const Block& block, int index, Dealer& weights);
  Task multiply_with_weights(KernelRun& run, int64_t bytes, double weights, double cycles);
  Task make_outputs();
  Task make_part(KernelRun& run, const Part& part, Dealer& scales);
  Task write_outputs();

  Bus& bus_;
  const isa::Accelerator& npu_;
  const isa::Performance& performance_;
  const isa::Calibration& constants_;
  const isa::Buffers& buffers_;
  std::span<KernelRun> kernels_;

  Follower loader_, weight_fetch_, scale_fetch_, streamer_, output_;
  Actor mac_, output_write_;
  double input_ram_free_ = 0, decoder_free_ = 0;

  Progress input_arrivals_, blocks_made_;
  Channel weights_, scales_, streamed_, outputs_;  // in bytes
  Channel input_ram_, accumulators_;  // claimed and freed in shares; filled and taken in strips and in parts
};

}  // namespace carina::sim::timing
