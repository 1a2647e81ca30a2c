#include "passes/variables.h"

#include <algorithm>

#include "support/error.h"

namespace carina::passes {
namespace {

// TFLite Micro clears an int8 variable to its zero point, and any other to 0.
Bytes cleared(const ir::Tensor& tensor) {
  const bool has_zero_point = tensor.dtype() == DType::kInt8 && tensor.quantization;
  return Bytes(tensor.byte_size(),
               has_zero_point ? static_cast<uint8_t>(tensor.quantization->zero_point()) : 0);
}

}  // namespace

void Variables::name_handle(ir::TensorId handle, const std::string& name) {
  aliases_[handle] = first_handles_.try_emplace(name, handle).first->second;
}

Variables::Variable& Variables::variable(ir::TensorId handle) {
  const auto alias = aliases_.find(handle);
  if (alias != aliases_.end()) return variables_[alias->second];
  if (!builder_->graph[handle].is_variable) refuse("\"{}\" is not a variable", builder_->graph[handle].name);
  return variables_[handle];
}

Value Variables::read(ir::TensorId handle, const ir::Tensor& like) {
  Variable& found = variable(handle);
  if (!found.current) {
    if (like.is_constant()) found.initial = like;
    found.current = found.first =
        builder_->add({.name = like.name + "#state", .type = like.type, .quantization = like.quantization});
  }
  return found.current;
}

void Variables::assign(ir::TensorId handle, Value value) {
  Variable& found = variable(handle);
  found.current = value;
  found.writer = builder_->origin;
  ++assignments_;
}

void Variables::initialise(ir::TensorId handle, ir::Tensor value) {
  variable(handle).initial = std::move(value);
}

bool Variables::holds(ir::TensorId value) const {
  return std::ranges::any_of(variables_, [&](const auto& entry) { return entry.second.current.id == value; });
}

void Variables::finish() {
  ir::Graph& graph = builder_->graph;
  for (const auto& [handle, found] : variables_) {
    if (!found.first) continue;
    const ir::Tensor read = found.first.tensor();
    const auto check = [&](const ir::Tensor& value) {
      if (value.dtype() != read.dtype() || value.element_count() != read.element_count()) {
        refuse("the variable \"{}\" is read as {} but assigned {}", read.name, read.type.str(),
               value.type.str());
      }
    };
    check(found.current.tensor());
    if (found.initial) check(*found.initial);
    Bytes initial = found.initial ? *found.initial->data : cleared(read);
    if (found.current.id == found.first.id) {
      graph[found.first.id].data = std::make_shared<const Bytes>(std::move(initial));
      continue;
    }
    ir::Tensor next = read;
    next.name += "#next";
    const ir::TensorId written = graph.add(std::move(next));
    graph.nodes.push_back(
        ir::make_node(ir::Primitive::kReshape, {found.current.id}, {written}, {}, found.writer));
    graph.states.push_back({found.first.id, written, std::move(initial)});
  }
}

}  // namespace carina::passes
