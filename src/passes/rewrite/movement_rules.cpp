#include <algorithm>

#include "passes/indexing.h"
#include "passes/rewrite/rules.h"

namespace carina::passes::rewrite {
namespace {

using enum ir::Primitive;

Value constant_operands(const Match& node) {
  if (!std::ranges::all_of(node.inputs(), [](Value input) { return input && input.is_constant(); }))
    return {};
  const Value folded = node.with(node.inputs());
  return folded.is_constant() ? folded : Value{};
}

Value merge_reshapes(const Match& node) {
  if (node.source().is(kReshape)) return node.source().input(0);
  return node.input(0).dims() == node.output().dims() ? node.input(0) : Value{};
}

Value nothing_moves(const Match& node) {
  const Value x = node.input(0);
  if (x.count() != node.output().count()) return {};
  if (node.is(kSlice) && std::ranges::min(join({node.attributes().ints("step"), {1}})) < 0) return {};
  if (node.is(kTranspose)) {
    Ints moved = node.attributes().ints("permutation");
    std::erase_if(moved, [&](int64_t axis) { return x.dim(axis) == 1; });
    if (!std::ranges::is_sorted(moved)) return {};
  }
  return x;
}

Value merge_transposes(const Match& node) {
  const Match inner = node.source();
  if (!inner.is(kTranspose)) return {};
  return transpose(inner.input(0),
                   permuted(inner.attributes().ints("permutation"), node.attributes().ints("permutation")));
}

// What is left to transpose afterwards is smaller, and often only axes of size 1.
Value reduce_before_transpose(const Match& node) {
  const Match inner = node.sole_source();
  if (!inner.is(kTranspose) || ir::is_float(node.input(0).dtype())) return {};
  const Ints permutation = inner.attributes().ints("permutation");
  const Value x = inner.input(0);
  if (node.is(kArgMax)) {
    return transpose(argmax(x, permutation[node.attributes().integer("axis")], node.output().dtype()),
                     permutation);
  }
  const Ints axes = permuted(permutation, node.attributes().ints("axes"));
  return transpose(reduce(node.attributes().text("function"), x, axes, node.stages()), permutation);
}

Value merge_slices(const Match& node) {
  const Match inner = node.source();
  if (!inner.is(kSlice)) return {};
  Ints begin = inner.attributes().ints("begin"), step = inner.attributes().ints("step");
  const Ints outer_begin = node.attributes().ints("begin"), outer_step = node.attributes().ints("step");
  for (size_t axis = 0; axis < begin.size(); ++axis) {
    begin[axis] += outer_begin[axis] * step[axis];
    step[axis] *= outer_step[axis];
  }
  return slice(inner.input(0), begin, node.output().dims(), step);
}

// A slice that lies within one part of a concatenation, or within what was padded, reads that directly.
Value slice_of_part(const Match& node) {
  const Match whole = node.source();
  if (!whole.is(kConcat) && !whole.is(kPad)) return {};
  const Ints size = node.output().dims(), step = node.attributes().ints("step");
  Ints begin = node.attributes().ints("begin");
  const auto lies_within = [&](Value part) {
    for (int axis = 0; axis < part.rank(); ++axis) {
      const int64_t last = begin[axis] + (size[axis] - 1) * step[axis];
      if (std::min(begin[axis], last) < 0 || std::max(begin[axis], last) >= part.dim(axis)) return false;
    }
    return true;
  };
  if (whole.is(kPad)) {
    std::ranges::transform(begin, whole.attributes().ints("before"), begin.begin(), std::minus{});
    return lies_within(whole.input(0)) ? slice(whole.input(0), begin, size, step) : Value{};
  }
  const int64_t axis = whole.attributes().integer("axis");
  for (size_t i = 0; i < whole.node->inputs.size() && begin[axis] >= 0; ++i) {
    if (lies_within(whole.input(i))) return slice(whole.input(i), begin, size, step);
    begin[axis] -= whole.input(i).dim(axis);
  }
  return {};
}

// A concatenation of which only a stretch is needed is not built in full.
Value shorten_concat(const Match& node) {
  const Match whole = node.sole_source();
  if (!whole.is(kConcat)) return {};
  const int axis = static_cast<int>(whole.attributes().integer("axis"));
  const Ints step = node.attributes().ints("step");
  Ints begin = node.attributes().ints("begin"), size = node.output().dims();
  int64_t skipped = begin[axis], left = size[axis];
  if (step[axis] != 1 || left == node.input(0).dim(axis)) return {};
  Values parts;
  for (Value part : whole.inputs()) {
    begin[axis] = std::min(skipped, part.dim(axis));
    size[axis] = std::min(left, part.dim(axis) - begin[axis]);
    skipped -= begin[axis];
    left -= size[axis];
    if (size[axis] > 0) parts.push_back(slice(part, begin, size, step));
  }
  return concat(parts, axis);
}

Value merge_concats(const Match& node) {
  const int64_t axis = node.attributes().integer("axis");
  Values parts;
  for (size_t i = 0; i < node.node->inputs.size(); ++i) {
    const Match inner = node.sole_source(i);
    const bool nests = inner.is(kConcat) && inner.attributes().integer("axis") == axis;
    for (Value part : nests ? inner.inputs() : Values{node.input(i)}) parts.push_back(part);
  }
  return parts.size() > node.node->inputs.size() ? concat(parts, axis) : Value{};
}

// Neighbouring parts that were neighbours in one tensor are one slice of it.
Value join_slices(const Match& node) {
  const int axis = static_cast<int>(node.attributes().integer("axis"));
  const auto continues = [&](const Match& a, const Match& b) {
    if (!a.is(kSlice) || !b.is(kSlice) || a.input(0).id != b.input(0).id) return false;
    Ints next = a.attributes().ints("begin");
    const Ints step = a.attributes().ints("step");
    next[axis] += a.output().dim(axis) * step[axis];
    return b.attributes().ints("begin") == next && b.attributes().ints("step") == step;
  };
  Values parts;
  for (size_t i = 0, count = node.node->inputs.size(); i < count; ++i) {
    const Match first = node.source(i);
    Ints size = node.input(i).dims();
    const size_t start = i;
    while (i + 1 < count && continues(node.source(i), node.source(i + 1)))
      size[axis] += node.input(++i).dim(axis);
    parts.push_back(i == start ? node.input(i)
                               : slice(first.input(0), first.attributes().ints("begin"), size,
                                       first.attributes().ints("step")));
  }
  return parts.size() < node.node->inputs.size() ? concat(parts, axis) : Value{};
}

Value merge_pads(const Match& node) {
  const Match inner = node.source();
  if (!inner.is(kPad) || *inner.input(1).tensor().data != *node.input(1).tensor().data) return {};
  Ints before = node.attributes().ints("before");
  std::ranges::transform(before, inner.attributes().ints("before"), before.begin(), std::plus{});
  return node.with({inner.input(0), node.input(1)}, {}, {}, {{"before", before}});
}

Value gather_as_slice(const Match& node) {
  const Value x = node.input(0), index_list = node.input(1);
  if (!index_list.is_constant() || index_list.dim(0) != 1) return {};
  Ints indices = index_list.tensor().ints();
  for (int64_t& index : indices) index = std::clamp<int64_t>(index, 0, x.dim(2) - 1);
  const int64_t step = indices.size() > 1 ? indices[1] - indices[0] : 1;
  const auto is_uneven = [&](int64_t a, int64_t b) { return b - a != step; };
  if (step == 0 || std::ranges::adjacent_find(indices, is_uneven) != indices.end()) return {};
  return slice_axis(x, 2, indices[0], std::ssize(indices), step);
}

// Elementwise operands broadcast by themselves.
Value drop_broadcast(const Match& node) {
  for (size_t i = 0; i < 2; ++i) {
    const Match repeat = node.source(i);
    if (!repeat.is(kTile)) continue;
    const Ints small = repeat.input(0).dims(), large = repeat.output().dims();
    if (!std::ranges::equal(small, large, [](int64_t a, int64_t b) { return a == 1 || a == b; })) continue;
    if (broadcast_dims(small, node.input(1 - i).dims()) != node.output().dims()) continue;
    Values inputs = node.inputs();
    inputs[i] = repeat.input(0);
    return node.with(inputs);
  }
  return {};
}

Value matmul_by_constant(const Match& node) {
  const Value b = node.input(1);
  if (!b.is_constant() || b.dim(0) != 1) return {};
  return dense(node.input(0), reshape(b, {b.dim(1), b.dim(2)}), {}, node.stages());
}

}  // namespace

Rules movement_rules() {
  return {
      {{}, constant_operands},
      {{kReshape}, merge_reshapes},
      {{kTranspose, kSlice, kConcat, kPad, kTile}, nothing_moves},
      {{kTranspose}, merge_transposes},
      {{kReduce, kArgMax}, reduce_before_transpose},
      {{kSlice}, merge_slices},
      {{kSlice}, slice_of_part},
      {{kSlice}, shorten_concat},
      {{kConcat}, merge_concats},
      {{kConcat}, join_slices},
      {{kPad}, merge_pads},
      {{kGather}, gather_as_slice},
      {{kAdd, kSub, kMul, kMinimum, kMaximum, kDiv}, drop_broadcast},
      {{kMatMul}, matmul_by_constant},
  };
}

}  // namespace carina::passes::rewrite
