#pragma once

#include <cmath>

#include "passes/quantize/grid.h"

namespace carina::passes {

// The values that a tensor has taken, in buckets 3% wide, so that one pass needs no range in advance.
class Distribution {
 public:
  void add(std::span<const float> values, int64_t channels);
  void merge(const Distribution& other);

  bool is_finite() const { return std::isfinite(min) && std::isfinite(max); }
  ir::Floats channel_means() const;

  // The grid with the least squared error, where values beyond `least` and `most` count as those.
  Grid best_grid(DType dtype, double least, double most) const;

  double min = HUGE_VAL, max = -HUGE_VAL;

 private:
  std::vector<float> counts_;
  ir::Floats channel_sums_;
  int64_t rows_ = 0;
};

}  // namespace carina::passes
