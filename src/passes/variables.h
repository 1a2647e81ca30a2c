#pragma once

#include "passes/builder.h"

namespace carina::passes {

// Turns reads and assignments of variables, in program order, into values and the graph's states.
class Variables {
 public:
  explicit Variables(Builder& builder) : builder_(&builder) {}

  // A variable is named by the tensor that is its handle. Handles with one name share a variable.
  void name_handle(ir::TensorId handle, const std::string& name);

  // `like` gives the type that the variable has unless it was initialised.
  Value read(ir::TensorId handle, const ir::Tensor& like);
  void assign(ir::TensorId handle, Value value);
  void initialise(ir::TensorId handle, ir::Tensor value);

  bool holds(ir::TensorId value) const;
  int64_t assignments() const { return assignments_; }

  // Adds the states, and the nodes that write them.
  void finish();

 private:
  struct Variable {
    std::optional<ir::Tensor> initial;
    Value first, current;  // `first` is absent if nothing reads the value of the run before
    ir::Origin writer;
  };

  Variable& variable(ir::TensorId handle);

  Builder* builder_;
  int64_t assignments_ = 0;
  std::map<std::string, ir::TensorId> first_handles_;
  std::map<ir::TensorId, ir::TensorId> aliases_;
  std::map<ir::TensorId, Variable> variables_;
};

}  // namespace carina::passes
