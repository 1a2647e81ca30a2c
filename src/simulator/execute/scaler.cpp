#include "simulator/execute/scaler.h"

#include <algorithm>
#include <cstring>

#include "support/math.h"

namespace carina::sim {
namespace {

constexpr int kShortestPeriod = 64;

// Every rounding adds something before the shift: one amount above zero, and another below.
struct Addends {
  int64_t above, below;
};

Addends addends_of(const Scale& scale) {
  if (scale.shift == 0) return {0, 0};
  const int64_t half = int64_t{1} << (scale.shift - 1);
  const int64_t nudge = scale.shift > 31 - scale.double_round ? int64_t{1} << (30 - scale.double_round) : 0;
  switch (scale.rounding) {
    case isa::Rounding::kDouble: return {half + nudge, half - nudge};
    case isa::Rounding::kNatural: return {half, half};
    case isa::Rounding::kDoubleUp: return {half + nudge, half + nudge};
    case isa::Rounding::kHalfAway: return {half, half - 1};
    case isa::Rounding::kToZero: return {0, half + (half - 1)};
    case isa::Rounding::kFloor: break;
  }
  return {0, 0};
}

int64_t exact_scale(__int128 value, int64_t multiplier, Addends addends, int64_t shift) {
  constexpr __int128 kLimit = int64_t{1} << 61;
  const __int128 product = value * multiplier;
  return static_cast<int64_t>(
      std::clamp((product + (product < 0 ? addends.below : addends.above)) >> shift, -kLimit, kLimit));
}

struct RecordFormat {
  int bias_bytes, multiplier_bytes, multiplier_bits;
};

RecordFormat record_format(const isa::Accelerator& npu, const KernelOp& op) {
  if (npu.family != isa::Family::kU85) return {5, 4, 32};
  return op.accumulator_bits == 32 ? RecordFormat{4, 4, 31} : RecordFormat{6, 2, 15};
}

}  // namespace

int64_t apply_scale(int64_t value, const Scale& scale) {
  return exact_scale(value, scale.multiplier, addends_of(scale), scale.shift);
}

void apply_scale(const Kernels& kernels, const Scale& scale, int64_t* values, int count) {
  if (scale.multiplier == 1 && scale.shift == 0) return;
  const Addends addends = addends_of(scale);
  if (kernels.rescale_all(values, count, scale.multiplier, addends.above, addends.below, scale.shift)) return;
  for (int i = 0; i < count; ++i) values[i] = exact_scale(values[i], scale.multiplier, addends, scale.shift);
}

ChannelScales::ChannelScales(const isa::Accelerator& npu, const KernelOp& op,
                             std::span<const ByteSpan, 2> streams) {
  const int period = round_up(kShortestPeriod, op.size.c);
  for (auto* lanes : {&above_, &below_, &wide_bias_}) lanes->resize(period);
  for (auto* lanes : {&bias_, &multiplier_, &shift_}) lanes->resize(period);
  const RecordFormat format = record_format(npu, op);
  Scale scale = op.ofm_scale;
  for (int lane = 0; lane < period; ++lane) {
    const int channel = lane % op.size.c;
    const uint8_t* record = &streams[channel % op.cores][channel / op.cores * kScaleRecordBytes];
    uint64_t bias = 0;
    uint32_t multiplier = 0;
    std::memcpy(&bias, record, format.bias_bytes);
    std::memcpy(&multiplier, record + format.bias_bytes, format.multiplier_bytes);
    scale.multiplier = isa::Field{"", 0, format.multiplier_bits}.get(multiplier);
    scale.shift = record[format.bias_bytes + format.multiplier_bytes] & 63;
    set(lane, isa::Field{"", 0, 8 * format.bias_bytes}.get_signed(bias), scale);
  }
}

std::vector<int64_t> ChannelScales::geometry(const KernelOp& op) {
  return {op.size.c, op.cores, op.accumulator_bits, static_cast<int>(op.ofm_scale.rounding),
          op.ofm_scale.double_round};
}

void ChannelScales::set(int lane, int64_t bias, const Scale& scale) {
  // A dead channel gives zero with any shift.
  const auto [above, below] = scale.multiplier == 0 ? Addends{} : addends_of(scale);
  above_[lane] = above, below_[lane] = below, wide_bias_[lane] = bias;
  bias_[lane] = static_cast<int32_t>(bias);
  multiplier_[lane] = static_cast<int32_t>(scale.multiplier);
  shift_[lane] = scale.multiplier == 0 ? 32 : scale.shift;
  narrow_ &= bias_[lane] == bias && multiplier_[lane] >= 0;
  least_shift_ = std::min(least_shift_, shift_[lane]);
  largest_bias_ = std::max(largest_bias_, std::abs(bias));
}

ScaleLanes ChannelScales::lanes() const {
  return {bias_.data(),  multiplier_.data(), shift_.data(),
          above_.data(), below_.data(),      static_cast<int>(bias_.size())};
}

void ChannelScales::apply(const Kernels& kernels, int64_t* values, int count) const {
  if (narrow_ && kernels.rescale(values, count, lanes())) return;
  for (size_t i = 0, lane = 0; i < static_cast<size_t>(count);
       ++i, lane = lane + 1 == bias_.size() ? 0 : lane + 1) {
    values[i] = exact_scale(__int128{values[i]} + wide_bias_[lane], static_cast<uint32_t>(multiplier_[lane]),
                            {above_[lane], below_[lane]}, shift_[lane]);
  }
}

}  // namespace carina::sim
