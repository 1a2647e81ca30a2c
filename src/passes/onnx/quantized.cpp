#include <algorithm>

#include "passes/onnx/call.h"

// Each quantised operator is its float one between conversions, which is also what a QDQ model spells out.
// passes/quantize turns both into integer arithmetic.
namespace carina::passes::onnx {
namespace {

// Shapes a scale or zero point to broadcast against x.
Value spread(Value parameter, Value x, int64_t axis, int64_t block = 0) {
  if (parameter.count() == 1) return element(parameter, 0);
  if (block > 0) {
    Ints owners = range(0, x.dim(axis));
    for (int64_t& owner : owners) owner /= block;
    return gather(parameter, ints(*x.builder, owners), axis);
  }
  return parameter.rank() == 1 ? along(parameter, x.axis(axis), x.rank()) : parameter;
}

struct Parameters {
  Value scale, zero_point;  // the zero point may be absent
  int64_t axis = 1, block = 0;

  bool is_one_constant() const {
    return scale.is_constant() && scale.count() == 1 && scale.dtype() == DType::kFloat32 &&
           (!zero_point || zero_point.is_constant());
  }
  double one_scale() const { return scale.tensor().floats()[0]; }
  int64_t one_zero_point() const { return zero_point ? zero_point.tensor().ints().at(0) : 0; }
};

Parameters parameters_at(const Call& c, size_t first, int64_t axis = 1) {
  return {c[first], c.optional(first + 1), c.integer("axis", axis), c.integer("block_size", 0)};
}

Value centred(Value x, Value zero_point, DType dtype, int64_t axis, int64_t block = 0) {
  return zero_point ? cast(x, dtype) - cast(spread(zero_point, x, axis, block), dtype) : cast(x, dtype);
}

Value to_real(Value x, const Parameters& p) {
  if (!ir::is_integer(x.dtype())) unsupported("no back end computes with {}", ir::name_of(x.dtype()));
  if (p.is_one_constant()) return dequantize(x, p.one_scale(), p.one_zero_point());
  return centred(x, p.zero_point, p.scale.dtype(), p.axis, p.block) * spread(p.scale, x, p.axis, p.block);
}

Value to_integer(Value x, const Parameters& p, DType dtype) {
  if (!ir::is_integer(dtype)) unsupported("no back end computes with {}", ir::name_of(dtype));
  x = cast(x, p.scale.dtype());
  if (p.is_one_constant()) return quantize(x, dtype, p.one_scale(), p.one_zero_point(), true);
  Value y = math("round", x / spread(p.scale, x, p.axis, p.block));
  if (p.zero_point) y = y + cast(spread(p.zero_point, x, p.axis, p.block), y.dtype());
  return cast(clamp(y, ir::min_value(dtype), ir::max_value(dtype)), dtype);
}

// Operand `index` with the scale and zero point that follow it.
Value real_operand(const Call& c, size_t index, int64_t axis = 1) {
  return to_real(c[index], {c[index + 1], c.optional(index + 2), axis});
}

Value result(const Call& c, Value y, size_t scale_index) {
  return to_integer(y, {c[scale_index], c.optional(scale_index + 1)}, c.dtype());
}

Value quantize_linear(const Call& c) { return to_integer(c[0], parameters_at(c, 1), c.dtype()); }
Value dequantize_linear(const Call& c) { return to_real(c[0], parameters_at(c, 1)); }

Values dynamic_quantize(const Call& c) {
  const Value x = c[0], flat = reshape(x, {-1});
  const Value low = minimum(reduce("min", flat, {0}), 0), high = maximum(reduce("max", flat, {0}), 0);
  const Value scale = where(equal(low, high), 1, (high - low) / 255);
  const Value zero_point = math("round", clamp(-low / scale, 0, 255));
  return {to_integer(x, {scale, zero_point}, DType::kUInt8), scale, zero_point};
}

// An int32 bias counts in the product of the two scales.
Value real_bias(const Call& c, size_t index) {
  return c.optional(index) ? cast(c[index], c[1].dtype()) * (element(c[1], 0) * reshape(c[4], {-1}))
                           : Value{};
}

Value qlinear_conv(const Call& c) {
  return result(c, convolution(c, real_operand(c, 0), real_operand(c, 3, 0), real_bias(c, 8), c.dims()), 6);
}

Value qgemm(const Call& c) {
  const Value bias = real_bias(c, 6), weights = real_operand(c, 3, c.flag("transB") ? 0 : 1);
  const Value y = gemm(c, real_operand(c, 0), weights, bias ? bias * c.real("alpha", 1) : bias);
  return c.optional(7) ? result(c, y, 7) : y;
}

// Doubles hold these sums exactly.
Value conv_integer(const Call& c) {
  return convolution(c, centred(c[0], c.optional(2), DType::kFloat64, 1),
                     centred(c[1], c.optional(3), DType::kFloat64, 0), {}, c.dims());
}

Value matmul_integer(const Call& c) {
  return numpy_matmul(centred(c[0], c.optional(2), DType::kFloat64, -2),
                      centred(c[1], c.optional(3), DType::kFloat64, -1));
}

Value matmul_integer_to_float(const Call& c) {
  const Value y =
      numpy_matmul(to_real(c[0], {c[2], c.optional(4), -1}), to_real(c[1], {c[3], c.optional(5), -1}));
  return c.optional(6) ? y + c[6] : y;
}

Value dynamic_quantize_matmul(const Call& c) {
  const Values a = dynamic_quantize(c);
  const Value y = numpy_matmul(to_real(a[0], {a[1], a[2]}), real_operand(c, 1, -1));
  return c.optional(4) ? y + c[4] : y;
}

Value qlinear_concat(const Call& c) {
  Values parts;
  for (size_t i = 2; i < c.node.inputs.size(); i += 3) parts.push_back(real_operand(c, i));
  return result(c, concat(parts, c.integer("axis")), 0);
}

Value qlinear_average_pool(const Call& c) {
  if (!c.flag("channels_last")) return result(c, average_pool(c, real_operand(c, 0), c.dims()), 3);
  const Ints dims = c.dims(), first = join({{dims[0], dims.back()}, sublist(dims, 1, dims.size() - 1)});
  return result(c, channels_last(average_pool(c, channels_first(real_operand(c, 0)), first)), 3);
}

Value qlinear_global_average_pool(const Call& c) {
  const int shift = c.flag("channels_last");
  return result(c, mean(real_operand(c, 0), range(2 - shift, c[0].rank() - shift)), 3);
}

}  // namespace

Rows quantized_rows() {
  return {
      {"ConvInteger", conv_integer},
      {"DequantizeLinear", dequantize_linear, "from integers"},
      {"DynamicQuantizeLinear", dynamic_quantize},
      {"MatMulInteger", matmul_integer},
      {"QLinearConv", qlinear_conv},
      {"QLinearMatMul",
       [](const Call& c) {
         return result(c, numpy_matmul(real_operand(c, 0, -2), real_operand(c, 3, -1)), 6);
       }},
      {"QuantizeLinear", quantize_linear, "to integers of 8 or 16 bits"},
      {"com.microsoft.DequantizeLinear", dequantize_linear},
      {"com.microsoft.DynamicQuantizeMatMul", dynamic_quantize_matmul},
      {"com.microsoft.MatMulIntegerToFloat", matmul_integer_to_float},
      {"com.microsoft.QGemm", qgemm},
      {"com.microsoft.QLinearAdd",
       [](const Call& c) { return result(c, real_operand(c, 0) + real_operand(c, 3), 6); }},
      {"com.microsoft.QLinearAveragePool", qlinear_average_pool},
      {"com.microsoft.QLinearConcat", qlinear_concat},
      {"com.microsoft.QLinearGlobalAveragePool", qlinear_global_average_pool},
      {"com.microsoft.QLinearLeakyRelu",
       [](const Call& c) {
         return result(c, activation("LeakyRelu", real_operand(c, 0), c.real("alpha", 0.01F), {}), 3);
       }},
      {"com.microsoft.QLinearMul",
       [](const Call& c) { return result(c, real_operand(c, 0) * real_operand(c, 3), 6); }},
      {"com.microsoft.QLinearSigmoid",
       [](const Call& c) { return result(c, math("sigmoid", real_operand(c, 0)), 3); }},
      {"com.microsoft.QLinearSoftmax",
       [](const Call& c) { return result(c, softmax_operator(c, real_operand(c, 0)), 3); }},
      {"com.microsoft.QLinearWhere",
       [](const Call& c) { return result(c, select(c[0], real_operand(c, 1), real_operand(c, 4)), 7); }},
      {"com.microsoft.QuantizeLinear", quantize_linear},
  };
}

}  // namespace carina::passes::onnx
