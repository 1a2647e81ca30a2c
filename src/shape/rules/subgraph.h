#pragma once

#include "shape/engine.h"

namespace carina::shape {

// One inference of a node's subgraph.
class Subgraph {
 public:
  Subgraph(Op& op, std::string attribute, const std::vector<Fact>& inputs);

  std::vector<Fact> outputs(size_t expected_count) const;
  bool failed() const { return !inference_->errors().empty(); }

  // Makes its errors, conditions and types the node's. Its conditions are needed only when `skipped` is
  // false; without one, the data decides whether it runs, and they cannot be stated.
  void adopt(const std::optional<ir::Condition>& skipped = ir::Condition()) const;

 private:
  Op& op_;
  std::string attribute_;
  std::shared_ptr<Inference> inference_;
};

// The facts of the node's inputs in [from, to).
std::vector<Fact> input_facts(const Op& op, int from, int to);

// What holds for a tensor that is one or the other. Where they differ it has unknown dimensions or elements.
Fact either(const Fact& a, const Fact& b);

// Gives a subgraph's result to one of the node's outputs.
void give_fact(Op& op, int output, const Fact& fact);

}  // namespace carina::shape
