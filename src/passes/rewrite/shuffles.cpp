#include <algorithm>
#include <set>

#include "ir/edit.h"
#include "passes/indexing.h"
#include "passes/rewrite/channels.h"
#include "passes/simplify.h"

// A convolution can read its channels in any order, and write them in any order. So a shuffled tensor need
// not exist: each producer puts together the channels that have the same readers, and each reader gets a
// concatenation of such runs. The exact order is still defined for whatever needs it, and otherwise dies.
namespace carina::passes::rewrite {
namespace {

using enum ir::Primitive;
using ir::TensorId;

constexpr size_t kMaxChain = 8;
constexpr int64_t kMaxTracedElements = 1 << 22;
// With more runs than this in one tensor, reading the gaps too is cheaper.
constexpr size_t kMaxRuns = 2;

struct Channel {
  TensorId tensor;
  int64_t index;
};

// Channel c of a tensor is channel positions[c] of `value`.
struct Arrangement {
  Value value;
  Ints positions;

  bool is_exact() const { return positions == range(0, value.dim(-1)); }
  bool has_repeats() const { return std::set(positions.begin(), positions.end()).size() < positions.size(); }
  // For each channel of `value`, which of the tensor's it is; `unused` for none.
  Ints inverse(int64_t unused) const {
    Ints channels(value.dim(-1), unused);
    for (size_t c = 0; c < positions.size(); ++c) channels[positions[c]] = static_cast<int64_t>(c);
    return channels;
  }
};

class Shuffles {
 public:
  explicit Shuffles(ir::Graph& graph) : graph_(graph), builder_(graph), uses_(graph) {}

  void run() {
    for (const ir::Node& node : graph_.nodes) trace(node);
    if (selected_.empty()) return;
    find_readers();
    for (const ir::Node& node : std::exchange(graph_.nodes, {})) rebuild(node);
  }

 private:
  bool is_channel_concat(const ir::Node& node) const {
    return ir::primitive_of(node) == kConcat && graph_[node.outputs[0]].rank() == 4 &&
           node.attributes.integer("axis") == 3;
  }

  bool is_movement(const ir::Node& node) const {
    const auto primitive = ir::primitive_of(node);
    return primitive == kReshape || primitive == kTranspose || primitive == kSlice ||
           (primitive == kGather && graph_[node.inputs[1]].is_constant());
  }

  std::vector<Channel> channels_of(TensorId id) const {
    if (const auto found = composed_.find(id); found != composed_.end()) return found->second;
    std::vector<Channel> channels;
    for (int64_t c = 0; c < graph_[id].dim(-1); ++c) channels.push_back({id, c});
    return channels;
  }

  // The channels of its source that a chain of nodes (the last first) takes from every pixel, if it does so.
  std::optional<Ints> selection_of(const std::vector<const ir::Node*>& chain) const {
    const ir::Tensor &source = graph_[chain.back()->inputs[0]], &result = graph_[chain[0]->outputs[0]];
    ir::Graph trial;
    Builder builder(trial);
    Value places = builder.constant(DType::kInt32, source.dims(), range(0, source.element_count()));
    for (auto step = chain.rbegin(); step != chain.rend(); ++step) {
      const ir::Node& node = **step;
      Values inputs = {places};
      if (node.has_input(1)) inputs.push_back(builder.add(graph_[node.inputs[1]]));
      places = builder.emit(*ir::primitive_of(node), inputs, DType::kInt32, graph_[node.outputs[0]].dims(),
                            node.attributes);
    }
    if (!places.is_constant()) return std::nullopt;
    const std::span<const int32_t> found = places.tensor().elements<int32_t>();
    const int64_t from = source.dim(3), to = result.dim(3);
    for (int64_t i = 0; i < std::ssize(found); ++i) {
      if (i < to ? found[i] >= from : found[i] != found[i - to] + from) return std::nullopt;
    }
    return Ints(found.begin(), found.begin() + to);
  }

  void trace(const ir::Node& node) {
    if (is_channel_concat(node)) {
      std::vector<Channel> channels;
      for (TensorId part : node.inputs) std::ranges::copy(channels_of(part), std::back_inserter(channels));
      composed_[node.outputs[0]] = std::move(channels);
      if (std::ranges::any_of(node.inputs, [&](TensorId id) { return selected_.contains(id); }))
        selected_.insert(node.outputs[0]);
    } else if (is_movement(node) && graph_[node.outputs[0]].rank() == 4 &&
               graph_[node.outputs[0]].element_count() > 0) {
      trace_selection(node);
    }
  }

  void trace_selection(const ir::Node& last) {
    const Ints pixels = sublist(graph_[last.outputs[0]].dims(), 0, 3);
    bool scatters = false;
    for (std::vector<const ir::Node*> chain = {&last}; chain.size() <= kMaxChain;) {
      const ir::Node& first = *chain.back();
      const TensorId source = first.inputs[0];
      const auto primitive = ir::primitive_of(first);
      scatters |= primitive == kTranspose || primitive == kGather ||
                  (primitive == kSlice && first.attributes.ints("step").back() != 1);
      if ((scatters || selected_.contains(source)) && graph_[source].rank() == 4 &&
          sublist(graph_[source].dims(), 0, 3) == pixels &&
          graph_[source].element_count() <= kMaxTracedElements) {
        if (const std::optional<Ints> selection = selection_of(chain)) {
          const std::vector<Channel> all = channels_of(source);
          for (int64_t c : *selection) composed_[last.outputs[0]].push_back(all[c]);
          selected_.insert(last.outputs[0]);
          return;
        }
      }
      const int producer = uses_.producer[source];
      if (producer < 0 || !is_movement(graph_.nodes[producer])) return;
      chain.push_back(&graph_.nodes[producer]);
    }
  }

  // Backwards: which tensors must exist, which of those in their exact order, and who reads each channel.
  void find_readers() {
    std::vector<bool> is_read = uses_.escapes;
    needs_order_ = uses_.escapes;
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      const bool is_primitive = ir::primitive_of(*node).has_value();
      if (is_primitive && !is_read[node->outputs[0]]) continue;
      if (is_primitive && selected_.contains(node->outputs[0])) {
        for (const Channel& channel : composed_[node->outputs[0]]) {
          is_read[channel.tensor] = true;
          readers_[channel.tensor].resize(graph_[channel.tensor].dim(-1));
          readers_[channel.tensor][channel.index].push_back(node->outputs[0]);
        }
        continue;
      }
      const bool passes_on = is_channel_concat(*node) || is_channelwise(graph_, *node);
      const bool takes_any_order =
          is_plain_convolution(graph_, *node) || (passes_on && !needs_order_[node->outputs[0]]);
      for (TensorId id : node->inputs) {
        if (id == ir::kNoTensor) continue;
        is_read[id] = true;
        if (!takes_any_order) needs_order_[id] = true;
      }
    }
  }

  Arrangement arrangement_of(TensorId id) {
    if (const auto found = arrangements_.find(id); found != arrangements_.end()) return found->second;
    return {builder_.value(id), range(0, graph_[id].dim(-1))};
  }

  Arrangement assemble(const std::vector<Channel>& channels) {
    std::map<TensorId, std::vector<size_t>> by_source;
    for (size_t c = 0; c < channels.size(); ++c) by_source[channels[c].tensor].push_back(c);
    Values parts;
    Ints positions(channels.size());
    int64_t width = 0;
    for (const auto& [id, members] : by_source) {
      const Arrangement source = arrangement_of(id);
      std::set<int64_t> wanted;
      for (size_t c : members) wanted.insert(source.positions[channels[c].index]);
      std::vector<std::pair<int64_t, int64_t>> runs;
      for (int64_t position : wanted) {
        if (runs.empty() || runs.back().second != position) runs.emplace_back(position, position);
        ++runs.back().second;
      }
      if (runs.size() > kMaxRuns) runs = {{runs.front().first, runs.back().second}};
      for (const auto& [begin, end] : runs) {
        parts.push_back(slice_axis(source.value, 3, begin, end - begin));
        for (size_t c : members) {
          const int64_t position = source.positions[channels[c].index];
          if (position >= begin && position < end) positions[c] = width + position - begin;
        }
        width += end - begin;
      }
    }
    return {concat(parts, 3), positions};
  }

  Value append(ir::Node node) {
    return builder_.value(graph_.nodes.emplace_back(std::move(node)).outputs[0]);
  }

  std::optional<Arrangement> rebuild_convolution(ir::Node node) {
    const TensorId result = node.outputs[0];
    Ints filters = range(0, graph_[result].dim(3));
    if (const auto readers = readers_.find(result); readers != readers_.end() && !needs_order_[result]) {
      std::ranges::stable_sort(filters, {}, [&](int64_t c) -> const auto& { return readers->second[c]; });
    }
    const Arrangement input = arrangement_of(node.inputs[0]);
    const bool absorbs = arrangements_.contains(node.inputs[0]) && !input.has_repeats();
    if (!absorbs && std::ranges::is_sorted(filters)) return std::nullopt;
    if (absorbs) {
      const Value weights = builder_.value(node.inputs[1]);
      const Value with_zero =
          pad(weights, {0, 0, 0, 0}, {0, 0, 0, 1}, ir::InputStage::of(node, 1).zero_point);
      node.inputs[0] = input.value.id;
      node.inputs[1] = pick(with_zero, 3, input.inverse(weights.dim(3))).id;
    }
    const Arrangement order{append(with_channels(builder_, node, builder_.value(node.inputs[0]), filters)),
                            filters};
    return Arrangement{order.value, order.inverse(0)};
  }

  std::optional<Arrangement> rearranged(const ir::Node& node) {
    if (!ir::primitive_of(node)) return std::nullopt;
    const auto is_arranged = [&](TensorId id) { return arrangements_.contains(id); };
    const TensorId result = node.outputs[0];
    if (selected_.contains(result)) return assemble(composed_[result]);
    if (is_plain_convolution(graph_, node)) return rebuild_convolution(node);
    if (needs_order_[result] || !std::ranges::any_of(node.inputs, is_arranged)) return std::nullopt;
    if (is_channel_concat(node)) return assemble(composed_[result]);
    if (!is_channelwise(graph_, node)) return std::nullopt;
    const Arrangement input = arrangement_of(node.inputs[0]);
    if (input.has_repeats()) return std::nullopt;
    return Arrangement{append(with_channels(builder_, node, input.value, input.inverse(0))), input.positions};
  }

  void rebuild(const ir::Node& node) {
    builder_.origin = node.origin;
    const std::optional<Arrangement> arrangement = rearranged(node);
    if (!arrangement) return graph_.nodes.push_back(node);
    const Value exact = pick(arrangement->value, -1, arrangement->positions);
    graph_.nodes.push_back(ir::make_node(kReshape, {exact.id}, node.outputs, {}, node.origin));
    if (!arrangement->is_exact()) arrangements_[node.outputs[0]] = *arrangement;
  }

  ir::Graph& graph_;
  Builder builder_;
  const ir::Uses uses_;
  std::map<TensorId, std::vector<Channel>> composed_;  // tensors that only list other tensors' channels
  std::set<TensorId> selected_;                        // those of them with a shuffle on the way
  std::vector<bool> needs_order_;
  std::map<TensorId, std::vector<std::vector<TensorId>>> readers_;  // for each channel
  std::map<TensorId, Arrangement> arrangements_;
};

}  // namespace

}  // namespace carina::passes::rewrite

void carina::passes::absorb_shuffles(ir::Graph& graph) {
  ir::remove_dead_nodes(graph);
  rewrite::Shuffles(graph).run();
  ir::remove_dead_nodes(graph);
}
