#include "shape/fact.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace carina::shape {
namespace {

bool holds_plain_numbers(const ir::Tensor& tensor) {
  const DType dtype = tensor.dtype();
  return !tensor.quantization && dtype >= DType::kBool && dtype <= DType::kFloat64 && dtype != DType::kUInt64;
}

}  // namespace

// The fraction is the simple one that the float stands for, such as 7/10 for 0.7f, found by continued
// fractions. It is given only if a whole multiple of it never rounds to less in float arithmetic.
Element Element::of_real(double value) {
  constexpr double kLargestDenominator = 4096, kLargestValue = 0x1p40;
  double numerator = 1, denominator = 0, earlier_numerator = 0, earlier_denominator = 1;
  double rest = value;
  while (std::abs(rest) < kLargestValue) {
    numerator = std::floor(rest) * numerator + std::exchange(earlier_numerator, numerator);
    denominator = std::floor(rest) * denominator + std::exchange(earlier_denominator, denominator);
    rest = 1 / (rest - std::floor(rest));
    if (denominator > kLargestDenominator) break;
    const double fraction = numerator / denominator;
    if (static_cast<float>(fraction) != static_cast<float>(value)) continue;
    if (std::abs(fraction) - std::abs(value) > std::abs(value) * 0x1p-25) break;
    return {static_cast<int64_t>(numerator), static_cast<int64_t>(denominator), value};
  }
  return {.real = value};
}

Element Element::of_fraction(const Dim& numerator, const Dim& denominator) {
  if (is_unknown(denominator) || denominator == 0) return {};
  if (bounds(denominator).high < 0) return of_fraction(-numerator, -denominator);
  if (bounds(denominator).low < 0) return {};
  if (floor_mod(numerator, denominator) == 0) return {floor_div(numerator, denominator)};
  return {numerator, denominator};
}

std::shared_ptr<const Elements> Fact::read_elements(int64_t limit) const {
  if (constant == nullptr) return elements;
  if (!holds_plain_numbers(*constant) || constant->element_count() > limit) return nullptr;
  auto stored = std::make_shared<Elements>();
  if (is_float(constant->dtype())) {
    std::ranges::transform(constant->floats(), std::back_inserter(*stored), Element::of_real);
  } else {
    for (const int64_t value : constant->ints()) stored->push_back({value});
  }
  return stored;
}

bool is_complete(const ir::TensorType& type) {
  return type.dtype != DType::kUnknown && type.shape && std::ranges::none_of(*type.shape, ir::is_unknown);
}

Shape unknown_shape(size_t rank) { return Shape(rank, ir::unknown_dim()); }

}  // namespace carina::shape
