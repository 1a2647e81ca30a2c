#pragma once

#include "simulator/execute/kernels.h"
#include "simulator/program.h"
#include "support/bytes.h"

namespace carina::sim {

// Exact, but that results beyond 61 bits saturate.
int64_t apply_scale(int64_t value, const Scale& scale);
void apply_scale(const Kernels& kernels, const Scale& scale, int64_t* values, int count);

// The bias and the scale of each output channel.
class ChannelScales {
 public:
  // `streams` are the bytes of op.scales.
  ChannelScales(const isa::Accelerator& npu, const KernelOp& op, std::span<const ByteSpan, 2> streams);

  // All that they depend on, beside the NPU and the bytes.
  static std::vector<int64_t> geometry(const KernelOp& op);

  // The first value is of channel 0.
  void apply(const Kernels& kernels, int64_t* values, int count) const;

  // Whether Kernels::requantise gives the same, for sums up to this magnitude.
  bool is_ordinary(int64_t largest_sum) const {
    return narrow_ && least_shift_ >= 32 && largest_sum + largest_bias_ <= INT32_MAX;
  }
  ScaleLanes lanes() const;

  size_t bytes() const { return above_.size() * 3 * (sizeof(int64_t) + sizeof(int32_t)); }

 private:
  void set(int lane, int64_t bias, const Scale& scale);

  // The channels are repeated if they are few, so that the vector loops have something to do.
  std::vector<int64_t> above_, below_, wide_bias_;
  std::vector<int32_t> bias_, multiplier_, shift_;
  bool narrow_ = true;  // biases and multipliers fit an int32
  int least_shift_ = 63;
  int64_t largest_bias_ = 0;
};

}  // namespace carina::sim
