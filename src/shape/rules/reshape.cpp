#include "ir/limits.h"
#include "shape/rules/rules.h"

namespace carina::shape {
namespace {

using ir::Condition;
using ir::Layout;

// Removes the symbolic sizes that both lists have, so that their products stay small.
void cancel_common(Shape& a, Shape& b) {
  std::erase_if(a, [&](const Dim& dim) {
    const auto found = dim.is_constant() || is_unknown(dim) ? b.end() : std::ranges::find(b, dim);
    return found != b.end() && (b.erase(found), true);
  });
}

// One size of `target` may be -1, and stands for what the others leave.
void reshape_to(Op& op, Shape target) {
  if (target.size() > ir::kMaxRank)
    refuse("the new shape has rank {}, and the limit is {}", target.size(), ir::kMaxRank);
  if (std::ranges::count(target, Dim(-1)) > 1) refuse("the new shape has more than one -1");
  const auto hole = std::ranges::find(target, Dim(-1));
  Shape from = op.type(0).shape.value_or(unknown_shape(1));
  Shape to = hole == target.end() ? target : erased(target, hole - target.begin());
  for (const Dim& dim : to) op.require_at_least(dim, 0, "a size of the new shape");
  cancel_common(from, to);
  if (hole != target.end()) {
    *hole = op.divide(product(from), product(to), "the number of elements");
  } else {
    op.same(product(from), product(to), "the numbers of elements before and after");
  }
  op.set(0, std::move(target));
  pass_elements(op);
}

void reshape(Op& op) {
  Shape target = op.list("shape");
  const bool zero_copies = op.attributes().integer("allowzero", 0) == 0;
  for (size_t axis = 0; zero_copies && axis < target.size(); ++axis) {
    const bool has_axis = op.has_rank(0) && axis < op.shape(0).size();
    if (target[axis] == 0) {
      if (op.has_rank(0) && !has_axis) refuse("the new shape copies axis {}, which the input lacks", axis);
      target[axis] = has_axis ? op.shape(0)[axis] : ir::unknown_dim();
    } else if (!target[axis].is_constant() && !(has_axis && target[axis] == op.shape(0)[axis])) {
      op.require_at_least(target[axis], 1, "a size of the new shape");
    }
  }
  reshape_to(op, std::move(target));
}

// As in TFLite's interpreters: an int32 vector gives the shape, or else the options do.
void tflite_reshape(Op& op) {
  if (op.has(1) && op.dtype(1) == DType::kInt32 && op.rank(1) == 1) return reshape_to(op, op.list(1));
  const Ints dims = op.attributes().ints("new_shape", Ints());
  // TFLite Micro reads neither, so a model made for it may have only the result's own shape.
  if (dims.empty() && op.declared(0).is_static()) return reshape_to(op, *op.declared(0).shape);
  reshape_to(op, dims == Ints{0} ? Shape() : to_shape(dims));
}

void flatten(Op& op) {
  if (!op.has_rank(0)) return op.set(0, unknown_shape(2));
  const int64_t given = op.attributes().integer("axis", 1);
  const int axis = given == op.rank(0) ? op.rank(0) : normalize_axis(given, op.rank(0));
  op.set(0, {product(part(op.shape(0), 0, axis)), product(part(op.shape(0), axis))});
  pass_elements(op);
}

void squeeze(Op& op) {
  const Shape& input = op.shape(0);
  const Ints given = input_or_attribute(op, is_tflite(op) ? "squeeze_dims" : "axes").value_or(Ints());
  std::vector<bool> listed(input.size());
  for (const int64_t axis : given) listed[normalize_axis(axis, op.rank(0))] = true;
  Shape result;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (listed[axis]) {
      op.same(input[axis], 1, "the size of a squeezed axis and 1");
      continue;
    }
    const std::optional<bool> goes = given.empty() ? op.decide(Condition::equal(input[axis], 1)) : false;
    if (!goes || (given.empty() && is_unknown(input[axis])))
      op.block(fmt::format("its rank depends on whether {} is 1", input[axis].str()));
    if (!*goes) result.push_back(input[axis]);
  }
  op.set(0, std::move(result));
  pass_elements(op);
}

void unsqueeze(Op& op) {
  Shape shape = op.shape(0);
  if (op.has("axes") && !op.try_ints("axes"))
    return op.set(0, unknown_shape(shape.size() + op.list("axes").size()));
  Ints axes = *input_or_attribute(op, "axes");
  if (axes.size() > ir::kMaxRank)
    refuse("it adds {} axes, and the limit on rank is {}", axes.size(), ir::kMaxRank);
  axes = normalize_axes(axes, std::ssize(shape) + std::ssize(axes));
  std::ranges::sort(axes);
  for (const int64_t axis : axes) shape = inserted(std::move(shape), axis, 1);
  op.set(0, std::move(shape));
  pass_elements(op);
}

Layout layout_after(Layout layout, const Ints& permutation) {
  if (layout != Layout::kNHWC && permutation == Ints{0, 2, 3, 1})
    return layout == Layout::kNCHW ? Layout::kNHWC : Layout::kAny;
  if (layout == Layout::kNHWC && permutation == Ints{0, 3, 1, 2}) return Layout::kNCHW;
  return std::ranges::is_sorted(permutation) ? layout : Layout::kAny;
}

void transpose(Op& op) {
  if (op.has("perm") && !op.try_ints("perm")) return op.set(0, unknown_shape(op.rank(0)));
  std::optional<Ints> given =
      input_or_attribute(op, op.attributes().has("permutation") ? "permutation" : "perm");
  if (!given) std::ranges::reverse(given.emplace(all_axes(op.rank(0))));
  if (op.has_rank(0)) require_length(given->size(), op.rank(0), "the permutation");
  const Ints permutation = normalize_axes(*given, std::ssize(*given));
  const Shape input = op.shape(0, static_cast<int>(permutation.size()));
  Shape result;
  for (const int64_t axis : permutation) result.push_back(input[axis]);
  op.set(0, result, layout_after(op.type(0).layout, permutation));
  if (!op.can_evaluate(0) || !op.known_elements(0)) return;
  Ints strides;
  for (const int64_t axis : permutation) strides.push_back(row_major_strides(to_ints(input))[axis]);
  set_view(op, 0, 0, to_ints(result), 0, strides);
}

void stretch_to(Op& op, const Shape& shape) {
  op.set(0, shape);
  if (!op.can_evaluate(0)) return;
  if (const auto elements = op.known_elements(0))
    op.set_elements(0, broadcast_elements(*elements, op.shape(0), shape));
}

void expand(Op& op) { stretch_to(op, op.broadcast(op.shape(0), sizes(op, "shape"))); }

void broadcast_to(Op& op) {
  const Shape shape = sizes(op, "shape");
  require_broadcasts_to(op, 0, shape);
  stretch_to(op, shape);
}

void tile(Op& op) {
  const Shape repeats = op.has_rank(0) ? list_of(op, 1, op.rank(0)) : op.list(1);
  const Shape input = op.shape(0, static_cast<int>(repeats.size()));
  Shape result, interleaved, stretched;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    op.require_at_least(repeats[axis], 0, "a repeat count");
    result.push_back(input[axis] * repeats[axis]);
    interleaved = join(interleaved, {1, input[axis]});
    stretched = join(stretched, {repeats[axis], input[axis]});
  }
  op.set(0, result, op.type(0).layout);
  if (!op.can_evaluate(0) || product(result) == 0) return;
  if (const auto elements = op.known_elements(0))
    op.set_elements(0, broadcast_elements(*elements, interleaved, stretched));
}

// Moves square blocks of pixels into the channels, or back.
template <bool kToDepth>
void move_blocks(Op& op) {
  const Dim block = positive_attribute(op, is_tflite(op) ? "block_size" : "blocksize");
  const int channel_axis = is_tflite(op) ? 3 : 1;
  Shape shape = op.shape(0, 4);
  for (int axis = 1; axis < 4; ++axis) {
    const Dim factor = axis == channel_axis ? block * block : block;
    const bool grows = (axis == channel_axis) == kToDepth;
    shape[axis] = grows ? shape[axis] * factor
                        : op.divide(shape[axis], factor, fmt::format("the size of axis {}", axis));
  }
  op.set(0, std::move(shape), is_tflite(op) ? Layout::kNHWC : Layout::kNCHW);
}

template <bool kToBatch>
void move_to_batch(Op& op) {
  const Shape blocks = op.list("block_shape"), edges = list_of(op, 2, 2 * blocks.size());
  Shape shape = op.shape_at_least(0, static_cast<int>(blocks.size()) + 1);
  for (size_t i = 0; i < blocks.size(); ++i) {
    op.require_at_least(blocks[i], 1, "a block's size");
    op.require_at_least(op.min(edges[2 * i], edges[2 * i + 1]), 0, "a padding or crop");
    const Dim edge = edges[2 * i] + edges[2 * i + 1];
    Dim& size = shape[i + 1];
    size = kToBatch ? op.divide(size + edge, blocks[i], "a padded size") : size * blocks[i] - edge;
  }
  shape[0] = kToBatch ? shape[0] * product(blocks) : op.divide(shape[0], product(blocks), "the batch size");
  op.set(0, std::move(shape), op.type(0).layout);
}

constexpr Rule kRules[] = {
    onnx("Reshape", 5, "data:T shape:i64 -> reshaped:T", "allowzero:i", reshape),
    onnx("Flatten", 1, "input:T -> output:T", "axis:i", flatten),
    onnx("Squeeze", 1, "data:T -> squeezed:T", "axes:I", squeeze),
    onnx("Squeeze", 13, "data:T axes?:i64 -> squeezed:T", "", squeeze),
    onnx("Unsqueeze", 1, "data:T -> expanded:T", "axes!:I", unsqueeze),
    onnx("Unsqueeze", 13, "data:T axes:i64 -> expanded:T", "", unsqueeze),
    onnx("Transpose", 1, "data:T -> transposed:T", "perm:I", transpose),
    onnx("Expand", 8, "input:T shape:i64 -> output:T", "", expand),
    onnx("Tile", 6, "input:T repeats:i64 -> output:T", "", tile),
    onnx("SpaceToDepth", 1, "input:T -> output:T", "blocksize!:i", move_blocks<true>),
    onnx("DepthToSpace", 1, "input:T -> output:T", "blocksize!:i mode:s", move_blocks<false>),

    tflite("RESHAPE", "input:T shape? -> output:T", tflite_reshape),
    tflite("SQUEEZE", "input:T -> output:T", squeeze),
    tflite("EXPAND_DIMS", "input:T axes:index -> output:T", unsqueeze),
    tflite("TRANSPOSE", "input:T perm:index -> output:T", transpose),
    tflite("STABLEHLO_TRANSPOSE", "input:T -> output:T", transpose),
    tflite("BROADCAST_TO", "input:T shape:index -> output:T", broadcast_to),
    tflite("TILE", "input:T multiples:index -> output:T", tile),
    tflite("SPACE_TO_DEPTH", "input:T -> output:T", move_blocks<true>),
    tflite("DEPTH_TO_SPACE", "input:T -> output:T", move_blocks<false>),
    tflite("SPACE_TO_BATCH_ND", "input:T block_shape:i32 paddings:i32 -> output:T", move_to_batch<true>),
    tflite("BATCH_TO_SPACE_ND", "input:T block_shape:i32 crops:i32 -> output:T", move_to_batch<false>),
};

}  // namespace

Rules reshape_rules() { return kRules; }

}  // namespace carina::shape
