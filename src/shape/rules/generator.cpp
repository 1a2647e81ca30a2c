#include <cmath>

#include "shape/rules/rules.h"
#include "shape/rules/values.h"

// Operators that make a tensor from sizes, or sizes from a tensor.
namespace carina::shape {
namespace {

void give_list(Op& op, const Shape& values) {
  op.set(0, {std::ssize(values)});
  op.set_elements(0, to_elements(values));
}

void give_scalar(Op& op, const Dim& value) {
  op.set(0, {});
  op.set_elements(0, {{value}});
}

void shape_of(Op& op) {
  if (!op.has_rank(0)) return op.set(0, unknown_shape(1));
  const auto limit = [&](const char* name, int64_t fallback) {
    return static_cast<int>(
        std::clamp<int64_t>(op.attributes().integer(name, fallback), -op.rank(0), op.rank(0)));
  };
  give_list(op, part(op.shape(0), limit("start", 0), limit("end", op.rank(0))));
}

void tflite_shape_of(Op& op) {
  const DType declared = op.declared(0).dtype;
  declared == DType::kUnknown ? set_dtype_from(op, 0, "out_type", DType::kInt32) : op.set_dtype(0, declared);
  if (!is_integer(op.output(0).type.dtype)) refuse("its result must be an integer");
  shape_of(op);
}

void size_of_tensor(Op& op) { give_scalar(op, op.has_rank(0) ? product(op.shape(0)) : ir::unknown_dim()); }
void rank_of_tensor(Op& op) { give_scalar(op, op.has_rank(0) ? Dim(op.rank(0)) : ir::unknown_dim()); }
void broadcast_args(Op& op) { give_list(op, op.broadcast(sizes(op, 0), sizes(op, 1))); }

void fill_with(Op& op, const std::shared_ptr<const Elements>& value) {
  op.set(0, sizes(op, 0));
  if (!op.can_evaluate(0) || !value || value->size() != 1) return;
  op.set_elements(0, Elements(product(*op.output(0).type.shape).value(), value->front()));
}

void constant_of_shape(Op& op) {
  static const ir::Tensor zero = ir::Tensor::of_floats(DType::kFloat32, {}, {0});
  const ir::Tensor& value = op.attributes().has("value") ? op.attributes().tensor("value") : zero;
  if (!value.is_constant() || value.element_count() != 1) refuse("attribute \"value\" must have one element");
  op.set_dtype(0, value.dtype());
  fill_with(op, Fact{.constant = &value}.read_elements());
}

void fill(Op& op) {
  require_elements(op, "value", 1);
  fill_with(op, op.known_elements("value"));
}

// The frontend makes constant tensors of these; a graph from the builder or from text may have the node.
void constant(Op& op) {
  const ir::Tensor& value = op.attributes().tensor("value");
  op.output(0).type = value.type;
  if (!value.is_constant() || !op.can_evaluate(0)) return;
  if (const auto elements = Fact{.constant = &value}.read_elements()) op.set_elements(0, *elements);
}

Dim count_steps(Op& op, const Element& start, const Element& limit, const Element& delta) {
  if (delta.is_number() && delta.number() == 0) refuse("its step is 0");
  if (start.real && limit.real && delta.real) {
    const double count = std::ceil((*limit.real - *start.real) / *delta.real);
    if (!(count < 0x1p62)) refuse("it has no end");
    return static_cast<int64_t>(std::max(count, 0.0));
  }
  const Element span = values::subtract(op, limit, start);
  const Dim distance = span.numerator * delta.denominator, step = span.denominator * delta.numerator;
  return op.max(op.bounds(step).low > 0 ? ceil_div(distance, step) : -floor_div(-distance, step), 0);
}

void range(Op& op) {
  Elements operands;
  for (const int input : {0, 1, 2}) {
    require_elements(op, input, 1);
    operands.push_back(op.type(input).is_static() ? op.elements(input).front() : Element{});
  }
  const Dim count = count_steps(op, operands[0], operands[1], operands[2]);
  op.set(0, {count});
  if (!op.can_evaluate(0) || is_float(op.dtype(0))) return;
  Shape values;
  for (int64_t i = 0; i < count.value(); ++i) values.push_back(operands[0].whole() + i * operands[2].whole());
  op.set_elements(0, to_elements(values));
}

void like_input(Op& op) {
  set_dtype_from(op, 0, "dtype", op.dtype(0));
  op.output(0).from_data = true;
  same_shape(op);
}

void eye_like(Op& op) {
  set_dtype_from(op, 0, "dtype", op.dtype(0));
  op.set(0, op.shape(0, 2));
}

void random(Op& op) {
  op.output(0).from_data = true;
  if (is_tflite(op)) return op.set(0, sizes(op, 0));
  set_dtype_from(op, 0, "dtype", DType::kFloat32);
  op.set(0, to_shape(op.attributes().ints("shape")));
}

void multinomial(Op& op) {
  op.output(0).from_data = true;
  if (!is_tflite(op)) set_dtype_from(op, 0, "dtype", DType::kInt32);
  op.set(0, {op.shape(0, 2)[0], is_tflite(op) ? op.scalar(1) : op.attributes().integer("sample_size", 1)});
}

void window_function(Op& op) {
  set_dtype_from(op, 0, "output_datatype", DType::kFloat32);
  op.set(0, {op.scalar(0)});
}

void mel_weights(Op& op) {
  set_dtype_from(op, 0, "output_datatype", DType::kFloat32);
  op.set(0, {floor_div(op.scalar("dft_length"), 2) + 1, op.scalar("num_mel_bins")});
}

constexpr Rule kRules[] = {
    onnx("Shape", 1, "data -> shape:i64", "end:i start:i", shape_of),
    onnx("Size", 1, "data -> size:i64", "", size_of_tensor),
    onnx("Constant", 1, "-> output", "value!:t", constant),
    onnx("ConstantOfShape", 9, "input:i64 -> output", "value:t", constant_of_shape),
    onnx("Range", 11, "start:N limit:N delta:N -> output:N", "", range),
    onnx("EyeLike", 9, "input -> output", "dtype:i k:i", eye_like),
    onnx("Bernoulli", 15, "input:F -> output", "dtype:i seed:f", like_input),
    onnx("RandomNormalLike", 1, "input -> output", "dtype:i mean:f scale:f seed:f", like_input),
    onnx("RandomUniformLike", 1, "input -> output", "dtype:i high:f low:f seed:f", like_input),
    onnx("RandomNormal", 1, "-> output", "dtype:i mean:f scale:f seed:f shape!:I", random),
    onnx("RandomUniform", 1, "-> output", "dtype:i high:f low:f seed:f shape!:I", random),
    onnx("Multinomial", 7, "input:F -> output", "dtype:i sample_size:i seed:f", multinomial),
    onnx("BlackmanWindow HammingWindow HannWindow", 17, "size:index -> output",
         "output_datatype:i periodic:i", window_function),
    onnx("MelWeightMatrix", 17,
         "num_mel_bins:index dft_length:index sample_rate:index lower_edge_hertz:F upper_edge_hertz:F -> "
         "output",
         "output_datatype:i", mel_weights),

    tflite("SHAPE", "input -> output", tflite_shape_of),
    tflite("RANK", "input -> output:i32", rank_of_tensor),
    tflite("BROADCAST_ARGS", "a:Z b:Z -> output:Z", broadcast_args),
    tflite("FILL", "dims:Z value:T -> output:T", fill),
    tflite("RANGE", "start:N limit:N delta:N -> output:N", range),
    tflite("RANDOM_STANDARD_NORMAL RANDOM_UNIFORM", "shape:index -> output:f32", random),
    tflite("MULTINOMIAL", "logits:F num_samples:i32 -> output", multinomial),
};

}  // namespace

Rules generator_rules() { return kRules; }

}  // namespace carina::shape
