#include "shape/infer.h"

#include <algorithm>

#include "ir/edit.h"
#include "shape/engine.h"

namespace carina::shape {
namespace {

using ir::TensorId;

// Gives each anonymous dimension of an input a symbol of its own, such as image_2.
void name_input_dims(ir::Graph& graph) {
  std::set<std::string> taken;
  for (const TensorId id : graph.inputs) {
    for (const Dim& dim : graph[id].type.shape.value_or(Shape())) collect_symbols(dim, taken);
  }
  for (const TensorId id : graph.inputs) {
    std::optional<Shape>& shape = graph[id].type.shape;
    for (size_t axis = 0; shape && axis < shape->size(); ++axis) {
      if (!is_unknown((*shape)[axis])) continue;
      std::string name = ir::to_identifier(fmt::format("{}_{}", graph[id].name, axis));
      while (!taken.insert(name).second) name += "_" + std::to_string(id);
      (*shape)[axis] = Dim::symbol(name);
    }
  }
}

int64_t total_size(const ir::Graph& graph) {
  int64_t size = graph.nodes.size() + graph.tensors.size() / 8;
  for (const ir::Node& node : graph.nodes) {
    for (const auto& [name, value] : node.attributes.entries()) {
      if (const auto* subgraph = std::get_if<std::shared_ptr<const ir::Graph>>(&value))
        size += total_size(**subgraph);
    }
  }
  return size;
}

// One run over the whole model, with some Ifs taken to go one way.
struct Attempt {
  Attempt(const ir::Graph& graph, const Options& options, std::map<const ir::Node*, bool> choices)
      : run{.options = options,
            .visits_left = 200'000 + 16 * total_size(graph),
            .choices = std::move(choices)},
        inference(graph, run) {
    run.visits_reserved = run.visits_left / 2;
    std::vector<Fact> inputs;
    for (const TensorId id : graph.inputs) {
      inputs.push_back({.type = graph[id].type, .proven = is_complete(graph[id].type), .from_data = true});
    }
    inference.infer(inputs);
  }

  bool succeeded() const { return inference.errors().empty(); }

  Run run;
  Inference inference;
};

// An If whose branches differ in rank leaves what follows unknown. Often what follows works with only one of
// them; that branch must then be taken, and its condition becomes the model's.
std::unique_ptr<Attempt> infer_with_choices(const ir::Graph& graph, const Options& options) {
  constexpr int kMostChoices = 16;
  auto best = std::make_unique<Attempt>(graph, options, std::map<const ir::Node*, bool>());
  std::set<const ir::Node*> tried;
  while (tried.size() < kMostChoices && best->succeeded()) {
    const auto& open = best->run.open_choices;
    const auto next = std::ranges::find_if(open, [&](const ir::Node* node) { return !tried.contains(node); });
    if (next == open.end()) break;
    tried.insert(*next);
    const auto attempt = [&](bool branch) {
      auto choices = best->run.choices;
      choices[*next] = branch;
      return std::make_unique<Attempt>(graph, options, std::move(choices));
    };
    auto taken = attempt(true), not_taken = attempt(false);
    if (taken->succeeded() != not_taken->succeeded())
      best = std::move(taken->succeeded() ? taken : not_taken);
  }
  return best;
}

std::optional<ir::Tensor> as_constant(const Fact& fact) {
  const Elements& elements = *fact.elements;
  const DType dtype = fact.type.dtype;
  if (!std::ranges::all_of(elements, &Element::is_number) || dtype < DType::kBool || dtype > DType::kFloat64)
    return {};
  const Ints dims = ir::Tensor{.type = fact.type}.dims();
  ir::Floats floats;
  Ints ints;
  for (const Element& element : elements) {
    is_float(dtype) ? floats.push_back(element.number()) : ints.push_back(element.numerator.value());
  }
  return is_float(dtype) ? ir::Tensor::of_floats(dtype, dims, floats)
                         : ir::Tensor::of_ints(dtype, dims, ints);
}

void classify_outputs(const Inference& inference, int index, Result& result) {
  const Inference::NodeResult& outcome = inference.result(index);
  const bool answered = outcome.answer == Answer::kUpdated || outcome.answer == Answer::kNoUpdate;
  result.answers.push_back(outcome.answer);
  for (const TensorId id : inference.graph().nodes[index].outputs) {
    if (id == ir::kNoTensor) continue;
    const Fact& fact = inference.fact(id);
    const ir::TensorType& declared = inference.graph()[id].type;
    if (outcome.deferred_conflicts.contains(id)) {
      result.deferred_conflicts.push_back(id);
    } else if (fact.type.dtype != declared.dtype || fact.type.shape != declared.shape) {
      result.changed.push_back(id);
    } else if (answered && fact.proven) {
      result.confirmed.push_back(id);
    }
    if (!fact.proven) result.unresolved.push_back(id);
    if (!fact.elements || !std::ranges::all_of(*fact.elements, &Element::is_known)) continue;
    result.evaluated.push_back(id);
    if (std::optional<ir::Tensor> constant = as_constant(fact))
      result.constants.emplace(id, std::move(*constant));
  }
}

std::string why_skipped(const ir::Node& node, const Inference::NodeResult& outcome) {
  if (outcome.answer == Answer::kBlocked) return outcome.message;
  if (outcome.answer != Answer::kNotApplicable) return "its operands do not determine it";
  return fmt::format("no shape rule applies to {}.{} version {}", node.domain, node.op, node.version);
}

// Only the first unresolved tensor of a chain is reported; the rest follow from it.
void diagnose(const Inference& inference, int index, const Options& options, Result& result) {
  const ir::Graph& graph = inference.graph();
  const ir::Node& node = graph.nodes[index];
  const Inference::NodeResult& outcome = inference.result(index);
  const auto add = [&](Severity severity, const std::string& text) {
    result.diagnostics.push_back({severity, node.origin.str() + ": " + text});
  };
  const auto is_unresolved = [&](TensorId id) { return id != ir::kNoTensor && !inference.fact(id).proven; };
  const auto unresolved = std::ranges::find_if(node.outputs, is_unresolved);
  if (outcome.answer == Answer::kFailed) {
    add(Severity::kError, outcome.message);
  } else if (unresolved != node.outputs.end() && std::ranges::none_of(node.inputs, is_unresolved) &&
             (options.strict || options.warn_unresolved)) {
    add(options.strict ? Severity::kError : Severity::kWarning,
        fmt::format("\"{}\" is unresolved: {}", graph[*unresolved].name, why_skipped(node, outcome)));
  } else if (options.debug &&
             (outcome.answer == Answer::kBlocked || outcome.answer == Answer::kNotApplicable)) {
    add(Severity::kDebug, "skipped: " + why_skipped(node, outcome));
  }
}

Result summarize(const Inference& inference, const Options& options) {
  const ir::Graph& graph = inference.graph();
  Result result{.conditions = inference.conditions().essential()};
  std::vector<bool> is_source(graph.tensors.size());  // read, and written by no node
  for (const TensorId id : graph.inputs) is_source[id] = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    for (const TensorId id : node->inputs) {
      if (id != ir::kNoTensor) is_source[id] = true;
    }
    for (const TensorId id : node->outputs) {
      if (id != ir::kNoTensor) is_source[id] = false;
    }
  }
  for (TensorId id = 0; id < std::ssize(is_source); ++id) {
    if (!is_source[id] || inference.fact(id).proven) continue;
    result.unresolved.push_back(id);
    if (!options.strict && !options.warn_unresolved) continue;
    result.diagnostics.push_back({options.strict ? Severity::kError : Severity::kWarning,
                                  fmt::format("\"{}\" is unresolved: the model declares only {}",
                                              graph[id].name, graph[id].type.str())});
  }
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    classify_outputs(inference, index, result);
    diagnose(inference, index, options, result);
  }
  return result;
}

void write_types(const Inference& inference, ir::Graph& graph) {
  for (TensorId id = 0; id < std::ssize(graph.tensors); ++id) graph[id].type = inference.fact(id).type;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    for (const auto& [attribute, inner] : inference.result(index).subgraphs) {
      auto subgraph = std::make_shared<ir::Graph>(inner->graph());
      write_types(*inner, *subgraph);
      graph.nodes[index].attributes.set(attribute, std::move(subgraph));
    }
  }
}

}  // namespace

bool Result::ok() const {
  return std::ranges::count(diagnostics, Severity::kError, &Diagnostic::severity) == 0;
}

void Result::check() const {
  std::string errors;
  for (const Diagnostic& diagnostic : diagnostics) {
    if (diagnostic.severity == Severity::kError) errors += (errors.empty() ? "" : "\n") + diagnostic.message;
  }
  if (!errors.empty()) refuse("{}", errors);
}

Result infer(ir::Graph& graph, const Options& options) {
  ir::check_structure(graph);
  name_input_dims(graph);
  try {
    const std::unique_ptr<Attempt> attempt = infer_with_choices(graph, options);
    Result result = summarize(attempt->inference, options);
    write_types(attempt->inference, graph);
    return result;
  } catch (const Abandoned& abandoned) {
    throw abandoned.error;
  }
}

void fold_values(ir::Graph& graph, const Result& result) {
  const auto is_folded = [&](TensorId id) { return id == ir::kNoTensor || result.constants.contains(id); };
  std::erase_if(graph.nodes, [&](const ir::Node& node) {
    if (!std::ranges::all_of(node.outputs, is_folded) || has_side_effects(graph, node)) return false;
    for (const TensorId id : node.outputs) {
      if (id != ir::kNoTensor) graph[id].data = result.constants.at(id).data;
    }
    return true;
  });
}

}  // namespace carina::shape
