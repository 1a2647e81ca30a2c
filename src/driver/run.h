#pragma once

#include "driver/samples.h"

namespace carina::driver {

struct RunRequest {
  std::optional<std::vector<ir::Tensor>> arrays;  // none: seeded random inputs for the first profile
  int repeat = 1;                                 // consecutive runs; the outputs are those of the last
  int workers = 0;                                // for a data set; 0 is one for each core
  bool time_cpu_steps = false;
  Progress progress;
};

struct CpuStepTime {
  std::string label;
  double seconds = 0;  // for one inference
};

struct RunResult {
  std::vector<ir::Tensor> outputs;
  int profile = 0;
  int64_t samples = 1;
  double seconds = 0;  // the median wall time of one inference, without loading
  std::optional<Samples::Accuracy> top1;
  std::vector<CpuStepTime> cpu_steps;
};

// What `carina run` does.
RunResult run(const Program& program, const RunRequest& request);

}  // namespace carina::driver
