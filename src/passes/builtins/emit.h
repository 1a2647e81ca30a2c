#pragma once

#include "passes/builder.h"

namespace carina::passes {

// Adds a TFLite builtin whose one result is described by `result`.
inline Value emit_builtin(std::string_view op, const Values& inputs, ir::Tensor result,
                          ir::Attributes options = {}) {
  Builder& builder = *inputs[0].builder;
  const Value value = builder.add(std::move(result));
  ir::Node node{
      std::string(ir::kTfliteDomain), std::string(op), 1, {}, {value.id}, std::move(options), builder.origin};
  for (Value input : inputs) node.inputs.push_back(input.id);
  builder.graph.nodes.push_back(std::move(node));
  return value;
}

// The same with the type of operand 0 and no quantisation.
inline Value emit_builtin(std::string_view op, const Values& inputs, const Ints& dims,
                          ir::Attributes options = {}) {
  return emit_builtin(op, inputs, {.type = ir::TensorType::of(inputs[0].dtype(), dims)}, std::move(options));
}

// An operand such as a shape or a list of axes.
inline Value int32_list(Builder& builder, const Ints& values) {
  return builder.constant(DType::kInt32, {std::ssize(values)}, values);
}

}  // namespace carina::passes
