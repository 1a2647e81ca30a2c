#include "shape/rules/values.h"

#include <cmath>

#include "shape/rules/rules.h"

namespace carina::shape::values {
namespace {

using ir::Condition;

// Whether to compute with doubles.
bool are_real(const Element& a, const Element& b) {
  return (a.real || b.real) && a.is_number() && b.is_number();
}

// Has the sign of a - b.
Dim difference(const Element& a, const Element& b) {
  return a.numerator * b.denominator - b.numerator * a.denominator;
}

Dim truncate(const Op& op, const Dim& numerator, const Dim& denominator) {
  return floor_div(op.max(numerator, 0), denominator) - floor_div(op.max(-numerator, 0), denominator);
}

Element boolean(const Op& op, const Dim& value, Predicate predicate) {
  if (is_unknown(value)) return {};
  if (const std::optional<bool> truth = op.decide(predicate.holds)) return {int64_t{*truth}};
  return {.numerator = value, .predicate = std::make_shared<const Predicate>(std::move(predicate))};
}

}  // namespace

Element add(const Op&, const Element& a, const Element& b) {
  if (are_real(a, b)) return Element::of_real(a.number() + b.number());
  return Element::of_fraction(a.numerator * b.denominator + b.numerator * a.denominator,
                              a.denominator * b.denominator);
}

Element subtract(const Op& op, const Element& a, const Element& b) { return add(op, a, negate(op, b)); }

Element multiply(const Op&, const Element& a, const Element& b) {
  if (are_real(a, b)) return Element::of_real(a.number() * b.number());
  return Element::of_fraction(a.numerator * b.numerator, a.denominator * b.denominator);
}

Element divide(const Op& op, const Element& a, const Element& b) {
  if (are_real(a, b)) return Element::of_real(a.number() / b.number());
  const Dim numerator = a.numerator * b.denominator, denominator = a.denominator * b.numerator;
  if (is_float(op.dtype(0))) return Element::of_fraction(numerator, denominator);
  if (op.bounds(denominator).low >= 0) return {truncate(op, numerator, denominator)};
  return op.bounds(denominator).high < 0 ? Element{truncate(op, -numerator, -denominator)} : Element{};
}

Element floor_divide(const Op& op, const Element& a, const Element& b) {
  if (!is_float(op.dtype(0))) return {floor_div(a.whole(), b.whole())};
  return floor(op, stored_as(divide(op, a, b), op.dtype(0)));
}

Element modulo(const Op& op, const Element& a, const Element& b) {
  if (is_float(op.dtype(0))) return {};
  if (op.attributes().integer("fmod", 0) != 0) return {a.whole() - divide(op, a, b).whole() * b.whole()};
  return {floor_mod(a.whole(), b.whole())};
}

Element power(const Op& op, const Element& a, const Element& b) {
  constexpr int64_t kHighestPower = 8;
  const Dim exponent = b.whole();
  if (!exponent.is_constant() || exponent.value() < 0 || exponent.value() > kHighestPower) return {};
  Element result{1};
  for (int64_t i = 0; i < exponent.value(); ++i) result = multiply(op, result, a);
  return result;
}

Element minimum(const Op& op, const Element& a, const Element& b) {
  if (are_real(a, b)) return std::isnan(b.number()) || b.number() < a.number() ? b : a;
  return Element::of_fraction(op.min(a.numerator * b.denominator, b.numerator * a.denominator),
                              a.denominator * b.denominator);
}

Element maximum(const Op& op, const Element& a, const Element& b) {
  if (are_real(a, b)) return std::isnan(b.number()) || b.number() > a.number() ? b : a;
  return Element::of_fraction(op.max(a.numerator * b.denominator, b.numerator * a.denominator),
                              a.denominator * b.denominator);
}

Element equal(const Op& op, const Element& a, const Element& b) {
  if (are_real(a, b)) return {int64_t{a.number() == b.number()}};
  const Dim gap = difference(a, b);
  return boolean(op, 1 - is_positive(op, gap) - is_positive(op, -gap),
                 {Condition::equal(gap, 0), Condition::at_least(gap, 1) || Condition::at_least(-gap, 1)});
}

Element greater(const Op& op, const Element& a, const Element& b) {
  if (are_real(a, b)) return {int64_t{a.number() > b.number()}};
  const Dim gap = difference(a, b);
  return boolean(op, is_positive(op, gap), {Condition::at_least(gap, 1), Condition::at_least(0, gap)});
}

Element greater_equal(const Op& op, const Element& a, const Element& b) {
  if (are_real(a, b)) return {int64_t{a.number() >= b.number()}};
  return logical_not(op, greater(op, b, a));
}

Element not_equal(const Op& op, const Element& a, const Element& b) {
  return logical_not(op, equal(op, a, b));
}
Element less(const Op& op, const Element& a, const Element& b) { return greater(op, b, a); }
Element less_equal(const Op& op, const Element& a, const Element& b) { return greater_equal(op, b, a); }

Element negate(const Op&, const Element& a) {
  return a.real ? Element::of_real(-*a.real) : Element{-a.numerator, a.denominator};
}

Element absolute(const Op& op, const Element& a) {
  return a.real ? Element::of_real(std::abs(*a.real)) : maximum(op, a, negate(op, a));
}

Element relu(const Op& op, const Element& a) { return maximum(op, a, {0}); }

Element floor(const Op&, const Element& a) {
  return a.real ? Element::of_real(std::floor(*a.real)) : Element{floor_div(a.numerator, a.denominator)};
}

Element ceil(const Op&, const Element& a) {
  return a.real ? Element::of_real(std::ceil(*a.real)) : Element{ceil_div(a.numerator, a.denominator)};
}

Element square_root(const Op&, const Element& a) {
  return a.real ? Element::of_real(std::sqrt(*a.real)) : Element{};
}
Element reciprocal(const Op& op, const Element& a) { return divide(op, {1}, a); }

Element logical_not(const Op&, const Element& a) {
  Element opposite{1 - a.whole()};
  if (a.predicate)
    opposite.predicate = std::make_shared<const Predicate>(Predicate{a.predicate->fails, a.predicate->holds});
  return opposite;
}

Element select(const Element& condition, const Element& if_true, const Element& if_false) {
  if (condition.is_number()) return condition.number() != 0 ? if_true : if_false;
  if (if_true == if_false) return if_true;
  return {if_false.whole() + condition.whole() * (if_true.whole() - if_false.whole())};
}

Element cast(const Op& op, const Element& a, DType dtype) {
  if (dtype == DType::kBool) return a.predicate ? a : not_equal(op, a, {0});
  if (!is_integer(dtype)) return a;
  if (a.real) return std::abs(*a.real) < 0x1p62 ? Element{static_cast<int64_t>(*a.real)} : Element{};
  if (a.is_number() && size_of(dtype) == 4)
    return {ir::Tensor::of_ints(dtype, {}, {a.numerator.value()}).ints()[0]};
  return a.denominator == 1 ? a : Element{truncate(op, a.numerator, a.denominator)};
}

Element stored_as(const Element& a, DType dtype) {
  const bool is_constant = a.numerator.is_constant() && a.denominator.is_constant();
  if (dtype == DType::kFloat32 || dtype == DType::kFloat64) {
    if (!a.real && !is_constant) return a;
    const double value =
        a.real ? *a.real
               : static_cast<double>(a.numerator.value()) / static_cast<double>(a.denominator.value());
    return Element::of_real(dtype == DType::kFloat32 ? static_cast<float>(value) : value);
  }
  if (!is_integer(dtype) && dtype != DType::kBool) return {};
  if (a.denominator != 1) return {};
  if (!is_constant)
    return dtype == DType::kBool || dtype == DType::kInt32 || dtype == DType::kInt64 ? a : Element{};
  return a.numerator.value() >= min_value(dtype) && a.numerator.value() <= max_value(dtype)
             ? Element{a.numerator}
             : Element{};
}

}  // namespace carina::shape::values
