#pragma once

#include "simulator/execute/machine.h"

namespace carina::sim {

// One value, exactly. Results beyond 61 bits saturate.
int64_t apply_scale(int64_t value, const Scale& scale);

// Scales many values, with one scale or with a bias and a scale for each channel.
class Scaler {
 public:
  Scaler(const Kernels& kernels, Scratch<int64_t>& scratch, const Scale& scale);
  // From the operation's scale streams if it has them, and from OFM_SCALE if not.
  Scaler(Machine& machine, const KernelOp& op);

  // The first value is of channel 0.
  void apply(int64_t* values, int count) const;

 private:
  void fill(Scratch<int64_t>& scratch, const Scale& scale);
  void allocate(Scratch<int64_t>& scratch, int channels);
  void set(int channel, int64_t bias, const Scale& scale);

  const Kernels& kernels_;
  int64_t* storage_ = nullptr;  // null for a scale of one
  ScaleLanes lanes_{};
  int channels_ = 1;
  bool wide_multiplier_ = false;
};

}  // namespace carina::sim
