#pragma once

#include "driver/artifact.h"

// Running compiled files: packages, and .tflite files from Carina or Vela.
namespace carina::driver {

struct RunOptions {
  SystemOptions system;  // empty: what the file was compiled for, or else Vela's defaults
  int threads = 1;       // of the CPU kernels
  bool check = true;     // the simulator refuses a stream that relies on timing or on unwritten memory
  std::optional<isa::Target> like;  // in place of Vela's defaults, for a file of the same NPU
};

// Told the wall time of each step that the CPU runs, with the operators that it computes.
using CpuStepObserver = std::function<void(std::string_view label, double seconds)>;

struct RunnerOptions {
  CpuStepObserver observer;
  bool one_thread = false;  // whatever RunOptions::threads says, since other runners have the other cores
};

// One copy of a program's memory and state. It must not outlive its Program.
class Runner {
 public:
  virtual ~Runner() = default;

  // Picks the profile from the inputs' shapes. Inputs and outputs are constants, in the model's order.
  virtual void set_inputs(std::span<const ir::Tensor> inputs) = 0;
  virtual void invoke() = 0;  // may overwrite the inputs
  virtual std::vector<ir::Tensor> outputs() const = 0;
  virtual void reset_state() = 0;

  std::vector<ir::Tensor> run(std::span<const ir::Tensor> inputs) {
    set_inputs(inputs);
    invoke();
    return outputs();
  }
};

// Only make_runner loads a file's code. Runners of one program may run on different threads.
class Program : public Artifact {
 public:
  using Artifact::Artifact;

  bool has_state() const { return description().has_state; }
  virtual std::unique_ptr<Runner> make_runner(const RunnerOptions& options = {}) const = 0;

  // The profile that these inputs fit. Refuses other types, and other shapes with a list of the profiles.
  int select_profile(std::span<const ir::Tensor> inputs) const;
};

std::unique_ptr<Program> load_program(Bytes content, const RunOptions& options = {});
std::unique_ptr<Program> read_program(const std::string& path, const RunOptions& options = {});

// "image" int8[1,96,96,3], "mask" bool[1]
std::string describe_tensors(std::span<const ir::Tensor> tensors);

}  // namespace carina::driver
