#include "codegen/npu/encoding/registers.h"

#include <algorithm>
#include <bit>

#include "codegen/npu/encoding/blocks.h"
#include "codegen/npu/encoding/table_loads.h"
#include "support/math.h"

namespace carina::npu {
namespace {

using ir::DType;
using isa::Code;
using namespace isa::field;

// The registers of one feature map. Heights follow the width, and strides in y and c that in x.
struct MapCodes {
  Code precision, zero_point, region, width0, base0, stride_x;
};
constexpr MapCodes kInputCodes[] = {{Code::kIfmPrecision, Code::kIfmZeroPoint, Code::kIfmRegion,
                                     Code::kIfmWidth0M1, Code::kIfmBase0, Code::kIfmStrideX},
                                    {Code::kIfm2Precision, Code::kIfm2ZeroPoint, Code::kIfm2Region,
                                     Code::kIfm2Width0M1, Code::kIfm2Base0, Code::kIfm2StrideX}};
constexpr MapCodes kOutputCodes = {Code::kOfmPrecision, Code::kOfmZeroPoint, Code::kOfmRegion,
                                   Code::kOfmWidth0M1,  Code::kOfmBase0,     Code::kOfmStrideX};

uint64_t type_bits(DType dtype, isa::Field size) {
  return kSigned(dtype != DType::kUInt8) | size(ir::size_of(dtype) / 2);
}

uint64_t scale_bits(const ScaleRegister& scale) {
  return kMultiplier(scale.multiplier) | kShift(scale.shift);
}

uint64_t broadcast_bits(const Extent& input, const Extent& output) {
  return kBroadcastH(input.h < output.h) | kBroadcastW(input.w < output.w) | kBroadcastC(input.c < output.c);
}

isa::ElementwiseMode elementwise_mode(Kind kind) {
  using enum isa::ElementwiseMode;
  constexpr isa::ElementwiseMode kModes[] = {kMul,     kAdd, kSub,        kMin,       kMax,   kLeakyRelu,
                                             kAbs,     kClz, kShiftRight, kShiftLeft, kEqual, kGreaterEqual,
                                             kGreater, kAnd, kOr,         kXor,       kDiv};
  return kModes[static_cast<int>(kind) - static_cast<int>(Kind::kMul)];
}

// What all three NPUs set alike.
class CommonRegisters {
 protected:
  CommonRegisters(RegisterWriter& out, const KernelSetup& setup)
      : out_(out),
        setup_(setup),
        command_(setup.command),
        operation_(*command_.operation),
        arithmetic_(setup.arithmetic),
        u85_(setup.npu.family == isa::Family::kU85) {}

  void set_map(const MapCodes& codes, const FeatureMap& map, DType dtype) {
    const int bytes = ir::size_of(dtype);
    const bool wraps = map.wrap_row > 0 && map.wrap_row < map.extent.h;
    const bool transposed = map.format == Format::kTransposed, bricks = map.format == Format::kBricks;
    out_.set(codes.region, static_cast<int>(map.region));
    out_.set_address(codes.base0, map.base);
    out_.set_once(codes.base0 + 1, 0);
    if (wraps) out_.set_address(codes.base0 + 2, map.wrap_base);
    out_.set_once(codes.base0 + 2, 0);
    out_.set_once(codes.base0 + 3, 0);
    // A tile that is larger than the map does as well as one that fits.
    out_.set_at_least(codes.width0, (transposed ? map.extent.c : map.extent.w) - 1);
    if (wraps) {
      out_.set(codes.width0 + 1, map.wrap_row - 1);
    } else {
      out_.set_at_least(codes.width0 + 1, map.extent.h - 1);
    }
    out_.set_once(codes.width0 + 2, map.extent.h - 1);
    out_.set_address(codes.stride_x, bricks ? 16 * bytes : transposed ? map.stride_c : map.stride_x);
    out_.set_address(codes.stride_x + 1, map.stride_y);
    if (bricks) out_.set_address(codes.stride_x + 2, map.stride_c);
    out_.set_once(codes.stride_x + 2, bytes);
  }

  // Puts input `operand` of the operation on IFM (port 0) or IFM2, but for what tells the NPUs apart.
  void set_input(int port, int operand, uint64_t precision_bits) {
    const Input& input = operation_.inputs[operand];
    const FeatureMap& map = command_.inputs[operand];
    const bool in_memory = !input.scalar && !map.chained;
    if (in_memory) set_map(kInputCodes[port], map, input.dtype);
    out_.set(kInputCodes[port].zero_point, input.stage.zero_point);
    out_.set(kInputCodes[port].precision, type_bits(input.dtype, kIfmSize) |
                                              kBricks(in_memory && map.format == Format::kBricks) |
                                              precision_bits);
  }

  void set_output(uint64_t precision_bits) {
    const FeatureMap& map = command_.output;
    if (!map.chained) set_map(kOutputCodes, map, arithmetic_.stored_type);
    out_.set(Code::kOfmHeightM1, map.extent.h - 1);
    out_.set(Code::kOfmWidthM1, map.extent.w - 1);
    out_.set(Code::kOfmDepthM1, map.extent.c - 1);
    out_.set(Code::kOfmZeroPoint, arithmetic_.zero_point);
    out_.set(Code::kOfmPrecision, type_bits(arithmetic_.stored_type, kOfmSize) |
                                      kBricks(!map.chained && map.format == Format::kBricks) |
                                      precision_bits);
    out_.set(Code::kActivationMin, arithmetic_.min);
    out_.set(Code::kActivationMax, arithmetic_.max);
    out_.set(Code::kOfmBlkHeightM1, setup_.config.block.h - 1);
    out_.set(Code::kOfmBlkWidthM1, setup_.config.block.w - 1);
    out_.set(Code::kOfmBlkDepthM1, setup_.config.block.c - 1);
    out_.set(Code::kIfmUpscale, static_cast<int>(operation_.upscale));
  }

  void set_padding(int top, int left, int bottom, int right) {
    out_.set(Code::kIfmPadTop, top);
    out_.set(Code::kIfmPadLeft, left);
    out_.set(Code::kIfmPadBottom, bottom);
    out_.set(Code::kIfmPadRight, right);
  }

  // Returns whether there is any padding.
  bool set_window() {
    const auto& [y, x] = operation_.window;
    const int upscale = operation_.upscale == Upscale::kNone ? 1 : 2;
    const auto after = [&](const ir::WindowAxis& axis, int before, int inputs, int outputs) {
      return std::max((outputs - 1) * axis.stride + axis.extent() - before - inputs * upscale, 0);
    };
    const Extent &input = command_.inputs[0].extent, &output = command_.output.extent;
    const int bottom = after(y, command_.pad_top, input.h, output.h);
    const int right = after(x, command_.pad_left, input.w, output.w);
    CARINA_ASSERT(command_.pad_top >= 0 && command_.pad_left >= 0);
    set_padding(command_.pad_top, command_.pad_left, bottom, right);
    out_.set(Code::kKernelHeightM1, y.extent() - 1);
    out_.set(Code::kKernelWidthM1, x.extent() - 1);
    out_.set(Code::kKernelStride, kStrideXLow(x.stride - 1) | kStrideXHigh((x.stride - 1) / 2) |
                                      kStrideYLow(y.stride - 1) | kStrideYHigh((y.stride - 1) / 2) |
                                      kDilateX(x.extent() > x.size) | kDilateY(y.extent() > y.size) |
                                      kKernelFirst(setup_.config.order.kernel_first));
    return command_.pad_top + command_.pad_left + bottom + right > 0;
  }

  void set_filters() {
    const EncodedFilters& filters = *command_.filters;
    const auto set_stream = [&](Code base, std::span<const EncodedFilters::Stream> streams, size_t index) {
      const int64_t bytes = index < streams.size() ? streams[index].bytes : 0;
      if (bytes > 0) out_.set_address(base, command_.filters_at.offset + streams[index].offset);
      out_.set(base + 1, bytes);
    };
    out_.set(Code::kWeightRegion, static_cast<int>(command_.filters_at.region));
    out_.set(Code::kScaleRegion, static_cast<int>(command_.filters_at.region));
    for (int i = 0; i < setup_.npu.weight_decoders; ++i) {
      set_stream(i == 0 ? Code::kWeightBase : Code::kWeight1Base + 2 * (i - 1), filters.weights, i);
    }
    for (int i = 0; i < setup_.npu.cores; ++i) {
      set_stream(i == 0 ? Code::kScaleBase : Code::kScale1Base, filters.scales, i);
    }
  }

  isa::Instruction start_command() const {
    const auto pool = [](isa::PoolMode mode) { return isa::Instruction{Code::kPool, kPoolMode(mode)}; };
    switch (operation_.kind) {
      case Kind::kConv: return {Code::kConv};
      case Kind::kMatMul: return {Code::kConv, kWeightsFromIfm2(true)};
      case Kind::kDepthwise: return {Code::kDepthwise};
      case Kind::kMaxPool: return pool(isa::PoolMode::kMax);
      case Kind::kMinPool: return pool(isa::PoolMode::kMin);
      case Kind::kAveragePool: return pool(isa::PoolMode::kAverage);
      case Kind::kSumPool: return pool(u85_ ? isa::PoolMode::kSum : isa::PoolMode::kAverage);
      case Kind::kReduceSum: return pool(isa::PoolMode::kReduceSum);
      case Kind::kArgMax: return pool(isa::PoolMode::kArgMaxX);
      case Kind::kResizeNearest: return {Code::kResize, kResizeMode(isa::ResizeMode::kNearest)};
      case Kind::kResizeBilinear: return {Code::kResize, kResizeMode(isa::ResizeMode::kBilinear)};
      default: return {Code::kElementwise, kElementwiseMode(elementwise_mode(operation_.kind))};
    }
  }

  RegisterWriter& out_;
  const KernelSetup& setup_;
  const KernelCommand& command_;
  const Operation& operation_;
  const Arithmetic& arithmetic_;
  bool u85_;
};

class U55Registers : CommonRegisters {
 public:
  U55Registers(RegisterWriter& out, const KernelSetup& setup) : CommonRegisters(out, setup) {}

  isa::Instruction set_all() {
    const bool binary = operation_.inputs.size() == 2;
    // Only IFM2 can be broadcast or a scalar.
    const int first =
        binary && (operation_.inputs[0].scalar || command_.inputs[0].extent != command_.output.extent);
    set_input(0, first, set_operand_scales());
    out_.set(Code::kIfmDepthM1, command_.inputs[first].extent.c - 1);
    if (binary) set_second_input(1 - first);

    const bool padded = !is_elementwise(operation_.kind) && set_window();
    CARINA_ASSERT(!padded || operation_.kind != Kind::kSumPool);
    if (operation_.filters) {
      set_filters();
    } else {
      out_.set(Code::kOfmScale, scale_bits(padded ? ScaleRegister{} : arithmetic_.output));
    }
    set_output(kGlobalScale(has_global_scale()) | kRounding(rounding()));
    const int function =
        operation_.table ? static_cast<int>(isa::U55Function::kTable0) + setup_.table_slot : 0;
    const bool widens = arithmetic_.clamp_type != arithmetic_.stored_type;
    out_.set(Code::kActivation,
             kFunction(function) | kClipType(widens ? isa::ClipType::kInt8 : isa::ClipType::kOfm));
    set_shram(binary);
    return start_command();
  }

 private:
  bool has_global_scale() const {
    const Kind kind = operation_.kind;
    return !operation_.filters && kind != Kind::kMin && kind != Kind::kMax && kind != Kind::kClz &&
           kind != Kind::kShiftLeft && kind != Kind::kShiftRight;
  }

  isa::U55Rounding rounding() const {
    if (arithmetic_.rounding == ir::Rounding::kDouble) return isa::U55Rounding::kDouble;
    return arithmetic_.rounding == ir::Rounding::kHalfUp ? isa::U55Rounding::kNatural
                                                         : isa::U55Rounding::kTruncate;
  }

  // Returns the bits for IFM_PRECISION. Operands A and B are in the mathematical order, on whichever port.
  uint64_t set_operand_scales() {
    if (operation_.kind != Kind::kAdd && operation_.kind != Kind::kSub) return 0;
    const std::optional<int> fine = arithmetic_.finely_scaled;
    out_.set(Code::kOpaScale, scale_bits(arithmetic_.inputs[fine.value_or(0)]));
    out_.set(Code::kOpbScale, fine ? 0 : arithmetic_.inputs[1].multiplier);
    return !fine ? 0 : kOperandScaling(*fine == 0 ? isa::OperandScaling::kA32 : isa::OperandScaling::kB32);
  }

  void set_second_input(int operand) {
    set_input(1, operand, 0);
    const std::optional<int32_t> scalar = operation_.inputs[operand].scalar;
    if (scalar) out_.set(Code::kIfm2Scalar, *scalar);
    out_.set(Code::kIfm2Broadcast,
             kIfm2IsOperandA(operand == 0) |
                 (scalar ? kScalar(true)
                         : broadcast_bits(command_.inputs[operand].extent, command_.output.extent)));
  }

  void set_shram(bool binary) {
    Workload work{.operation = &operation_};
    work.inputs[0].extent = command_.inputs[0].extent;
    work.output.extent = command_.output.extent;
    const std::optional<ShramLayout> layout = BlockRules(setup_.npu, work).shram_layout(setup_.config);
    CARINA_ASSERT(layout.has_value());
    out_.set(Code::kIfmIbEnd, layout->input_end);
    out_.set(Code::kAbStart, layout->accumulator_start);
    if (binary) out_.set(Code::kIfm2IbStart, layout->second_input_start);
    out_.set(Code::kAccFormat, kAccumulator(setup_.wide_accumulators));
  }
};

class U85Registers : CommonRegisters {
 public:
  U85Registers(RegisterWriter& out, const KernelSetup& setup) : CommonRegisters(out, setup) {}

  isa::Instruction set_all() {
    set_inputs();
    if (is_elementwise(operation_.kind)) {
      set_operand_scales();
    } else if (is_resize(operation_.kind)) {
      set_resize();
    } else {
      set_window();
    }
    const WeightOrder& order = setup_.config.order;
    if (operation_.filters) set_filters();
    if (operation_.filters || operation_.kind == Kind::kMatMul) {
      out_.set(Code::kWeightFormat, kFastDecoder(order.fast_decoder) | kSparse(order.sparse));
    }
    const FeatureMap& output = command_.output;
    if (output.chained) out_.set(Code::kOfmRegion, setup_.link);
    set_output(
        kGlobalScale(!operation_.filters) |
        kStorage(output.chained ? isa::Storage::kChained : isa::Storage::kTiles2x2) |
        kTranspose(output.format == Format::kTransposed ? isa::Transpose::kHcw : isa::Transpose::kHwc));
    out_.set(Code::kOfmScale, scale_bits(arithmetic_.output) | kScaleRounding(rounding()));
    out_.set(Code::kActivation, activation_bits());
    const auto* shape = std::ranges::find_if(isa::kMicroBlockShapes, [&](const isa::MicroBlock& candidate) {
      return candidate.h == setup_.config.micro_block.h && candidate.w == setup_.config.micro_block.w;
    });
    out_.set(Code::kAccFormat,
             kAccumulator(setup_.wide_accumulators) | kMicroBlock(shape - isa::kMicroBlockShapes));
    return start_command();
  }

 private:
  void set_inputs() {
    bool any_chained = false;
    for (size_t i = 0; i < operation_.inputs.size(); ++i) {
      const std::optional<int32_t> scalar = operation_.inputs[i].scalar;
      const bool chained = !scalar && command_.inputs[i].chained;
      any_chained |= chained;
      if (scalar) out_.set(Code::kOpScalar, kWord(*scalar));
      if (chained) out_.set(kInputCodes[i].region, setup_.link - 1);
      set_input(i, i,
                kStorage(scalar    ? isa::Storage::kNone
                         : chained ? isa::Storage::kChained
                                   : isa::Storage::kTiles2x2));
    }
    if (!any_chained) {
      out_.set(Code::kIfmDepthM1,
               (operation_.inputs[0].scalar ? command_.output : command_.inputs[0]).extent.c - 1);
    }
  }

  void set_operand_scales() {
    const bool leaky = operation_.kind == Kind::kLeakyRelu;  // its two scales round as its output does
    for (size_t i = 0; i < 2; ++i) {
      const bool present = i < operation_.inputs.size();
      const ScaleRegister& scale = arithmetic_.inputs[i];
      if (present || leaky) {
        out_.set(Code::kIfmScale + i, scale_bits(scale) | kDoubleRound(scale.double_round) |
                                          kScaleRounding(leaky ? rounding() : isa::Rounding::kDouble));
      }
      out_.set(i == 0 ? Code::kIfmBroadcast : Code::kIfm2Broadcast,
               !present ? 0
               : operation_.inputs[i].scalar
                   ? kU85Scalar(true)
                   : broadcast_bits(command_.inputs[i].extent, command_.output.extent));
    }
  }

  void set_resize() {
    const auto set_axis = [&](int index, const ResizeAxis& axis, int block) {
      const int n = axis.denominator, across = axis.step * (block - 1);
      out_.set(Code::kResizeXScaleNM1 + index, n - 1);
      out_.set(Code::kResizeXOffset + index, kResizeOffset(axis.offset));
      out_.set(Code::kResizeXStep + index, kStepWhole(axis.step / n) | kStepRest(axis.step % n) |
                                               kBlockStepWhole(across / n) | kBlockStepRest(across % n));
    };
    const ResizeAxis& x = operation_.resize_x;
    set_axis(0, x, setup_.config.block.w);
    ResizeAxis y = operation_.resize_y;
    y.offset += command_.resize_shift;
    set_axis(1, y, setup_.config.block.h);
    set_padding(0, 0, 0, 0);
    out_.set(Code::kIfm2ZeroPoint, 0);
    const Extent& input = command_.inputs[0].extent;
    const int64_t last_read = (int64_t{command_.output.extent.w - 1} * x.step + x.offset) / x.denominator + 1;
    out_.set(Code::kKernelHeightM1, input.h - 1);
    out_.set(Code::kKernelWidthM1, std::min<int64_t>(input.w - 1, last_read));
  }

  isa::Rounding rounding() const {
    if (operation_.kind == Kind::kResizeBilinear) return isa::Rounding::kHalfAway;
    constexpr isa::Rounding kModes[] = {isa::Rounding::kDouble, isa::Rounding::kNatural,
                                        isa::Rounding::kToZero, isa::Rounding::kFloor};
    return kModes[static_cast<int>(arithmetic_.rounding)];
  }

  uint64_t activation_bits() const {
    using enum isa::U85Function;
    if (!operation_.table) return kNoClamp(arithmetic_.clamp_type == DType::kInt32);
    const int bytes = ir::size_of(arithmetic_.stored_type);
    const isa::U85Function function = arithmetic_.clamp_type == DType::kInt16 ? kS16
                                      : arithmetic_.clamp_type == DType::kUInt8
                                          ? kU8
                                          : std::array{kS8, kS8ToS16, kS8ToS32}[bytes / 2];
    return kFunction(function) | kTable(setup_.table_slot * kTableSlotBytes / table_bytes(operation_));
  }
};

}  // namespace

isa::Instruction set_kernel_registers(RegisterWriter& out, const KernelSetup& setup) {
  return setup.npu.family == isa::Family::kU85 ? U85Registers(out, setup).set_all()
                                               : U55Registers(out, setup).set_all();
}

void forget_chain_registers(RegisterWriter& out) {
  for (const MapCodes& codes : kInputCodes) {
    for (const Code code : {codes.precision, codes.zero_point, codes.region, codes.base0 + 3})
      out.forget(code);
    for (int i = 0; i < 3; ++i) {
      for (const Code first : {codes.width0, codes.base0, codes.stride_x}) out.forget(first + i);
    }
  }
  out.forget(Code::kOfmPrecision);
}

}  // namespace carina::npu
