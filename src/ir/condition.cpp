#include "ir/condition.h"

#include <algorithm>

#include "ir/dim_expr.h"
#include "support/math.h"

namespace carina::ir {
namespace {

// The terms of one sign, made positive.
Dim side_of(const Dim& dim, int sign) {
  std::vector<Term> terms;
  for (const Term& term : terms_of(dim)) {
    if ((term.coefficient > 0) == (sign > 0)) terms.push_back({std::abs(term.coefficient), term.factors});
  }
  return make_sum(std::move(terms), 0);
}

// Removes the positive factors that all terms have: N*H - N*W has the sign of H - W.
Dim without_positive_factors(Dim dim) {
  if (constant_of(dim) != 0 || dim.is_constant()) return dim;
  const std::vector<AtomPtr> candidates = terms_of(dim)[0].factors;
  for (const AtomPtr& atom : candidates) {
    const Dim factor = make_sum({{1, {atom}}}, 0);
    if (atom->bounds.low > 0 && floor_mod(dim, factor) == 0) dim = floor_div(dim, factor);
  }
  return dim;
}

// Writes x - n*(x // n), or its negative, as x % n.
Dim as_remainder(const Dim& dim) {
  for (const Term& term : terms_of(dim)) {
    if (term.factors.size() != 1 || term.factors[0]->kind != Atom::kDiv || std::abs(term.coefficient) == 1)
      continue;
    const Dim rest = (dim - make_sum({term}, 0)) * (term.coefficient < 0 ? 1 : -1);
    const int64_t divisor = std::abs(term.coefficient);
    if (floor_div(rest, divisor) == make_sum({{1, term.factors}}, 0)) return floor_mod(rest, divisor);
  }
  return dim;
}

}  // namespace

Condition Condition::equal(const Dim& a, const Dim& b) {
  Condition result;
  result.holds_ = a == b || is_unknown(a) || is_unknown(b);
  if (result.holds_ || (a.is_constant() && b.is_constant())) return result;
  const Dim difference = as_remainder(without_positive_factors(a - b));
  result.holds_ = difference == 0;
  if (difference.is_constant()) return result;
  if (bounds(difference).low > 0 || bounds(difference).high < 0) return result;
  const int64_t factor = common_factor(difference) * (terms_of(difference)[0].coefficient < 0 ? -1 : 1);
  if (constant_of(difference) % factor == 0)
    result.alternatives_.push_back({floor_div(difference, factor), true});
  return result;
}

Condition Condition::at_least(const Dim& a, const Dim& b) {
  Condition result;
  if (b.is_constant() && (a.is_constant() || bounds(a).low >= b.value())) {
    result.holds_ = bounds(a).low >= b.value();
    return result;
  }
  Dim difference = a - b;
  result.holds_ = is_unknown(difference) || bounds(difference).low >= 0;
  if (result.holds_ || bounds(difference).high < 0) return result;
  if (const Dim simpler = without_positive_factors(difference); simpler != difference)
    return at_least(simpler, 0);
  difference = floor_div(difference, common_factor(difference));

  // x // n + k >= 0 is x + n*k >= 0, and k - x // n >= 0 is n*k + n - 1 - x >= 0.
  const Term& term = terms_of(difference)[0];
  const Atom& atom = *term.factors[0];
  if (terms_of(difference).size() == 1 && term.factors.size() == 1 && atom.kind == Atom::kDiv &&
      atom.operands[1].is_constant()) {
    const Dim& n = atom.operands[1];
    const Dim k = constant_of(difference);
    return term.coefficient > 0 ? at_least(atom.operands[0] + n * k, 0)
                                : at_least(n * k + n - 1, atom.operands[0]);
  }
  result.alternatives_.push_back({difference, false});
  return result;
}

Condition operator||(Condition a, const Condition& b) {
  a.holds_ |= b.holds_;
  for (const Condition::Comparison& comparison : b.alternatives_) {
    const auto same = [&](const Condition::Comparison& other) {
      return other.is_equality == comparison.is_equality && other.difference == comparison.difference;
    };
    if (std::ranges::none_of(a.alternatives_, same)) a.alternatives_.push_back(comparison);
  }
  if (a.holds_) a.alternatives_.clear();
  return a;
}

std::optional<bool> Condition::truth() const {
  return alternatives_.empty() ? std::optional(holds_) : std::nullopt;
}

Condition Condition::substitute(const SymbolValues& value_of) const {
  Condition result;
  result.holds_ = holds_;
  for (const auto& [difference, is_equality] : alternatives_) {
    if (result.holds_) break;
    const Dim value = ir::substitute(difference, value_of);
    result = std::move(result) || (is_equality ? equal(value, 0) : at_least(value, 0));
  }
  return result;
}

std::string Condition::str() const {
  if (alternatives_.empty()) return holds_ ? "True" : "False";
  std::string text;
  for (const auto& [difference, is_equality] : alternatives_) {
    const Dim left = side_of(difference, 1), right = side_of(difference, -1);
    const int64_t constant = constant_of(difference);
    if (!text.empty()) text += " or ";
    text += left == 0
                ? fmt::format("{} <= {}", right.str(), constant)
                : fmt::format("{} {} {}", left.str(), is_equality ? "==" : ">=", (right - constant).str());
  }
  return text;
}

std::optional<Condition::Bound> Condition::as_bound() const {
  if (alternatives_.size() != 1) return {};
  const auto& [difference, is_equality] = alternatives_[0];
  return Bound{make_sum(terms_of(difference), 0), -constant_of(difference), is_equality};
}

}  // namespace carina::ir
