#include "passes/layout/view.h"

#include <algorithm>

#include "passes/indexing.h"

namespace carina::passes {
namespace {

// The positions of `keys` from the smallest to the largest.
Ints sorting_permutation(const Ints& keys) {
  Ints order = range(0, std::ssize(keys));
  std::ranges::stable_sort(order, {}, [&](int64_t i) { return keys[i]; });
  return order;
}

}  // namespace

Ints inverse_permutation(const Ints& permutation) { return sorting_permutation(permutation); }

View::View(Value source) : source(source) {
  for (int64_t dim : source.dims()) {
    axes_.push_back(dim == 1 ? Ints{} : Ints{std::ssize(factors_)});
    if (dim != 1) factors_.push_back(dim);
  }
}

View View::transposed(const Ints& permutation) const {
  View result = *this;
  for (size_t i = 0; i < permutation.size(); ++i) result.axes_[i] = axes_[permutation[i]];
  return result;
}

View::Move View::move_to(const Ints& order) const {
  Ints firsts, sizes;  // of the runs of factors that stay together
  int64_t previous = -2;
  for (int64_t axis : order) {
    for (int64_t factor : axes_[axis]) {
      if (std::exchange(previous, factor) + 1 != factor) {
        firsts.push_back(factor);
        sizes.push_back(1);
      }
      sizes.back() *= factors_[factor];
    }
  }
  const Ints stored = sorting_permutation(firsts);
  return {permuted(sizes, stored), inverse_permutation(stored)};
}

std::optional<View> View::reshaped(const Ints& dims) const {
  Move runs = move_to(range(0, std::ssize(axes_)));
  Ints owners, sizes;  // of the pieces that the new axes cut the runs into
  std::vector<Ints> pieces(dims.size());
  size_t next = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    for (int64_t needed = dims[axis]; needed > 1;) {
      int64_t& left = runs.dims[runs.permutation[next]];
      const int64_t size = std::min(needed, left);
      if (std::max(needed, left) % size != 0) return std::nullopt;
      pieces[axis].push_back(std::ssize(sizes));
      owners.push_back(runs.permutation[next]);
      sizes.push_back(size);
      needed /= size;
      left /= size;
      next += left == 1;
    }
  }
  const Ints stored = sorting_permutation(owners), places = inverse_permutation(stored);
  View result = *this;
  result.factors_ = permuted(sizes, stored);
  result.axes_.clear();
  for (const Ints& axis : pieces) result.axes_.push_back(permuted(places, axis));
  return result;
}

Ints View::order() const {
  Ints units, others;
  for (size_t axis = 0; axis < axes_.size(); ++axis) (axes_[axis].empty() ? units : others).push_back(axis);
  std::ranges::sort(others, {}, [&](int64_t axis) { return std::ranges::max(axes_[axis]); });

  // Axes of size 1 go where the source has them, if it can tell; otherwise they stay.
  const Ints stored = source.dims();
  const bool like_source =
      stored.size() == axes_.size() && std::ranges::count(stored, 1) == std::ssize(units);
  Ints order;
  auto unit = units.begin(), other = others.begin();
  for (size_t i = 0; i < axes_.size(); ++i) {
    order.push_back((like_source ? stored[i] == 1 : axes_[i].empty()) ? *unit++ : *other++);
  }
  return order;
}

Value View::sort_last_axis(Value weights) {
  Ints& factors = axes_.back();
  Ints permutation = {0};
  for (int64_t place : sorting_permutation(factors)) permutation.push_back(place + 1);
  const Value split = reshape(weights, join({{-1}, permuted(factors_, factors)}));
  std::ranges::sort(factors);
  return reshape(transpose(split, permutation), weights.dims());
}

}  // namespace carina::passes
