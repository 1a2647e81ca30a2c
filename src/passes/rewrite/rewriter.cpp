#include "passes/rewrite/rewriter.h"

#include <algorithm>

#include "support/error.h"

namespace carina::passes::rewrite {
namespace {

using ir::TensorId;

bool same_value(const ir::Attribute& a, const ir::Attribute& b) {
  return std::visit(
      [&]<typename T>(const T& value) {
        if constexpr (std::equality_comparable<T>)
          return std::holds_alternative<T>(b) && value == std::get<T>(b);
        return false;
      },
      a);
}

bool same_attributes(const ir::Attributes& a, const ir::Attributes& b) {
  return std::ranges::equal(a.entries(), b.entries(), [](const auto& x, const auto& y) {
    return x.first == y.first && same_value(x.second, y.second);
  });
}

bool same_operand(const ir::Graph& graph, TensorId a, TensorId b) {
  if (a == b || a == ir::kNoTensor || b == ir::kNoTensor) return a == b;
  return graph[a].is_constant() && graph[b].is_constant() && graph[a].type == graph[b].type &&
         (graph[a].data == graph[b].data || *graph[a].data == *graph[b].data);
}

size_t hash_of(const ir::Graph& graph, const ir::Node& node) {
  size_t hash = std::hash<std::string>{}(node.op);
  const auto mix = [&](size_t value) { hash = hash * 1'000'003 + value; };
  for (TensorId id : node.inputs) {
    const bool is_constant = id != ir::kNoTensor && graph[id].is_constant();
    mix(is_constant ? std::hash<std::string_view>{}(text_of(*graph[id].data).substr(0, 256)) : id);
  }
  if (node.attributes.has("begin")) std::ranges::for_each(node.attributes.ints("begin"), mix);
  return hash;
}

}  // namespace

Value Match::input(size_t index) const {
  return node->has_input(index) ? rewriter->builder.value(node->inputs[index]) : Value{};
}

Values Match::inputs() const {
  Values values;
  for (size_t i = 0; i < node->inputs.size(); ++i) values.push_back(input(i));
  return values;
}

Value Match::output() const { return rewriter->builder.value(node->outputs[0]); }

Stages Match::stages() const {
  return {ir::InputStage::of(*node, 0), ir::InputStage::of(*node, 1), ir::OutputStage::of(*node),
          output().dtype()};
}

Match Match::source(size_t index) const { return input(index) ? rewriter->producer(input(index)) : Match{}; }

Match Match::sole_source(size_t index) const {
  return input(index) && rewriter->uses(input(index)) == 1 ? source(index) : Match{};
}

Value Match::with(const Values& inputs, const std::optional<Ints>& dims, const std::optional<Stages>& stages,
                  const ir::Attributes& changes) const {
  ir::Attributes merged = attributes();
  for (const auto& [name, value] : changes.entries()) merged.set(name, value);
  if (stages) {
    stages->a.store(merged, 0);
    stages->b.store(merged, 1);
    stages->out.store(merged);
  }
  Builder& builder = rewriter->builder;
  const ir::Origin outer = std::exchange(builder.origin, node->origin);
  const Value result = builder.emit(primitive, inputs, stages ? stages->dtype : output().dtype(),
                                    dims ? *dims : output().dims(), std::move(merged));
  builder.origin = outer;
  return result;
}

Rewriter::Rewriter(ir::Graph& graph, const Evaluator& evaluate)
    : builder(graph), evaluate(evaluate), graph_(graph) {
  const auto pin = [&](TensorId id) {
    if (id != ir::kNoTensor && !std::exchange(state(id).is_pinned, true)) ++state(id).uses;
  };
  std::ranges::for_each(graph.outputs, pin);
  for (const ir::State& kept : graph.states) pin(kept.written);
  for (const ir::Node& node : graph.nodes) {
    acquire(node);
    if (!ir::primitive_of(node)) std::ranges::for_each(node.inputs, pin);
  }
}

Rewriter::TensorState& Rewriter::state(TensorId id) {
  if (states_.size() < graph_.tensors.size()) states_.resize(graph_.tensors.size());
  return states_[id];
}

Match Rewriter::producer(Value value) {
  const ir::Node* node = state(value.id).producer;
  return node == nullptr ? Match{} : Match{this, node, *ir::primitive_of(*node)};
}

void Rewriter::acquire(const ir::Node& node) {
  for (TensorId id : node.inputs) {
    if (id != ir::kNoTensor) ++state(id).uses;
  }
}

// Keeps the counts true, by also letting go of what only this node needed.
void Rewriter::release(const ir::Node& node) {
  for (std::vector<TensorId> ids = node.inputs; !ids.empty();) {
    const TensorId id = ids.back();
    ids.pop_back();
    if (id == ir::kNoTensor || --state(id).uses > 0) continue;
    if (const ir::Node* dead = std::exchange(state(id).producer, nullptr)) {
      ids.insert(ids.end(), dead->inputs.begin(), dead->inputs.end());
    }
  }
}

bool Rewriter::sweep(const Rules& rules) {
  waiting_ = std::exchange(graph_.nodes, {});
  std::ranges::reverse(waiting_);
  bool changed = false;
  while (!waiting_.empty()) {
    ir::Node node = std::move(waiting_.back());
    waiting_.pop_back();
    for (TensorId& id : node.inputs) {
      while (id != ir::kNoTensor && state(id).replacement != ir::kNoTensor) id = state(id).replacement;
    }
    const bool is_primitive = ir::primitive_of(node).has_value();
    if (is_primitive && rewrite(node, rules)) {
      changed = true;
      continue;
    }
    ir::Node& kept = done_.emplace_back(std::move(node));
    if (!is_primitive) continue;
    state(kept.outputs[0]).producer = &kept;
    by_hash_.emplace(hash_of(graph_, kept), &kept);
  }
  graph_.nodes.assign(std::make_move_iterator(done_.begin()), std::make_move_iterator(done_.end()));
  return changed;
}

bool Rewriter::rewrite(ir::Node& node, const Rules& rules) {
  if (state(node.outputs[0]).uses == 0) {
    release(node);
    return true;
  }
  if (take_over_copy(node)) return true;
  builder.origin = node.origin;
  if (const Value twin = earlier_equal(node); twin && substitute(node, twin)) return true;
  const Match match{this, &node, *ir::primitive_of(node)};
  for (const Rule& rule : rules) {
    if (!rule.primitives.empty() && std::ranges::count(rule.primitives, match.primitive) == 0) continue;
    if (const Value value = rule.apply(match); value && substitute(node, value)) return true;
    graph_.nodes.clear();
  }
  return false;
}

// Queues what the rule built, and makes `value` stand for the node's result.
bool Rewriter::substitute(const ir::Node& node, Value value) {
  const TensorId result = node.outputs[0];
  CARINA_ASSERT(value.dtype() == graph_[result].dtype());
  if (node.op == ir::name_of(ir::Primitive::kReshape) && value.id == node.inputs[0] &&
      (state(result).is_pinned || value.dims() != graph_[result].dims())) {
    return false;
  }
  value = reshape(value, graph_[result].dims());
  std::vector<ir::Node>& built = graph_.nodes;
  if (!built.empty() && built.back().outputs[0] == value.id) {
    built.back().outputs[0] = result;
  } else if (!state(result).is_pinned) {
    state(result).replacement = value.id;
    state(value.id).uses += state(result).uses;
  } else if (node.op == ir::name_of(ir::Primitive::kReshape) && value.is_constant() &&
             graph_[node.inputs[0]].is_constant()) {
    return false;
  } else {
    built.push_back(ir::make_node(ir::Primitive::kReshape, {value.id}, {result}, {}, node.origin));
  }
  for (const ir::Node& added : built) acquire(added);
  release(node);
  waiting_.insert(waiting_.end(), std::make_move_iterator(built.rbegin()),
                  std::make_move_iterator(built.rend()));
  built.clear();
  return true;
}

// A mere copy into a tensor that must stay is not needed if its source can be computed right there. A state
// keeps its copy, which comes after all reads of the old value.
bool Rewriter::take_over_copy(const ir::Node& node) {
  if (node.op != ir::name_of(ir::Primitive::kReshape)) return false;
  const TensorId from = node.inputs[0], to = node.outputs[0];
  ir::Node* writer = state(from).producer;
  if (!state(to).is_pinned || writer == nullptr || state(from).uses != 1 ||
      graph_[from].type != graph_[to].type ||
      std::ranges::count(graph_.states, to, &ir::State::written) > 0) {
    return false;
  }
  writer->outputs[0] = to;
  state(to).producer = writer;
  state(from) = {};
  return true;
}

Value Rewriter::earlier_equal(const ir::Node& node) {
  // A pinned result is left alone, as it would only turn into a copy.
  if (state(node.outputs[0]).is_pinned) return {};
  const auto [first, last] = by_hash_.equal_range(hash_of(graph_, node));
  for (auto entry = first; entry != last; ++entry) {
    const ir::Node& other = *entry->second;
    const TensorId result = other.outputs[0];
    if (state(result).producer != nullptr && other.op == node.op &&
        graph_[result].type == graph_[node.outputs[0]].type &&
        std::ranges::equal(other.inputs, node.inputs,
                           [&](TensorId a, TensorId b) { return same_operand(graph_, a, b); }) &&
        same_attributes(other.attributes, node.attributes) &&
        std::ranges::count(graph_.states, result, &ir::State::written) == 0) {
      return builder.value(result);
    }
  }
  return {};
}

}  // namespace carina::passes::rewrite
