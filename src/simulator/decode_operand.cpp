#include "simulator/decode_operand.h"

namespace carina::sim {
namespace {

using isa::Code;
using enum isa::Code;
namespace field = isa::field;

struct OperandCodes {
  Code precision, zero_point, region, width0, height0, height1, base0, stride_x, stride_y, stride_c;
};

constexpr OperandCodes kCodes[] = {
    {kIfmPrecision, kIfmZeroPoint, kIfmRegion, kIfmWidth0M1, kIfmHeight0M1, kIfmHeight1M1, kIfmBase0,
     kIfmStrideX, kIfmStrideY, kIfmStrideC},
    {kIfm2Precision, kIfm2ZeroPoint, kIfm2Region, kIfm2Width0M1, kIfm2Height0M1, kIfm2Height1M1, kIfm2Base0,
     kIfm2StrideX, kIfm2StrideY, kIfm2StrideC},
    {kOfmPrecision, kOfmZeroPoint, kOfmRegion, kOfmWidth0M1, kOfmHeight0M1, kOfmHeight1M1, kOfmBase0,
     kOfmStrideX, kOfmStrideY, kOfmStrideC},
};

class OperandDecoder {
 public:
  OperandDecoder(const Registers& registers, Operand operand)
      : registers_(registers), operand_(operand), codes_(kCodes[static_cast<int>(operand)]) {}

  FeatureMap decode(Extent extent, bool scalar) {
    const uint64_t precision = registers_.of_operand(codes_.precision);
    map_.extent = extent;
    map_.is_signed = field::kSigned.get(precision) != 0;
    map_.element_bytes = 1 << (operand_ == Operand::kOfm ? field::kOfmSize : field::kIfmSize).get(precision);
    map_.bricks = field::kBricks.get(precision) == 1;
    const bool has_64_bits = registers_.is_u85() && operand_ != Operand::kIfm;
    if (field::kBricks.get(precision) > 1 || (map_.element_bytes == 8 && !has_64_bits)) {
      registers_.reserved(codes_.precision);
    }
    map_.zero_point = extend16(read(codes_.zero_point), map_.is_signed);

    const auto storage = registers_.is_u85() ? static_cast<isa::Storage>(field::kStorage.get(precision))
                                             : isa::Storage::kTiles2x2;
    if (scalar) {
      read_scalar();
    } else if (storage == isa::Storage::kChained) {
      map_.place = Place::kChained;
      map_.region = region(kChainBuffers);
    } else if (storage != isa::Storage::kNone) {
      map_.place = Place::kMemory;
      map_.region = region(isa::kRegions);
      storage == isa::Storage::kTiles3x1 ? read_stacked_tiles() : read_tiles();
      read_strides();
    }
    return map_;
  }

 private:
  uint64_t read(Code code) const {
    return operand_ == Operand::kOfm ? registers_[code] : registers_.of_operand(code);
  }
  int count(Code code) const { return static_cast<int>(read(code)) + 1; }
  int64_t stride(Code code) const { return registers_.address_field().get_signed(read(code)); }
  void read_base(int tile) { map_.base[tile] = registers_.address_field().get(read(codes_.base0 + tile)); }

  int region(int regions) const {
    if (read(codes_.region) >= static_cast<uint64_t>(regions)) registers_.reserved(codes_.region);
    return static_cast<int>(read(codes_.region));
  }

  void read_scalar() {
    map_.place = Place::kScalar;
    map_.extent = {};
    map_.scalar = registers_.is_u85() ? field::kWord.get_signed(registers_[kOpScalar])
                                      : extend16(registers_[kIfm2Scalar], map_.is_signed);
  }

  void read_tiles() {
    map_.width0 = count(codes_.width0);
    map_.height0 = map_.height1 = count(codes_.height0);
    read_base(0);
    if (map_.extent.h > map_.height0) read_base(2);
    if (map_.extent.w <= map_.width0) return;
    map_.height1 = count(codes_.height1);
    read_base(1);
    if (map_.extent.h > map_.height1) read_base(3);
  }

  void read_stacked_tiles() {
    map_.stacked = true;
    map_.width0 = map_.extent.w;
    map_.height0 = map_.height1 = count(codes_.height0);
    read_base(0);
    if (map_.extent.h <= map_.height0) return;
    map_.height1 = count(codes_.height1);
    if (map_.height1 < map_.height0) registers_.reserved(codes_.height1);
    read_base(1);
    if (map_.extent.h > map_.height1) read_base(2);
  }

  void read_strides() {
    const int64_t brick = 16 * map_.element_bytes;
    map_.stride_y = stride(codes_.stride_y);
    map_.stride_x = map_.bricks ? brick : stride(codes_.stride_x);
    map_.stride_c = map_.bricks ? stride(codes_.stride_c) : brick;
  }

  const Registers& registers_;
  Operand operand_;
  const OperandCodes& codes_;
  FeatureMap map_;
};

}  // namespace

FeatureMap decode_operand(const Registers& registers, Operand operand, Extent extent, bool scalar) {
  return OperandDecoder(registers, operand).decode(extent, scalar);
}

}  // namespace carina::sim
