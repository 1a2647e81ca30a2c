#pragma once

#include <variant>

#include "codegen/cpu/kernel_call.h"
#include "codegen/npu/schedule.h"
#include "ir/graph.h"
#include "isa/target.h"

namespace carina::driver {

// One command stream. Its regions are the constant pool (0), the arena (1) and the fast memory (2).
struct NpuStep {
  npu::CommandStream stream;                  // each mark's layer indexes Plan::layers
  std::vector<ir::TensorId> inputs, outputs;  // what it shares with the CPU and the caller
};

struct CpuStep {
  cpu::KernelCall call;  // a node that is not a primitive is a call of its own
  int64_t scratch_offset = 0;
};

using Step = std::variant<NpuStep, CpuStep>;

// How one layer was scheduled. A CPU step is a layer of the kind "cpu".
struct LayerInfo {
  ir::Origin origin;
  std::string kind;
  int cascade = 0, stripes = 1;
  int64_t macs = 0, weight_bytes = 0, estimated_cycles = 0;
};

using npu::Allocation;

struct CpuOperator {
  ir::Origin origin;
  std::string reason;
};

// How one profile runs.
struct Plan {
  ir::Graph graph;
  std::vector<Step> steps;
  // For each tensor that the caller or a CPU step sees, its offset in the arena; otherwise -1. A state's
  // `read` and `written` share an offset that nothing else uses.
  ir::Ints offsets;
  int64_t arena_bytes = 0;
  int64_t fast_bytes = 0;  // dedicated SRAM, when the arena lies in external memory
  std::vector<CpuOperator> cpu_operators;
  std::vector<LayerInfo> layers;
  std::vector<Allocation> allocations;
  std::string schedule_text;
};

struct PlanOptions {
  std::optional<isa::Target> target;  // none: CPU only
  bool least_sram = false;            // --optimise Size
  std::optional<int64_t> sram_limit;
  int tensor_alignment = 16;  // of the tensors that the CPU sees
  int effort = 1;
  // For a drop-in .tflite: the CPU runs only nodes that are not primitives, so every primitive goes to the
  // NPU.
  bool interpreted_cpu = false;
};

// The operators that have a primitive which the NPU cannot run.
std::vector<CpuOperator> find_cpu_operators(const ir::Graph& graph, const isa::Target& target);

// Partitions, schedules and lays out a graph with static shapes. NPU constants go to `constants`, which
// profiles share. Refuses a limit that nothing fits, naming the least that does.
Plan make_plan(ir::Graph graph, const PlanOptions& options, npu::ConstantPool& constants);

}  // namespace carina::driver
