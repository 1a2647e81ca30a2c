#pragma once

#include <algorithm>

#include "simulator/blocks.h"
#include "support/math.h"

// The order in which the NPUs consume weights. A walk makes two calls:
//   sink.take(stream, output channel, y, x, first input channel, count)   these may lie outside the weights
//   sink.skip(stream, count)                                              padding
namespace carina::sim {

struct SubKernel {
  int y, x, h, w;
};

inline std::vector<SubKernel> sub_kernels(const Window& window, bool columns_first) {
  const int step_y = 8 / window.dilation_y, step_x = 8 / window.dilation_x;
  std::vector<SubKernel> parts;
  for (int y = 0; y < window.h; y += step_y) {
    for (int x = 0; x < window.w; x += step_x) {
      parts.push_back({y, x, std::min(step_y, window.h - y), std::min(step_x, window.w - x)});
    }
  }
  if (columns_first)
    std::ranges::sort(parts, {}, [](const SubKernel& part) { return std::pair(part.x, part.y); });
  return parts;
}

// U55 and U65: the stream of one core, which has every op.cores-th output channel.
template <typename Sink>
void walk_u55_weights(const isa::Accelerator& npu, const KernelOp& op, int core, Sink& sink) {
  const bool depthwise = op.kind == Kind::kDepthwise;
  const int channels = ceil_div(op.size.c - core, op.cores),
            block = std::max(1, ceil_div(op.block.c - core, op.cores));
  const int micro = op.micro_block.c, group = depthwise ? 1 : 8;
  const int depth = depthwise ? 1 : op.ifm.extent.c, step = depthwise ? 1 : ifm_depth_step(npu, op);
  const int tap_multiple = depthwise ? 4 : !op.kernel_first ? 1 : op.ifm.element_bytes == 1 ? 4 : 2;
  const int per_tap = op.kernel_first ? group : step;

  const auto micro_block = [&](const SubKernel& part, int first_output, int first_input) {
    const int taps = part.h * part.w;
    for (int tap = 0; tap < taps; ++tap) {
      for (int input = first_input; input < first_input + per_tap; input += group) {
        for (int output = first_output; output < first_output + micro; ++output) {
          sink.take(core, output * op.cores + core, part.y + tap / part.w, part.x + tap % part.w, input,
                    group);
        }
      }
    }
    sink.skip(core, (round_up(taps, tap_multiple) - taps) * per_tap * micro);
  };
  const std::vector<SubKernel> parts = sub_kernels(op.window, false);
  for (int outputs = 0; outputs < channels; outputs += block) {
    for (int inputs = 0; inputs < depth; inputs += step) {
      for (const SubKernel& part : parts) {
        for (int input = inputs; input < std::min(inputs + step, depth); input += per_tap) {
          for (int output = outputs; output < std::min(outputs + block, channels); output += micro) {
            micro_block(part, output, input);
          }
        }
      }
    }
  }
}

// A sub-kernel's taps as (y, x): a snake through each phase of the stride.
inline std::vector<std::pair<int, int>> u85_taps(const SubKernel& part, int stride_y, int stride_x) {
  std::vector<std::pair<int, int>> taps;
  for (int phase_y = 0; phase_y < stride_y; ++phase_y) {
    for (int phase_x = 0; phase_x < stride_x; ++phase_x) {
      for (int y = phase_y, row = 0; y < part.h; y += stride_y, ++row) {
        const auto start = std::ssize(taps);
        for (int x = phase_x; x < part.w; x += stride_x) taps.emplace_back(part.y + y, part.x + x);
        if (row % 2 == 1) std::reverse(taps.begin() + start, taps.end());
      }
    }
  }
  return taps;
}

// U85: the shares of all decoders.
class U85WeightOrder {
 public:
  U85WeightOrder(const isa::Accelerator& npu, const KernelOp& op)
      : op_(op), decoders_(npu.weight_decoders), depthwise_(op.kind == Kind::kDepthwise) {
    const bool wide = op.ifm.element_bytes > 1, phased = depthwise_ || op.kernel_first;
    step_ = depthwise_ ? 1 : ifm_depth_step(npu, op);
    group_ = depthwise_ ? 1 : op.sparse ? 16 : 8;
    per_tap_ = op.kernel_first && wide && !op.sparse ? 8 : step_;
    tap_multiple_ = !phased ? 1 : depthwise_ || wide || op.sparse ? 10 : 5;
    if (depthwise_) extra_taps_ = !wide && npu.macs <= 256 ? 0 : npu.macs <= 512 ? 2 : 6;
    for (const SubKernel& part : sub_kernels(op.window, true)) {
      parts_.push_back(u85_taps(part, phased ? op.window.stride_y : 1, phased ? op.window.stride_x : 1));
    }
  }

  // The weights that one decoder gets from a fast stream before it is the next one's turn.
  int turn() const { return share() * (depthwise_ ? 1 : tap_multiple_); }

  template <typename Sink>
  void walk(Sink& sink) const {
    const int depth = depthwise_ ? 1 : op_.ifm.extent.c, steps = ceil_div(depth, step_);
    for (int outputs = 0, block = 0; outputs < op_.size.c; outputs += op_.block.c, ++block) {
      for (int step = 0; step < steps; ++step) {
        const int inputs = (block % 2 == 0 ? step : steps - 1 - step) * step_;
        for (const auto& taps : parts_) {
          for (int input = inputs; input < std::min(inputs + step_, depth); input += per_tap_) {
            for (int output = outputs; output < std::min(outputs + op_.block.c, op_.size.c);
                 output += op_.micro_block.c) {
              micro_block(taps, output, input, sink);
            }
          }
        }
      }
    }
  }

 private:
  int share() const { return per_tap_ * op_.micro_block.c / decoders_; }  // of one tap

  template <typename Sink>
  void micro_block(const std::vector<std::pair<int, int>>& taps, int first_output, int first_input,
                   Sink& sink) const {
    const auto skip_taps = [&](int count) {
      for (int decoder = 0; decoder < decoders_; ++decoder) sink.skip(decoder, count * share());
    };
    int done = 0;
    for (const auto& [y, x] : taps) {
      for (int input = first_input; input < first_input + per_tap_; input += group_) {
        for (int output = 0; output < op_.micro_block.c; ++output) {
          sink.take(output / 4 & (decoders_ - 1), first_output + output, y, x, input, group_);
        }
      }
      if (++done % tap_multiple_ == 0) skip_taps(extra_taps_);
    }
    if (done % tap_multiple_ != 0) skip_taps(tap_multiple_ - done % tap_multiple_ + extra_taps_);
  }

  const KernelOp& op_;
  int decoders_;
  bool depthwise_;
  int step_, group_,
      per_tap_;  // input channels: of a block, next to each other, and of one pass over the taps
  int tap_multiple_, extra_taps_ = 0;
  std::vector<std::vector<std::pair<int, int>>> parts_;
};

}  // namespace carina::sim
