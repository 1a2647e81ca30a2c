#pragma once

#include "shape/fact.h"
#include "shape/infer.h"

namespace carina::shape {

class Inference;
class Signature;

// One node, as its verifier and its shape rule see it. A rule reports a semantic error with `refuse`.
// Whatever needs something that is unknown blocks the rule: it ends there, and keeps what it has set.
//
// A rule leaves ir::unknown_dim() where it cannot tell a size. If that is because it read values which
// depend on the model's data, each becomes a fresh symbol.
class Op {
 public:
  // An input, by position or by its name in the signature.
  struct Input {
    Input(int position) : position(position) {}
    Input(const char* name) : name(name) {}

    int position = -1;
    std::string_view name;
  };

  Op(Inference& inference, const ir::Node& node, const Signature& signature);

  const ir::Node& node() const { return node_; }
  const ir::Attributes& attributes() const { return node_.attributes; }
  int version() const { return node_.version; }
  int input_count() const { return static_cast<int>(node_.inputs.size()); }
  int output_count() const { return static_cast<int>(outputs_.size()); }

  // Inputs
  bool has(Input input) const;
  std::string_view name(Input input) const;
  std::vector<int> variadic(Input first) const;  // the positions from there on
  const Fact& fact(Input input) const;
  const ir::TensorType& type(Input input) const { return fact(input).type; }
  DType dtype(Input input) const { return type(input).dtype; }
  bool has_rank(Input input) const { return has(input) && type(input).shape; }
  const Shape& shape(Input input) const;
  Shape shape(Input input, int rank) const;  // refuses another rank, and fills in an unknown one
  const Shape& shape_at_least(Input input, int rank) const;
  int rank(Input input) const { return static_cast<int>(shape(input).size()); }

  // Their values, whether stored or inferred
  std::shared_ptr<const Elements> known_elements(Input input) const;  // or null
  Elements elements(Input input);                                     // needs only their number
  Shape list(Input input);                                            // the same, as whole numbers
  Dim scalar(Input input);
  std::optional<Ints> try_ints(Input input);
  Ints ints(Input input);
  int64_t integer(Input input);

  // Outputs. One that the node lacks may be set; nothing happens.
  Fact& output(int index);
  const ir::TensorType& declared(int index) const;
  void set(int index, Shape shape, ir::Layout layout = ir::Layout::kAny);
  void set_dtype(int index, DType dtype) { output(index).type.dtype = dtype; }
  void set_like(int index, Input input);  // its shape and layout
  bool can_evaluate(int index);           // its shape is set, static and small
  void set_elements(int index, Elements elements);
  Dim data_dependent();  // a size that only the data can tell

  // Conditions. One that is neither true nor false for all sizes is recorded; `what` names it if it is false.
  void require(const ir::Condition& condition, std::string_view what);
  void require_at_least(const Dim& value, const Dim& least, std::string_view what);
  Dim same(const Dim& a, const Dim& b, std::string_view what);  // the better known of the two
  Shape same(const Shape& a, const Shape& b, std::string_view what);
  Dim divide(const Dim& a, const Dim& b, std::string_view what);  // exactly
  Shape broadcast(const Shape& a, const Shape& b);
  std::optional<bool> decide(const ir::Condition& condition) const;
  ir::Interval bounds(const Dim& dim) const;  // given the conditions so far
  Dim min(const Dim& a, const Dim& b) const;
  Dim max(const Dim& a, const Dim& b) const;

  // Other answers
  [[noreturn]] void block(std::string reason) const;
  [[noreturn]] void malformed(const std::string& reason) const;
  void decline() { declined_ = true; }  // not applicable: the next rule for the operator runs

  // For rules with subgraphs or variables.
  Inference& inference() const { return inference_; }

  bool declined() const { return declined_; }
  bool depends_on_data() const { return depends_on_data_; }

 private:
  int position(Input input) const;

  Dim broadcast(const Dim& a, const Dim& b);

  Inference& inference_;
  const ir::Node& node_;
  const Signature& signature_;
  std::vector<Fact> outputs_;
  Fact absent_output_;
  bool declined_ = false, depends_on_data_ = false;
};

// `value` in [0, rank), counted from the end if negative.
int normalize_axis(int64_t value, int64_t rank);

}  // namespace carina::shape
