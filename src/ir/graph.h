#pragma once

#include <map>
#include <variant>

#include "ir/tensor.h"

namespace carina::ir {

struct Graph;

// An index into Graph::tensors.
using TensorId = int32_t;
inline constexpr TensorId kNoTensor = -1;  // an optional operand that is left out

// A subgraph sees only its own tensors: what it uses of the outer graph is passed as trailing node inputs.
using Attribute = std::variant<int64_t, double, std::string, Ints, Floats, std::vector<std::string>, Tensor,
                               std::shared_ptr<const Graph>>;

class Attributes {
 public:
  using Map = std::map<std::string, Attribute, std::less<>>;

  Attributes() = default;
  Attributes(std::initializer_list<Map::value_type> entries);

  bool has(std::string_view name) const { return find(name) != nullptr; }
  const Attribute* find(std::string_view name) const;
  Attributes& set(std::string name, Attribute value);
  void erase(std::string_view name);
  const Map& entries() const { return entries_; }

  // Each refuses an attribute of another type, and a missing one unless it has a fallback.
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  double real(std::string_view name, std::optional<double> fallback = {}) const;
  std::string text(std::string_view name, std::optional<std::string_view> fallback = {}) const;
  Ints ints(std::string_view name, const std::optional<Ints>& fallback = {}) const;
  Floats floats(std::string_view name, const std::optional<Floats>& fallback = {}) const;
  const Tensor& tensor(std::string_view name) const;
  const Graph& graph(std::string_view name) const;

 private:
  Map entries_;
};

// The model's own operator that a node came from. It survives expansion and fusion.
struct Origin {
  int index = -1;  // among the nodes of the model as imported
  std::string type, name;

  std::string str() const;  // CONV_2D "stem" (node 3)
};

inline constexpr std::string_view kOnnxDomain = "ai.onnx";
inline constexpr std::string_view kTfliteDomain = "tflite";               // op: "CONV_2D"
inline constexpr std::string_view kTfliteCustomDomain = "tflite.custom";  // op: the custom code
inline constexpr std::string_view kPrimitiveDomain = "carina";            // see ir/primitives.h

// A TFLite node's attributes are the fields of its options table under the schema's names, enums as their
// names ("padding": "SAME"). A custom operator's options are the uint8 tensor "custom_options".
struct Node {
  std::string domain, op;
  int version = 1;  // ONNX: the domain's opset; TFLite: the operator code's version
  std::vector<TensorId> inputs, outputs;
  Attributes attributes;
  Origin origin;

  bool has_input(size_t index) const { return index < inputs.size() && inputs[index] != kNoTensor; }
};

// A value that persists between runs: `read` holds what `written` held at the end of the run before.
struct State {
  TensorId read = kNoTensor, written = kNoTensor;
  Bytes initial;
};

struct Graph {
  std::string name;
  std::vector<Tensor> tensors;
  std::vector<Node> nodes;  // each after the nodes that produce its inputs
  std::vector<TensorId> inputs, outputs;
  std::vector<State> states;

  Tensor& operator[](TensorId id) { return tensors[id]; }
  const Tensor& operator[](TensorId id) const { return tensors[id]; }
  TensorId add(Tensor tensor);  // invalidates references to tensors
};

// Who writes and reads each tensor, as node indices. Changing the graph outdates it.
struct Uses {
  explicit Uses(const Graph& graph);

  std::vector<int> producer;                // -1: an input, a state or a constant
  std::vector<std::vector<int>> consumers;  // once for each operand
  std::vector<bool> escapes;                // a graph output or a written state

  // The node that alone sees the tensor, or -1.
  int sole_consumer(TensorId id) const {
    return !escapes[id] && consumers[id].size() == 1 ? consumers[id][0] : -1;
  }
};

}  // namespace carina::ir
