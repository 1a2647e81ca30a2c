#include "simulator/decode_kernel.h"

#include <algorithm>
#include <limits>

#include "simulator/blocks.h"
#include "simulator/decode_operand.h"
#include "support/math.h"

namespace carina::sim {
namespace {

using enum isa::Code;
using isa::ElementwiseMode;
using isa::PoolMode;
namespace field = isa::field;

Extent transposed(Extent size, isa::Transpose order) {
  const auto axes = stored_axes(order);
  const int sizes[] = {size.h, size.w, size.c};
  return {sizes[axes[0]], sizes[axes[1]], sizes[axes[2]]};
}

bool is_unary(ElementwiseMode mode) {
  using enum ElementwiseMode;
  return mode == kLeakyRelu || mode == kAbs || mode == kClz || mode == kNot;
}

class KernelDecoder {
 public:
  explicit KernelDecoder(const Registers& registers)
      : r_(registers), npu_(registers.npu()), u85_(registers.is_u85()) {}

  KernelOp decode(isa::Instruction instruction) {
    read_kind(instruction);
    read_ofm();
    read_accumulators();
    if (op_.kind == Kind::kElementwise) {
      read_elementwise_inputs();
    } else if (op_.kind == Kind::kResize) {
      read_resize_input();
    } else {
      read_window();
      read_windowed_inputs();
    }
    read_blocks();
    if (op_.has_weights()) read_weights();
    if (op_.ofm.place != Place::kNone) {
      read_scaling();
      u85_ ? read_u85_activation() : read_u55_activation();
    }
    return op_;
  }

 private:
  void read_kind(isa::Instruction instruction) {
    const uint64_t mode = instruction.value;
    bool known = mode == 0;
    if (instruction.code == kConv) {
      op_.kind = mode == 0 ? Kind::kConv : Kind::kMatMul;
      known = mode <= (u85_ ? 1 : 0);
    } else if (instruction.code == kDepthwise) {
      op_.kind = Kind::kDepthwise;
    } else if (instruction.code == kPool) {
      op_.kind = Kind::kPool;
      op_.pool = static_cast<PoolMode>(mode);
      known = mode <= field::kPoolMode.max() && !name_of(npu_.family, op_.pool).empty();
    } else if (instruction.code == kElementwise) {
      op_.kind = Kind::kElementwise;
      op_.elementwise = static_cast<ElementwiseMode>(mode);
      known = mode <= field::kElementwiseMode.max() && !name_of(npu_.family, op_.elementwise).empty();
    } else {
      op_.kind = Kind::kResize;
      op_.resize = static_cast<isa::ResizeMode>(mode);
      known = mode <= field::kResizeMode.max() && !name_of(op_.resize).empty();
    }
    if (!known) refuse("this NPU has no mode {}", mode);
  }

  void read_ofm() {
    op_.size = {r_.count(kOfmHeightM1), r_.count(kOfmWidthM1), r_.count(kOfmDepthM1)};
    if (u85_) {
      const int64_t order = field::kTranspose.get(r_[kOfmPrecision]);
      if (order == 4 || order == 5) r_.reserved(kOfmPrecision);
      op_.transpose = static_cast<isa::Transpose>(order);
      op_.reverse = static_cast<isa::Reverse>(field::kReverse.get(r_[kOfmPrecision]));
    }
    op_.ofm = decode_operand(r_, Operand::kOfm, transposed(op_.size, op_.transpose));
    op_.chain_continues = op_.ofm.place == Place::kChained;
  }

  void read_accumulators() {
    if (!op_.uses_accumulators()) {
      if (op_.ofm.place == Place::kNone) r_.reserved(kOfmPrecision);
      return;
    }
    const uint64_t format = r_[kAccFormat];
    if (field::kAccumulator.get(format) > 1) r_.reserved(kAccFormat);
    op_.accumulator_bits = field::kAccumulator.get(format) == 0 ? 32 : u85_ ? 48 : 40;
    if (!u85_) return;
    op_.accumulator_input = static_cast<isa::AccumulatorInput>(field::kAccumulatorInput.get(format));
    if (op_.accumulator_input > isa::AccumulatorInput::kIfm2) r_.reserved(kAccFormat);
    if ((field::kNoOutput.get(format) != 0) != (op_.ofm.place == Place::kNone)) {
      refuse("ACC_FORMAT and OFM_PRECISION disagree on whether there is an output");
    }
  }

  FeatureMap input(Operand operand, Extent extent, bool scalar = false) const {
    const FeatureMap map = decode_operand(r_, operand, extent, scalar);
    const bool may_be_chained = op_.kind == Kind::kElementwise;
    if (map.place == Place::kNone || (map.place == Place::kChained && !may_be_chained)) {
      r_.reserved(operand == Operand::kIfm ? kIfmPrecision : kIfm2Precision);
    }
    return map;
  }

  FeatureMap broadcast_input(Operand operand, uint64_t broadcast) const {
    const Extent extent{field::kBroadcastH.get(broadcast) != 0 ? 1 : op_.size.h,
                        field::kBroadcastW.get(broadcast) != 0 ? 1 : op_.size.w,
                        field::kBroadcastC.get(broadcast) != 0 ? 1 : op_.size.c};
    return input(operand, extent, (u85_ ? field::kU85Scalar : field::kScalar).get(broadcast) != 0);
  }

  // The register is the NPU's only word on how deep the IFM is, even where the OFM implies it.
  void expect_ifm_depth(int depth) const {
    if (r_.count(kIfmDepthM1) != depth) {
      refuse("the IFM has {} channels, but this operation needs {}", r_.count(kIfmDepthM1), depth);
    }
  }

  void read_elementwise_inputs() {
    if (r_[kIfmUpscale] != 0) r_.reserved(kIfmUpscale);
    op_.ifm = broadcast_input(Operand::kIfm, u85_ ? r_[kIfmBroadcast] : 0);
    if (!u85_) expect_ifm_depth(op_.size.c);
    if (is_unary(op_.elementwise)) return;
    op_.ifm2 = broadcast_input(Operand::kIfm2, r_[kIfm2Broadcast]);
    op_.ifm2_is_first = !u85_ && field::kIfm2IsOperandA.get(r_[kIfm2Broadcast]) != 0;
  }

  ResizeAxis resize_axis(isa::Code denominator, isa::Code offset, isa::Code step, int block) const {
    ResizeAxis axis;
    axis.denominator = r_.count(denominator, 2048);
    axis.offset = field::kResizeOffset.get_signed(r_[offset]);
    axis.step = field::kStepWhole.get(r_[step]) * axis.denominator + field::kStepRest.get(r_[step]);
    const int64_t across_block =
        field::kBlockStepWhole.get(r_[step]) * axis.denominator + field::kBlockStepRest.get(r_[step]);
    if (across_block != int64_t{axis.step} * (block - 1)) {
      refuse("the block step in {} does not suit blocks of {}", r_.name(step), block);
    }
    return axis;
  }

  void read_resize_input() {
    op_.resize_y = resize_axis(kResizeYScaleNM1, kResizeYOffset, kResizeYStep, r_.count(kOfmBlkHeightM1));
    op_.resize_x = resize_axis(kResizeXScaleNM1, kResizeXOffset, kResizeXStep, r_.count(kOfmBlkWidthM1));
    expect_ifm_depth(op_.size.c);
    op_.ifm = input(Operand::kIfm, {r_.count(kKernelHeightM1), r_.count(kKernelWidthM1), op_.size.c});
  }

  void read_window() {
    const uint64_t stride = r_[kKernelStride];
    Window& window = op_.window;
    window.stride_y = 1 + field::kStrideYLow.get(stride) + 2 * field::kStrideYHigh.get(stride);
    window.stride_x = 1 + field::kStrideXLow.get(stride) + 2 * field::kStrideXHigh.get(stride);
    window.dilation_y = 1 + field::kDilateY.get(stride);
    window.dilation_x = 1 + field::kDilateX.get(stride);
    window.h = ceil_div(r_.count(kKernelHeightM1), window.dilation_y);
    window.w = ceil_div(r_.count(kKernelWidthM1), window.dilation_x);
    if (window.extent_h() != r_.count(kKernelHeightM1) || window.extent_w() != r_.count(kKernelWidthM1)) {
      refuse("a dilated kernel's extent must be odd");
    }
    if (field::kSplit4x4.get(stride) != 0) refuse("the weight order of kernels split at 4x4 is not public");
    op_.kernel_first = op_.kind == Kind::kConv && field::kKernelFirst.get(stride) != 0;
    window.pad_top = r_.at_most(kIfmPadTop, 127);
    window.pad_left = r_.at_most(kIfmPadLeft, 127);
    window.pad_bottom = r_.at_most(kIfmPadBottom, 255);
    window.pad_right = r_.at_most(kIfmPadRight, 255);
    window.upscale = static_cast<isa::Upscale>(r_.at_most(kIfmUpscale, 2));
  }

  void read_windowed_inputs() {
    const Window& window = op_.window;
    const int h = (op_.size.h - 1) * window.stride_y + window.extent_h() - window.pad_top - window.pad_bottom;
    const int w = (op_.size.w - 1) * window.stride_x + window.extent_w() - window.pad_left - window.pad_right;
    // A part of a large kernel may see nothing but padding.
    const bool empty = h < 1 || w < 1;
    if (empty && !op_.has_weights()) refuse("the padding leaves no IFM");
    if (op_.is_reduce_sum() && op_.size.c != 1)
      refuse("a sum over channels has one channel, not {}", op_.size.c);
    if (op_.kind != Kind::kPool || op_.pool != PoolMode::kNone) {
      if (!op_.reduces_depth()) expect_ifm_depth(op_.size.c);
      const auto stored = [&](int side) { return empty ? 0 : ceil_div(side, window.upscaling()); };
      op_.ifm = input(Operand::kIfm, {stored(h), stored(w), r_.count(kIfmDepthM1)});
    }
    const bool ifm2_accumulators = op_.accumulator_input == isa::AccumulatorInput::kIfm2;
    if (op_.kind == Kind::kMatMul) {
      if (ifm2_accumulators) r_.reserved(kAccFormat);
      if (window.h != 1 || window.w != 1) refuse("weights from IFM2 need a 1x1 kernel");
      op_.ifm2 = input(Operand::kIfm2, {1, op_.size.c, op_.ifm.extent.c});
    } else if (ifm2_accumulators) {
      op_.ifm2 = input(Operand::kIfm2, op_.size);
    }
  }

  Extent u85_micro_block() const {
    const size_t index = field::kMicroBlock.get(r_[kAccFormat]);
    if (index < std::size(isa::kMicroBlockShapes)) {
      const isa::MicroBlock& shape = isa::kMicroBlockShapes[index];
      for (const isa::MicroBlock& known : npu_.micro_blocks) {
        if (known.h == shape.h && known.w == shape.w) return {known.h, known.w, known.c};
      }
    }
    r_.reserved(kAccFormat);
  }

  void read_blocks() {
    op_.block = {r_.count(kOfmBlkHeightM1, u85_ ? 128 : 32), r_.count(kOfmBlkWidthM1, u85_ ? 128 : 64),
                 r_.count(kOfmBlkDepthM1, u85_ ? 1024 : 128)};
    op_.blockdep = r_.at_most(kBlockdep, npu_.max_blockdep);
    if (u85_) {
      op_.micro_block = u85_micro_block();
      op_.sparse = op_.has_weights() && field::kSparse.get(r_[kWeightFormat]) != 0;
      op_.fast_decoder = op_.has_weights() && field::kFastDecoder.get(r_[kWeightFormat]) != 0;
    } else {
      const isa::MicroBlock& micro = npu_.micro_blocks[0];
      op_.micro_block = {micro.h, micro.w, micro.c};
      op_.cores = npu_.cores > 1 ? r_.count(kParallelMode, npu_.cores) : 1;
      op_.ifm_end_bank = r_.at_most(kIfmIbEnd, npu_.shram_banks);
      op_.accumulator_start_bank = r_.at_most(kAbStart, npu_.shram_banks);
      if (op_.ifm2.place == Place::kMemory) op_.ifm2_start_bank = r_.at_most(kIfm2IbStart, npu_.shram_banks);
    }
    op_.ifm_block = ifm_block_of(npu_, op_);
  }

  Range stream(isa::Code region, isa::Code base) const {
    const int64_t bytes = field::kWord.get(r_[base + 1]);
    return bytes == 0 ? Range{} : Range{r_.region(region), r_.address(base), bytes};
  }

  void read_weights() {
    static constexpr isa::Code kBases[] = {kWeightBase, kWeight1Base, kWeight2Base, kWeight3Base};
    const int streams = !u85_ ? op_.cores : op_.fast_decoder ? 1 : npu_.weight_decoders;
    for (int i = 0; i < streams; ++i) op_.weights[i].range = stream(kWeightRegion, kBases[i]);
  }

  isa::Rounding u55_rounding(isa::Code precision) const {
    switch (static_cast<isa::U55Rounding>(field::kRounding.get(r_[precision]))) {
      case isa::U55Rounding::kDouble: return isa::Rounding::kDouble;
      case isa::U55Rounding::kTruncate: return isa::Rounding::kToZero;
      case isa::U55Rounding::kNatural: return isa::Rounding::kNatural;
    }
    r_.reserved(precision);
  }

  Scale scale(isa::Code code) const {
    const uint64_t value = r_[code];
    Scale scale{static_cast<uint32_t>(value), static_cast<int>(field::kShift.get(value))};
    if (!u85_) return scale;
    scale.rounding = static_cast<isa::Rounding>(field::kScaleRounding.get(value));
    scale.double_round = field::kDoubleRound.get(value);
    const auto last_rounding = code == kOfmScale ? isa::Rounding::kFloor : isa::Rounding::kNatural;
    if (scale.multiplier >> 31 != 0 || scale.rounding > last_rounding || scale.double_round > 30)
      r_.reserved(code);
    return scale;
  }

  // The other operations pass their values on whatever the scale registers hold.
  bool is_scaled() const {
    using enum ElementwiseMode;
    const ElementwiseMode mode = op_.elementwise;
    if (op_.kind == Kind::kElementwise) {
      if (u85_)
        return mode != kShiftRight && mode != kShiftLeft && mode != kLogicalShiftRight && mode != kClz;
      return mode == kMul || mode == kAdd || mode == kSub || mode == kLeakyRelu || mode == kAbs;
    }
    if (op_.kind != Kind::kPool || u85_) return true;
    return op_.is_reduce_sum() || (op_.pool == PoolMode::kAverage && !op_.window.padded());
  }

  void read_scaling() {
    const bool global = field::kGlobalScale.get(r_[kOfmPrecision]) != 0;
    if (global ? op_.has_weights() : is_scaled() && !op_.uses_accumulators()) r_.reserved(kOfmPrecision);
    if (u85_ || (global && is_scaled())) op_.ofm_scale = scale(kOfmScale);
    if (!u85_) op_.ofm_scale.rounding = u55_rounding(kOfmPrecision);
    if (!global || !is_scaled()) op_.ofm_scale.multiplier = 1, op_.ofm_scale.shift = 0;
    const bool selects =
        op_.kind == Kind::kPool && (op_.pool == PoolMode::kMax || op_.pool == PoolMode::kMin);
    if (!global && is_scaled() && !selects) {
      op_.scales[0] = stream(kScaleRegion, kScaleBase);
      if (op_.cores > 1) op_.scales[1] = stream(kScaleRegion, kScale1Base);
      if (!op_.has_scale_streams()) refuse("the scale stream is empty");
    }
    if (op_.kind != Kind::kElementwise) return;
    if (op_.elementwise == ElementwiseMode::kMul && op_.ifm.element_bytes == 4) op_.ofm_scale.multiplier = 1;
    u85_ ? read_u85_operand_scales() : read_u55_operand_scales();
  }

  void read_u55_operand_scales() {
    if (op_.elementwise != ElementwiseMode::kAdd && op_.elementwise != ElementwiseMode::kSub) return;
    op_.operand_scaling = static_cast<isa::OperandScaling>(field::kOperandScaling.get(r_[kIfmPrecision]));
    op_.ifm_scale = scale(kOpaScale);
    if (op_.operand_scaling == isa::OperandScaling::kBoth16) {
      op_.ifm_scale = {op_.ifm_scale.multiplier & 0xFFFF};
      op_.ifm2_scale = {scale(kOpbScale).multiplier & 0xFFFF};
    } else {
      if (op_.operand_scaling > isa::OperandScaling::kB32 || op_.ifm.element_bytes > 2)
        r_.reserved(kIfmPrecision);
      op_.ifm_scale.rounding = u55_rounding(kIfmPrecision);
    }
  }

  void read_u85_operand_scales() {
    using enum ElementwiseMode;
    const ElementwiseMode mode = op_.elementwise;
    if (!(mode >= kAdd && mode <= kAbs) && !(mode >= kEqual && mode <= kGreater)) return;
    op_.ifm_scale = scale(kIfmScale);
    if (mode != kAbs) op_.ifm2_scale = scale(kIfm2Scale);
  }

  // Sets the clamp for values of the given type: the OFM's, or the index of a table.
  void read_clamp(int bytes, bool is_signed) {
    const int bits = 8 * std::min(bytes, 2);
    const int64_t lowest = is_signed ? -(1 << (bits - 1)) : 0;
    op_.ofm.zero_point = extend16(r_[kOfmZeroPoint], is_signed);
    op_.activation.min = std::max<int64_t>(lowest, extend16(r_[kActivationMin], is_signed));
    op_.activation.max = std::min<int64_t>(lowest + (1 << bits) - 1, extend16(r_[kActivationMax], is_signed));
    op_.activation.index_offset = -lowest;
    if (op_.activation.min > op_.activation.max) refuse("ACTIVATION_MIN and _MAX leave no value");
  }

  template <typename T>
  void saturate_to() {
    op_.activation.min = std::numeric_limits<T>::min();
    op_.activation.max = std::numeric_limits<T>::max();
  }

  void use_table(Function function, int offset, int bytes) {
    if (offset + bytes > isa::kTableBytes) r_.reserved(kActivation);
    op_.activation.function = function;
    op_.activation.table = {kInternalRegion, isa::table_address(npu_) + offset, bytes};
  }

  void read_u55_activation() {
    using enum isa::U55Function;
    const auto function = static_cast<isa::U55Function>(field::kFunction.get(r_[kActivation]));
    const auto clip = static_cast<isa::ClipType>(field::kClipType.get(r_[kActivation]));
    const int ofm_bytes = op_.ofm.element_bytes;
    int bytes = ofm_bytes;
    bool is_signed = op_.ofm.is_signed;
    switch (clip) {
      case isa::ClipType::kOfm: break;
      case isa::ClipType::kUint8: bytes = 1, is_signed = false; break;
      case isa::ClipType::kInt8: bytes = 1, is_signed = true; break;
      case isa::ClipType::kInt16: bytes = 2, is_signed = true; break;
      default: r_.reserved(kActivation);
    }
    if (function == kNone && ofm_bytes == 4) {
      op_.activation.adds_zero_point = false;
      saturate_to<int32_t>();
      return;
    }
    read_clamp(bytes, is_signed);
    const int table_offset = 256 * (static_cast<int>(function) - static_cast<int>(kTable0));
    if ((function == kTanh || function == kSigmoid) && ofm_bytes == 2 && op_.ofm.is_signed) {
      op_.activation.function = function == kTanh ? Function::kTanh : Function::kSigmoid;
    } else if (function >= kTable0 && bytes == 1 && ofm_bytes != 2) {
      use_table(Function::kTable8, table_offset, 256 * ofm_bytes);
    } else if (function >= kTable0 && bytes == 2 && ofm_bytes == 2) {
      use_table(Function::kTable16, table_offset, isa::kTableBytes);
    } else if (function != kNone) {
      r_.reserved(kActivation);
    }
  }

  void read_u85_activation() {
    using enum isa::U85Function;
    struct TableType {
      isa::U85Function code;
      Function function;
      int index_bytes, ofm_bytes;
    };
    static constexpr TableType kTypes[] = {
        {kU8, Function::kTable8, 1, 1},      {kS8, Function::kTable8, 1, 1},
        {kS8ToS16, Function::kTable8, 1, 2}, {kS8ToS32, Function::kTable8, 1, 4},
        {kS16, Function::kTable16, 2, 2},    {kS16ToS32, Function::kTable16, 2, 4},
        {kTanh, Function::kTanh, 2, 2},      {kSigmoid, Function::kSigmoid, 2, 2}};
    const uint64_t activation = r_[kActivation];
    const auto code = static_cast<isa::U85Function>(field::kFunction.get(activation));
    const bool clamps = field::kNoClamp.get(activation) == 0;
    if (code == kNone) {
      if (clamps) return read_clamp(op_.ofm.element_bytes, op_.ofm.is_signed);
      // Narrower outputs keep the low bits, as a cast needs.
      return op_.ofm.element_bytes == 4 ? saturate_to<int32_t>() : saturate_to<int64_t>();
    }
    const auto* type = std::ranges::find(kTypes, code, &TableType::code);
    if (type == std::end(kTypes) || type->ofm_bytes != op_.ofm.element_bytes) r_.reserved(kActivation);
    const int bytes = type->index_bytes == 1 ? 256 * type->ofm_bytes : isa::kTableBytes;
    use_table(type->function, field::kTable.get(activation) * bytes, bytes);
    read_clamp(type->index_bytes, code != kU8);
    if (!clamps) saturate_to<int64_t>();
  }

  const Registers& r_;
  const isa::Accelerator& npu_;
  const bool u85_;
  KernelOp op_;
};

}  // namespace

KernelOp decode_kernel(const Registers& registers, isa::Instruction instruction) {
  return KernelDecoder(registers).decode(instruction);
}

}  // namespace carina::sim
