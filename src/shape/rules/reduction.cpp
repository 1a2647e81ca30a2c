#include "shape/rules/rules.h"
#include "shape/rules/values.h"

namespace carina::shape {
namespace {

Shape reduced(const Shape& input, const Ints& axes, bool keep_axes) {
  std::vector<bool> goes(input.size());
  for (const int64_t axis : axes) goes[normalize_axis(axis, std::ssize(input))] = true;
  Shape result;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (!goes[axis] || keep_axes) result.push_back(goes[axis] ? 1 : input[axis]);
  }
  return result;
}

bool keeps_axes(const Op& op) {
  return is_tflite(op) ? op.attributes().integer("keep_dims", 0) : op.attributes().integer("keepdims", 1);
}

void reduce(Op& op) {
  if (op.has("axes") && !op.try_ints("axes")) {
    const int64_t removed = keeps_axes(op) ? 0 : std::ssize(op.list("axes"));
    return op.set(0, unknown_shape(std::max<int64_t>(op.rank(0) - removed, 0)));
  }
  Ints axes = input_or_attribute(op, "axes").value_or(Ints());
  if (axes.empty() && !is_tflite(op) && op.attributes().integer("noop_with_empty_axes", 0) == 0) {
    if (!keeps_axes(op)) return op.set(0, {});
    axes = all_axes(op.rank(0));
  }
  // TFLite reduces a scalar to itself, whatever the axes.
  if (is_tflite(op) && op.rank(0) == 0) return op.set(0, {});
  op.set(0, reduced(op.shape(0), axes, keeps_axes(op)), op.type(0).layout);
}

// Shape arithmetic reduces a whole list to one integer.
template <values::Binary kCombine>
void reduce_values(Op& op) {
  reduce(op);
  if (!op.can_evaluate(0) || product(*op.output(0).type.shape) != 1 || is_float(op.dtype(0))) return;
  const auto elements = op.known_elements(0);
  if (!elements || elements->empty()) return;
  op.set_elements(0, {values::unless_undefined([&] {
                    Element result = elements->front();
                    for (size_t i = 1; i < elements->size(); ++i)
                      result = kCombine(op, result, (*elements)[i]);
                    return values::stored_as(result, op.dtype(0));
                  })});
}

void arg_reduce(Op& op) {
  op.set(0, reduced(op.shape(0), {op.attributes().integer("axis", 0)}, keeps_axes(op)));
}

void tflite_arg_reduce(Op& op) {
  const DType declared = op.declared(0).dtype;
  declared == DType::kUnknown ? set_dtype_from(op, 0, "output_type", DType::kInt64)
                              : op.set_dtype(0, declared);
  if (!is_integer(op.output(0).type.dtype)) refuse("its result must be an integer");
  op.set(0, reduced(op.shape(0), {op.integer("axis")}, false));
}

void top_k(Op& op) {
  if (is_tflite(op) && op.declared(1).dtype == DType::kUnknown) op.set_dtype(1, DType::kInt32);
  Shape shape = op.shape(0);
  Dim& size = shape[normalize_axis(op.attributes().integer("axis", -1), op.rank(0))];
  Dim k = op.has("K") ? op.scalar("K") : op.attributes().integer("k");
  if (is_unknown(k) && op.depends_on_data()) k = op.data_dependent();  // one symbol for both outputs
  op.require_at_least(k, 0, "k");
  op.require_at_least(std::exchange(size, k), k, "the size of the axis");
  op.set(0, shape);
  op.set(1, shape);
}

void cumulative(Op& op) {
  same_shape(op);
  if (const Dim axis = op.scalar("axis"); axis.is_constant()) normalize_axis(axis.value(), op.rank(0));
}

void loss(Op& op) {
  const std::string reduction = op.attributes().text("reduction", "mean");
  if (reduction != "none") op.set(0, {});
  const Shape& scores = op.shape_at_least(0, 2);
  const Shape labels =
      op.same(erased(scores, 1), op.shape(1, op.rank(0) - 1), "the shapes of scores and labels");
  require_elements(op, 2, scores[1]);
  if (reduction == "none") op.set(0, labels);
  op.set(1, scores);
}

void determinant(Op& op) {
  const Shape& shape = op.shape_at_least(0, 2);
  op.same(shape.back(), shape[shape.size() - 2], "the sides of a square matrix");
  op.set(0, part(shape, 0, -2));
}

constexpr std::string_view kByAttribute = "data:T -> reduced:T", kAxes = "axes:I keepdims:i";
constexpr std::string_view kByInput = "data:T axes?:i64 -> reduced:T",
                           kNoop = "keepdims:i noop_with_empty_axes:i";
constexpr std::string_view kOthers =
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean ReduceSumSquare";
constexpr std::string_view kTflite = "input:T axes:index -> output:T";

constexpr Rule kRules[] = {
    onnx(kOthers, 1, kByAttribute, kAxes, reduce),
    onnx(kOthers, 18, kByInput, kNoop, reduce),
    onnx("ReduceSum", 1, kByAttribute, kAxes, reduce_values<values::add>),
    onnx("ReduceSum", 13, kByInput, kNoop, reduce_values<values::add>),
    onnx("ReduceProd", 1, kByAttribute, kAxes, reduce_values<values::multiply>),
    onnx("ReduceProd", 18, kByInput, kNoop, reduce_values<values::multiply>),
    onnx("ReduceMin", 1, kByAttribute, kAxes, reduce_values<values::minimum>),
    onnx("ReduceMin", 18, kByInput, kNoop, reduce_values<values::minimum>),
    onnx("ReduceMax", 1, kByAttribute, kAxes, reduce_values<values::maximum>),
    onnx("ReduceMax", 18, kByInput, kNoop, reduce_values<values::maximum>),
    onnx("ArgMax ArgMin", 1, "data:N -> reduced:i64", "axis:i keepdims:i select_last_index:i", arg_reduce),
    onnx("TopK", 1, "X:N -> Values:N Indices:i64", "axis:i k!:i", top_k),
    onnx("TopK", 10, "X:N K:i64 -> Values:N Indices:i64", "axis:i largest:i sorted:i", top_k),
    onnx("CumSum", 11, "x:N axis:index -> y:N", "exclusive:i reverse:i", cumulative),
    onnx("NegativeLogLikelihoodLoss", 12, "input:F target:index weight?:F -> loss:F",
         "ignore_index:i reduction:s", loss),
    onnx("SoftmaxCrossEntropyLoss", 12, "scores:F labels:index weights?:F -> output:F log_prob?:F",
         "ignore_index:i reduction:s", loss),
    onnx("Det", 11, "X:F -> Y:F", "", determinant),

    tflite("MEAN", kTflite, reduce),
    tflite("SUM", kTflite, reduce_values<values::add>),
    tflite("REDUCE_PROD", kTflite, reduce_values<values::multiply>),
    tflite("REDUCE_MIN REDUCE_ALL", kTflite, reduce_values<values::minimum>),
    tflite("REDUCE_MAX REDUCE_ANY", kTflite, reduce_values<values::maximum>),
    tflite("ARG_MAX ARG_MIN", "input axis:index -> output", tflite_arg_reduce),
    tflite("TOPK_V2", "input:N K:Z -> values:N indices", top_k),
    tflite("CUMSUM", "input:N axis:index -> output:N", cumulative),
};

}  // namespace

Rules reduction_rules() { return kRules; }

}  // namespace carina::shape
