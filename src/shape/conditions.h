#pragma once

#include <unordered_map>

#include "shape/infer.h"

namespace carina::shape {

// The conditions met so far in one graph. They narrow the symbols: after H >= 3, H - 2 is positive.
class Conditions {
 public:
  explicit Conditions(const Conditions* outer = nullptr) : outer_(outer) {}

  std::optional<bool> decide(const ir::Condition& condition) const;
  ir::Interval bounds(const ir::Dim& dim) const;

  void add(const ir::Condition& condition, const ir::Origin& origin);

  // Without those that the others imply.
  std::vector<Requirement> essential() const;

 private:
  // The symbol written over a new one of the same name that has its full range again.
  std::optional<ir::Dim> narrowed(const std::string& symbol) const;

  bool has(const std::string& text) const;
  std::optional<bool> decide_by_bounds(const ir::Condition& condition) const;

  const Conditions* outer_;
  std::vector<Requirement> requirements_;
  std::unordered_map<std::string, size_t> positions_;  // by text; lower bounds by their expression's
  std::unordered_map<std::string, ir::Dim> narrowed_;
};

}  // namespace carina::shape
