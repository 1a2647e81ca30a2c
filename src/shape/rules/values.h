#pragma once

#include "shape/op.h"

// Arithmetic on single elements. Floats that are plain numbers are computed as such, all else as fractions.
namespace carina::shape::values {

using Unary = Element (*)(const Op&, const Element&);
using Binary = Element (*)(const Op&, const Element&, const Element&);

Element add(const Op& op, const Element& a, const Element& b);
Element subtract(const Op& op, const Element& a, const Element& b);
Element multiply(const Op& op, const Element& a, const Element& b);
Element divide(const Op& op, const Element& a,
               const Element& b);  // truncates if the node's inputs are integers
Element floor_divide(const Op& op, const Element& a, const Element& b);
Element modulo(const Op& op, const Element& a, const Element& b);  // as the node's "fmod" says
Element power(const Op& op, const Element& a, const Element& b);
Element minimum(const Op& op, const Element& a, const Element& b);
Element maximum(const Op& op, const Element& a, const Element& b);

Element equal(const Op& op, const Element& a, const Element& b);
Element not_equal(const Op& op, const Element& a, const Element& b);
Element greater(const Op& op, const Element& a, const Element& b);
Element greater_equal(const Op& op, const Element& a, const Element& b);
Element less(const Op& op, const Element& a, const Element& b);
Element less_equal(const Op& op, const Element& a, const Element& b);

Element negate(const Op& op, const Element& a);
Element absolute(const Op& op, const Element& a);
Element relu(const Op& op, const Element& a);
Element floor(const Op& op, const Element& a);
Element ceil(const Op& op, const Element& a);
Element square_root(const Op& op, const Element& a);
Element reciprocal(const Op& op, const Element& a);
Element logical_not(const Op& op, const Element& a);

Element select(const Element& condition, const Element& if_true, const Element& if_false);
Element cast(const Op& op, const Element& a, DType dtype);

// As a tensor of `dtype` holds it; unknown where the type's arithmetic would differ from the above.
Element stored_as(const Element& a, DType dtype);

// The result of `compute`, or an unknown element if that overflows or divides by zero.
template <typename Compute>
Element unless_undefined(Compute compute) {
  try {
    return compute();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kRefused) throw;
    return {};
  }
}

}  // namespace carina::shape::values
