// Four custom operators. Link this file into a program, or build it as a library and pass that to --plugin.
#include "driver/custom_kernel.h"

using namespace carina;

// Softmax: the result copies the input's description. It expands to primitives.

CARINA_OPERATOR(Softmax, "com.example", "logits:F -> probabilities:F", "axis:i");

CARINA_VERIFIER(Softmax, op) {
  shape::normalize_axis(op.attributes().integer("axis", -1), op.rank("logits"));
}

CARINA_SHAPE_RULE(Softmax, op) { op.output(0).type = op.type("logits"); }

CARINA_EXPANSION(Softmax, op) { return passes::softmax(op.input(0), op.attributes.integer("axis", -1)); }

// NotEqual: the operands broadcast, and the result is bool.

CARINA_OPERATOR(NotEqual, "com.example", "x1:T x2:T -> y:bool", "");

CARINA_SHAPE_RULE(NotEqual, op) { op.set(0, op.broadcast(op.shape("x1"), op.shape("x2"))); }

CARINA_EXPANSION(NotEqual, op) { return passes::logical_not(passes::equal(op.input(0), op.input(1))); }

// Pow: its verifier insists on equal types. It has a Halide kernel.

CARINA_OPERATOR(Pow, "com.example", "x1:f32 x2 -> y:f32", "");

CARINA_VERIFIER(Pow, op) {
  const ir::DType base = op.dtype("x1"), exponent = op.dtype("x2");
  if (base != exponent)
    refuse("x1 is {} and x2 is {}, but they must have one type", name_of(base), name_of(exponent));
}

CARINA_SHAPE_RULE(Pow, op) { op.set(0, op.broadcast(op.shape("x1"), op.shape("x2"))); }

CARINA_KERNEL(Pow, graph, node, inputs) {
  const std::vector<Halide::Var> axes(graph[node.outputs[0]].rank());
  // The last axis comes first, and a read beyond an axis of size 1 gives its one element: that broadcasts.
  const auto at = [&](const Halide::Func& input) {
    return input(std::vector(axes.begin(), axes.begin() + input.dimensions()));
  };
  Halide::Func y;
  y(axes) = Halide::pow(at(inputs[0]), at(inputs[1]));
  return {y};
}

// Batch: gathers the tensors of concurrent runs along their first axis, whose size nobody can tell in
// advance. After one output for each input come an index of the rows and the batch's id. It has no kernel.

CARINA_OPERATOR(Batch, "com.example", "tensors* -> outputs*", "max_batch_size:i");

CARINA_VERIFIER(Batch, op) {
  if (op.output_count() != op.input_count() + 2) op.malformed("it must have two more outputs than inputs");
}

CARINA_SHAPE_RULE(Batch, op) {
  for (const int input : op.variadic("tensors")) {
    op.set_dtype(input, op.dtype(input));
    if (!op.has_rank(input)) continue;
    ir::Shape shape = op.shape_at_least(input, 1);
    shape[0] = ir::unknown_dim();
    op.set(input, shape);
  }
  op.output(op.input_count()).type = {ir::DType::kInt64, ir::Shape{ir::unknown_dim(), 3}};
  op.output(op.input_count() + 1).type = {ir::DType::kInt64, ir::Shape{}};
}
