#pragma once

#include <set>

#include "passes/builder.h"
#include "passes/fold.h"
#include "support/error.h"

namespace carina::passes {

class Expander;

// The operator that an expansion replaces. All its shapes are static.
class Op {
 public:
  Op(Expander& expander, const ir::Node& node);

  Value input(size_t index) const;  // refuses an absent one
  Value optional_input(size_t index) const;
  Values inputs() const;
  // An operand whose value must be known at compile time. It is folded now if need be.
  ir::Tensor constant(size_t index) const;
  std::optional<ir::Tensor> try_constant(Value value) const;
  // The type and quantisation that a result must have.
  ir::Tensor output(size_t index = 0) const;

  // Gives an operand that is a variable tensor its next value.
  void update(size_t index, Value value) const;

  // Another composite operator, whose results are described by `results`; it is expanded in its turn.
  Values call(std::string_view domain, std::string_view op, const Values& inputs,
              const std::vector<ir::Tensor>& results, ir::Attributes attributes = {}, int version = 1) const;
  // The nodes of a subgraph with static shapes, applied to `inputs`.
  Values inline_graph(const ir::Graph& graph, const Values& inputs) const;

  const ir::Node& node;
  const ir::Attributes& attributes;
  Builder& builder;
  Expander& expander;
};

// What an expansion returns: a Value for each of the operator's results. Each is reshaped to the result's
// shape, and takes over its name and quantisation.
struct Results {
  Results(Value value) : values{value} {}
  Results(Values values) : values(std::move(values)) {}

  Values values;
};

struct Expansion {
  std::string domain, op;
  std::function<Results(const Op&)> expand;
  std::string note;       // for docs/operators.md: types and limits
  int since_version = 1;  // the row with the highest one that the node's version reaches is taken
};

// Adds a custom operator's expansion, or replaces a built-in one.
void register_expansion(Expansion expansion);
std::vector<Expansion> all_expansions();

// The TFLite and ONNX operators that have an expansion, as Markdown.
std::string operator_tables();

// The operator is valid, but its expansion does not cover this case.
class Unsupported : public Error {
 public:
  explicit Unsupported(const std::string& message) : Error(ErrorKind::kRefused, message) {}
};

[[noreturn]] void throw_unsupported(fmt::string_view format, fmt::format_args args);

template <typename... Args>
[[noreturn]] void unsupported(fmt::format_string<Args...> format, Args&&... args) {
  throw_unsupported(format, fmt::make_format_args(args...));
}

struct ExpandOptions {
  std::set<int> keep;             // TFLite operators with these origin indices stay as they are
  bool keep_tflite = false;       // all TFLite operators stay, those that expansions call too
  bool keep_unsupported = false;  // an operator that cannot be expanded stays; otherwise it is refused
  Evaluator evaluate;             // for Op::constant
};

struct KeptOperator {
  ir::Origin origin;
  std::string reason;
};

// Replaces operators by primitives, and TFLite's variables by states. Custom operators without an expansion
// always stay. Returns the operators that stayed although `keep` did not ask for it.
std::vector<KeptOperator> expand(ir::Graph& graph, const ExpandOptions& options = {});

}  // namespace carina::passes
