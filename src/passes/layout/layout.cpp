#include "passes/layout/layout.h"

#include <algorithm>
#include <set>

#include "passes/indexing.h"
#include "passes/layout/view.h"

namespace carina::passes {
namespace {

using enum ir::Primitive;
using ir::TensorId;

// How many leading operands have the result's axes, for a primitive that works in any order of them.
size_t free_operands(const ir::Graph& graph, const ir::Node& node) {
  const std::optional<ir::Primitive> primitive = ir::primitive_of(node);
  if (!primitive || node.outputs.size() != 1 || graph[node.outputs[0]].element_count() == 0) return 0;
  switch (*primitive) {
    case kTable:
    case kReduce:
    case kArgMax:
    case kCumSum:
    case kSlice:
    case kPad:
    case kTile: return 1;
    case kGather: return graph[node.inputs[0]].dim(0) == 1 ? 1 : 0;
    case kConcat: return node.inputs.size();
    default: return ir::is_elementwise(*primitive) ? node.inputs.size() : 0;
  }
}

ir::Attributes reordered(ir::Attributes attributes, const Ints& order) {
  const Ints places = inverse_permutation(order);
  for (const char* name : {"begin", "step", "before"}) {
    if (attributes.has(name)) attributes.set(name, permuted(attributes.ints(name), order));
  }
  if (attributes.has("axis")) attributes.set("axis", places[attributes.integer("axis")]);
  if (attributes.has("axes")) {
    Ints axes = permuted(places, attributes.ints("axes"));
    std::ranges::sort(axes);
    attributes.set("axes", axes);
  }
  return attributes;
}

int64_t transposed_bytes(const ir::Graph& graph) {
  int64_t bytes = 0;
  for (const ir::Node& node : graph.nodes) {
    if (ir::primitive_of(node) == kTranspose) bytes += graph[node.outputs[0]].byte_size();
  }
  return bytes;
}

// For each tensor, the order of its axes that a reader would like, if any cares.
std::vector<std::optional<Ints>> find_wishes(const ir::Graph& graph) {
  std::vector<std::optional<Ints>> wishes(graph.tensors.size());
  const auto as_it_is = [&](TensorId id) {
    if (id != ir::kNoTensor && graph[id].type.shape) wishes[id] = range(0, graph[id].rank());
  };
  std::ranges::for_each(graph.outputs, as_it_is);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const std::optional<ir::Primitive> primitive = ir::primitive_of(*node);
    if (primitive == kTranspose) {
      const Ints permutation = node->attributes.ints("permutation");
      const std::optional<Ints>& later = wishes[node->outputs[0]];
      wishes[node->inputs[0]] = later ? permuted(permutation, *later) : permutation;
    } else if (const size_t count = free_operands(graph, *node)) {
      for (size_t i = 0; i < count && wishes[node->outputs[0]]; ++i)
        wishes[node->inputs[i]] = wishes[node->outputs[0]];
    } else if (primitive != kReshape) {
      std::ranges::for_each(node->inputs, as_it_is);
    }
  }
  return wishes;
}

// Builds the nodes anew. A transposition only changes a view, and elements move when a reader cannot do
// without.
class LayoutChooser {
 public:
  explicit LayoutChooser(ir::Graph& graph) : graph_(graph), builder_(graph), wishes_(find_wishes(graph)) {}

  void run(const std::vector<ir::Node>& nodes) {
    graph_.nodes.clear();
    for (const ir::Node& node : nodes) {
      builder_.origin = node.origin;
      visit(node);
    }
    for (TensorId id : graph_.outputs) restore(id);
    for (const ir::State& state : graph_.states) restore(state.written);
  }

 private:
  View view(TensorId id) {
    const auto found = views_.find(id);
    return found != views_.end() ? found->second : View(builder_.value(id));
  }
  bool has_view(TensorId id) const { return views_.contains(id); }
  Ints same_order(TensorId id) const { return range(0, graph_[id].rank()); }

  Value arranged(const View& view, const Ints& dims, const Ints& order) {
    const View::Move move = view.move_to(order);
    Value result = view.source;
    if (move.is_needed()) {
      Value& moved = moved_[{result.id, move}];
      const ir::Origin reader = builder_.origin;
      if (!view.origin.type.empty()) builder_.origin = view.origin;
      if (!moved) moved = transpose(reshape(result, move.dims), move.permutation);
      builder_.origin = reader;
      result = moved;
    }
    Value& shaped = shaped_[{result.id, permuted(dims, order)}];
    if (!shaped) shaped = reshape(result, permuted(dims, order));
    return shaped;
  }
  Value arranged(TensorId id, const Ints& order) { return arranged(view(id), graph_[id].dims(), order); }

  // Gives the tensor itself its value.
  void restore(TensorId id) {
    if (!has_view(id) || !restored_.insert(id).second) return;
    const Value value = arranged(id, same_order(id));
    graph_.nodes.push_back(ir::make_node(kReshape, {value.id}, {id}, {}, origins_.at(id)));
  }

  void define(TensorId id, const View& view) {
    views_.insert_or_assign(id, view);
    origins_[id] = builder_.origin;
  }

  void visit(ir::Node node) {
    const std::optional<ir::Primitive> primitive = ir::primitive_of(node);
    const bool is_viewed = std::ranges::any_of(node.inputs, [&](TensorId id) { return has_view(id); });
    if (primitive == kTranspose && graph_[node.outputs[0]].element_count() > 0) {
      View result = view(node.inputs[0]).transposed(node.attributes.ints("permutation"));
      result.origin = node.origin;
      return define(node.outputs[0], result);
    }
    if (primitive == kReshape && is_viewed) {
      const Ints dims = graph_[node.outputs[0]].dims();
      const std::optional<View> result = view(node.inputs[0]).reshaped(dims);
      return define(
          node.outputs[0],
          result ? *result : *View(arranged(node.inputs[0], same_order(node.inputs[0]))).reshaped(dims));
    }
    if (const size_t count = free_operands(graph_, node)) {
      if (!apply_to_source(node, count)) reorder(node, count, best_order(node, count));
      return;
    }
    if (primitive == kConv2d && has_view(node.inputs[0])) fold_into_weights(node);
    for (TensorId& id : node.inputs) {
      if (!primitive) {
        restore(id);
      } else if (has_view(id)) {
        id = arranged(id, same_order(id)).id;
      }
    }
    graph_.nodes.push_back(std::move(node));
  }

  void fold_into_weights(ir::Node& node) {
    if (!graph_[node.inputs[1]].is_constant() || node.attributes.integer("groups", 1) != 1) return;
    View x = view(node.inputs[0]);
    node.inputs[1] = x.sort_last_axis(builder_.value(node.inputs[1])).id;
    node.inputs[0] = arranged(x, graph_[node.inputs[0]].dims(), same_order(node.inputs[0])).id;
  }

  // A function of each element alone can run on a view that no order of its axes describes.
  bool apply_to_source(ir::Node node, size_t count) {
    const TensorId first = node.inputs[0];
    if (!has_view(first) || !ir::is_elementwise(*ir::primitive_of(node))) return false;
    View result = view(first);
    const auto is_scalar = [&](TensorId id) { return graph_[id].element_count() == 1 && !has_view(id); };
    if (!result.move_to(result.order()).is_needed() ||
        !std::all_of(node.inputs.begin() + 1, node.inputs.begin() + count, is_scalar)) {
      return false;
    }
    node.inputs[0] = result.source.id;
    for (size_t i = 1; i < count; ++i) {
      node.inputs[i] = reshape(builder_.value(node.inputs[i]), Ints(result.source.rank(), 1)).id;
    }
    const TensorId output = node.outputs[0];
    result.source = emit(std::move(node), result.source.dims());
    define(output, result);
    return true;
  }

  // The bytes that have to move now for this order, and later to give readers theirs.
  int64_t cost(const ir::Node& node, size_t count, const Ints& order) {
    int64_t bytes = 0;
    for (size_t i = 0; i < count; ++i) {
      const View operand = view(node.inputs[i]);
      const View::Move move = operand.move_to(order);
      if (move.is_needed() && !operand.source.is_constant() && !moved_.contains({operand.source.id, move})) {
        bytes += operand.source.tensor().byte_size();
      }
    }
    const std::optional<Ints>& wish = wishes_[node.outputs[0]];
    const View result(builder_.value(node.outputs[0]));
    const auto significant = [&](Ints axes) {
      std::erase_if(axes, [&](int64_t axis) { return result.source.dim(axis) == 1; });
      return axes;
    };
    return bytes +
           (wish && significant(*wish) != significant(order) ? result.source.tensor().byte_size() : 0);
  }

  Ints best_order(const ir::Node& node, size_t count) {
    std::vector<Ints> orders;
    const auto consider = [&](const Ints& order) {
      if (std::ranges::count(orders, order) == 0) orders.push_back(order);
    };
    // Of equally good orders the first wins, and that of the largest operand needs no reshape.
    std::vector<TensorId> operands(node.inputs.begin(), node.inputs.begin() + count);
    std::ranges::stable_sort(operands, std::greater(),
                             [&](TensorId id) { return graph_[id].element_count(); });
    for (TensorId id : operands) {
      if (!graph_[id].is_constant()) consider(view(id).order());
    }
    if (wishes_[node.outputs[0]]) consider(*wishes_[node.outputs[0]]);
    consider(same_order(node.outputs[0]));
    return std::ranges::min(orders, {}, [&](const Ints& order) { return cost(node, count, order); });
  }

  void reorder(ir::Node node, size_t count, const Ints& order) {
    const TensorId output = node.outputs[0];
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      node.inputs[i] = arranged(node.inputs[i], i < count ? order : same_order(node.inputs[i])).id;
    }
    if (order == same_order(output)) return graph_.nodes.push_back(std::move(node));
    const Ints places = inverse_permutation(order);
    node.attributes = reordered(std::move(node.attributes), order);
    const Value result =
        ir::primitive_of(node) == kGather
            ? gather(builder_.value(node.inputs[0]), reshape(builder_.value(node.inputs[1]), {-1}), places[2])
            : emit(std::move(node), permuted(graph_[output].dims(), order));
    define(output, View(result).transposed(places));
  }

  // Adds the node with a new result of these dimensions.
  Value emit(ir::Node node, const Ints& dims) {
    const ir::Tensor& old = graph_[node.outputs[0]];
    const Value result =
        builder_.add({.type = ir::TensorType::of(old.dtype(), dims), .quantization = old.quantization});
    node.outputs = {result.id};
    graph_.nodes.push_back(std::move(node));
    return result;
  }

  ir::Graph& graph_;
  Builder builder_;
  std::vector<std::optional<Ints>> wishes_;
  std::map<TensorId, View> views_;  // the tensors that no node writes any more
  std::map<TensorId, ir::Origin> origins_;
  std::set<TensorId> restored_;
  std::map<std::pair<TensorId, View::Move>, Value> moved_;
  std::map<std::pair<TensorId, Ints>, Value> shaped_;
};

}  // namespace

void choose_layouts(ir::Graph& graph) {
  const int64_t before = transposed_bytes(graph);
  if (before == 0) return;
  std::vector<ir::Node> nodes = graph.nodes;
  LayoutChooser(graph).run(nodes);
  if (transposed_bytes(graph) >= before) graph.nodes = std::move(nodes);
}

}  // namespace carina::passes
