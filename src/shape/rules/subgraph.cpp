#include "shape/rules/subgraph.h"

#include "shape/rules/rules.h"

namespace carina::shape {

Subgraph::Subgraph(Op& op, std::string attribute, const std::vector<Fact>& inputs)
    : op_(op),
      attribute_(std::move(attribute)),
      inference_(std::make_shared<Inference>(op.attributes().graph(attribute_), op.inference().run(),
                                             &op.inference().conditions())) {
  inference_->infer(inputs);
}

std::vector<Fact> Subgraph::outputs(size_t expected_count) const {
  std::vector<Fact> facts;
  for (const ir::TensorId id : inference_->graph().outputs) facts.push_back(inference_->fact(id));
  if (facts.size() != expected_count)
    refuse("{} has {} outputs, but needs {}", attribute_, facts.size(), expected_count);
  return facts;
}

void Subgraph::adopt(const std::optional<ir::Condition>& skipped) const {
  std::string errors;
  for (const std::string& error : inference_->errors())
    errors += fmt::format("{}in {}, {}", errors.empty() ? "" : "\n", attribute_, error);
  if (!errors.empty()) refuse("{}", errors);
  for (const auto& [condition, origin] : inference_->conditions().essential()) {
    if (skipped && !op_.inference().assume(*skipped || condition, origin))
      refuse("in {}, {} cannot hold", attribute_, condition.str());
  }
  op_.inference().keep_subgraph(attribute_, inference_);
}

std::vector<Fact> input_facts(const Op& op, int from, int to) {
  std::vector<Fact> facts;
  for (int input = from; input < to; ++input) facts.push_back(op.fact(input));
  return facts;
}

Fact either(const Fact& a, const Fact& b) {
  if (a.type.dtype != b.type.dtype && a.type.dtype != DType::kUnknown && b.type.dtype != DType::kUnknown) {
    refuse("one value is {} or {}, depending on the path taken", name_of(a.type.dtype),
           name_of(b.type.dtype));
  }
  Fact merged{.type = {std::max(a.type.dtype, b.type.dtype)},
              .proven = a.proven && b.proven,
              .from_data = a.from_data || b.from_data};
  if (a.variable == b.variable) merged.variable = a.variable;
  if (a.items && b.items && *a.items == *b.items) merged.items = a.items;
  if (!a.type.shape || !b.type.shape || a.type.shape->size() != b.type.shape->size()) {
    merged.proven = false;
    return merged;
  }
  if (a.type.layout == b.type.layout) merged.type.layout = a.type.layout;
  Shape& shape = merged.type.shape.emplace(*a.type.shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != (*b.type.shape)[axis]) shape[axis] = ir::unknown_dim();
  }
  const auto first = a.read_elements(), second = b.read_elements();
  if (!first || !second || !merged.type.is_static() || std::ssize(*first) > kMaxEvaluatedElements)
    return merged;
  Elements elements(first->size());
  for (size_t i = 0; i < elements.size(); ++i) {
    if ((*first)[i] == (*second)[i]) elements[i] = (*first)[i];
  }
  merged.elements = std::make_shared<const Elements>(std::move(elements));
  return merged;
}

void give_fact(Op& op, int output, const Fact& fact) {
  op.output(output) = {
      .type = fact.type, .from_data = fact.from_data, .items = fact.items, .variable = fact.variable};
  if (!op.can_evaluate(output)) return;
  if (const auto elements = fact.read_elements()) op.set_elements(output, *elements);
}

}  // namespace carina::shape
