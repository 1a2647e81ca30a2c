#include <algorithm>

#include "passes/indexing.h"
#include "passes/rewrite/channels.h"
#include "passes/rewrite/rules.h"

// Training leaves filters whose result is the same for every input. Bounds on each channel's values find
// them. Such a channel is dropped if its readers can take it into their biases, and otherwise loses its
// weights.
namespace carina::passes::rewrite {
namespace {

using enum ir::Primitive;
using ir::TensorId;

struct Bounds {
  int64_t min, max;

  bool is_constant() const { return min == max; }
};

using ChannelBounds = std::vector<Bounds>;

bool is_narrow(const ir::Tensor& tensor) {
  return ir::is_integer(tensor.dtype()) && ir::size_of(tensor.dtype()) <= 2;
}

// 8-bit weights less their zero point, as [filter][tap][channel] or for a depthwise convolution
// [tap][channel].
std::vector<int16_t> weights_of(const ir::Graph& graph, const ir::Node& node) {
  const ir::Tensor& tensor = graph[node.inputs[1]];
  const int offset = ir::is_signed(tensor.dtype()) ? 128 : 0,
            zero = ir::InputStage::of(node, 1).zero_point + offset;
  std::vector<int16_t> weights(tensor.data->size());
  std::ranges::transform(*tensor.data, weights.begin(),
                         [&](uint8_t stored) { return (stored ^ offset) - zero; });
  return weights;
}

class Pruner {
 public:
  explicit Pruner(ir::Graph& graph) : graph_(graph), builder_(graph), uses_(graph) {}

  void run() {
    for (const ir::Node& node : graph_.nodes) bound(node);
    std::for_each(graph_.nodes.rbegin(), graph_.nodes.rend(),
                  [&](const ir::Node& node) { choose_channels(node); });
    for (ir::Node& node : std::exchange(graph_.nodes, {})) rebuild(std::move(node));
  }

 private:
  bool has_filters(const ir::Node& node) const {
    return (is_plain_convolution(graph_, node) || is_plain_depthwise(graph_, node)) &&
           is_narrow(graph_[node.inputs[0]]) && is_narrow(graph_[node.outputs[0]]) &&
           ir::size_of(graph_[node.inputs[1]].dtype()) == 1;
  }
  bool mixes_channels(const ir::Node& node) const {
    return ir::primitive_of(node) == kConv2d && has_filters(node);
  }

  ChannelBounds bounds_of(TensorId id) const {
    if (const auto found = bounds_.find(id); found != bounds_.end()) return found->second;
    return ChannelBounds(graph_[id].dim(-1),
                         {ir::min_value(graph_[id].dtype()), ir::max_value(graph_[id].dtype())});
  }

  Ints biases_of(const ir::Node& node) const {
    return node.has_input(2) ? graph_[node.inputs[2]].ints() : Ints(graph_[node.outputs[0]].dim(3));
  }

  // The operand's bounds after its stage, with those of the padding.
  ChannelBounds terms_of(const ir::Node& node) const {
    ChannelBounds terms = bounds_of(node.inputs[0]);
    const int32_t zero_point = ir::InputStage::of(node, 0).zero_point;
    const bool pads = *ir::primitive_of(node) <= kDepthwiseConv2d && is_padded(graph_, node);
    for (Bounds& term : terms) {
      term = {term.min - zero_point, term.max - zero_point};
      if (pads) term = {std::min<int64_t>(term.min, 0), std::max<int64_t>(term.max, 0)};
    }
    return terms;
  }

  ChannelBounds sums_of(const ir::Node& node) const {
    const std::vector<int16_t> weights = weights_of(graph_, node);
    const ChannelBounds terms = terms_of(node);
    ChannelBounds sums;
    for (int64_t bias : biases_of(node)) {
      bias = std::clamp<int64_t>(bias, INT64_MIN / 2, INT64_MAX / 2);
      sums.push_back({bias, bias});
    }
    const bool is_depthwise = !mixes_channels(node);
    const size_t per_filter = weights.size() / sums.size();
    for (size_t row = 0; row < weights.size(); row += terms.size()) {
      Bounds total{};
      for (size_t c = 0; c < terms.size(); ++c) {
        const int64_t a = weights[row + c] * terms[c].min, b = weights[row + c] * terms[c].max;
        Bounds& sum = is_depthwise ? sums[c] : total;
        sum.min += std::min(a, b);
        sum.max += std::max(a, b);
      }
      sums[row / per_filter].min += total.min;
      sums[row / per_filter].max += total.max;
    }
    return sums;
  }

  // The values before the output stage, for the nodes where they are easy to bound.
  std::optional<ChannelBounds> unstaged(const ir::Node& node) const {
    if (has_filters(node)) return sums_of(node);
    if (!is_channelwise(graph_, node) || !bounds_.contains(node.inputs[0])) return std::nullopt;
    const ir::Primitive primitive = *ir::primitive_of(node);
    const ir::Tensor &x = graph_[node.inputs[0]], &result = graph_[node.outputs[0]];
    ChannelBounds values = terms_of(node);
    if (primitive == kTable && ir::size_of(x.dtype()) == 1) {
      const Ints entries = graph_[node.inputs[1]].ints();
      const int64_t* at_zero = entries.data() - ir::min_value(x.dtype());
      for (Bounds& value : values) {
        const auto [least, most] = std::minmax_element(at_zero + value.min, at_zero + value.max + 1);
        value = {*least, *most};
      }
    } else if (primitive == kPad) {
      const int64_t fill = graph_[node.inputs[1]].ints()[0];
      for (Bounds& value : values) value = {std::min(value.min, fill), std::max(value.max, fill)};
    } else if (primitive == kReduce && node.attributes.text("function") == "sum") {
      const int64_t count = x.element_count() / result.element_count();
      for (Bounds& value : values) value = {value.min * count, value.max * count};
    } else if (primitive != kRescale && primitive != kReshape && primitive != kMaxPool &&
               primitive != kAveragePool) {
      return std::nullopt;
    }
    return values;
  }

  void bound(const ir::Node& node) {
    if (!ir::primitive_of(node) || !is_narrow(graph_[node.outputs[0]]) ||
        graph_[node.outputs[0]].element_count() == 0)
      return;
    std::optional<ChannelBounds> values = unstaged(node);
    if (!values) return;
    const OutputFunction finish(node, graph_[node.outputs[0]].dtype());
    for (size_t c = 0; c < values->size(); ++c) {
      const Bounds before = (*values)[c];
      (*values)[c] = {finish(before.min, finish.stage.scale(c)), finish(before.max, finish.stage.scale(c))};
      if (has_filters(node) && (*values)[c].is_constant() && !before.is_constant()) {
        dead_filters_[node.outputs[0]].emplace(c, std::clamp<int64_t>(0, before.min, before.max));
      }
    }
    bounds_[node.outputs[0]] = std::move(*values);
  }

  Ints kept_channels(TensorId id) const {
    const auto found = kept_.find(id);
    return found != kept_.end() ? found->second : range(0, graph_[id].dim(-1));
  }

  void mark_needed(const ir::Node& reader, std::vector<bool>& needed) const {
    const ChannelBounds terms = terms_of(reader);
    const std::vector<int16_t> weights = weights_of(graph_, reader);
    const TensorId result = reader.outputs[0];
    const size_t per_filter = weights.size() / graph_[result].dim(3);
    const auto dead = dead_filters_.find(result);
    std::vector<int16_t> weighed(terms.size());
    for (int64_t filter : kept_channels(result)) {
      if (dead != dead_filters_.end() && dead->second.contains(filter)) continue;
      for (size_t row = filter * per_filter; row < (filter + 1) * per_filter; row += terms.size()) {
        for (size_t c = 0; c < terms.size(); ++c) weighed[c] |= weights[row + c];
      }
    }
    for (size_t c = 0; c < terms.size(); ++c)
      needed[c] = needed[c] || (weighed[c] != 0 && !terms[c].is_constant());
  }

  // Follows a convolution's result through channelwise nodes, to the convolutions that read it.
  void choose_channels(const ir::Node& node) {
    if (!mixes_channels(node)) return;
    std::vector<TensorId> family = {node.outputs[0]};
    std::vector<bool> needed(graph_[family[0]].dim(3));
    for (size_t i = 0; i < family.size(); ++i) {
      if (uses_.escapes[family[i]]) return;
      for (int index : uses_.consumers[family[i]]) {
        const ir::Node& reader = graph_.nodes[index];
        if (mixes_channels(reader)) {
          mark_needed(reader, needed);
        } else if (is_channelwise(graph_, reader)) {
          family.push_back(reader.outputs[0]);
        } else {
          return;
        }
      }
    }
    Ints channels = range(0, std::ssize(needed));
    if (std::erase_if(channels, [&](int64_t c) { return !needed[c]; }) == 0) return;
    for (TensorId id : family) kept_[id] = channels.empty() ? Ints{0} : channels;
  }

  // Silences dead filters, and moves what constant channels contribute into the biases.
  void refit_parameters(ir::Node& node) {
    const auto dead = dead_filters_.find(node.outputs[0]);
    const bool loses_channels = mixes_channels(node) && kept_.contains(node.inputs[0]);
    if (dead == dead_filters_.end() && !loses_channels) return;
    const std::vector<int16_t> weights = weights_of(graph_, node);
    const ChannelBounds terms = terms_of(node);
    Ints biases = biases_of(node);
    Bytes stored = *graph_[node.inputs[1]].data;
    const auto zero = static_cast<uint8_t>(ir::InputStage::of(node, 1).zero_point);
    const bool is_depthwise = !mixes_channels(node);
    const size_t per_filter = weights.size() / biases.size();
    std::vector<bool> is_dead(biases.size());
    if (dead != dead_filters_.end()) {
      for (const auto& [filter, sum] : dead->second) {
        is_dead[filter] = true;
        biases[filter] = sum;
      }
    }
    for (size_t row = 0; row < weights.size(); row += terms.size()) {
      for (size_t c = 0; c < terms.size(); ++c) {
        const size_t filter = is_depthwise ? c : row / per_filter;
        if (!is_dead[filter] && !terms[c].is_constant()) continue;
        if (!is_dead[filter]) biases[filter] += weights[row + c] * terms[c].min;
        stored[row + c] = zero;
      }
    }
    const DType bias_type = node.has_input(2)                                 ? graph_[node.inputs[2]].dtype()
                            : graph_[node.inputs[0]].dtype() == DType::kInt16 ? DType::kInt64
                                                                              : DType::kInt32;
    for (int64_t& bias : biases) bias = std::clamp(bias, ir::min_value(bias_type), ir::max_value(bias_type));
    const ir::Tensor& old = graph_[node.inputs[1]];
    Value refitted = builder_.add(ir::Tensor::of_bytes(old.dtype(), old.dims(), std::move(stored)));
    if (loses_channels) refitted = pick(refitted, 3, kept_[node.inputs[0]]);
    node.inputs = {node.inputs[0], refitted.id,
                   builder_.constant(bias_type, {std::ssize(biases)}, biases).id};
  }

  void rebuild(ir::Node node) {
    builder_.origin = node.origin;
    if (has_filters(node)) refit_parameters(node);
    if (ir::primitive_of(node)) {
      if (const auto found = narrowed_.find(node.inputs[0]); found != narrowed_.end())
        node.inputs[0] = found->second;
      if (const auto kept = kept_.find(node.outputs[0]); kept != kept_.end()) {
        node = with_channels(builder_, node, builder_.value(node.inputs[0]), kept->second);
        narrowed_[kept->first] = node.outputs[0];
      }
    }
    graph_.nodes.push_back(std::move(node));
  }

  ir::Graph& graph_;
  Builder builder_;
  const ir::Uses uses_;
  std::map<TensorId, ChannelBounds> bounds_;
  std::map<TensorId, std::map<int64_t, int64_t>> dead_filters_;  // with a sum that gives each one's result
  std::map<TensorId, Ints> kept_;
  std::map<TensorId, TensorId> narrowed_;
};

}  // namespace

void prune_channels(ir::Graph& graph) { Pruner(graph).run(); }

}  // namespace carina::passes::rewrite
