#pragma once

#include "driver/options.h"
#include "driver/plan.h"

// What is known about a compiled model without running it, whichever form its file has.
namespace carina::driver {

// The tensors of one profile, without data.
struct Signature {
  std::vector<ir::Tensor> inputs, outputs;

  shape::Profile shapes() const;
};

// One entry into the NPU.
struct Stream {
  Bytes payload;
  std::shared_ptr<const Bytes> constants;
  std::vector<npu::CommandStream::Mark> marks;  // each layer indexes ProfileDescription::layers
  std::vector<npu::Range> inputs;               // the memory that holds values when it starts
};

// The curve of cycles against SRAM has one of these for each schedule.
struct Tradeoff {
  int64_t sram_bytes = 0, cycles = 0;
  std::string options;  // that give it: "--optimise Size" or "--arena-cache-size 64KiB"
};

struct ProfileDescription : Signature {
  int64_t arena_bytes = 0, fast_bytes = 0;
  std::vector<Stream> streams;
  std::vector<LayerInfo> layers;
  std::vector<Allocation> allocations;
  std::vector<CpuOperator> cpu_operators;
};

// A node of the model's graph.
struct Operator {
  ir::Origin origin;
  std::string result;          // the type of its first output
  std::vector<int> producers;  // indices of Description::operators
};

// What TFLite Micro needs to run a .tflite.
struct InterpreterNeeds {
  std::vector<std::string> resolver_lines;
  int64_t arena_bytes = 0;  // with the interpreter's own records, but without the CPU kernels' data
  int resource_variables = 0;
};

struct Description {
  Format format = Format::kPackage;
  std::string name, producer;
  std::string host;  // of the CPU kernels, if it has any
  std::optional<isa::Target> target;
  int64_t constant_bytes = 0;  // command streams, and what the NPU and the CPU read
  bool has_state = false;
  bool calibrated = false;    // it was quantised from a float model
  bool sram_limited = false;  // a budget or --optimise Size shaped its schedule
  std::vector<ProfileDescription> profiles;
  std::vector<Operator> operators;
  std::vector<Tradeoff> tradeoffs;  // of the largest profile
  std::optional<InterpreterNeeds> interpreter;

  // The dedicated SRAM if the arena lies elsewhere; otherwise the arena.
  int64_t sram_bytes(const ProfileDescription& profile) const {
    return target && target->has_dedicated_sram() ? profile.fast_bytes : profile.arena_bytes;
  }
  ProfileDescription largest() const;  // only the sizes and the CPU operators, over all profiles
};

std::vector<Operator> list_operators(const ir::Graph& graph);
int64_t constant_bytes(const ir::Graph& graph);
Signature signature_of(const ir::Graph& graph);

// Gives layers and a memory map to a profile whose file has only its streams: a layer for each kernel
// operation. `owners` holds, for each stream, the index of its operator.
void derive_layers(ProfileDescription& profile, std::span<const int> owners);

}  // namespace carina::driver
