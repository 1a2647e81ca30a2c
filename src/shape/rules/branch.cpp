#include "shape/rules/rules.h"
#include "shape/rules/subgraph.h"
#include "shape/rules/values.h"

// Branches, calls and variables.
namespace carina::shape {
namespace {

using ir::Condition;

void call(Op& op, const char* attribute, int first_argument) {
  const Subgraph callee(op, attribute, input_facts(op, first_argument, op.input_count()));
  callee.adopt();
  const std::vector<Fact> results = callee.outputs(op.output_count());
  for (int output = 0; output < op.output_count(); ++output) give_fact(op, output, results[output]);
}

// Where the two differ, sizes and values become expressions that choose by `condition`.
Fact choose(Op& op, const Element& condition, const Fact& if_true, const Fact& if_false) {
  Fact chosen = either(if_true, if_false);
  if (!chosen.type.shape) return chosen;
  for (size_t axis = 0; axis < chosen.type.shape->size(); ++axis) {
    Dim& dim = (*chosen.type.shape)[axis];
    if (!is_unknown(dim)) continue;
    dim = values::select(condition, {(*if_true.type.shape)[axis]}, {(*if_false.type.shape)[axis]}).whole();
    if (is_unknown(dim) && chosen.proven && op.depends_on_data()) dim = op.data_dependent();
  }
  if (!chosen.elements) return chosen;
  const auto first = if_true.read_elements(), second = if_false.read_elements();
  Elements elements;
  for (size_t i = 0; i < first->size(); ++i)
    elements.push_back(values::select(condition, (*first)[i], (*second)[i]));
  chosen.elements = std::make_shared<const Elements>(std::move(elements));
  return chosen;
}

void branch(Op& op) {
  const char* const then_name = is_tflite(op) ? "then_subgraph_index" : "then_branch";
  const char* const else_name = is_tflite(op) ? "else_subgraph_index" : "else_branch";
  require_elements(op, 0, 1);
  const Element condition = op.type(0).is_static() ? op.elements(0).front() : Element{};
  if (condition.is_number()) return call(op, condition.number() != 0 ? then_name : else_name, 1);

  const Predicate when = condition.predicate ? *condition.predicate
                                             : Predicate{Condition::equal(condition.whole(), 1),
                                                         Condition::equal(condition.whole(), 0)};
  const auto insist_on = [&](bool taken) {
    op.require(taken ? when.holds : when.fails, "neither branch can be taken");
    call(op, taken ? then_name : else_name, 1);
  };
  Run& run = op.inference().run();
  if (run.choices.contains(&op.node())) return insist_on(run.choices[&op.node()]);

  const std::vector<Fact> arguments = input_facts(op, 1, op.input_count());
  const Subgraph then_branch(op, then_name, arguments), else_branch(op, else_name, arguments);
  if (condition.is_known() && then_branch.failed() != else_branch.failed())
    return insist_on(else_branch.failed());
  then_branch.adopt(condition.is_known() ? std::optional(when.fails) : std::nullopt);
  else_branch.adopt(condition.is_known() ? std::optional(when.holds) : std::nullopt);
  const std::vector<Fact> if_true = then_branch.outputs(op.output_count()),
                          if_false = else_branch.outputs(op.output_count());
  for (int output = 0; output < op.output_count(); ++output) {
    give_fact(op, output, choose(op, condition, if_true[output], if_false[output]));
    if (!op.output(output).type.shape && condition.is_known()) run.open_choices.push_back(&op.node());
  }
}

void tflite_call(Op& op) { call(op, "subgraph", 0); }
void call_once(Op& op) { call(op, "init_subgraph_index", 0); }
void composite(Op& op) { call(op, "decomposition_subgraph_index", 0); }

// A handle's shape means nothing, and converters differ on it.
void variable_handle(Op& op) {
  const std::string name =
      op.attributes().text("container", "") + '\0' + op.attributes().text("shared_name", "");
  op.set(0, op.declared(0).is_static() ? *op.declared(0).shape : Shape());
  if (op.declared(0).dtype == DType::kUnknown) op.set_dtype(0, DType::kResource);
  op.output(0).variable = &op.inference().run().variables[name];
}

void read_variable(Op& op) {
  const ir::TensorType* held = op.fact(0).variable;
  op.set_dtype(0, DType::kUnknown);
  op.output(0).from_data = true;
  if (held == nullptr || !held->shape) {
    op.inference().revisit_after_assignment();
    op.block("nothing has assigned the variable");
  }
  op.output(0).type = *held;
}

void assign_variable(Op& op) {
  ir::TensorType* held = op.fact(0).variable;
  if (held == nullptr || !op.fact(1).proven) return;
  if (held->shape) {
    if (held->dtype != op.dtype(1)) refuse("the variable holds {}", held->str());
    op.same(product(*held->shape), product(op.shape(1)), "the sizes of the variable and of its new value");
    return;
  }
  *held = op.type(1);
  ++op.inference().run().assignments;
}

constexpr Rule kRules[] = {
    onnx("If", 1, "cond:bool captures?* -> outputs*", "captures:i else_branch!:g then_branch!:g", branch),

    tflite("IF", "condition:bool arguments?* -> results?*", branch),
    tflite("CALL", "arguments?* -> results?*", tflite_call),
    tflite("CALL_ONCE", "->", call_once),
    tflite("STABLEHLO_COMPOSITE", "arguments?* -> results?*", composite),
    tflite("VAR_HANDLE", "-> handle", variable_handle),
    tflite("READ_VARIABLE", "handle -> value", read_variable),
    tflite("ASSIGN_VARIABLE", "handle value ->", assign_variable),
};

}  // namespace

Rules branch_rules() { return kRules; }

}  // namespace carina::shape
