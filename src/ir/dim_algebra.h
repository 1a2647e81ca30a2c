#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "ir/dim.h"

// Arithmetic on dimensions, with Python's meaning. A symbol stands for a size of at least 1, except that
// one made by `data_symbol` may be 0. Overflow, division by zero and oversized expressions are refused.
namespace carina::ir {

// A dimension about which nothing is known, printed "?". Arithmetic on it gives it again.
Dim unknown_dim();
bool is_unknown(const Dim& dim);

// _d0, _d1, ...: a size that depends on a tensor's values.
Dim data_symbol(int index);
bool is_data_symbol(std::string_view name);

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator-(const Dim& a);
Dim operator*(const Dim& a, const Dim& b);
Dim floor_div(const Dim& a, const Dim& b);
Dim ceil_div(const Dim& a, const Dim& b);  // for b > 0
Dim floor_mod(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
Dim product(const std::vector<Dim>& dims);

// Bounds on an expression's value; INT64_MIN and INT64_MAX stand for none.
struct Interval {
  int64_t low = INT64_MIN, high = INT64_MAX;
};
Interval bounds(const Dim& dim);

// Replaces each symbol for which `value_of` has an answer.
using SymbolValues = std::function<std::optional<Dim>(const std::string&)>;
Dim substitute(const Dim& dim, const SymbolValues& value_of);

void collect_symbols(const Dim& dim, std::set<std::string>& symbols);

// Reads what Dim::str writes.
Dim parse_dim(std::string_view text);

// `name` as a Python identifier, with other characters replaced.
std::string to_identifier(std::string_view name);

}  // namespace carina::ir
