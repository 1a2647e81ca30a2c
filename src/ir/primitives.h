#pragma once

#include <limits>

#include "ir/graph.h"

// The operators that back ends see. Shapes are static, and all arithmetic is spelled out in attributes: a
// back end never reads a tensor's Quantization. A primitive's result type and shape are those of its output
// tensor.
//
// On integers, an arithmetic primitive passes each operand through its InputStage, computes exactly, and
// passes the result through its OutputStage. Whoever builds it ensures that the value fits in 32 bits at each
// step; 48 for the sums of 16-bit convolutions, 64 on 64-bit tensors. On floats only the OutputStage's clamp
// applies.
namespace carina::ir {

enum class Primitive : uint8_t {
  // Over [N,H,W,C] with a Window. Padding counts as 0 after the InputStage.
  kConv2d,  // x, weights [O,KH,KW,C/groups], optional bias [O]; "groups". Weights have an InputStage too.
  kDepthwiseConv2d,  // x, weights [1,KH,KW,C*M], optional bias [C*M]; channel c*M+m reads channel c
  kMaxPool,          // padding takes no part
  kAveragePool,      // over the taps that are not padding; integers round halves away from zero
  kMatMul,           // a [B,M,K], b [B or 1,N,K] -> [B,M,N]

  // Elementwise. Operands have the result's rank, and broadcast where they have size 1.
  kAdd,
  kSub,
  kMul,
  kMinimum,
  kMaximum,
  kDiv,  // integers truncate; by zero gives 0
  kMod,  // the sign of the dividend; by zero gives 0 on integers
  kPow,
  kShiftLeft,
  kShiftRight,  // a / 2^b, rounded as the OutputStage says
  kBitAnd,
  kBitOr,
  kBitXor,  // on bool too
  kEqual,
  kGreater,
  kGreaterEqual,  // -> bool
  kSelect,        // condition, if true, if false
  kPRelu,  // x, alpha. x < 0 gives x * alpha, scaled by "negative_scale" in place of the OutputStage's scale
  kRescale,  // the two stages alone: requantise, clamp, widen or narrow
  kAbs,
  kClz,   // leading zeros of an int32
  kMath,  // floats; "function": exp, log, sqrt, tanh, sigmoid, erf, sin, cos, floor, ceil, round (to even),
          // ...
  // x, constant table of the result's type; no stages. 8-bit x: entry x - minimum of 256. int16 x: 513
  // entries,
  // t[i] + (((t[i + 1] - t[i]) * (x & 127) + 64) >> 7) with i = (x >> 7) + 256.
  kTable,
  kCast,        // as C converts
  kQuantize,    // saturate(round(x / "scale") + "zero_point"); halves away from zero unless "round_to_even"
  kDequantize,  // "scale" * (x - "zero_point"), in double and rounded once

  // Along axes. The result keeps them, with size 1 where they are reduced.
  kReduce,  // "function": sum, max, min, product; "axes"
  kArgMax,  // "axis"; the first of equals
  kCumSum,  // "axis"; inclusive

  // Moving elements; no stages.
  kReshape,
  kTranspose,  // result axis i is axis "permutation"[i]
  kSlice,      // "begin", "step" for every axis; steps may be negative
  kConcat,     // "axis"
  kPad,        // x, scalar constant; "before" for every axis
  kTile,       // repeats x along each axis until it fills the result
  kGather,     // x [B,K,A,C], indices [B or 1,I] -> [B,K,I,C]; indices are clamped to 0..A-1
  kScatter,    // x [A,C], indices [I], updates [I,C]; "function": replace, sum, product, max, min
  // [N,H,W,C] with TFLite's arithmetic. "mode": nearest, bilinear; "align_corners", "half_pixel_centers".
  kResize,
};

std::string_view name_of(Primitive primitive);  // "conv2d"
std::optional<Primitive> primitive_of(const Node& node);
bool is_elementwise(Primitive primitive);
Node make_node(Primitive primitive, std::vector<TensorId> inputs, std::vector<TensorId> outputs,
               Attributes attributes = {}, Origin origin = {});

// Refuses a primitive whose operands, result and attributes do not agree.
void verify_primitive(const Graph& graph, const Node& node);

// multiplier / 2^shift, with 0 <= multiplier < 2^31 and 0 <= shift < 64.
struct Scale {
  int32_t multiplier = 1;
  int shift = 0;

  bool operator==(const Scale&) const = default;
};

// How the exact product p = value * multiplier is divided by 2^shift.
enum class Rounding : uint8_t {
  kDouble,    // as kHalfUp, but if shift > 31 first move p away from zero by 2^30: TFLite's two roundings
  kHalfUp,    // (p + 2^shift / 2) >> shift
  kTruncate,  // towards zero
  kFloor,
};

int64_t apply(Scale scale, Rounding rounding, int64_t value);

// The structs below are typed views of attributes; those at their defaults are not stored.

// scale((v - zero_point) << left_shift), with kDouble. Only add, sub and comparisons shift and scale.
struct InputStage {
  int32_t zero_point = 0;
  int left_shift = 0;
  Scale scale;

  static InputStage of(const Node& node, int operand);
  void store(Attributes& attributes, int operand) const;
  bool operator==(const InputStage&) const = default;
};

// clamp(scale(v) + zero_point, min, max), saturated to the result's type.
struct OutputStage {
  std::vector<Scale> scales = {Scale{}};  // one; convolutions may have one for each output channel
  Rounding rounding = Rounding::kDouble;
  int32_t zero_point = 0;
  double min = -std::numeric_limits<double>::infinity();
  double max = std::numeric_limits<double>::infinity();

  static OutputStage of(const Node& node);
  void store(Attributes& attributes) const;
  Scale scale(size_t channel = 0) const { return scales[scales.size() == 1 ? 0 : channel]; }
  bool operator==(const OutputStage&) const = default;
};

// Of a prelu. It is stored as Ints{multiplier, shift}.
Scale negative_scale_of(const Node& node);

// One spatial axis of a sliding window: output i reads inputs i * stride - pad + k * dilation, k < size.
// The padding after is whatever the last output overhangs.
struct WindowAxis {
  int size = 1, stride = 1, dilation = 1, pad = 0;

  int extent() const { return (size - 1) * dilation + 1; }
  bool operator==(const WindowAxis&) const = default;
};

struct Window {
  WindowAxis y, x;

  static Window of(const Node& node);
  void store(Attributes& attributes) const;
  bool operator==(const Window&) const = default;
};

}  // namespace carina::ir
