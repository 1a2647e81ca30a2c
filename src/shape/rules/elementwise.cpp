#include "shape/rules/rules.h"
#include "shape/rules/values.h"

namespace carina::shape {
namespace {

// Sets the result's elements to compute(the inputs' elements at the same place), if there are any.
template <typename Compute>
void evaluate(Op& op, int input_count, Compute compute) {
  if (!op.can_evaluate(0) || op.attributes().text("fused_activation_function", "NONE") != "NONE") return;
  const ir::TensorType& result = op.output(0).type;
  std::vector<Elements> inputs;
  for (int input = 0; input < input_count; ++input) {
    const auto elements = op.known_elements(input);
    if (!elements || !op.type(input).is_static()) return;
    inputs.push_back(broadcast_elements(*elements, op.shape(input), *result.shape));
  }
  Elements elements(inputs[0].size()), operands(input_count);
  for (size_t i = 0; i < elements.size(); ++i) {
    for (int input = 0; input < input_count; ++input) operands[input] = inputs[input][i];
    elements[i] =
        values::unless_undefined([&] { return values::stored_as(compute(operands), result.dtype); });
  }
  op.set_elements(0, std::move(elements));
}

template <values::Unary kCompute>
void unary(Op& op) {
  same_shape(op);
  evaluate(op, 1, [&](const Elements& x) { return kCompute(op, x[0]); });
}

// Two inputs or, from left to right, any number.
template <values::Binary kCompute>
void binary(Op& op) {
  broadcast_inputs(op);
  if (!std::ranges::all_of(op.variadic(0), [&](int input) { return op.has(input); })) return;
  evaluate(op, op.input_count(), [&](const Elements& x) {
    Element result = x[0];
    for (size_t i = 1; i < x.size(); ++i)
      result = values::stored_as(kCompute(op, result, x[i]), op.output(0).type.dtype);
    return result;
  });
}

void where(Op& op) {
  broadcast_inputs(op);
  evaluate(op, 3, [](const Elements& x) { return values::select(x[0], x[1], x[2]); });
}

// The condition may also choose whole rows.
void select_rows(Op& op) {
  if (op.rank(0) != 1 || op.rank(1) <= 1) return where(op);
  op.same(op.shape(0)[0], op.shape(1)[0], "the lengths of condition and values");
  op.set(0, op.same(op.shape(1), op.shape(2), "the two values"));
}

void convert(Op& op) {
  same_shape(op);
  evaluate(op, 1, [&](const Elements& x) { return values::cast(op, x[0], op.output(0).type.dtype); });
}

void onnx_cast(Op& op) {
  if (op.attributes().integer("to") == 0) refuse("attribute \"to\" names no element type");
  set_dtype_from(op, 0, "to");
  convert(op);
}

// Converters often leave CAST's options out, so the result's declared type comes first.
void tflite_cast(Op& op) {
  if (op.declared(0).dtype == DType::kUnknown) set_dtype_from(op, 0, "out_data_type");
  convert(op);
}

void clip(Op& op) {
  require_elements(op, "min", 1);
  require_elements(op, "max", 1);
  same_shape(op);
  const auto bound = [&](const char* name, const Element& x) {
    const auto elements = op.has(name) ? op.known_elements(name) : std::make_shared<Elements>(1, x);
    return elements ? elements->front() : Element{};
  };
  evaluate(op, 1, [&](const Elements& x) {
    const Element raised = values::maximum(op, x[0], bound("min", x[0]));
    return values::minimum(op, raised, bound("max", raised));
  });
}

void identity(Op& op) {
  op.output(0).items = op.fact(0).items;
  same_values(op);
}

void dropout(Op& op) {
  op.set_dtype(1, op.version() < 10 ? op.dtype(0) : DType::kBool);
  op.set_like(0, 0);
  op.set_like(1, 0);
}

// The second input broadcasts to the first, and not the other way.
void broadcast_one_way(Op& op) {
  require_broadcasts_to(op, 1, op.shape(0));
  same_shape(op);
}

void real_part(Op& op) {
  if (op.dtype(0) != DType::kUnknown)
    op.set_dtype(0, op.dtype(0) == DType::kComplex128 ? DType::kFloat64 : DType::kFloat32);
  same_shape(op);
}

// Between types of different widths the last axis comes or goes.
void bitcast(Op& op) {
  const int from = size_of(op.dtype(0)), to = size_of(op.output(0).type.dtype);
  if (from == 0 || to == 0) op.block("the width of an element is unknown");
  if (from >= to) return op.set(0, from == to ? op.shape(0) : join(op.shape(0), {from / to}));
  op.same(op.shape_at_least(0, 1).back(), to / from, "the last size and the ratio of the types' widths");
  op.set(0, part(op.shape(0), 0, -1));
}

// One scale, one for each index of an axis, or one for each block of them.
void check_scale(Op& op) {
  if (!op.has_rank(0) || !op.has_rank(1)) return;
  if (op.has_rank(2)) require_elements(op, 2, product(op.shape(1)));
  const int64_t block = op.attributes().integer("block_size", 0);
  if (block == 0 && product(op.shape(1)) == 1) return;
  Shape shape = op.shape(0);
  const int axis = normalize_axis(op.attributes().integer("axis", 1), op.rank(0));
  if (block == 0) return require_elements(op, 1, shape[axis]);
  shape[axis] = ceil_div(shape[axis], positive_attribute(op, "block_size"));
  op.same(op.shape(1), shape, "the scale's shape and the number of blocks");
}

void quantize(Op& op) {
  set_dtype_from(op, 0, "output_dtype", op.has(2) ? op.dtype(2) : DType::kUInt8);
  check_scale(op);
  same_shape(op);
}

void dequantize(Op& op) {
  set_dtype_from(op, 0, "output_dtype", op.dtype(1));
  check_scale(op);
  same_shape(op);
}

void dynamic_quantize(Op& op) {
  op.set(1, {});
  op.set(2, {});
  same_shape(op);
}

using namespace values;

constexpr std::string_view kFloat = "X:F -> Y:F", kNumber = "X:N -> Y:N", kArithmetic = "A:N B:N -> C:N",
                           kComparison = "A:T B:T -> C:bool", kLogic = "A:bool B:bool -> C:bool",
                           kAny = "x:T -> y:T", kPair = "a:T b:T -> y:T";
constexpr std::string_view kQuantize = "x y_scale:F y_zero_point? -> y",
                           kDequantize = "x:T x_scale:F x_zero_point?:T -> y";

constexpr Rule kRules[] = {
    onnx("Acos Acosh Asin Asinh Atan Atanh Cos Cosh Exp HardSwish Log Mish Round Sigmoid Sin Sinh Softplus "
         "Softsign Tan Tanh",
         1, kFloat, "", same_shape),
    onnx("Celu Elu LeakyRelu Swish ThresholdedRelu", 1, kFloat, "alpha:f", same_shape),
    onnx("Gelu", 1, kFloat, "approximate:s", same_shape),
    onnx("HardSigmoid", 1, kFloat, "alpha:f beta:f", same_shape),
    onnx("Selu", 1, kFloat, "alpha:f gamma:f", same_shape),
    onnx("Erf Sign", 1, kNumber, "", same_shape),
    onnx("Shrink", 9, kNumber, "bias:f lambd:f", same_shape),
    onnx("BitwiseNot", 18, "X:Z -> Y:Z", "", same_shape),
    onnx("IsNaN", 9, "X:F -> Y:bool", "", same_shape),
    onnx("IsInf", 10, "X:F -> Y:bool", "detect_negative:i detect_positive:i", same_shape),
    onnx("Abs", 1, kNumber, "", unary<absolute>),
    onnx("Neg", 1, kNumber, "", unary<negate>),
    onnx("Relu", 1, kNumber, "", unary<relu>),
    onnx("Floor", 1, kFloat, "", unary<values::floor>),
    onnx("Ceil", 1, kFloat, "", unary<values::ceil>),
    onnx("Sqrt", 1, kFloat, "", unary<square_root>),
    onnx("Reciprocal", 1, kFloat, "", unary<reciprocal>),
    onnx("Not", 1, "X:bool -> Y:bool", "", unary<logical_not>),
    onnx("Identity", 1, "input:T -> output:T", "", identity),
    onnx("Dropout", 1, "data:F -> output:F mask?", "ratio:f", dropout),
    onnx("Dropout", 12, "data:F ratio?:G training_mode?:bool -> output:F mask?", "seed:i", dropout),
    onnx("Clip", 1, "input:F -> output:F", "max:f min:f", same_shape),
    onnx("Clip", 11, "input:N min?:N max?:N -> output:N", "", clip),
    onnx("Cast", 6, "input -> output", "round_mode:s saturate:i to!:i", onnx_cast),
    onnx("CastLike", 15, "input target_type:T -> output:T", "round_mode:s saturate:i", convert),
    onnx("Add", 7, kArithmetic, "", binary<add>),
    onnx("Sub", 7, kArithmetic, "", binary<subtract>),
    onnx("Mul", 7, kArithmetic, "", binary<multiply>),
    onnx("Div", 7, kArithmetic, "", binary<divide>),
    onnx("Mod", 10, kArithmetic, "fmod:i", binary<modulo>),
    onnx("Pow", 7, "X:N Y -> Z:N", "", binary<power>),
    onnx("Sum", 1, "data*:N -> sum:N", "", binary<add>),
    onnx("Min", 1, "data*:N -> min:N", "", binary<minimum>),
    onnx("Max", 1, "data*:N -> max:N", "", binary<maximum>),
    onnx("Mean", 1, "data*:F -> mean:F", "", broadcast_inputs),
    onnx("BitwiseAnd BitwiseOr BitwiseXor", 18, "A:Z B:Z -> C:Z", "", broadcast_inputs),
    onnx("BitShift", 11, "X:Z Y:Z -> Z:Z", "direction!:s", broadcast_inputs),
    onnx("PRelu", 7, "X:N slope:N -> Y:N", "", broadcast_one_way),
    onnx("Equal", 7, kComparison, "", binary<equal>),
    onnx("Greater", 7, kComparison, "", binary<greater>),
    onnx("GreaterOrEqual", 12, kComparison, "", binary<greater_equal>),
    onnx("Less", 7, kComparison, "", binary<less>),
    onnx("LessOrEqual", 12, kComparison, "", binary<less_equal>),
    onnx("And", 7, kLogic, "", binary<minimum>),
    onnx("Or", 7, kLogic, "", binary<maximum>),
    onnx("Xor", 7, kLogic, "", binary<not_equal>),
    onnx("Where", 9, "condition:bool X:T Y:T -> output:T", "", where),
    onnx("QuantizeLinear", 10, kQuantize, "axis:i block_size:i output_dtype:i precision:i saturate:i",
         quantize),
    onnx("DequantizeLinear", 10, kDequantize, "axis:i block_size:i output_dtype:i", dequantize),
    onnx("DynamicQuantizeLinear", 11, "x:f32 -> y:u8 y_scale:f32 y_zero_point:u8", "", dynamic_quantize),

    contrib("QuantizeLinear", kQuantize, quantize),
    contrib("DequantizeLinear", kDequantize, dequantize),
    contrib("Gelu QuickGelu", kFloat, same_shape),
    contrib("BiasGelu FastGelu", "X:F bias?:F -> Y:F", broadcast_one_way),
    contrib("QLinearSigmoid QLinearLeakyRelu QLinearSoftmax",
            "X:T X_scale:f32 X_zero_point?:T Y_scale:f32 Y_zero_point?:T -> Y:T", same_shape),
    // Scales and zero points are scalars, so they can take part in broadcasting.
    contrib(
        "QLinearAdd QLinearMul",
        "A:T A_scale:f32 A_zero_point?:T B:T B_scale:f32 B_zero_point?:T C_scale:f32 C_zero_point?:T -> C:T",
        broadcast_inputs),
    contrib("QLinearWhere",
            "condition:bool X:T x_scale:f32 x_zero_point:T Y:T y_scale:f32 y_zero_point:T z_scale:f32 "
            "z_zero_point:T -> Z:T",
            broadcast_inputs),

    tflite(
        "COS ELU EXP FAKE_QUANT GELU HARD_SWISH LEAKY_RELU LOG LOGISTIC RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND "
        "RSQRT SIGN SIN SQUARE TANH ZEROS_LIKE",
        kAny, same_shape),
    tflite(
        "STABLEHLO_ABS STABLEHLO_CBRT STABLEHLO_COSINE STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG "
        "STABLEHLO_LOGISTIC STABLEHLO_NEGATE STABLEHLO_RSQRT STABLEHLO_TANH DENSIFY",
        kAny, same_shape),
    tflite("QUANTIZE STABLEHLO_CONVERT", "x -> y", same_shape),
    tflite("DEQUANTIZE", "x -> y:f32", same_shape),
    tflite("BUCKETIZE", "x:N -> y:i32", same_shape),
    tflite("REAL IMAG COMPLEX_ABS", "x -> y", real_part),
    tflite("BITCAST", "x -> y", bitcast),
    tflite("CAST", "x -> y", tflite_cast),
    tflite("ABS", kAny, unary<absolute>),
    tflite("NEG", kAny, unary<negate>),
    tflite("RELU", kAny, unary<relu>),
    tflite("FLOOR", kAny, unary<values::floor>),
    tflite("CEIL", kAny, unary<values::ceil>),
    tflite("SQRT", kAny, unary<square_root>),
    tflite("LOGICAL_NOT", "x:bool -> y:bool", unary<logical_not>),
    tflite("ADD", kPair, binary<add>),
    tflite("ADD_N", "inputs*:T -> y:T", binary<add>),
    tflite("SUB", kPair, binary<subtract>),
    tflite("MUL", "a:T b:T -> y", binary<multiply>),
    tflite("DIV", kPair, binary<divide>),
    tflite("FLOOR_DIV", kPair, binary<floor_divide>),
    tflite("FLOOR_MOD", kPair, binary<modulo>),
    tflite("POW", kPair, binary<power>),
    tflite("MINIMUM", kPair, binary<minimum>),
    tflite("MAXIMUM", kPair, binary<maximum>),
    tflite("ATAN2 BITWISE_XOR RIGHT_SHIFT SQUARED_DIFFERENCE STABLEHLO_ADD STABLEHLO_AND STABLEHLO_DIVIDE "
           "STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_MULTIPLY STABLEHLO_OR STABLEHLO_POWER "
           "STABLEHLO_REMAINDER STABLEHLO_SHIFT_LEFT STABLEHLO_SUBTRACT",
           kPair, broadcast_inputs),
    tflite("PRELU", "x:T alpha -> y:T", broadcast_inputs),
    tflite("STABLEHLO_CLAMP", "min:T x:T max:T -> y:T", broadcast_inputs),
    tflite("STABLEHLO_COMPARE", kComparison, broadcast_inputs),
    tflite("EQUAL", kComparison, binary<equal>),
    tflite("NOT_EQUAL", kComparison, binary<not_equal>),
    tflite("GREATER", kComparison, binary<greater>),
    tflite("GREATER_EQUAL", kComparison, binary<greater_equal>),
    tflite("LESS", kComparison, binary<less>),
    tflite("LESS_EQUAL", kComparison, binary<less_equal>),
    tflite("LOGICAL_AND", kLogic, binary<minimum>),
    tflite("LOGICAL_OR", kLogic, binary<maximum>),
    tflite("SELECT", "condition:bool a:T b:T -> y:T", select_rows),
    tflite("SELECT_V2 STABLEHLO_SELECT", "condition:bool a:T b:T -> y:T", where),
};

}  // namespace

Rules elementwise_rules() { return kRules; }

}  // namespace carina::shape
