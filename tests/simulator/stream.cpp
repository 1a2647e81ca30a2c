#include "tests/simulator/stream.h"

#include <bit>
#include <cstring>

#include "isa/payload.h"
#include "support/math.h"

namespace carina::sim::test {
namespace {

namespace field = isa::field;

// One slice of uncompressed 9-bit codes, which come in chunks that need no flags.
Values weight_stream(const Values& weights) {
  Values bytes;
  int used = 0;
  const auto put = [&](int64_t value, int bits) {
    for (int i = 0; i < bits; ++i, ++used) {
      if (used % 8 == 0) bytes.push_back(0);
      bytes.back() |= (value >> i & 1) << used % 8;
    }
  };
  for (const auto& [value, bits] :
       {std::pair{6, 3}, {weights.size() - 1, 15}, {7, 3}, {0, 1}, {1, 1}, {0, 5}, {0, 5}, {7, 3}})
    put(value, bits);
  for (const int64_t weight : weights) put(2 * std::abs(weight) + (weight < 0 ? 1 : 0), 9);
  put(7, 3);
  while (used % 128 != 0) put(1, 1);
  return bytes;
}

}  // namespace

Stream::Stream(std::string_view npu_name) : npu(*isa::find_accelerator(npu_name)) {}

Stream& Stream::set(isa::Code code, uint64_t value) {
  isa::append(words, code, value);
  return *this;
}

Stream& Stream::operand(Operand which, const Map& map) {
  const bool ofm = which == Operand::kOfm;
  const int step = which == Operand::kIfm ? 0 : ofm ? 0x10 : 0x80;  // from the IFM's registers
  const int size = std::countr_zero(static_cast<unsigned>(map.bytes));
  const uint64_t precision = field::kSigned(1) | field::kBricks(map.bricks);
  if (ofm) {
    set(kOfmPrecision, precision | field::kOfmSize(size) | field::kGlobalScale(1)).set(kOfmZeroPoint);
  } else {
    set(kIfmPrecision + step, precision | field::kIfmSize(size)).set(kIfmZeroPoint + step);
  }
  const auto [h, w, c] = map.extent;
  set(kIfmRegion + step, 1)
      .set(kIfmBase0 + step, map.base)
      .set(kIfmWidth0M1 + step, w - 1)
      .set(kIfmHeight0M1 + step, h - 1);
  set(kIfmStrideX + step, c * map.bytes).set(kIfmStrideC + step, 16 * w * map.bytes);
  return set(kIfmStrideY + step, w * (map.bricks ? round_up(c, 16) : c) * map.bytes);
}

Stream& Stream::prepare(const Map& ifm, const Map& ofm) {
  operand(Operand::kIfm, ifm).operand(Operand::kOfm, ofm).kernel(1, 1).set(kIfmDepthM1, ifm.extent.c - 1);
  set(kOfmHeightM1, ofm.extent.h - 1).set(kOfmWidthM1, ofm.extent.w - 1).set(kOfmDepthM1, ofm.extent.c - 1);
  for (const isa::Code code : {kIfmUpscale, kIfmPadTop, kIfmPadLeft, kIfmPadBottom, kIfmPadRight,
                               kKernelStride, kBlockdep, kIfm2Broadcast})
    set(code);
  set(kActivationMin, INT16_MIN)
      .set(kActivationMax, INT16_MAX)
      .set(kOfmScale, 1)
      .set(kOpaScale, 1)
      .set(kOpbScale, 1);
  set(kOfmBlkHeightM1, 1).set(kOfmBlkWidthM1, 1).set(kOfmBlkDepthM1, 15);
  if (npu.family == isa::Family::kU85) {
    return set(kIfmBroadcast)
        .set(kAccFormat, field::kMicroBlock(3))
        .set(kActivation, field::kNoClamp(ofm.bytes > 2));
  }
  const int half = (npu.shram_banks - 4) / 2 + 2;
  return set(kParallelMode)
      .set(kAccFormat)
      .set(kActivation)
      .set(kIfm2IbStart, half / 2 + 1)
      .set(kIfmIbEnd, half)
      .set(kAbStart, half);
}

Stream& Stream::kernel(int h, int w) { return set(kKernelHeightM1, h - 1).set(kKernelWidthM1, w - 1); }

Stream& Stream::transfer(Range from, int region, int64_t offset) {
  set(kDma0SrcRegion, from.region).set(kDma0Src, from.offset).set(kDma0Len, from.bytes);
  return set(kDma0DstRegion, region == kInternalRegion ? field::kInternal(1) : region).set(kDma0Dst, offset);
}

Stream& Stream::filters(const Values& weights) {
  Values records, padded = weights;
  for (int channel = 0; channel < 8; ++channel) records.insert(records.end(), {0, 0, 0, 0, 0, 1, 0, 0, 0, 0});
  padded.resize(4 * weights.size());  // kernel-first takes taps in fours
  const Range scales = constant(records, 1), stream = constant(weight_stream(padded), 1);
  set(kKernelStride, field::kKernelFirst(1)).set(kOfmPrecision, field::kSigned(1));
  set(kScaleRegion).set(kScaleBase, scales.offset).set(kScaleLength, scales.bytes);
  return set(kWeightRegion).set(kWeightBase, stream.offset).set(kWeightLength, stream.bytes);
}

Range Stream::constant(const Values& values, int bytes) {
  const Range range{0, std::ssize(constants), round_up(std::ssize(values) * bytes, 16)};
  constants.resize(range.offset + range.bytes);
  for (size_t i = 0; i < values.size(); ++i)
    std::memcpy(&constants[range.offset + i * bytes], &values[i], bytes);
  return range;
}

void Stream::put(int64_t address, const Values& values, int bytes) {
  for (size_t i = 0; i < values.size(); ++i) std::memcpy(&arena.at(address + i * bytes), &values[i], bytes);
}

Values Stream::get(int64_t address, int count, int bytes) const {
  Values values(count);
  for (int i = 0; i < count; ++i) {
    uint64_t bits = 0;
    std::memcpy(&bits, &arena.at(address + i * bytes), bytes);
    values[i] = isa::Field{"", 0, 8 * bytes}.get_signed(bits);
  }
  return values;
}

Bytes Stream::payload() const {
  std::vector<uint32_t> all = words;
  isa::append(all, kStop, 0xFFFF);
  return isa::wrap_payload(npu, all);
}

void Stream::run(Options options) {
  const Region regions[] = {{}, {arena.data(), arena.size()}, {}, {arena.data(), kInputBytes, true}};
  Simulator(payload(), constants, options).run(regions);
}

std::string Stream::fault() {
  return message_of([&] { run(); });
}

std::string message_of(const std::function<void()>& work) {
  try {
    work();
    return "";
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kRefused) throw;
    return error.what();
  }
}

}  // namespace carina::sim::test
