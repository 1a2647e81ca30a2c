#include "ir/dim.h"

#include <algorithm>
#include <numeric>

#include "ir/dim_expr.h"
#include "ir/limits.h"
#include "support/math.h"

namespace carina::ir {
namespace {

using Wide = __int128;

// Interval arithmetic treats the ends of int64 as infinities.
Wide widen(int64_t bound) {
  constexpr Wide kInfinity = Wide{1} << 63;
  return bound == INT64_MAX ? kInfinity : bound;
}

int64_t saturate(Wide value) { return static_cast<int64_t>(std::clamp<Wide>(value, INT64_MIN, INT64_MAX)); }

// A lower bound that overflowed upwards is still finite, and likewise an upper one.
Interval finite_where_needed(Interval x) {
  return {std::min(x.low, INT64_MAX - 1), std::max(x.high, INT64_MIN + 1)};
}

Interval operator+(Interval a, Interval b) {
  return finite_where_needed(
      {a.low == INT64_MIN || b.low == INT64_MIN ? INT64_MIN : saturate(Wide{a.low} + b.low),
       a.high == INT64_MAX || b.high == INT64_MAX ? INT64_MAX : saturate(Wide{a.high} + b.high)});
}

Interval operator*(Interval a, Interval b) {
  const auto [low, high] = std::minmax({widen(a.low) * widen(b.low), widen(a.low) * widen(b.high),
                                        widen(a.high) * widen(b.low), widen(a.high) * widen(b.high)});
  return finite_where_needed({saturate(low), saturate(high)});
}

template <typename T>
int three_way(const T& a, const T& b) {
  return a < b ? -1 : b < a ? 1 : 0;
}

template <typename T, typename Compare>
int compare_lists(const std::vector<T>& a, const std::vector<T>& b, Compare compare_items) {
  if (a.size() != b.size()) return three_way(b.size(), a.size());  // higher degrees print first
  for (size_t i = 0; i < a.size(); ++i) {
    if (const int order = compare_items(a[i], b[i])) return order;
  }
  return 0;
}

int compare_factors(const Term& a, const Term& b) {
  return compare_lists(a.factors, b.factors,
                       [](const AtomPtr& x, const AtomPtr& y) { return compare(*x, *y); });
}

// Sorts the terms, adds up those with the same factors, and drops those that cancel.
void combine_like_terms(std::vector<Term>& terms) {
  std::ranges::sort(terms, [](const Term& a, const Term& b) { return compare_factors(a, b) < 0; });
  size_t kept = 0;
  for (Term& term : terms) {
    if (kept > 0 && compare_factors(terms[kept - 1], term) == 0) {
      terms[kept - 1].coefficient = checked_add(terms[kept - 1].coefficient, term.coefficient);
    } else {
      std::swap(terms[kept++], term);
    }
  }
  terms.resize(kept);
  std::erase_if(terms, [](const Term& term) { return term.coefficient == 0; });
}

}  // namespace

int compare(const Atom& a, const Atom& b) {
  if (&a == &b) return 0;
  if (a.kind != b.kind) return three_way(a.kind, b.kind);
  if (a.kind == Atom::kSymbol) return a.name.compare(b.name);
  return compare_lists(a.operands, b.operands, [](const Dim& x, const Dim& y) { return compare(x, y); });
}

int compare(const Dim& a, const Dim& b) {
  if (a.is_constant() != b.is_constant()) return a.is_constant() ? 1 : -1;
  if (a.expr() != b.expr()) {
    const int order = compare_lists(terms_of(a), terms_of(b), [](const Term& x, const Term& y) {
      const int by_factors = compare_factors(x, y);
      return by_factors != 0 ? by_factors : three_way(x.coefficient, y.coefficient);
    });
    if (order != 0) return order;
  }
  return three_way(constant_of(a), constant_of(b));
}

const std::vector<Term>& terms_of(const Dim& dim) {
  static const std::vector<Term> none;
  return dim.is_constant() ? none : dim.expr()->terms;
}

const Atom* as_atom(const Dim& dim) {
  const std::vector<Term>& terms = terms_of(dim);
  const bool alone =
      terms.size() == 1 && constant_of(dim) == 0 && terms[0].coefficient == 1 && terms[0].factors.size() == 1;
  return alone ? terms[0].factors[0].get() : nullptr;
}

Dim make_sum(std::vector<Term> terms, int64_t constant) {
  combine_like_terms(terms);
  if (!terms.empty() && terms.back().factors.empty()) {
    constant = checked_add(constant, terms.back().coefficient);
    terms.pop_back();
  }
  if (terms.empty()) return constant;

  DimExpr sum{.terms = std::move(terms), .constant = constant, .bounds = {constant, constant}, .size = 0};
  for (const Term& term : sum.terms) {
    // Every expression can then be negated.
    if (term.coefficient == INT64_MIN || constant == INT64_MIN) refuse("a dimension does not fit in 64 bits");
    Interval term_bounds{term.coefficient, term.coefficient};
    for (const AtomPtr& factor : term.factors) {
      term_bounds = term_bounds * factor->bounds;
      sum.size += factor->size;
      if (sum.size > kMaxExpressionSize) {
        refuse("a dimension's expression has more than {} parts", kMaxExpressionSize);
      }
    }
    sum.bounds = sum.bounds + term_bounds;
  }
  return Dim(std::make_shared<const DimExpr>(std::move(sum)));
}

Dim make_atom(Atom atom) {
  if (atom.bounds.low == atom.bounds.high) return atom.bounds.low;
  for (const Dim& operand : atom.operands) atom.size += operand.is_constant() ? 1 : operand.expr()->size;
  return make_sum({{.factors = {std::make_shared<const Atom>(std::move(atom))}}}, 0);
}

int64_t common_factor(const Dim& dim) {
  int64_t factor = 0;
  for (const Term& term : terms_of(dim)) factor = std::gcd(factor, term.coefficient);
  return factor;
}

Dim Dim::symbol(std::string name) {
  const bool depends_on_data = is_data_symbol(name);
  return make_atom({.name = std::move(name), .bounds = {.low = depends_on_data ? 0 : 1}});
}

int64_t Dim::value() const {
  if (!is_constant()) refuse("the dimension {} has no fixed value", str());
  return value_;
}

bool operator==(const Dim& a, const Dim& b) {
  return a.is_constant() || b.is_constant() ? a.expr_ == b.expr_ && a.value_ == b.value_ : compare(a, b) == 0;
}

Dim unknown_dim() {
  static const Dim unknown(std::make_shared<const DimExpr>());
  return unknown;
}

bool is_unknown(const Dim& dim) { return !dim.is_constant() && dim.expr()->terms.empty(); }

Dim data_symbol(int index) { return Dim::symbol("_d" + std::to_string(index)); }

bool is_data_symbol(std::string_view name) { return name.starts_with("_d"); }

Interval bounds(const Dim& dim) {
  return dim.is_constant() ? Interval{dim.value(), dim.value()} : dim.expr()->bounds;
}

}  // namespace carina::ir
