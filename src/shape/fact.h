#pragma once

#include "ir/condition.h"
#include "ir/tensor.h"

namespace carina::shape {

using ir::Dim;
using ir::DType;
using ir::Ints;
using ir::Shape;

// The engine follows the values of tensors up to this size: enough for any shape, index or padding list.
inline constexpr int64_t kMaxEvaluatedElements = 128;

// When a boolean that depends on symbols is true, and when it is false.
struct Predicate {
  ir::Condition holds, fails;
};

// One value of a tensor, as a fraction, so that a size can pass through float arithmetic. Booleans are 0
// or 1.
struct Element {
  Dim numerator = ir::unknown_dim(), denominator = 1;
  std::optional<double> real;  // a float that is a plain number; the fraction may then be unknown
  std::shared_ptr<const Predicate> predicate;  // of a comparison's result

  static Element of_real(double value);
  static Element of_fraction(const Dim& numerator, const Dim& denominator);

  bool is_known() const { return real || !is_unknown(numerator); }
  bool is_number() const { return real || (numerator.is_constant() && denominator == 1); }
  double number() const { return real ? *real : static_cast<double>(numerator.value()); }
  Dim whole() const { return denominator == 1 ? numerator : ir::unknown_dim(); }
  bool operator==(const Element& other) const {
    return numerator == other.numerator && denominator == other.denominator && real == other.real;
  }
};

using Elements = std::vector<Element>;

// All that inference knows about one tensor.
struct Fact {
  ir::TensorType type;
  bool proven = false;                       // the type is complete, and rests on no guess
  bool from_data = false;                    // its values depend on those of the model's inputs
  const ir::Tensor* constant = nullptr;      // its elements, if they are stored
  std::shared_ptr<const Elements> elements;  // or else as far as they are inferred
  std::shared_ptr<const std::vector<ir::TensorType>> items;  // of an ONNX sequence
  ir::TensorType* variable = nullptr;                        // what a TFLite resource holds

  // From `elements`, or from `constant` if it has no more than `limit`; otherwise null.
  std::shared_ptr<const Elements> read_elements(int64_t limit = 8 * kMaxEvaluatedElements) const;
};

// Whether the element type, the rank and every dimension are known, if only as expressions.
bool is_complete(const ir::TensorType& type);

Shape unknown_shape(size_t rank);

}  // namespace carina::shape
