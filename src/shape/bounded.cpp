#include "shape/bounded.h"

#include <algorithm>
#include <set>

#include "ir/control.h"
#include "ir/primitives.h"
#include "support/error.h"
#include "support/math.h"

namespace carina::shape {
namespace {

using ir::TensorId;

// The largest size that the operator can decide on; none if it is no such operator.
std::optional<int64_t> upper_bound(const ir::Graph& graph, const ir::Node& node) {
  const bool is_onnx = node.domain == ir::kOnnxDomain;
  const auto input = [&](size_t index) -> const ir::Tensor& { return graph[node.inputs[index]]; };
  const auto constant = [&](size_t index, int64_t otherwise) {
    const bool is_known =
        node.has_input(index) && input(index).is_constant() && input(index).element_count() == 1;
    return is_known ? std::clamp<int64_t>(input(index).ints()[0], 0, otherwise) : otherwise;
  };
  if (!is_onnx && node.domain != ir::kTfliteDomain) return std::nullopt;
  if (node.op == "NonZero" || node.op == "WHERE") return input(0).element_count();
  if (node.op == "Compress") return input(1).element_count();
  if (node.op == "TopK" || node.op == "TOPK_V2") return input(0).dim(node.attributes.integer("axis", -1));
  if (node.op == "Unique") {
    return node.attributes.has("axis") ? input(0).dim(node.attributes.integer("axis"))
                                       : input(0).element_count();
  }
  if (node.op == "NonMaxSuppression") {
    return checked_mul(input(1).dim(0) * input(1).dim(1),
                       node.has_input(2) ? constant(2, input(1).dim(2)) : 0);
  }
  return std::nullopt;
}

std::vector<int> unknown_axes(const ir::Tensor& tensor) {
  std::vector<int> axes;
  for (int axis = 0; tensor.type.shape && axis < tensor.rank(); ++axis) {
    if (!(*tensor.type.shape)[axis].is_constant()) axes.push_back(axis);
  }
  return axes;
}

class Bounder {
 public:
  explicit Bounder(ir::Graph& graph) : graph_(graph) {}

  void run() {
    for (ir::Node& node : graph_.nodes) {
      const auto is_open = [&](TensorId id) { return id != ir::kNoTensor && !graph_[id].type.is_static(); };
      if (std::ranges::any_of(node.inputs, is_open)) return;  // and the graph is refused
      const auto is_bounded = [&](TensorId id) { return bounded_.contains(id); };
      if (std::ranges::any_of(node.inputs, is_bounded)) {
        pass_on(node);
      } else if (std::ranges::any_of(node.outputs, is_open)) {
        decide(node);
      }
    }
    const std::vector<TensorId> outputs = graph_.outputs;
    for (int i = 0; i < std::ssize(outputs); ++i) {
      const auto found = bounded_.find(outputs[i]);
      if (found == bounded_.end()) continue;
      const TensorId copy = add_size(ir::UsedSize{i, found->second.axis}.name());
      graph_.nodes.push_back(
          ir::make_node(ir::Primitive::kReshape, {found->second.size}, {copy}, {}, found->second.origin));
      graph_.outputs.push_back(copy);
    }
  }

 private:
  struct Bounded {
    int axis;
    ir::Dim symbol;
    int64_t bound;
    TensorId size;
    ir::Origin origin;
  };

  TensorId add_size(std::string name) {
    return graph_.add({std::move(name), ir::TensorType::of(ir::DType::kInt32, {})});
  }

  // Whether the tensor has exactly one open axis, which is then bounded.
  bool bound(TensorId id, Bounded bounded) {
    const std::vector<int> axes = unknown_axes(graph_[id]);
    if (axes.size() != 1) return false;
    bounded.axis = axes[0];
    bounded.symbol = std::exchange((*graph_[id].type.shape)[axes[0]], bounded.bound);
    bounded_.emplace(id, std::move(bounded));
    return true;
  }

  void decide(ir::Node& node) {
    const std::optional<int64_t> most = upper_bound(graph_, node);
    if (!most) return;
    const TensorId size = add_size(node.origin.name + ":size");
    for (const TensorId id : node.outputs) {
      if (id != ir::kNoTensor) bound(id, {.bound = *most, .size = size, .origin = node.origin});
    }
    if (node.op == "Unique") node.outputs.resize(4, ir::kNoTensor);
    node.outputs.push_back(size);
  }

  // Whether result index i depends only on operand index i, given that both axes have the same size.
  bool keeps_indices_apart(const ir::Node& node, size_t operand, TensorId result) const {
    static const std::set<std::string_view> kOperators = {
        "Abs",   "Add",         "And",       "Cast",     "Ceil",     "Clip",    "Concat",        "Div",
        "Equal", "Exp",         "Floor",     "Greater",  "Identity", "Less",    "Max",           "Min",
        "Mul",   "Neg",         "Not",       "Or",       "Relu",     "Sigmoid", "Split",         "Squeeze",
        "Sub",   "Transpose",   "Unsqueeze", "Where",    "ADD",      "CAST",    "CONCATENATION", "DEQUANTIZE",
        "DIV",   "EXPAND_DIMS", "MUL",       "QUANTIZE", "SQUEEZE",  "SUB",     "TRANSPOSE"};
    const ir::Tensor& source = graph_[node.inputs[operand]];
    const int axis = bounded_.at(node.inputs[operand]).axis, result_axis = bounded_.at(result).axis;
    const auto before = [](const ir::Tensor& tensor, int end) {
      const ir::Ints dims = tensor.dims();
      return ir::element_count({dims.begin(), dims.begin() + end});
    };
    if (node.op == "Reshape" || node.op == "RESHAPE" || node.op == "Flatten") {
      return operand == 0 && before(source, axis) == before(graph_[result], result_axis);
    }
    if (node.op == "Gather" || node.op == "GATHER") {
      return operand == 1 || floor_mod(node.attributes.integer("axis", 0), source.rank()) != axis;
    }
    if (node.op == "GatherND" || node.op == "GATHER_ND") return operand == 1;
    if (node.op == "Slice") {  // a step of -1 keeps the size too
      const auto is_forward = [](const ir::Tensor& steps) {
        return steps.is_constant() &&
               std::ranges::all_of(steps.ints(), [](int64_t step) { return step > 0; });
      };
      return operand == 0 && (!node.has_input(4) || is_forward(graph_[node.inputs[4]]));
    }
    return kOperators.contains(node.op);
  }

  void pass_on(const ir::Node& node) {
    for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
      if (!bounded_.contains(node.inputs[operand])) continue;
      const Bounded source = bounded_.at(node.inputs[operand]);
      for (const TensorId result : node.outputs) {
        if (result == ir::kNoTensor) continue;
        if ((bounded_.contains(result) || bound(result, source)) &&
            bounded_.at(result).symbol == source.symbol && keeps_indices_apart(node, operand, result)) {
          continue;
        }
        refuse(
            "{} reads \"{}\", whose size {} decides from the data. Only operators that treat each of its "
            "entries on its own can follow that",
            node.origin.str(), graph_[node.inputs[operand]].name, source.origin.str());
      }
    }
  }

  ir::Graph& graph_;
  std::map<TensorId, Bounded> bounded_;
};

}  // namespace

void bound_data_dependent_sizes(ir::Graph& graph) { Bounder(graph).run(); }

}  // namespace carina::shape
