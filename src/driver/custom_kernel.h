#pragma once

#include "codegen/cpu/custom_kernel.h"
#include "driver/custom_operator.h"

// Gives a custom operator a Halide kernel for the CPU, as cpu::CustomKernel describes it:
//
//   CARINA_KERNEL(Double, graph, node, inputs) {
//     Halide::Func y;
//     y(Halide::_) = 2 * inputs[0](Halide::_);
//     return {y};
//   }
namespace carina::driver {

inline bool set_kernel(const CustomOperator& op, const cpu::CustomKernel& kernel) {
  for (const std::string_view domain : op.domains)
    cpu::register_kernel(std::string(domain), std::string(op.name), kernel);
  return true;
}

}  // namespace carina::driver

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments name parameters
#define CARINA_KERNEL(Name, graph, node, inputs)                                                  \
  CARINA_OPERATOR_PART(                                                                           \
      Name, kernel, std::vector<Halide::Func>, [[maybe_unused]] const ::carina::ir::Graph& graph, \
      [[maybe_unused]] const ::carina::ir::Node& node, const std::vector<Halide::Func>& inputs)
// NOLINTEND(bugprone-macro-parentheses)
