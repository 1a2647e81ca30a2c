#pragma once

#include "passes/builder.h"

namespace carina::passes {

// A tensor whose elements lie in `source`, in another order. Transposing or reshaping it moves nothing.
class View {
 public:
  explicit View(Value source);

  View transposed(const Ints& permutation) const;
  // Nothing if an axis would cut unevenly across the source's.
  std::optional<View> reshaped(const Ints& dims) const;

  // The order of its axes, outermost first, that is nearest to the source's.
  Ints order() const;

  // How to get its elements with its axes in some order: see the source as `dims`, and transpose that.
  struct Move {
    Ints dims, permutation;

    bool is_needed() const { return dims.size() > 1; }
    auto operator<=>(const Move&) const = default;
  };
  Move move_to(const Ints& order) const;

  // Sorts the last axis into the source's order, and does the same to the last axis of `weights`.
  Value sort_last_axis(Value weights);

  Value source;
  ir::Origin origin;  // of the last transposition

 private:
  Ints factors_;            // the source is an array of these sizes, none of them 1
  std::vector<Ints> axes_;  // the factors that make up each axis, outermost first
};

Ints inverse_permutation(const Ints& permutation);

}  // namespace carina::passes
