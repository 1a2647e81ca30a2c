#pragma once

#include "ir/dim_algebra.h"

namespace carina::ir {

// A statement about symbols: at least one of its comparisons holds.
class Condition {
 public:
  static Condition equal(const Dim& a, const Dim& b);
  static Condition at_least(const Dim& a, const Dim& b);  // a >= b
  friend Condition operator||(Condition a, const Condition& b);

  // Its value, if that is the same whatever the symbols are. One about an unknown dimension is true.
  std::optional<bool> truth() const;
  Condition substitute(const SymbolValues& value_of) const;
  std::string str() const;  // a Python expression: "N == M or N == 1"

  // A condition that is one comparison, as `expression >= value` or `expression == value`.
  struct Bound {
    Dim expression;
    int64_t value = 0;
    bool is_exact = false;
  };
  std::optional<Bound> as_bound() const;

 private:
  struct Comparison {
    Dim difference;  // compared with 0
    bool is_equality = false;
  };

  bool holds_ = false;
  std::vector<Comparison> alternatives_;
};

}  // namespace carina::ir
