#pragma once

#include "simulator/execute/kernels.h"
#include "simulator/program.h"
#include "support/bytes.h"

namespace carina::sim {

// An operation's weights, out of the NPU's order and into the kernels'.
//   convolution  [channels / kLanes][runs][pairs][kLanes][2]
//   depthwise    [taps][channels], then kLanes spare
// A run is a stretch of the window that is contiguous in memory: a row of taps, or one tap if dilated.
struct Filters {
  std::vector<int16_t> weights;
  // In their place if they fit and serve a single pixel, where fetching them takes most of the time.
  std::vector<int8_t> narrow_weights;
  int runs = 0, pairs = 0;
  std::array<WeightStream, 4> streams;  // their contents, without ranges
  int64_t largest_sum = 0;              // of one channel's absolute weights

  size_t bytes() const { return weights.size() * sizeof(int16_t) + narrow_weights.size(); }
};

// `streams` are the bytes of op.weights.
Filters decode_filters(const isa::Accelerator& npu, const KernelOp& op, std::span<const ByteSpan, 4> streams);

// All that decode_filters depends on, beside the NPU and the bytes.
std::vector<int64_t> filter_geometry(const KernelOp& op);

}  // namespace carina::sim
