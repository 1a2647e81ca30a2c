#include "shape/rules/rules.h"

// Taking parts of a tensor along its axes, and putting parts together.
namespace carina::shape {
namespace {

// What is taken of one axis.
struct Range {
  Dim first, count;
  int64_t step = 1;
};

std::vector<Range> whole(const Shape& shape) {
  std::vector<Range> ranges;
  for (const Dim& dim : shape) ranges.push_back({0, dim});
  return ranges;
}

Shape counts_of(const std::vector<Range>& ranges) {
  Shape counts;
  for (const Range& range : ranges) counts.push_back(range.count);
  return counts;
}

// Gives an output, whose shape is set, these ranges of the input's elements.
void take_elements(Op& op, int output, Op::Input input, const std::vector<Range>& ranges) {
  const auto is_fixed = [](const Range& range) {
    return range.first.is_constant() && range.count.is_constant();
  };
  if (!op.can_evaluate(output) || !std::ranges::all_of(ranges, is_fixed) || !op.known_elements(input)) return;
  if (product(counts_of(ranges)) == 0) return op.set_elements(output, {});
  Ints strides = row_major_strides(to_ints(op.shape(input)));
  int64_t offset = 0;
  for (size_t axis = 0; axis < ranges.size(); ++axis) {
    offset += ranges[axis].first.value() * strides[axis];
    strides[axis] *= ranges[axis].step;
  }
  set_view(op, output, input, to_ints(counts_of(ranges)), offset, strides);
}

// Models write "to the end" as the largest integer, and no axis is that long.
constexpr int64_t kEndless = INT32_MAX;

// A position on an axis of this size, with negative ones counted from its end. It may lie outside.
Dim position(const Op& op, const Dim& index, const Dim& size) {
  if (index.is_constant() && index.value() >= kEndless) return size;
  if (index.is_constant() && index.value() <= -kEndless) return -1;
  if (op.bounds(index).low >= 0) return index;
  return index + size * is_positive(op, -index);
}

// Python's [start:end:step], except that ONNX never starts before the axis.
Range slice_axis(Op& op, const Dim& size, const Dim& start, const Dim& end, int64_t step) {
  if (step == 0) refuse("a step is 0");
  step = std::clamp(step, -kEndless, kEndless);
  const Dim from = position(op, start, size), to = position(op, end, size);
  if (step < 0) {
    const Dim first = op.min(op.max(from, is_tflite(op) ? -1 : 0), size - 1);
    return {first, ceil_div(op.max(first - op.max(to, -1), 0), -step), step};
  }
  const Dim first = op.max(from, 0);
  const Dim span =
      to == size && op.bounds(start).high < 0 ? op.min(size - from, size) : op.min(to, size) - first;
  return {first, ceil_div(op.max(span, 0), step), step};
}

void slice(Op& op) {
  const Shape& input = op.shape(0);
  const auto bounds = [&](const char* name) {
    return op.has(name) ? op.list(name) : to_shape(op.attributes().ints(name));
  };
  const Shape starts = bounds("starts"), ends = bounds("ends");
  const Shape steps = op.has("steps") ? list_of(op, "steps", starts.size()) : Shape(starts.size(), 1);
  if (op.has("axes") && !op.try_ints("axes")) return op.set(0, unknown_shape(input.size()));
  const Ints axes =
      normalize_axes(input_or_attribute(op, "axes").value_or(all_axes(std::ssize(starts))), op.rank(0));
  require_length(ends.size(), starts.size(), "ends");
  require_length(axes.size(), starts.size(), "axes");
  std::vector<Range> ranges = whole(input);
  for (size_t i = 0; i < axes.size(); ++i) {
    ranges[axes[i]] = steps[i].is_constant()
                          ? slice_axis(op, input[axes[i]], starts[i], ends[i], steps[i].value())
                          : Range{0, ir::unknown_dim()};
  }
  op.set(0, counts_of(ranges), op.type(0).layout);
  take_elements(op, 0, 0, ranges);
}

void slice_by_size(Op& op) {
  const Shape& input = op.shape(0);
  const Shape begin = list_of(op, "begin", input.size()), size = list_of(op, "size", input.size());
  std::vector<Range> ranges;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const Range& range =
        ranges.emplace_back(Range{begin[axis], size[axis] == -1 ? input[axis] - begin[axis] : size[axis]});
    op.require_at_least(range.first, 0, "a slice's start");
    op.require_at_least(range.count, 0, "a slice's size");
    op.require_at_least(input[axis], range.first + range.count, "the size of a sliced axis");
  }
  op.set(0, counts_of(ranges), op.type(0).layout);
  take_elements(op, 0, 0, ranges);
}

void strided_slice(Op& op) {
  constexpr int kMaskBits = 32;
  const Shape& input = op.shape(0);
  const Shape begin = op.list("begin"), end = list_of(op, "end", begin.size());
  const Ints steps = op.ints("strides");
  require_length(steps.size(), begin.size(), "strides");
  const int count = static_cast<int>(begin.size());
  const auto is_set = [&](const char* mask, int i) {
    return i < kMaskBits && (op.attributes().integer(mask, 0) >> i & 1) != 0;
  };

  std::vector<Range> ranges = whole(input);
  Shape result;
  int axis = 0;
  for (int i = 0; i < count; ++i) {
    if (is_set("ellipsis_mask", i)) {
      int named_after = 0;
      for (int later = i + 1; later < count; ++later) named_after += !is_set("new_axis_mask", later);
      while (axis < op.rank(0) - named_after) result.push_back(input[axis++]);
    } else if (is_set("new_axis_mask", i)) {
      result.push_back(1);
    } else if (axis == op.rank(0)) {
      refuse("it slices more axes than the input's {}", axis);
    } else if (const Dim& size = input[axis]; is_set("shrink_axis_mask", i)) {
      const Dim index = is_set("begin_mask", i) ? 0 : position(op, begin[i], size);
      op.require_at_least(index, 0, "an index");
      op.require_at_least(size, index + 1, "the size of an indexed axis");
      ranges[axis++] = {index, 1};
    } else {
      const Dim far = steps[i] > 0 ? kEndless : -kEndless;
      const Dim start = is_set("begin_mask", i) ? -far : begin[i];
      const Dim stop =
          op.attributes().integer("offset", 0) != 0 ? op.max(position(op, start, size), 0) + end[i] : end[i];
      ranges[axis] = slice_axis(op, size, start, is_set("end_mask", i) ? far : stop, steps[i]);
      result.push_back(ranges[axis++].count);
    }
  }
  op.set(0, join(result, part(input, axis)), op.type(0).layout);
  take_elements(op, 0, 0, ranges);
}

// Gives each output its length of the axis. Without `keep_axis` they are all 1, and the axis goes.
void split_into(Op& op, Op::Input input, int axis, const Shape& lengths, bool keep_axis = true) {
  if (std::ssize(lengths) != op.output_count())
    refuse("it makes {} parts, but has {} outputs", lengths.size(), op.output_count());
  std::vector<Range> ranges = whole(op.shape(input));
  Dim total = 0;
  for (const Dim& length : lengths) {
    op.require_at_least(length, 0, "a part's size");
    total = total + length;
  }
  op.same(total, op.shape(input)[axis], "the sum of the parts and the size of the axis");
  ranges[axis].count = 0;
  for (int output = 0; output < op.output_count(); ++output) {
    ranges[axis] = {ranges[axis].first + ranges[axis].count, lengths[output]};
    op.set(output, keep_axis ? counts_of(ranges) : erased(counts_of(ranges), axis), op.type(input).layout);
    if (total.is_constant()) take_elements(op, output, input, ranges);
  }
}

Shape equal_parts(Op& op, const Dim& size) {
  return Shape(op.output_count(), op.divide(size, op.output_count(), "the size of the axis"));
}

void split(Op& op) {
  const int axis = normalize_axis(op.attributes().integer("axis", 0), op.rank(0));
  const Dim size = op.shape(0)[axis];
  const Shape given = op.has("split") ? op.list("split") : to_shape(op.attributes().ints("split", Ints()));
  if (!given.empty()) return split_into(op, 0, axis, given);
  if (op.version() < 18) return split_into(op, 0, axis, equal_parts(op, size));
  op.same(op.attributes().integer("num_outputs", op.output_count()), op.output_count(),
          "num_outputs and the number of outputs");
  Shape lengths(op.output_count(), ceil_div(size, op.output_count()));
  lengths.back() = size - lengths[0] * (op.output_count() - 1);
  split_into(op, 0, axis, lengths);
}

void tflite_split(Op& op) {
  const int axis = normalize_axis(op.integer("axis"), op.rank("input"));
  const Dim size = op.shape("input")[axis];
  op.same(op.attributes().integer("num_splits", op.output_count()), op.output_count(),
          "num_splits and the number of outputs");
  Shape lengths = op.has("size_splits") ? op.list("size_splits") : equal_parts(op, size);
  if (const auto rest = std::ranges::find(lengths, Dim(-1)); rest != lengths.end()) {
    Dim left = size - 1;
    for (const Dim& length : lengths) left = left - length;
    *rest = left;
  }
  split_into(op, "input", axis, lengths);
}

void unpack(Op& op) {
  op.same(op.attributes().integer("num", op.output_count()), op.output_count(),
          "num and the number of outputs");
  split_into(op, 0, normalize_axis(op.attributes().integer("axis", 0), op.rank(0)),
             Shape(op.output_count(), 1), false);
}

// Parts with unknown values still leave the others' known, as in a shape with one size from the data.
void join_elements(Op& op, const std::vector<int>& inputs, int axis) {
  if (!op.can_evaluate(0) || op.attributes().text("fused_activation_function", "NONE") != "NONE") return;
  const auto is_static = [&](int input) { return op.type(input).is_static(); };
  const auto has_elements = [&](int input) { return op.known_elements(input) != nullptr; };
  if (!std::ranges::all_of(inputs, is_static) || std::ranges::none_of(inputs, has_elements)) return;
  const int64_t rows = product(part(*op.output(0).type.shape, 0, axis)).value();
  std::vector<Elements> joined(rows);
  for (const int input : inputs) {
    const Elements elements = op.elements(input);
    for (size_t i = 0; i < elements.size(); ++i) joined[i * rows / elements.size()].push_back(elements[i]);
  }
  Elements elements;
  for (const Elements& row : joined) elements.insert(elements.end(), row.begin(), row.end());
  op.set_elements(0, std::move(elements));
}

void concatenate(Op& op, const std::vector<int>& inputs) {
  const auto ranked = std::ranges::find_if(inputs, [&](int input) { return op.has_rank(input); });
  if (ranked == inputs.end()) op.block("the rank of every input is unknown");
  const int rank = op.rank(*ranked);
  const int axis =
      normalize_axis(op.attributes().integer("axis", op.attributes().integer("dimension", 0)), rank);
  Shape others = unknown_shape(rank - 1);
  Dim length = 0;
  for (const int input : inputs) {
    const Shape shape = op.shape(input, rank);
    others = op.same(others, erased(shape, axis), "the sizes of the other axes");
    length = length + shape[axis];
  }
  op.set(0, inserted(others, axis, length), op.type(*ranked).layout);
}

void concat(Op& op) {
  concatenate(op, op.variadic(0));
  const int rank = static_cast<int>(op.output(0).type.shape->size());
  join_elements(
      op, op.variadic(0),
      normalize_axis(op.attributes().integer("axis", op.attributes().integer("dimension", 0)), rank));
}

// Each part comes with its scale and zero point.
void quantized_concat(Op& op) {
  std::vector<int> inputs = op.variadic("inputs");
  if (inputs.size() % 3 != 0) op.malformed("its inputs do not come in threes");
  std::erase_if(inputs, [](int input) { return input % 3 != 2; });
  concatenate(op, inputs);
}

void pack(Op& op) {
  op.same(op.attributes().integer("values_count", op.input_count()), op.input_count(),
          "values_count and the number of inputs");
  Shape shape = op.shape(0);
  for (const int input : op.variadic(1))
    shape = op.same(shape, op.shape(input, op.rank(0)), "the inputs' shapes");
  const int axis = normalize_axis(op.attributes().integer("axis", 0), op.rank(0) + 1);
  op.set(0, inserted(shape, axis, op.input_count()));
  join_elements(op, op.variadic(0), axis);
}

void pad(Op& op) {
  Shape shape = op.shape(0);
  if (op.has("axes") && !op.try_ints("axes")) return op.set(0, unknown_shape(shape.size()));
  const Ints axes = op.has("axes") ? normalize_axes(op.ints("axes"), op.rank(0)) : all_axes(op.rank(0));
  const Shape pads =
      op.has("pads") ? list_of(op, "pads", 2 * axes.size()) : to_shape(op.attributes().ints("pads"));
  require_length(pads.size(), 2 * axes.size(), "pads");
  for (size_t i = 0; i < axes.size(); ++i) {
    shape[axes[i]] = shape[axes[i]] + pads[i] + pads[axes.size() + i];
    op.require_at_least(shape[axes[i]], 0, "a padded size");
  }
  op.set(0, std::move(shape), op.type(0).layout);
}

void tflite_pad(Op& op) {
  Shape shape = op.shape(0);
  const Shape pads = list_of(op, "paddings", 2 * shape.size());
  require_elements(op, "value", 1);
  const bool skips_edge = op.attributes().text("mode", "") == "REFLECT";
  for (size_t i = 0; i < pads.size(); ++i) {
    op.require_at_least(pads[i], 0, "a padding");
    if (op.node().op == "MIRROR_PAD")
      op.require_at_least(op.shape(0)[i / 2], pads[i] + skips_edge, "the size of a mirrored axis");
    shape[i / 2] = shape[i / 2] + pads[i];
  }
  op.set(0, std::move(shape), op.type(0).layout);
}

void center_crop_pad(Op& op) {
  Shape shape = op.shape(0);
  const Ints axes = normalize_axes(op.attributes().ints("axes", all_axes(op.rank(0))), op.rank(0));
  const Shape wanted = list_of(op, "shape", axes.size());
  for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = wanted[i];
  op.set(0, std::move(shape), op.type(0).layout);
}

void reverse(Op& op) {
  same_shape(op);
  const std::optional<Ints> axes = op.try_ints("axes");
  if (!axes) return;
  std::vector<Range> ranges = whole(op.shape(0));
  for (const int64_t axis : normalize_axes(*axes, op.rank(0)))
    ranges[axis] = {ranges[axis].count - 1, ranges[axis].count, -1};
  take_elements(op, 0, 0, ranges);
}

void reverse_sequence(Op& op) {
  const ir::Attributes& attributes = op.attributes();
  const Ints axes = is_tflite(op)
                        ? Ints{attributes.integer("batch_dim", 0), attributes.integer("seq_dim", 0)}
                        : Ints{attributes.integer("batch_axis", 1), attributes.integer("time_axis", 0)};
  require_elements(op, 1, op.shape(0)[normalize_axes(axes, op.rank(0))[0]]);
  same_shape(op);
}

constexpr Rule kRules[] = {
    onnx("Slice", 1, "data:T -> output:T", "axes:I ends!:I starts!:I", slice),
    onnx("Slice", 10, "data:T starts:index ends:index axes?:index steps?:index -> output:T", "", slice),
    onnx("Split", 2, "input:T -> outputs*:T", "axis:i split:I", split),
    onnx("Split", 13, "input:T split?:i64 -> outputs*:T", "axis:i num_outputs:i", split),
    onnx("Concat", 4, "inputs*:T -> concat_result:T", "axis!:i", concat),
    onnx("Pad", 2, "data:T -> output:T", "mode:s pads!:I value:f", pad),
    onnx("Pad", 11, "data:T pads:i64 constant_value?:T axes?:index -> output:T", "mode:s", pad),
    onnx("CenterCropPad", 18, "input_data:T shape:index -> output_data:T", "axes:I", center_crop_pad),
    onnx("ReverseSequence", 10, "input:T sequence_lens:i64 -> Y:T", "batch_axis:i time_axis:i",
         reverse_sequence),

    contrib("QLinearConcat", "Y_scale:f32 Y_zero_point:T inputs* -> Y:T", quantized_concat),

    tflite("SLICE", "input:T begin:index size:index -> output:T", slice_by_size),
    tflite("STRIDED_SLICE", "input:T begin:index end:index strides:index -> output:T", strided_slice),
    tflite("SPLIT", "axis:i32 input:T -> outputs*:T", tflite_split),
    tflite("SPLIT_V", "input:T size_splits:index axis:i32 -> outputs*:T", tflite_split),
    tflite("UNPACK", "input:T -> outputs*:T", unpack),
    tflite("CONCATENATION STABLEHLO_CONCATENATE", "inputs*:T -> output:T", concat),
    tflite("PACK", "inputs*:T -> output:T", pack),
    tflite("PAD PADV2 MIRROR_PAD", "input:T paddings:index value?:T -> output:T", tflite_pad),
    tflite("REVERSE_V2", "input:T axes:index -> output:T", reverse),
    tflite("REVERSE_SEQUENCE", "input:T seq_lengths:index -> output:T", reverse_sequence),
};

}  // namespace

Rules slice_rules() { return kRules; }

}  // namespace carina::shape
