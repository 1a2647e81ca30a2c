#pragma once

#include "ir/graph.h"

// What is decided at run time, and so only ever by the CPU.
namespace carina::ir {

// Runs the graph of primitives "body" for as long as the first operand, one bool, is true. The body takes all
// operands and gives the next values of the leading ones; the results are their last values. It is no
// Primitive, so passes leave it alone, as they do a custom operator.
inline constexpr std::string_view kControlDomain = "carina.control", kWhile = "while";

inline bool is_while(const Node& node) { return node.domain == kControlDomain && node.op == kWhile; }

// An output whose size along an axis depends on data has the largest size that it can have. How much of that
// is used is an int32 among the graph's last outputs, which callers never see. Its name says what it belongs
// to.
struct UsedSize {
  int output = 0, axis = 0;

  std::string name() const;
  static std::optional<UsedSize> of(const Tensor& output);
};

// The graph's outputs without those.
std::vector<TensorId> visible_outputs(const Graph& graph);

}  // namespace carina::ir
