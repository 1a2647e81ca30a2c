#pragma once

#include "shape/conditions.h"
#include "shape/registry.h"
#include "shape/signature.h"

namespace carina::shape {

// Thrown through a rule that needs something unknown.
struct Blocked {
  std::string reason;
};

// Thrown through all rules, which catch only Errors: inference cannot go on.
struct Abandoned {
  Error error;
};

// What all graphs of one model share during one run.
struct Run {
  Options options;
  int64_t visits_left = 0, visits_reserved = 0;  // the reserve is not for work that only adds detail
  int data_symbols = 0;
  std::unordered_map<const Rule*, Signature> signatures;

  // TFLite's resource variables by name, and how often one has been given its type.
  std::map<std::string, ir::TensorType> variables;
  int assignments = 0;

  // Ifs whose branches give different ranks: those that are taken to go one way, and the others.
  std::map<const ir::Node*, bool> choices;
  std::vector<const ir::Node*> open_choices;
};

// The facts about one graph, taken to a fixed point by a worklist of its nodes.
class Inference {
 public:
  struct NodeResult {
    Answer answer = Answer::kNotApplicable;
    std::string message;  // why it was blocked, or how it failed
    std::set<ir::TensorId> deferred_conflicts;
    std::map<std::string, std::shared_ptr<const Inference>> subgraphs;  // by attribute
  };

  Inference(const ir::Graph& graph, Run& run, const Conditions* outer = nullptr);
  void infer(const std::vector<Fact>& inputs);

  const ir::Graph& graph() const { return graph_; }
  const Fact& fact(ir::TensorId id) const { return facts_[id]; }
  const NodeResult& result(int node) const { return results_[node]; }
  const Conditions& conditions() const { return conditions_; }
  std::vector<std::string> errors() const;

  // For the rule that is running.
  Run& run() const { return run_; }
  bool assume(const ir::Condition& condition, const ir::Origin& origin);  // false if it cannot hold
  Dim fresh_symbol();
  bool can_afford_extra_work() const { return run_.visits_left > run_.visits_reserved; }
  void keep_subgraph(std::string attribute, std::shared_ptr<const Inference> subgraph);
  void revisit_after_assignment() { waiting_.push_back(current_); }
  [[noreturn]] void abandon_malformed(const ir::Node& node, const std::string& reason) const;

 private:
  bool visit(int index);
  bool apply(const Rule& rule, const ir::Node& node, std::vector<Fact>& outputs);
  void check_signature(Op& op, const Signature& signature) const;
  void settle(ir::TensorId id, Fact& inferred, bool operands_proven);
  bool contradicts(const ir::TensorType& declared, const ir::TensorType& inferred, bool proven);
  void revisit_waiting();
  std::string describe_operands(const ir::Node& node) const;

  const ir::Graph& graph_;
  Run& run_;
  Conditions conditions_;
  std::vector<Fact> facts_;
  std::vector<NodeResult> results_;
  std::vector<int> producers_;
  std::vector<int> waiting_;
  int current_ = 0;

  // A node that runs again gets the same fresh symbols, so that it can come to rest.
  std::map<std::pair<int, int>, Dim> fresh_symbols_;
  int fresh_in_visit_ = 0;
};

}  // namespace carina::shape
