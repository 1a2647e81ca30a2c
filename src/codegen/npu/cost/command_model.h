#pragma once

#include "codegen/npu/cost/port_model.h"
#include "codegen/npu/encoding/blocks.h"

namespace carina::npu {

struct Estimate {
  double cycles = 0, latency = 0;  // as in Cost
  std::array<double, 2> port_cycles{};
  bool waits_for_decoder = false;

  // The ports are shared with the transfers of other commands' weights, so their use counts a little.
  double score() const { return cycles + latency + port_cycles[0] / 32 + port_cycles[1] / 8; }
  Cost rounded() const { return {std::llround(cycles), std::llround(latency), std::llround(port_cycles[1])}; }
};

// A command is a pipeline: input load, MAC array with its weights, output unit with its scales, output write.
// It takes as long as the slowest stage or the busiest port, and one block's time in the other stages.
class CommandModel {
 public:
  CommandModel(const isa::Target& target, const Workload& work);

  const BlockRules& rules() const { return rules_; }

  // No block of any height and width is faster with this micro-block and weight order.
  double least_cycles(const BlockConfig& config);

  Estimate estimate(const BlockConfig& config);

 private:
  // What does not depend on the block's height and width.
  struct Depth {
    WeightOrder order;
    Extent named_micro_block{0, 0, 0};
    isa::MicroBlock micro;
    int blocks = 1, jobs = 1, depth_jobs = 1, job_channels = 1;
    double column_cycles = 0;  // of the MAC array, for one micro-block's pixels and all channels
    double mac_cycles = 0, output_cycles = 0;
    // For one pass over the filters.
    double decode_cycles = 0, weight_fetch_cycles = 0;
    Traffic weights;
    int weight_buffer = 0;
  };

  struct Grid {
    Extent block;  // within the output
    int down = 1, across = 1;
    double areas = 1, blocks = 1;
    int slices = 1, strips = 1;  // U85: a block leaves the MAC array in this many parts
  };

  struct Loads {
    std::array<Traffic, 2> traffic;  // of each operand
    double cycles = 0, jobs = 1, latency = 0;
    bool once_for_all_depths = false;
    double slots = 2;  // jobs that the input RAM holds
  };

  bool streams() const { return u85_ && !uses_array_; }  // its inputs bypass the input RAM
  Grid grid_of(const BlockConfig& config) const;
  void prepare(const BlockConfig& config);
  void prepare_array(Depth& depth) const;
  Traffic row_traffic(const Workload::Map& map, const PortModel& port, int bytes, double pixels, int depth,
                      int first_x_step) const;
  Loads window_loads(const BlockConfig& config, const Grid& grid) const;
  Loads elementwise_loads(const Grid& grid) const;
  Traffic writes(const Grid& grid) const;
  double array_cycles(const Grid& grid) const;
  double output_cycles(const Grid& grid, const Traffic& written) const;
  std::array<double, 2> port_cycles(const Grid& grid, const Loads& loads, const Traffic& written) const;
  double input_ram_cycles(const Grid& grid, const Loads& loads, double use) const;
  double paired_cycles(const Grid& grid, double array, double output) const;

  const isa::Accelerator& npu_;
  const Workload& work_;
  const Operation& operation_;
  isa::Performance performance_;
  BlockRules rules_;
  bool u85_, mixes_, uses_array_;
  int input_bytes_, output_bytes_;
  std::array<PortModel, 2> input_ports_;
  PortModel output_port_, filter_port_, command_port_;
  double output_cycles_per_element_;
  int sub_rows_, sub_columns_;
  Traffic scales_;  // of one pass
  double scale_fetch_cycles_ = 0;
  Depth depth_;
};

}  // namespace carina::npu
