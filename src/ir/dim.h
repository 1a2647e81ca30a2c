#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

namespace carina::ir {

struct DimExpr;

// An integer expression over named symbols, always in canonical form. Constants allocate nothing.
// Arithmetic on it is in ir/dim_algebra.h.
class Dim {
 public:
  Dim(int64_t value = 0) : value_(value) {}
  explicit Dim(std::shared_ptr<const DimExpr> expr) : expr_(std::move(expr)) {}
  static Dim symbol(std::string name);

  bool is_constant() const { return expr_ == nullptr; }
  int64_t value() const;  // of a constant
  const DimExpr* expr() const { return expr_.get(); }

  // A Python expression, such as "(H + 1) // 2".
  std::string str() const;

  // Whether the two are the same expression; unequal expressions may still have equal values.
  friend bool operator==(const Dim& a, const Dim& b);

 private:
  int64_t value_ = 0;
  std::shared_ptr<const DimExpr> expr_;
};

}  // namespace carina::ir
