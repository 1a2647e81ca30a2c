#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ir/primitives.h"

// What one NPU operation computes, apart from where its data lies and how it is cut into stripes.
namespace carina::npu {

struct Extent {
  int h = 1, w = 1, c = 1;

  int64_t elements() const { return int64_t{h} * w * c; }
  auto operator<=>(const Extent&) const = default;
};

enum class Kind : uint8_t {
  kConv,
  kDepthwise,
  kMaxPool,
  kAveragePool,  // divides by the count of real taps itself; up to 8x8
  kSumPool,      // the scaled sum, without padding. At 1x1: copy, requantise or table only
  kReduceSum,    // over channels
  kMul,
  kAdd,
  kSub,
  kMin,
  kMax,
  kLeakyRelu,
  kAbs,
  kClz,
  kShiftRight,
  kShiftLeft,
  // Only on the U85. Comparisons give -1 for true.
  kEqual,
  kGreaterEqual,
  kGreater,
  kAnd,
  kOr,
  kXor,
  kDiv,  // of int32s; truncates. The divisor must not be 0.
  kMinPool,
  kArgMax,  // over x
  kMatMul,  // a 1x1 convolution whose weights are the second input
  kResizeNearest,
  kResizeBilinear,  // its weights sum to the product of the denominators; halves round away from zero
};

constexpr bool is_elementwise(Kind kind) { return kind >= Kind::kMul && kind <= Kind::kDiv; }
constexpr bool is_resize(Kind kind) { return kind == Kind::kResizeNearest || kind == Kind::kResizeBilinear; }

enum class Upscale : uint8_t { kNone, kNearest, kZeros };

// The weights and per-channel output stage of a convolution.
struct Filters {
  int count = 0, height = 1, width = 1, depth = 1;  // a depthwise convolution has depth 1
  std::vector<int16_t> weights;                     // [count][height][width][depth], in -255..255
  std::vector<int64_t> biases;
  std::vector<ir::Scale> scales;
};

// Applied after the clamp, in the format of ir::Primitive::kTable.
struct Table {
  ir::DType index_type = ir::DType::kInt8;
  std::vector<int32_t> entries;  // of the output's type

  bool operator==(const Table&) const = default;
};

struct Input {
  ir::DType dtype = ir::DType::kInt8;
  ir::InputStage stage;
  std::optional<int32_t> scalar;  // then nothing is read
};

// Output i of a resize samples the input at (i * step + offset) / denominator.
struct ResizeAxis {
  int step = 1, offset = 0, denominator = 1;
};

// The arithmetic is that of the primitives: inputs in their mathematical order, each through its stage, then
// the output stage. Operand order, scaling modes and accumulator width are for the encoder to work out.
struct Operation {
  Kind kind = Kind::kSumPool;
  std::vector<Input> inputs;
  ir::DType output_type = ir::DType::kInt8;
  // One scale, unused when there are filters. With a table, zero point and clamp are in its index type.
  ir::OutputStage output;
  ir::Window window;  // in upscaled elements
  Upscale upscale = Upscale::kNone;
  std::shared_ptr<const Filters> filters;
  std::shared_ptr<const Table> table;
  ir::Scale negative_scale;  // kLeakyRelu
  ResizeAxis resize_y, resize_x;
};

}  // namespace carina::npu
