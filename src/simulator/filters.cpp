#include "simulator/filters.h"

#include <numeric>

#include "simulator/weight_order.h"
#include "simulator/weight_stream.h"

namespace carina::sim {
namespace {

using Shares = std::array<std::vector<int16_t>, 4>;

template <typename Sink>
void walk_weights(const isa::Accelerator& npu, const KernelOp& op, Sink& sink) {
  if (npu.family == isa::Family::kU85) return U85WeightOrder(npu, op).walk(sink);
  for (int core = 0; core < op.cores; ++core) walk_u55_weights(npu, op, core, sink);
}

struct Counter {
  std::array<int64_t, 4> counts{};

  void take(int stream, int, int, int, int, int count) { counts[stream] += count; }
  void skip(int stream, int count) { counts[stream] += count; }
};

class Packer {
 public:
  Packer(const KernelOp& op, const Shares& shares, Filters& filters)
      : op_(op),
        filters_(filters),
        depthwise_(op.kind == Kind::kDepthwise),
        depth_(depthwise_ ? 1 : op.ifm.extent.c),
        taps_per_run_(op.window.dilation_x == 1 ? op.window.w : 1),
        sums_(op.size.c) {
    for (size_t i = 0; i < shares.size(); ++i) next_[i] = shares[i].data();
    const int64_t taps = int64_t{op.window.h} * op.window.w;
    filters.runs = taps / taps_per_run_;
    filters.pairs = ceil_div(int64_t{taps_per_run_} * depth_, 2);
    filters.weights.resize(depthwise_
                               ? taps * op.size.c + kLanes
                               : round_up(op.size.c, kLanes) * int64_t{2} * filters.runs * filters.pairs);
  }

  void take(int stream, int output, int y, int x, int first_input, int count) {
    const int16_t* values = next_[stream];
    next_[stream] += count;
    if (output >= op_.size.c) return;
    if (op_.sparse) check_sparse(values, count);
    if (depthwise_) {
      filters_.weights[(int64_t{y} * op_.window.w + x) * op_.size.c + output] = values[0];
      sums_[output] += std::abs(values[0]);
      return;
    }
    const int64_t run = taps_per_run_ == 1 ? int64_t{y} * op_.window.w + x : y;
    const int64_t first = (taps_per_run_ == 1 ? 0 : int64_t{x} * depth_) + first_input;
    int16_t* lane = &filters_.weights[(output / kLanes * filters_.runs + run) * filters_.pairs * 2 * kLanes +
                                      output % kLanes * 2];
    for (int i = 0; i < std::min(count, depth_ - first_input); ++i) {
      lane[((first + i) >> 1) * 2 * kLanes + ((first + i) & 1)] = values[i];
      sums_[output] += std::abs(values[i]);
    }
  }

  void skip(int stream, int count) { next_[stream] += count; }

  int64_t largest_sum() const { return std::ranges::max(sums_); }

 private:
  static void check_sparse(const int16_t* values, int count) {
    for (int i = 0; i + 4 <= count; i += 4) {
      if (std::count(values + i, values + i + 4, 0) < 2) refuse("weights marked as 2:4 sparse are not");
    }
  }

  const KernelOp& op_;
  Filters& filters_;
  bool depthwise_;
  int depth_, taps_per_run_;
  std::array<const int16_t*, 4> next_{};
  std::vector<int64_t> sums_;
};

// Keeps the walk short for a damaged operation: no code packs more than 64 weights into a byte.
void check_room(const KernelOp& op, std::span<const ByteSpan, 4> streams) {
  const double weights =
      1.0 * op.size.c * op.window.h * op.window.w * (op.kind == Kind::kDepthwise ? 1 : op.ifm.extent.c);
  size_t bytes = 0;
  for (const ByteSpan stream : streams) bytes += stream.size();
  if (weights > 64.0 * bytes)
    refuse("weight streams of {} bytes cannot hold the operation's {:.0f} weights", bytes, weights);
}

std::vector<int16_t> keep_statistics(DecodedWeights decoded, WeightStream& stream) {
  stream = {.weights = std::ssize(decoded.values),
            .zeros = std::ranges::count(decoded.values, 0),
            .coded = decoded.coded,
            .slices = decoded.slices};
  return std::move(decoded.values);
}

Shares deal_fast_stream(const isa::Accelerator& npu, const KernelOp& op, const std::vector<int16_t>& all) {
  const int64_t turn = U85WeightOrder(npu, op).turn();
  Shares shares;
  for (int64_t at = 0; at < std::ssize(all); at += turn) {
    std::vector<int16_t>& share = shares[at / turn % npu.weight_decoders];
    share.insert(share.end(), all.begin() + at, all.begin() + at + turn);
  }
  return shares;
}

}  // namespace

Filters decode_filters(const isa::Accelerator& npu, const KernelOp& op,
                       std::span<const ByteSpan, 4> streams) {
  check_room(op, streams);
  Counter counter;
  walk_weights(npu, op, counter);

  Filters filters;
  Shares shares;
  if (op.fast_decoder) {
    const int64_t count = std::accumulate(counter.counts.begin(), counter.counts.end(), int64_t{0});
    shares = deal_fast_stream(npu, op,
                              keep_statistics(decode_fast_weights(streams[0], count), filters.streams[0]));
  } else {
    for (size_t i = 0; i < shares.size(); ++i) {
      shares[i] = keep_statistics(decode_weights(streams[i], counter.counts[i]), filters.streams[i]);
    }
  }
  Packer packer(op, shares, filters);
  walk_weights(npu, op, packer);
  filters.largest_sum = packer.largest_sum();
  const auto is_narrow = [](int16_t weight) { return weight == static_cast<int8_t>(weight); };
  if (op.kind == Kind::kConv && op.size.h == 1 && op.size.w == 1 &&
      std::ranges::all_of(filters.weights, is_narrow)) {
    filters.narrow_weights.assign(filters.weights.begin(), filters.weights.end());
    filters.weights = std::vector<int16_t>();
  }
  return filters;
}

std::vector<int64_t> filter_geometry(const KernelOp& op) {
  const Window& window = op.window;
  return {static_cast<int>(op.kind),
          op.size.c,
          op.ifm.extent.c,
          op.ifm.element_bytes,
          window.h,
          window.w,
          window.stride_y,
          window.stride_x,
          window.dilation_y,
          window.dilation_x,
          op.block.c,
          op.micro_block.c,
          op.cores,
          op.kernel_first,
          op.fast_decoder,
          op.sparse};
}

}  // namespace carina::sim
