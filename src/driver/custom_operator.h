#pragma once

#include <array>

#include "passes/expand.h"
#include "shape/registry.h"

// All that a file of custom operators needs; see docs/custom-operators.md. It is linked into a program, or
// built as a shared library and loaded with --plugin.
//
//   CARINA_OPERATOR(Double, "com.example", "x:N -> y:N", "");
//   CARINA_VERIFIER(Double, op) { op.shape_at_least("x", 1); }
//   CARINA_SHAPE_RULE(Double, op) { op.set_like(0, "x"); }
//   CARINA_EXPANSION(Double, op) { return op.input(0) * 2; }
//
// A Halide kernel in place of the expansion needs driver/custom_kernel.h.
namespace carina::driver {

// An operator of an ONNX domain, and the TFLite custom operator with the same name.
struct CustomOperator {
  // See shape/signature.h for the last two.
  CustomOperator(std::string_view name, std::string_view domain, std::string_view signature,
                 std::string_view attributes);

  std::string_view name;
  std::array<std::string_view, 2> domains;
};

// Each returns true, so that it can initialise a variable before main.
bool set_verifier(const CustomOperator& op, shape::RuleFunction verify);
bool set_shape_rule(const CustomOperator& op, shape::RuleFunction infer);
bool set_expansion(const CustomOperator& op, passes::Results (*expand)(const passes::Op&));

}  // namespace carina::driver

#define CARINA_OPERATOR(Name, domain, signature, attributes) \
  static const ::carina::driver::CustomOperator carina_operator_##Name(#Name, domain, signature, attributes)

// Declares a function, hands it to set_<role>, and begins its definition.
#define CARINA_OPERATOR_PART(Name, role, Result, ...)                               \
  static Result carina_##role##_##Name(__VA_ARGS__);                                \
  [[maybe_unused]] static const bool carina_has_##role##_##Name =                   \
      ::carina::driver::set_##role(carina_operator_##Name, carina_##role##_##Name); \
  static Result carina_##role##_##Name(__VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): `op` names a parameter
#define CARINA_VERIFIER(Name, op) CARINA_OPERATOR_PART(Name, verifier, void, ::carina::shape::Op& op)
#define CARINA_SHAPE_RULE(Name, op) CARINA_OPERATOR_PART(Name, shape_rule, void, ::carina::shape::Op& op)
#define CARINA_EXPANSION(Name, op) \
  CARINA_OPERATOR_PART(Name, expansion, ::carina::passes::Results, const ::carina::passes::Op& op)
// NOLINTEND(bugprone-macro-parentheses)
