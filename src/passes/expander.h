#pragma once

#include "passes/expand.h"
#include "passes/variables.h"

namespace carina::passes {

// The state of one run of `expand`.
class Expander {
 public:
  Expander(ir::Graph& graph, const ExpandOptions& options);

  std::vector<KeptOperator> run();

  // Appends what replaces the node, and defines its outputs.
  void expand(const ir::Node& node);

  // Makes `target`, which nothing defines yet, hold `value`.
  void bind(ir::TensorId target, Value value);

  const ExpandOptions& options;
  Builder builder;
  Variables variables;
  bool initialising = false;  // inside CALL_ONCE, where an assignment gives a variable's initial value

 private:
  bool stays(const ir::Node& node) const;
  void expand_or_keep(const ir::Node& node);
  void bind_results(const ir::Node& node, const Values& results, size_t first_node);

  ir::Graph& graph_;
  std::set<int> keep_;
  std::set<ir::TensorId> outputs_;
  std::vector<KeptOperator> kept_;
  int depth_ = 0;
};

}  // namespace carina::passes
