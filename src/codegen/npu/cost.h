#pragma once

#include "codegen/npu/command.h"
#include "isa/target.h"

// The scheduler's closed-form estimate of time, and the choice of blocks by it.
namespace carina::npu {

// The U85's other forms of weight stream that an operation's weights allow.
struct FilterForms {
  bool sparse = false;  // at least two of every four along the depth are zero
  int fast_bits = 0;    // of each weight for the fast decoder; 0 if it cannot take them
};

FilterForms filter_forms_of(const isa::Accelerator& npu, const Operation& operation);

// One command's work, before addresses are known.
struct Workload {
  struct Map {
    Extent extent;
    Format format = Format::kNhwc;
    Region region = Region::kArena;
    int64_t pixel_bytes = 0;  // NHWC: from one x to the next
    bool chained = false;
  };
  const Operation* operation = nullptr;
  std::array<Map, 2> inputs;
  Map output;
  Region filters_region = Region::kConstants;
  int64_t filter_bytes = 0;  // encoded, for the channels of `output`
  FilterForms filter_forms;
};

struct Cost {
  int64_t cycles = 0;  // in a steady run of commands, with the command words' share
  // Added when it must wait for the end of the command before it: the pipeline drains and fills again.
  int64_t latency = 0;
  int64_t external_cycles = 0;  // for which it occupies the port to flash or DRAM
};

struct BlockChoice {
  BlockConfig config;
  Cost cost;
};

// The fastest legal blocks; among those with the given weight order, if its streams are already decided.
BlockChoice choose_blocks(const isa::Target& target, const Workload& work,
                          std::optional<WeightOrder> order = {});

Cost estimate(const isa::Target& target, const Workload& work, const BlockConfig& config);

int64_t estimate_dma_cycles(const isa::Target& target, Region from, Region to, int64_t bytes);

// About the size of encode_filters() for all channels, from one pass over the weights.
int64_t estimate_filter_bytes(const isa::Accelerator& npu, const Operation& operation);

}  // namespace carina::npu
