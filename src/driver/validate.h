#pragma once

#include "driver/compile.h"
#include "driver/samples.h"

namespace carina::driver {

// How one output of one profile compares with the reference, over all samples.
struct OutputCheck {
  std::string name;
  int profile = 0;
  int64_t values = 0, differing = 0;  // floats differ only beyond rounding
  double max_difference = 0;
  double sqnr = 0;  // the reference's power over the difference's, in dB
  bool ok = true;
};

struct Validation {
  int64_t samples = 0;
  // The file was quantised from the model, so outputs pass by their signal-to-noise ratio.
  bool against_float = false;
  std::vector<OutputCheck> outputs;

  bool ok() const;
};

inline constexpr double kLeastQuantisedSqnr = 10;

struct ValidateOptions {
  std::optional<std::vector<ir::Tensor>> arrays;  // none: seeded random inputs for every profile
  QuantizeOptions quantize;  // as given to compile, to make the same quantised model the reference
  Progress progress;
};

// Compares a compiled program with the model, which runs on the CPU back end without any rewrite.
Validation validate(const Model& model, const Program& program, const ValidateOptions& options);

}  // namespace carina::driver
