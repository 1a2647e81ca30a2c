#include "shape/engine.h"

#include <algorithm>

namespace carina::shape {
namespace {

using ir::TensorId;
using ir::TensorType;

bool is_static(const TensorType& type) { return type.dtype != DType::kUnknown && type.is_static(); }

// What holds before any rule has run.
Fact declared_fact(const ir::Tensor& tensor) {
  return {.type = tensor.type,
          .proven = is_static(tensor.type),
          .from_data = !tensor.is_constant(),
          .constant = tensor.is_constant() ? &tensor : nullptr};
}

// Fills the gaps of `type` from `declared`. Returns whether that took a symbol on trust.
bool complete_from(const TensorType& declared, TensorType& type) {
  if (type.dtype == DType::kUnknown) type.dtype = declared.dtype;
  if (declared.layout != ir::Layout::kAny) type.layout = declared.layout;
  if (!declared.shape) return false;
  if (!type.shape) type.shape = unknown_shape(declared.shape->size());
  if (type.shape->size() != declared.shape->size()) return false;
  bool trusted = false;
  for (size_t axis = 0; axis < type.shape->size(); ++axis) {
    Dim& dim = (*type.shape)[axis];
    if (!is_unknown(dim)) continue;
    dim = (*declared.shape)[axis];
    trusted |= !dim.is_constant();
  }
  return trusted;
}

bool same_knowledge(const Fact& a, const Fact& b) {
  const bool same_elements = a.elements && b.elements ? *a.elements == *b.elements : a.elements == b.elements;
  return a.type == b.type && a.proven == b.proven && a.variable == b.variable && same_elements;
}

}  // namespace

Inference::Inference(const ir::Graph& graph, Run& run, const Conditions* outer)
    : graph_(graph),
      run_(run),
      conditions_(outer),
      results_(graph.nodes.size()),
      producers_(graph.tensors.size(), -1) {
  run.visits_left -= std::ssize(graph.tensors) / 8;
  facts_.reserve(graph.tensors.size());
  for (const ir::Tensor& tensor : graph.tensors) facts_.push_back(declared_fact(tensor));
}

void Inference::infer(const std::vector<Fact>& inputs) {
  if (inputs.size() != graph_.inputs.size()) {
    refuse("its subgraph takes {} inputs, but is given {}", graph_.inputs.size(), inputs.size());
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    Fact& fact = facts_[graph_.inputs[i]] = inputs[i];
    complete_from(graph_[graph_.inputs[i]].type, fact.type);
    fact.proven |= is_static(fact.type);
  }
  // In this order only a node that waits for a variable's type can have to run again.
  int assignments = run_.assignments;
  for (int index = 0; index < std::ssize(graph_.nodes); ++index) visit(index);
  while (!waiting_.empty() && std::exchange(assignments, run_.assignments) != run_.assignments)
    revisit_waiting();
}

void Inference::revisit_waiting() {
  const ir::Uses uses(graph_);
  run_.visits_left -= std::ssize(graph_.nodes) / 8;
  std::set<int> worklist(waiting_.begin(), waiting_.end());
  waiting_.clear();
  while (!worklist.empty()) {
    const int index = worklist.extract(worklist.begin()).value();
    if (!visit(index)) continue;
    for (const TensorId id : graph_.nodes[index].outputs) {
      if (id != ir::kNoTensor) worklist.insert(uses.consumers[id].begin(), uses.consumers[id].end());
    }
  }
}

// Returns whether anything about its outputs changed.
bool Inference::visit(int index) {
  if (--run_.visits_left < 0) {
    throw Abandoned{
        Error(ErrorKind::kRefused, "its loops and branches nest too deeply to infer their shapes")};
  }
  const ir::Node& node = graph_.nodes[index];
  NodeResult& result = results_[current_ = index] = {};
  fresh_in_visit_ = 0;
  std::vector<Fact> outputs(node.outputs.size());
  for (const Rule* rule : find_rules(node)) {
    if (apply(*rule, node, outputs)) break;
  }

  bool operands_proven = true, from_data = result.answer == Answer::kNotApplicable;
  for (const TensorId id : node.inputs) {
    operands_proven &= id == ir::kNoTensor || facts_[id].proven;
    from_data |= id != ir::kNoTensor && facts_[id].from_data;
  }
  bool changed = false;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorId id = node.outputs[i];
    if (id == ir::kNoTensor) continue;
    Fact& fact = outputs[i];
    fact.from_data |=
        from_data && !(fact.elements && std::ranges::all_of(*fact.elements, &Element::is_known));
    settle(id, fact, operands_proven);
    changed |= !same_knowledge(facts_[id], fact);
    if (result.answer == Answer::kNoUpdate &&
        (fact.type.shape != facts_[id].type.shape || fact.type.dtype != facts_[id].type.dtype)) {
      result.answer = Answer::kUpdated;
    }
    facts_[id] = std::move(fact);
    producers_[id] = index;
  }
  return changed;
}

void Inference::check_signature(Op& op, const Signature& signature) const {
  if (const std::string problem = signature.find_malformation(op.node()); !problem.empty())
    op.malformed(problem);
  std::vector<DType> dtypes(op.input_count());
  for (int i = 0; i < op.input_count(); ++i) dtypes[i] = op.has(i) ? op.dtype(i) : DType::kUnknown;
  const std::vector<DType> outputs = signature.check_types(dtypes, op.output_count());
  for (int i = 0; i < op.output_count(); ++i) {
    if (op.node().outputs[i] == ir::kNoTensor) continue;
    const DType declared = op.declared(i).dtype;
    const DType usual = declared != DType::kUnknown || dtypes.empty() ? declared : dtypes[0];
    op.set_dtype(i, signature.output(i).type.empty() ? usual : outputs[i]);
  }
}

// Returns whether the rule was applicable.
bool Inference::apply(const Rule& rule, const ir::Node& node, std::vector<Fact>& outputs) {
  const Signature& signature =
      run_.signatures.try_emplace(&rule, rule.signature, rule.attributes).first->second;
  NodeResult& result = results_[current_];
  Op op(*this, node, signature);
  try {
    check_signature(op, signature);
    if (rule.verify != nullptr) rule.verify(op);
    if (rule.infer != nullptr) rule.infer(op);
    if (rule.infer == nullptr || op.declined()) return false;
    result.answer = Answer::kNoUpdate;
  } catch (const Blocked& blocked) {
    result.answer = Answer::kBlocked;
    result.message = blocked.reason;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kRefused) throw;
    result.answer = Answer::kFailed;
    result.message = error.what() + describe_operands(node);
    return true;
  }
  const auto is_proven = [&](TensorId id) { return id == ir::kNoTensor || facts_[id].proven; };
  const bool name_unknowns = op.depends_on_data() && std::ranges::all_of(node.inputs, is_proven);
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = std::move(op.output(static_cast<int>(i)));
    if (!name_unknowns || !outputs[i].type.shape || node.outputs[i] == ir::kNoTensor) continue;
    for (Dim& dim : *outputs[i].type.shape) dim = is_unknown(dim) ? fresh_symbol() : dim;
  }
  return true;
}

// A declared number where inference has an expression is a condition on it.
bool Inference::contradicts(const TensorType& declared, const TensorType& inferred, bool proven) {
  if (declared.dtype != inferred.dtype && declared.dtype != DType::kUnknown &&
      inferred.dtype != DType::kUnknown) {
    return true;
  }
  if (!declared.shape || !inferred.shape) return false;
  if (declared.shape->size() != inferred.shape->size()) return true;
  for (size_t axis = 0; axis < declared.shape->size(); ++axis) {
    if (!(*declared.shape)[axis].is_constant()) continue;
    const auto equal = ir::Condition::equal((*inferred.shape)[axis], (*declared.shape)[axis]);
    if (proven ? !assume(equal, graph_.nodes[current_].origin) : equal.truth() == false) return true;
  }
  return false;
}

// Joins what a rule inferred with what the model declares.
void Inference::settle(TensorId id, Fact& inferred, bool operands_proven) {
  const ir::Tensor& tensor = graph_[id];
  NodeResult& result = results_[current_];
  if (contradicts(tensor.type, inferred.type, operands_proven)) {
    if (operands_proven) {
      result.answer = Answer::kFailed;
      result.message =
          fmt::format("its result \"{}\" is {}, but the model declares {}{}", tensor.name,
                      inferred.type.str(), tensor.type.str(), describe_operands(graph_.nodes[current_]));
    } else {
      result.deferred_conflicts.insert(id);
    }
    inferred = declared_fact(tensor);
    return;
  }
  const bool trusted = complete_from(tensor.type, inferred.type);
  for (size_t axis = 0; tensor.type.shape && axis < tensor.type.shape->size(); ++axis) {
    if ((*tensor.type.shape)[axis].is_constant()) (*inferred.type.shape)[axis] = (*tensor.type.shape)[axis];
  }
  inferred.proven = is_static(inferred.type) || (operands_proven && !trusted && is_complete(inferred.type));
  if (tensor.quantization) inferred.elements = nullptr;  // stored values are not the real ones
}

std::string Inference::describe_operands(const ir::Node& node) const {
  constexpr size_t kMostShown = 8;
  std::string text;
  for (size_t i = 0; i < std::min(node.inputs.size(), kMostShown); ++i) {
    const TensorId id = node.inputs[i];
    if (id == ir::kNoTensor) continue;
    text += fmt::format("\n  \"{}\" {}", graph_[id].name, facts_[id].type.str());
    if (producers_[id] >= 0) text += ", from " + graph_.nodes[producers_[id]].origin.str();
  }
  return text;
}

std::vector<std::string> Inference::errors() const {
  std::vector<std::string> messages;
  for (size_t i = 0; i < results_.size(); ++i) {
    if (results_[i].answer == Answer::kFailed)
      messages.push_back(graph_.nodes[i].origin.str() + ": " + results_[i].message);
  }
  return messages;
}

bool Inference::assume(const ir::Condition& condition, const ir::Origin& origin) {
  const std::optional<bool> truth = conditions_.decide(condition);
  if (!truth) conditions_.add(condition, origin);
  return truth != false;
}

Dim Inference::fresh_symbol() {
  const auto [found, is_new] = fresh_symbols_.try_emplace({current_, fresh_in_visit_++});
  if (is_new) found->second = ir::data_symbol(run_.data_symbols++);
  return found->second;
}

void Inference::keep_subgraph(std::string attribute, std::shared_ptr<const Inference> subgraph) {
  results_[current_].subgraphs[std::move(attribute)] = std::move(subgraph);
}

void Inference::abandon_malformed(const ir::Node& node, const std::string& reason) const {
  throw Abandoned{
      Error(run_.options.malformed, fmt::format("{} is malformed: {}", node.origin.str(), reason))};
}

}  // namespace carina::shape
