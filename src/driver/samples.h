#pragma once

#include "driver/program.h"

// Inputs for a program: random ones, one inference's, or a data set.
namespace carina::driver {

// The same on every machine. Narrow integers cover their range, floats lie in [-1, 1), and wider integers,
// which are often indices, are 0 or 1.
std::vector<ir::Tensor> random_inputs(const Signature& signature, uint32_t seed = 0);

// The array for each input, as select_arrays finds it and in the input's type.
std::vector<ir::Tensor> match_inputs(const Program& program, std::span<const ir::Tensor> arrays);

// Told how many of the samples are done, from one thread at a time. It may throw to stop the run.
using Progress = std::function<void(int64_t done, int64_t total)>;

// The arrays of an .npz, matched to a program's inputs. A data set stacks its samples along the first axis,
// which is either the model's own batch axis or one more.
class Samples {
 public:
  Samples(const Program& program, std::span<const ir::Tensor> arrays);

  int profile() const { return profile_; }
  int64_t count() const { return count_; }
  bool is_data_set() const { return count_ > 1 || own_axis_; }
  std::vector<ir::Tensor> inputs(int64_t sample) const;

  // The same samples for a program with the same profiles, whose input types `convert` brings them to.
  Samples converted_for(const Program& program, ir::Tensor (*convert)(const ir::Tensor&, ir::DType)) const;

  // The outputs of all samples, stacked as the inputs are. With state, they are consecutive runs on one
  // thread. The wall time of each inference is added to `times`.
  std::vector<ir::Tensor> run(int threads = 0, const Progress& progress = {},
                              std::vector<double>* times = nullptr) const;

  // How many of the labels "y" or "labels" are the top class of the first output; nothing without labels.
  struct Accuracy {
    int64_t correct = 0, total = 0;
  };
  std::optional<Accuracy> top1(const ir::Tensor& stacked_output) const;

 private:
  bool match(int profile, bool along_batch);

  const Program* program_;
  std::vector<ir::Tensor> arrays_;
  std::optional<ir::Tensor> labels_;
  int profile_ = 0;
  int64_t count_ = 1;
  bool own_axis_ = false;
};

}  // namespace carina::driver
