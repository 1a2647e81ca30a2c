#pragma once

#include <deque>
#include <unordered_map>

#include "passes/builder.h"
#include "passes/fold.h"

namespace carina::passes::rewrite {

class Rewriter;

// A primitive, as a rule sees it. A default one is no node.
struct Match {
  Rewriter* rewriter = nullptr;
  const ir::Node* node = nullptr;
  ir::Primitive primitive = ir::Primitive::kReshape;

  explicit operator bool() const { return node != nullptr; }
  bool is(ir::Primitive wanted) const { return node != nullptr && primitive == wanted; }
  const ir::Attributes& attributes() const { return node->attributes; }
  Value input(size_t index) const;  // may be absent
  Values inputs() const;
  Value output() const;
  Stages stages() const;

  // The primitive that computes an operand; for `sole_source`, only if nothing else needs the operand.
  Match source(size_t index = 0) const;
  Match sole_source(size_t index = 0) const;

  // A copy that keeps the origin and whatever attributes `changes` does not replace. The result's shape and
  // type stay unless they are given.
  Value with(const Values& inputs, const std::optional<Ints>& dims = {},
             const std::optional<Stages>& stages = {}, const ir::Attributes& changes = {}) const;
};

// `apply` builds a node's result anew, perhaps in another shape, or returns nothing. It may look at the
// nodes before.
struct Rule {
  std::vector<ir::Primitive> primitives;  // none: all
  Value (*apply)(const Match&);
};

using Rules = std::vector<Rule>;

// One pass over a graph in order. What a rule builds is offered to the rules at once, and a node that repeats
// an earlier one is dropped.
class Rewriter {
 public:
  Rewriter(ir::Graph& graph, const Evaluator& evaluate);

  // Whether anything changed.
  bool sweep(const Rules& rules);

  Match producer(Value value);
  // One for each operand that it is, and one more if it has to stay as it is.
  int uses(Value value) { return state(value.id).uses; }

  Builder builder;
  const Evaluator& evaluate;

 private:
  struct TensorState {
    int uses = 0;
    bool is_pinned = false;
    ir::Node* producer = nullptr;
    ir::TensorId replacement = ir::kNoTensor;
  };

  TensorState& state(ir::TensorId id);
  bool rewrite(ir::Node& node, const Rules& rules);
  bool substitute(const ir::Node& node, Value value);
  bool take_over_copy(const ir::Node& node);
  Value earlier_equal(const ir::Node& node);
  void acquire(const ir::Node& node);
  void release(const ir::Node& node);

  ir::Graph& graph_;
  std::vector<TensorState> states_;
  std::vector<ir::Node> waiting_;  // the next is the last
  std::deque<ir::Node> done_;
  std::unordered_multimap<size_t, const ir::Node*> by_hash_;
};

}  // namespace carina::passes::rewrite
