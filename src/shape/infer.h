#pragma once

#include "ir/condition.h"
#include "ir/graph.h"
#include "support/error.h"

namespace carina::shape {

struct Options {
  bool strict = false;          // unresolved tensors are an error
  bool warn_unresolved = true;  // otherwise they are a warning, or nothing
  bool debug = false;           // also say why each skipped node was skipped
  // What a node with the wrong operands or attributes is: the caller's mistake, or the file's.
  ErrorKind malformed = ErrorKind::kUsage;
};

enum class Severity : uint8_t { kDebug, kWarning, kError };

struct Diagnostic {
  Severity severity = Severity::kError;
  std::string message;  // starts with the node, if it has one
};

// What must hold for the model to run, and the first node that needs it.
struct Requirement {
  ir::Condition condition;
  ir::Origin origin;
};

// What a node's rule answered when it last ran.
enum class Answer : uint8_t {
  kNotApplicable,  // or it has none: the declared types stand
  kUpdated,
  kNoUpdate,
  kBlocked,  // by something unknown about an operand
  kFailed,
};

struct Result {
  std::vector<Answer> answers;                   // for each node
  std::vector<ir::TensorId> changed;             // inference added to the declared type
  std::vector<ir::TensorId> confirmed;           // inference gave the declared type
  std::vector<ir::TensorId> evaluated;           // its elements are known, as numbers or expressions
  std::vector<ir::TensorId> unresolved;          // its element type, its rank or a dimension is unknown
  std::vector<ir::TensorId> deferred_conflicts;  // an unproven result contradicted the declared type
  std::map<ir::TensorId, ir::Tensor> constants;  // the evaluated tensors that hold only numbers
  std::vector<Requirement> conditions;
  std::vector<Diagnostic> diagnostics;

  bool ok() const;
  void check() const;  // refuses with all errors, one a line
};

// Verifies every node and infers the type of every tensor, subgraphs included. Changes only types. Throws
// for a malformed node; other errors are collected in the result.
Result infer(ir::Graph& graph, const Options& options = {});

// Turns the tensors in `result.constants` into constants and removes the nodes that only computed them.
// Tensor ids stay valid.
void fold_values(ir::Graph& graph, const Result& result);

}  // namespace carina::shape
