#include <algorithm>

#include "ir/dim_expr.h"
#include "support/error.h"

namespace carina::ir {
namespace {

bool is_division(const Atom& atom) { return atom.kind == Atom::kDiv || atom.kind == Atom::kMod; }

std::string parenthesised(const std::string& text, bool needed) { return needed ? "(" + text + ")" : text; }

std::string print_atom(const Atom& atom) {
  if (atom.kind == Atom::kSymbol) return atom.name;
  if (is_division(atom)) {
    const Dim& left = atom.operands[0];
    const Dim& right = atom.operands[1];
    const bool left_is_sum = terms_of(left).size() + (constant_of(left) != 0) > 1;
    const bool right_is_simple = right.is_constant() || (as_atom(right) && !is_division(*as_atom(right)));
    return parenthesised(left.str(), left_is_sum || (as_atom(left) && is_division(*as_atom(left)))) +
           (atom.kind == Atom::kDiv ? " // " : " % ") + parenthesised(right.str(), !right_is_simple);
  }
  std::string text = atom.kind == Atom::kMin ? "min(" : "max(";
  for (const Dim& operand : atom.operands)
    text += (&operand == &atom.operands[0] ? "" : ", ") + operand.str();
  return text + ")";
}

// Without its sign. `after_unary_minus` binds tighter than a division.
std::string print_term(const Term& term, bool after_unary_minus) {
  const int64_t magnitude = std::abs(term.coefficient);
  const bool alone = magnitude == 1 && term.factors.size() == 1 && !after_unary_minus;
  std::string text = magnitude == 1 ? "" : std::to_string(magnitude);
  for (const AtomPtr& factor : term.factors) {
    text += (text.empty() ? "" : "*") + parenthesised(print_atom(*factor), !alone && is_division(*factor));
  }
  return text;
}

}  // namespace

std::string Dim::str() const {
  if (is_constant()) return std::to_string(value_);
  if (is_unknown(*this)) return "?";
  std::string text;
  for (const Term& term : expr_->terms) {
    if (term.coefficient > 0) text += (text.empty() ? "" : " + ") + print_term(term, false);
  }
  int64_t constant = expr_->constant;
  if (text.empty() && constant > 0) text = std::to_string(std::exchange(constant, 0));
  for (const Term& term : expr_->terms) {
    if (term.coefficient < 0) text += (text.empty() ? "-" : " - ") + print_term(term, text.empty());
  }
  return constant == 0 ? text : fmt::format("{} {} {}", text, constant < 0 ? '-' : '+', std::abs(constant));
}

std::string to_identifier(std::string_view name) {
  constexpr std::string_view kReserved[] = {
      "False",    "None",   "True",   "and",  "as",     "assert", "async",   "await",    "break", "class",
      "continue", "def",    "del",    "elif", "else",   "except", "finally", "for",      "from",  "global",
      "if",       "import", "in",     "is",   "lambda", "max",    "min",     "nonlocal", "not",   "or",
      "pass",     "raise",  "return", "try",  "while",  "with",   "yield"};
  std::string identifier(name);
  std::ranges::replace_if(identifier, [](unsigned char c) { return !std::isalnum(c); }, '_');

  if (identifier.empty() || std::isdigit(identifier[0]) || is_data_symbol(identifier))
    identifier.insert(0, "n");
  if (std::ranges::find(kReserved, identifier) != std::end(kReserved)) identifier += '_';
  return identifier;
}

}  // namespace carina::ir
