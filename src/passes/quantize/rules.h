#pragma once

#include "passes/quantize/grid.h"

namespace carina::passes {

// How a builtin computes with integers.
enum class Kind : uint8_t {
  kFloat,     // it does not
  kMoves,     // its result consists of its operands' elements, so they share one grid
  kClamps,    // the same, and it limits one operand to constant bounds
  kAverages,  // operand and result share one grid, but it makes new values
  kRescales,  // each operand and the result have their own
  kFixed,     // TFLite prescribes the result's
  kWeighted,  // a convolution with constant weights
  kRanks,     // its result is an index
  kConverts,  // the primitives quantize and dequantize
};

struct Rule {
  Kind kind = Kind::kFloat;
  size_t operands = 0;  // this many leading ones hold values; the others are shapes, axes and weights

  bool commutes_with_rounding() const { return kind == Kind::kMoves || kind == Kind::kClamps; }
};

Rule rule_of(const ir::Graph& graph, const ir::Node& node);

Grid fixed_grid(const ir::Node& node, DType dtype);  // of a kFixed result

// The signed grid that a conversion's integers are on, if TFLite can compute with it.
std::optional<Grid> conversion_grid(const ir::Graph& graph, const ir::Node& node);

// What a clamp or a fused activation limits the node's result to.
Range result_bounds(const ir::Graph& graph, const ir::Node& node);

}  // namespace carina::passes
