#include "shape/conditions.h"

namespace carina::shape {
namespace {

// The name of the symbol that the condition bounds, if that is all it does.
std::optional<std::string> bounded_symbol(const ir::Condition& condition) {
  const std::optional<ir::Condition::Bound> bound = condition.as_bound();
  std::set<std::string> symbols;
  if (bound) collect_symbols(bound->expression, symbols);
  if (symbols.size() != 1 || bound->expression != ir::Dim::symbol(*symbols.begin())) return {};
  return *symbols.begin();
}

}  // namespace

std::optional<ir::Dim> Conditions::narrowed(const std::string& symbol) const {
  if (const auto found = narrowed_.find(symbol); found != narrowed_.end()) return found->second;
  return outer_ != nullptr ? outer_->narrowed(symbol) : std::nullopt;
}

bool Conditions::has(const std::string& text) const {
  return positions_.contains(text) || (outer_ != nullptr && outer_->has(text));
}

std::optional<bool> Conditions::decide(const ir::Condition& condition) const {
  if (condition.truth()) return condition.truth();
  return has(condition.str()) ? true : decide_by_bounds(condition);
}

std::optional<bool> Conditions::decide_by_bounds(const ir::Condition& condition) const {
  return condition.substitute([this](const std::string& symbol) { return narrowed(symbol); }).truth();
}

ir::Interval Conditions::bounds(const ir::Dim& dim) const {
  if (dim.is_constant()) return ir::bounds(dim);
  const ir::Interval plain = ir::bounds(dim);
  const ir::Interval narrow =
      ir::bounds(substitute(dim, [this](const std::string& symbol) { return narrowed(symbol); }));
  return {std::max(plain.low, narrow.low), std::min(plain.high, narrow.high)};
}

void Conditions::add(const ir::Condition& condition, const ir::Origin& origin) {
  const std::optional<ir::Condition::Bound> bound = condition.as_bound();
  const bool is_lower_bound = bound && !bound->is_exact;
  const auto [found, is_new] = positions_.try_emplace(
      is_lower_bound ? bound->expression.str() : condition.str(), requirements_.size());
  if (is_new) {
    requirements_.push_back({condition, origin});
  } else if (is_lower_bound && bound->value > requirements_[found->second].condition.as_bound()->value) {
    requirements_[found->second] = {condition, origin};
  } else {
    return;
  }
  if (const std::optional<std::string> symbol = bounded_symbol(condition)) {
    const ir::Dim& dim = bound->expression;
    narrowed_[*symbol] = bound->is_exact ? ir::Dim(bound->value) : dim + (bound->value - ir::bounds(dim).low);
  }
}

std::vector<Requirement> Conditions::essential() const {
  std::vector<Requirement> kept;
  for (const Requirement& requirement : requirements_) {
    const ir::Condition& condition = requirement.condition;
    if (bounded_symbol(condition) || decide_by_bounds(condition) != true) kept.push_back(requirement);
  }
  return kept;
}

}  // namespace carina::shape
