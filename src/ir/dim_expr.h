#pragma once

#include "ir/dim_algebra.h"

// The inside of a Dim: a polynomial with integer coefficients over atoms. Only ir itself looks here.
namespace carina::ir {

// What a polynomial cannot express.
struct Atom {
  enum Kind : uint8_t { kSymbol, kDiv, kMod, kMin, kMax };

  Kind kind = kSymbol;
  std::string name;           // of a symbol
  std::vector<Dim> operands;  // two; sorted and two or more for kMin and kMax
  Interval bounds;
  int size = 1;
};

using AtomPtr = std::shared_ptr<const Atom>;

struct Term {
  int64_t coefficient = 1;
  std::vector<AtomPtr> factors;  // sorted, and not empty
};

struct DimExpr {
  std::vector<Term> terms;  // sorted by their factors; none in the unknown dimension
  int64_t constant = 0;
  Interval bounds;
  int size = 1;
};

// Total orders, in the manner of strcmp.
int compare(const Atom& a, const Atom& b);
int compare(const Dim& a, const Dim& b);

inline int64_t constant_of(const Dim& dim) { return dim.is_constant() ? dim.value() : dim.expr()->constant; }
const std::vector<Term>& terms_of(const Dim& dim);

// The atom that is the whole of `dim`, if there is one.
const Atom* as_atom(const Dim& dim);

// The sum in canonical form. A term without factors adds to the constant.
Dim make_sum(std::vector<Term> terms, int64_t constant);
Dim make_atom(Atom atom);

// The greatest common divisor of the terms' coefficients; 0 for a constant.
int64_t common_factor(const Dim& dim);

}  // namespace carina::ir
