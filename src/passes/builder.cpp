#include "passes/builder.h"

#include <algorithm>

#include "passes/fold.h"
#include "support/error.h"

namespace carina::passes {
namespace {

// A constant that grows by more than this is left to fold_constants, by when it may be dead.
constexpr int64_t kEagerGrowthBytes = 1 << 20;

bool folds_eagerly(const Values& inputs, const ir::Tensor& result) {
  int64_t budget = kEagerGrowthBytes;
  for (Value input : inputs) {
    if (!input) continue;
    if (!input.is_constant()) return false;
    budget += 2 * input.tensor().byte_size();
  }
  return result.byte_size() <= budget;
}

}  // namespace

const ir::Tensor& Value::tensor() const {
  if (id == ir::kNoTensor) refuse("an operand is missing");
  return builder->graph[id];
}

int Value::axis(int64_t signed_axis) const {
  const int axes = rank();
  if (signed_axis < -axes || signed_axis >= axes) refuse("axis {} is outside rank {}", signed_axis, axes);
  return static_cast<int>(signed_axis < 0 ? signed_axis + axes : signed_axis);
}

Value Builder::add(ir::Tensor tensor) {
  if (tensor.name.empty()) {
    tensor.name = fmt::format("{}#{}", origin.name.empty() ? origin.type : origin.name, graph.tensors.size());
  }
  return value(graph.add(std::move(tensor)));
}

Value Builder::constant(DType dtype, const Ints& dims, const Ints& values) {
  return add(ir::Tensor::of_ints(dtype, dims, values));
}

Value Builder::real_constant(DType dtype, const Ints& dims, const ir::Floats& values) {
  return add(ir::Tensor::of_floats(dtype, dims, values));
}

Value Builder::scalar(DType dtype, double value) {
  if (ir::is_float(dtype)) return real_constant(dtype, {}, {value});
  if (!(value > static_cast<double>(ir::min_value(dtype))))
    return constant(dtype, {}, {ir::min_value(dtype)});
  if (value >= static_cast<double>(ir::max_value(dtype))) return constant(dtype, {}, {ir::max_value(dtype)});
  return constant(dtype, {}, {static_cast<int64_t>(value)});
}

Value Builder::full(DType dtype, const Ints& dims, double value) {
  return broadcast_to(scalar(dtype, value), dims);
}

Value Builder::emit(ir::Primitive primitive, const Values& inputs, DType dtype, const Ints& dims,
                    ir::Attributes attributes) {
  if (std::ranges::any_of(dims, [](int64_t dim) { return dim < 0; })) {
    refuse("{} would have a negative dimension", ir::name_of(primitive));
  }
  if (ir::element_count(dims) == 0) return add(ir::Tensor::of_bytes(dtype, dims, {}));

  const Value result = add({.type = ir::TensorType::of(dtype, dims)});
  ir::Node node = ir::make_node(primitive, {}, {result.id}, std::move(attributes), origin);
  for (Value input : inputs) node.inputs.push_back(input.id);
  while (!node.inputs.empty() && node.inputs.back() == ir::kNoTensor) node.inputs.pop_back();
  ir::verify_primitive(graph, node);

  if (primitive == ir::Primitive::kReshape && inputs[0].is_constant()) {
    graph[result.id].data = inputs[0].tensor().data;
  } else if (std::optional<Bytes> folded =
                 folds_eagerly(inputs, result.tensor()) ? fold_directly(graph, node) : std::nullopt) {
    graph[result.id].data = std::make_shared<const Bytes>(std::move(*folded));
  } else {
    graph.nodes.push_back(std::move(node));
  }
  return result;
}

ir::Attributes Stages::attributes() const {
  ir::Attributes attributes;
  a.store(attributes, 0);
  b.store(attributes, 1);
  out.store(attributes);
  return attributes;
}

}  // namespace carina::passes
