#pragma once

#include "driver/options.h"
#include "ir/tensor.h"

// Running compiled files: packages, and .tflite files from Carina or Vela.
namespace carina::driver {

// The tensors of one profile, without data.
struct Signature {
  std::vector<ir::Tensor> inputs, outputs;
};

struct RunOptions {
  SystemOptions system;  // empty: what the file was compiled for, or else Vela's defaults
  int threads = 1;       // of the CPU kernels
};

// One copy of a program's memory and state. It must not outlive its Program.
class Runner {
 public:
  virtual ~Runner() = default;

  // Picks the profile from the inputs' shapes. Inputs and outputs are constants, in the model's order.
  virtual std::vector<ir::Tensor> run(std::span<const ir::Tensor> inputs) = 0;
  virtual void reset_state() = 0;
};

// Runners of one program may run on different threads.
class Program {
 public:
  virtual ~Program() = default;

  virtual const std::vector<Signature>& profiles() const = 0;
  virtual bool has_state() const = 0;
  virtual std::unique_ptr<Runner> make_runner() const = 0;

  // The profile that these inputs fit. A miss is refused with a list of the profiles.
  int select_profile(std::span<const ir::Tensor> inputs) const;
};

std::unique_ptr<Program> load_program(Bytes content, const RunOptions& options = {});

}  // namespace carina::driver
