#include "simulator/execute/scaler.h"

#include <algorithm>
#include <cstring>

#include "support/math.h"

namespace carina::sim {
namespace {

constexpr int kShortestPeriod = 64;  // so that the vector loops have something to do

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

Scaler::Scaler(const Kernels& kernels, Scratch<int64_t>& scratch, const Scale& scale) : kernels_(kernels) {
  fill(scratch, scale);
}

Scaler::Scaler(Machine& machine, const KernelOp& op) : kernels_(machine.kernels) {
  if (op.scales[0].bytes == 0) {
    fill(machine.scale_lanes[0], op.ofm_scale);
    return;
  }
  allocate(machine.scale_lanes[0], op.size.c);
  const RecordFormat format = record_format(*machine.npu, op);
  const isa::Field bias{"", 0, 8 * format.bias_bytes},
      multiplier{"", 32 - 8 * format.multiplier_bytes, format.multiplier_bits};
  const int shift_byte = format.bias_bytes + format.multiplier_bytes;
  Scale scale = op.ofm_scale;
  for (int core = 0; core < op.cores; ++core) {
    const uint8_t* record = machine.bytes(op.scales[core]).data();
    for (int channel = core; channel < op.size.c; channel += op.cores, record += kScaleRecordBytes) {
      uint64_t first = 0;
      uint32_t before_shift = 0;
      std::memcpy(&first, record, sizeof first);
      std::memcpy(&before_shift, record + shift_byte - sizeof before_shift, sizeof before_shift);
      scale.multiplier = multiplier.get(before_shift);
      scale.shift = record[shift_byte] & 63;
      set(channel, bias.get_signed(first), scale);
    }
  }
}

void Scaler::fill(Scratch<int64_t>& scratch, const Scale& scale) {
  if (scale.multiplier == 1 && scale.shift == 0) return;
  allocate(scratch, 1);
  set(0, 0, scale);
}

void Scaler::allocate(Scratch<int64_t>& scratch, int channels) {
  const int period = round_up(kShortestPeriod, channels);
  channels_ = channels;
  storage_ = scratch.reserve(5 * period);
  lanes_ = {storage_, storage_ + period, storage_ + 2 * period, storage_ + 3 * period, storage_ + 4 * period,
            period};
}

void Scaler::set(int channel, int64_t bias, const Scale& scale) {
  const Addends addends = addends_of(scale);
  const int period = lanes_.period;
  for (int64_t* lane = storage_ + channel; lane < storage_ + period; lane += channels_) {
    lane[0] = bias;
    lane[period] = scale.multiplier;
    lane[2 * period] = addends.above;
    lane[3 * period] = addends.below;
    lane[4 * period] = scale.shift;
  }
  wide_multiplier_ |= scale.multiplier >> 31 != 0;
}

void Scaler::apply(int64_t* values, int count) const {
  if (storage_ == nullptr || (!wide_multiplier_ && kernels_.rescale(values, count, lanes_))) return;
  for (int i = 0, lane = 0; i < count; ++i, lane = lane + 1 == lanes_.period ? 0 : lane + 1) {
    values[i] = exact_scale(__int128{values[i]} + lanes_.bias[lane], lanes_.multiplier[lane],
                            {lanes_.above[lane], lanes_.below[lane]}, lanes_.shift[lane]);
  }
}

}  // namespace carina::sim
