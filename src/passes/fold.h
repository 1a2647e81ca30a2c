#pragma once

#include <functional>

#include "ir/primitives.h"

namespace carina::passes {

// Runs a graph of primitives that has no inputs, and gives the bytes of its outputs.
using Evaluator = std::function<std::vector<Bytes>(const ir::Graph&)>;

// Replaces each primitive that depends only on constants by its value. What `fold_directly` does not
// cover goes to `evaluate` in one call, and stays in the graph without one.
void fold_constants(ir::Graph& graph, const Evaluator& evaluate = {});

// The value of one tensor, if it depends only on constants and can be worked out.
std::optional<Bytes> evaluate_tensor(const ir::Graph& graph, ir::TensorId id, const Evaluator& evaluate);

// The result of a primitive on constants, if it moves elements, or maps or reduces integers.
std::optional<Bytes> fold_directly(const ir::Graph& graph, const ir::Node& node);

// Passes integers through a node's OutputStage, into `dtype`.
class OutputFunction {
 public:
  OutputFunction(const ir::Node& node, ir::DType dtype);

  int64_t operator()(int64_t value, ir::Scale scale) const;

  const ir::OutputStage stage;

 private:
  int64_t min_, max_;
};

}  // namespace carina::passes
