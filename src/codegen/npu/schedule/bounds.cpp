#include "codegen/npu/schedule/bounds.h"

#include <Halide.h>

#include <algorithm>
#include <map>

#include "support/math.h"

// The only file that names Halide::Internal, which is no stable interface.
namespace carina::npu {
namespace {

using namespace Halide;
using namespace Halide::Internal;

Stmt lower_to_bounds(const Func& last) {
  const Target target("x86-64-linux");
  const std::vector<Function> roots{last.function()};
  auto [outputs, functions] = deep_copy(roots, build_environment(roots));
  for (Function& output : outputs) Func(output).compute_root().store_root();
  for (auto& [name, function] : functions) function.lock_loop_levels();
  auto [order, groups] = realization_order(outputs, functions);
  bool memoized = false;
  const Stmt loops = schedule_functions(outputs, groups, functions, target, memoized);
  return bounds_inference(loops, outputs, order, groups, functions, FuncValueBounds(), target);
}

}  // namespace

// The body of the loop over steps, as straight-line arithmetic: each instruction makes one value.
struct Bounds::Program {
  struct Instruction {
    IRNodeType type;
    int a = 0, b = 0;
    int64_t constant = 0;
  };

  std::vector<Instruction> instructions{{IRNodeType::Variable}};  // value 0 is the step
  std::vector<std::pair<int, int>> regions;                       // each stage's first and last unit

  std::map<std::string, int> stages;
  Scope<int> names;

  int append(Instruction instruction) {
    instructions.push_back(instruction);
    return static_cast<int>(instructions.size()) - 1;
  }

  template <typename Node>
  bool compile_binary(const Expr& expr, int& value) {
    const Node* node = expr.as<Node>();
    if (node != nullptr) value = append({Node::_node_type, compile(node->a), compile(node->b)});
    return node != nullptr;
  }

  int compile(const Expr& expr) {
    if (const auto* constant = expr.as<IntImm>())
      return append({.type = IRNodeType::IntImm, .constant = constant->value});
    if (const auto* variable = expr.as<Variable>()) return names.get(variable->name);
    if (const auto* let = expr.as<Let>()) {
      const ScopedBinding<int> binding(names, let->name, compile(let->value));
      return compile(let->body);
    }
    int value = 0;
    if (compile_binary<Add>(expr, value) || compile_binary<Sub>(expr, value) ||
        compile_binary<Mul>(expr, value) || compile_binary<Div>(expr, value) ||
        compile_binary<Min>(expr, value) || compile_binary<Max>(expr, value)) {
      return value;
    }
    internal_error("bounds inference gave an expression of the unknown type {}",
                   static_cast<int>(expr.node_type()));
  }

  // Inner lets shadow outer ones, so the statement must not be simplified first.
  void walk(const Stmt& stmt) {
    if (const auto* let = stmt.as<LetStmt>()) {
      const ScopedBinding<int> binding(names, let->name, compile(let->value));
      walk(let->body);
    } else if (const auto* block = stmt.as<Block>()) {
      walk(block->first);
      walk(block->rest);
    } else if (const auto* realize = stmt.as<Realize>()) {
      walk(realize->body);
    } else if (const auto* loop = stmt.as<For>()) {
      const ScopedBinding<int> binding(names, loop->name, 0);
      walk(loop->body);
    } else if (const auto* node = stmt.as<ProducerConsumer>()) {
      const auto stage = stages.find(node->name);
      if (!node->is_producer || stage == stages.end()) return walk(node->body);
      regions[stage->second] = {names.get(node->name + ".s0.u.min"), names.get(node->name + ".s0.u.max")};
    } else {
      CARINA_ASSERT(stmt.as<Evaluate>() != nullptr || stmt.as<Provide>() != nullptr);
    }
  }
};

Bounds::Bounds(const std::vector<BoundsStage>& stages) : program_(std::make_unique<Program>()) {
  // Each stage reads only the two corners of what it needs, which is all that bounds inference looks at.
  const Var u("u");
  std::vector<Func> funcs;
  Expr everything = 0;
  for (const BoundsStage& stage : stages) {
    Expr corners = 0;
    for (const BoundsStage::Need& need : stage.needs) {
      for (const int offset : {need.first, need.last})
        corners += funcs[need.stage]((u * need.step + offset) / need.divisor);
    }
    Func func("stage");
    func(u) = corners;
    if (stage.pace > 0) everything += func(u * stage.pace) + func(u * stage.pace + stage.pace - 1);
    program_->stages[func.name()] = static_cast<int>(funcs.size());
    funcs.push_back(func);
  }
  Func steps("steps");
  steps(u) = everything;
  for (Func& func : funcs) func.store_root().compute_at(steps, u);

  program_->regions.resize(stages.size());
  program_->names.push(steps.name() + ".min.0", 0);
  program_->names.push(steps.name() + ".extent.0", program_->compile(Expr(1)));
  program_->walk(lower_to_bounds(steps));
}

Bounds::~Bounds() = default;

std::vector<Interval> Bounds::of_step(int step) const {
  std::vector<int64_t> values;
  values.reserve(program_->instructions.size());
  for (const auto& [type, a, b, constant] : program_->instructions) {
    switch (type) {
      case IRNodeType::Variable: values.push_back(step); break;
      case IRNodeType::IntImm: values.push_back(constant); break;
      case IRNodeType::Add: values.push_back(values[a] + values[b]); break;
      case IRNodeType::Sub: values.push_back(values[a] - values[b]); break;
      case IRNodeType::Mul: values.push_back(values[a] * values[b]); break;
      case IRNodeType::Div: values.push_back(div_imp(values[a], values[b])); break;
      case IRNodeType::Min: values.push_back(std::min(values[a], values[b])); break;
      default: values.push_back(std::max(values[a], values[b]));
    }
  }
  std::vector<npu::Interval> regions;
  const auto narrow = [&](int value) {
    return static_cast<int>(std::clamp<int64_t>(values[value], -(1 << 30), 1 << 30));
  };
  for (const auto& [first, last] : program_->regions) regions.push_back({narrow(first), narrow(last) + 1});
  return regions;
}

}  // namespace carina::npu
