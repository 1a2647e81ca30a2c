#pragma once

#include <memory>

#include "codegen/npu/schedule/network.h"

// Halide's bounds inference over a cascade: which units of each layer every step needs.
namespace carina::npu {

struct BoundsStage {
  // Unit u needs the units (u * step + first) / divisor to (u * step + last) / divisor of an earlier stage.
  struct Need {
    int stage = 0;
    int first = 0, last = 0, step = 1, divisor = 1;
  };
  std::vector<Need> needs;
  int pace = 0;  // for a stage that none needs: its units in each step
};

class Bounds {
 public:
  explicit Bounds(const std::vector<BoundsStage>& stages);
  ~Bounds();

  // For each stage, unclamped. Steps below 0 warm the cascade up.
  std::vector<Interval> of_step(int step) const;

 private:
  struct Program;
  std::unique_ptr<Program> program_;
};

}  // namespace carina::npu
