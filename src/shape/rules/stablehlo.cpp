#include "shape/rules/rules.h"
#include "shape/rules/window.h"

// The StableHLO operators among TFLite's builtins that have no ONNX or TFLite twin.
namespace carina::shape {
namespace {

Shape per_axis_list(Op& op, const char* attribute, size_t count, int64_t fallback) {
  return to_shape(per_axis(op, attribute, count, fallback, INT32_MIN));
}

Ints axes_of(Op& op, const char* attribute, int64_t rank) {
  return normalize_axes(op.attributes().ints(attribute, Ints()), rank);
}

Shape pick(const Shape& shape, const Ints& axes) {
  Shape picked;
  for (const int64_t axis : axes) picked.push_back(shape[axis]);
  return picked;
}

Shape without(const Shape& shape, const Ints& axes, const Ints& more_axes = {}) {
  Ints kept = all_axes(std::ssize(shape));
  std::erase_if(kept, [&](int64_t axis) {
    return std::ranges::count(axes, axis) + std::ranges::count(more_axes, axis) > 0;
  });
  return pick(shape, kept);
}

// The size with `dilation - 1` holes between neighbours.
Dim dilated(const Dim& size, const Dim& dilation) { return (size - 1) * dilation + 1; }

void give_all(Op& op, const Shape& shape) {
  for (int output = 0; output < op.output_count(); ++output) {
    op.set_dtype(output, op.dtype(output));
    op.set(output, shape);
  }
}

const Shape& declared_shape(Op& op) {
  if (!op.declared(0).shape) op.block("only the model can give its result's shape, and it does not");
  return *op.declared(0).shape;
}

void reshape(Op& op) {
  require_elements(op, 0, product(declared_shape(op)));
  op.set(0, declared_shape(op));
}

void broadcast_in_dim(Op& op) {
  const Shape& result = declared_shape(op);
  require_broadcasts_to(op, 0, pick(result, axes_of(op, "broadcast_dimensions", std::ssize(result))));
  op.set(0, result);
}

void slice(Op& op) {
  Shape shape = op.shape(0);
  const Shape starts = per_axis_list(op, "start_indices", shape.size(), 0),
              limits = per_axis_list(op, "limit_indices", shape.size(), 0);
  const Ints strides = per_axis(op, "strides", shape.size(), 1, 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    op.require_at_least(shape[axis], limits[axis], "the size of a sliced axis");
    shape[axis] = ceil_div(limits[axis] - starts[axis], strides[axis]);
  }
  op.set(0, std::move(shape));
}

void dynamic_slice(Op& op) { op.set(0, per_axis_list(op, "slice_sizes", op.rank(0), 0)); }

void pad(Op& op) {
  Shape shape = op.shape(0);
  const Shape low = per_axis_list(op, "edge_padding_low", shape.size(), 0),
              high = per_axis_list(op, "edge_padding_high", shape.size(), 0);
  const Shape interior = per_axis_list(op, "interior_padding", shape.size(), 0);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] = low[axis] + dilated(shape[axis], interior[axis] + 1) + high[axis];
  op.set(0, std::move(shape));
}

void dilate(Op& op) {
  Shape shape = op.shape(0);
  const Shape dilations = list_of(op, "dilations", shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = dilated(shape[axis], dilations[axis]);
  op.set(0, std::move(shape));
}

Shape slide(Op& op, Shape input, const Shape& window, const char* input_dilations,
            const char* window_dilations) {
  const size_t count = input.size();
  const Shape strides = per_axis_list(op, "window_strides", count, 1),
              padding = per_axis_list(op, "padding", 2 * count, 0);
  const Shape base = per_axis_list(op, input_dilations, count, 1),
              dilations = per_axis_list(op, window_dilations, count, 1);
  require_length(window.size(), count, "the window");
  for (size_t i = 0; i < count; ++i) {
    input[i] = count_windows(op, dilated(input[i], base[i]),
                             {window[i], strides[i], dilations[i], padding[2 * i], padding[2 * i + 1]});
  }
  return input;
}

void reduce_window(Op& op) {
  give_all(op, slide(op, op.shape(0), per_axis_list(op, "window_dimensions", op.rank(0), 1), "base_dilations",
                     "window_dilations"));
}

// The older form, whose window is in its operands.
void reduce_window_by_operands(Op& op) {
  Shape shape = op.shape(0);
  const Shape sizes = list_of(op, 2, shape.size()), strides = list_of(op, 3, shape.size()),
              dilations = list_of(op, 4, shape.size());
  for (size_t i = 0; i < shape.size(); ++i)
    shape[i] = count_windows(op, shape[i], {sizes[i], strides[i], dilations[i]});
  op.set(0, std::move(shape));
}

void convolution(Op& op) {
  const Shape &input = op.shape(0), kernel = op.shape(1, op.rank(0));
  const auto axis = [&](const char* name) {
    return normalize_axis(op.attributes().integer(name, 0), op.rank(0));
  };
  op.same(input[axis("input_feature_dimension")],
          kernel[axis("kernel_input_feature_dimension")] * positive_attribute(op, "feature_group_count", 1),
          "the features of input and kernel");
  const Shape sizes = slide(op, pick(input, axes_of(op, "input_spatial_dimensions", op.rank(0))),
                            pick(kernel, axes_of(op, "kernel_spatial_dimensions", op.rank(0))),
                            "lhs_dilation", "rhs_dilation");
  const Ints spatial_axes = axes_of(op, "output_spatial_dimensions", op.rank(0));
  require_length(spatial_axes.size(), sizes.size(), "output_spatial_dimensions");
  Shape result = unknown_shape(input.size());
  for (size_t i = 0; i < sizes.size(); ++i) result[spatial_axes[i]] = sizes[i];
  result[axis("output_batch_dimension")] = op.divide(
      input[axis("input_batch_dimension")], positive_attribute(op, "batch_group_count", 1), "the batch size");
  result[axis("output_feature_dimension")] = kernel[axis("kernel_output_feature_dimension")];
  op.set(0, std::move(result));
}

void dot_general(Op& op) {
  const Shape &a = op.shape(0), &b = op.shape(1);
  const Ints a_batch = axes_of(op, "lhs_batching_dimensions", op.rank(0)),
             a_inner = axes_of(op, "lhs_contracting_dimensions", op.rank(0));
  const Ints b_batch = axes_of(op, "rhs_batching_dimensions", op.rank(1)),
             b_inner = axes_of(op, "rhs_contracting_dimensions", op.rank(1));
  op.same(pick(a, a_inner), pick(b, b_inner), "inner dimensions");
  const Shape batch = op.same(pick(a, a_batch), pick(b, b_batch), "batch dimensions");
  op.set(0, join(join(batch, without(a, a_batch, a_inner)), without(b, b_batch, b_inner)));
}

void reduce(Op& op) { give_all(op, without(op.shape(0), axes_of(op, "dimensions", op.rank(0)))); }
void like_first_input(Op& op) { give_all(op, op.shape(0)); }

void gather(Op& op) {
  const Shape slice = without(per_axis_list(op, "slice_sizes", op.rank(0), 0),
                              axes_of(op, "collapsed_slice_dims", op.rank(0)));
  Shape result = without(op.shape(1), {op.attributes().integer("index_vector_dim", 0)});
  const Ints offset_axes = axes_of(op, "offset_dims", std::ssize(result) + std::ssize(slice));
  require_length(offset_axes.size(), slice.size(), "offset_dims");
  if (!std::ranges::is_sorted(offset_axes)) refuse("offset_dims is not in order");
  for (size_t i = 0; i < slice.size(); ++i) result = inserted(std::move(result), offset_axes[i], slice[i]);
  op.set(0, std::move(result));
}

constexpr Rule kRules[] = {
    tflite("STABLEHLO_RESHAPE", "operand:T -> result:T", reshape),
    tflite("STABLEHLO_BROADCAST_IN_DIM", "operand:T -> result:T", broadcast_in_dim),
    tflite("STABLEHLO_SLICE", "operand:T -> result:T", slice),
    tflite("STABLEHLO_DYNAMIC_SLICE", "operand:T start_indices?*:Z -> result:T", dynamic_slice),
    tflite("STABLEHLO_PAD", "operand:T value:T -> result:T", pad),
    tflite("DILATE", "input:T dilations:i32 value:T -> output:T", dilate),
    tflite("STABLEHLO_REDUCE_WINDOW", "operands* -> results*", reduce_window),
    tflite("REDUCE_WINDOW", "input:T initial:T window_shape:i64 strides:i64 dilations:i64 -> output:T",
           reduce_window_by_operands),
    tflite("STABLEHLO_CONVOLUTION", "lhs rhs -> result", convolution),
    tflite("STABLEHLO_DOT_GENERAL", "lhs rhs -> result", dot_general),
    tflite("STABLEHLO_REDUCE", "operands* -> results*", reduce),
    tflite("STABLEHLO_SCATTER STABLEHLO_SORT", "operands* -> results*", like_first_input),
    tflite("STABLEHLO_GATHER", "operand:T start_indices:Z -> result:T", gather),
};

}  // namespace

Rules stablehlo_rules() { return kRules; }

}  // namespace carina::shape
