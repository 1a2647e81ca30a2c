#pragma once

#include "ir/graph.h"

namespace carina::shape {

// What an operator takes and gives, read from two short texts.
//
// Operands: "X:F W:F B?:F -> Y:F". After a name, ? makes it optional and * stands for one or more; ?* for
// any number. After the colon comes an element type (i64), `index` for i32 or i64, or a variable on which
// all its operands must agree: T, U or V for any type, N for a number, F or G for a float, Z for an integer.
// An output without one has the type that the model declares, or else that of the first input.
//
// Attributes: "axis!:i pads:I". ! makes one required. The types are i, f, s, their lists I, F, S, t for a
// tensor and g for a graph. "*" among them admits any others.
class Signature {
 public:
  struct Operand {
    std::string_view name, type;
    bool optional = false, variadic = false;
  };

  // The texts must outlive it.
  Signature(std::string_view operands, std::string_view attributes);

  // Why the node has the wrong operands or attributes; empty if it does not.
  std::string find_malformation(const ir::Node& node) const;

  // Refuses inputs of the wrong element types. Gives each output's, as far as they fix it.
  std::vector<ir::DType> check_types(const std::vector<ir::DType>& inputs, size_t output_count) const;

  const std::vector<Operand>& inputs() const { return inputs_; }
  const Operand& output(size_t index) const { return outputs_[std::min(index, outputs_.size() - 1)]; }

 private:
  struct AttributeSpec {
    std::string_view name;
    char type = 'i';
    bool required = false;
  };

  std::string find_wrong_attribute(const ir::Attributes& attributes) const;

  std::vector<Operand> inputs_, outputs_;
  std::vector<AttributeSpec> attributes_;
  bool admits_any_attribute_ = false;
};

}  // namespace carina::shape
