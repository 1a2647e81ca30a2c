#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "ir/edit.h"
#include "passes/builtins/builtins.h"
#include "passes/builtins/emit.h"

namespace carina::passes {
namespace {

using enum ir::Primitive;
using ir::TensorId;

// Frameworks spell one activation in many ways, so it is known by its values at these points.
constexpr std::array kProbes = {-1e4, -40.0, -5.3, -3.1, -2.9, -2.2, -1.3, -0.6, -0.1, 1e-3,
                                0.2,  0.7,   1.4,  2.1,  2.9,  3.1,  6.5,  40.0, 1e4,  1e8};

// A tensor that is a function of each element of `base` alone.
struct Curve {
  TensorId base = ir::kNoTensor;
  std::array<double, kProbes.size()> values = kProbes;
};

struct KnownCurve {
  const char* op;
  double (*function)(double);
  bool approximate = false;
};

double tanh_gelu(double x) {
  return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
}

constexpr KnownCurve kKnownCurves[] = {
    {"HARD_SWISH", [](double x) { return x * std::clamp(x + 3, 0.0, 6.0) / 6; }},
    {"GELU", [](double x) { return x * (1 + std::erf(x / std::numbers::sqrt2)) / 2; }},
    {"GELU", tanh_gelu, true},
    {"ELU", [](double x) { return x < 0 ? std::expm1(x) : x; }},
};

std::optional<double> probe(const ir::Node& node, const std::array<double, 3>& operands) {
  const auto [a, b, c] = operands;
  switch (*ir::primitive_of(node)) {
    case kAdd: return a + b;
    case kSub: return a - b;
    case kMul: return a * b;
    case kDiv: return a / b;
    case kMinimum: return std::min(a, b);
    case kMaximum: return std::max(a, b);
    case kGreater: return a > b;
    case kSelect: return a != 0 ? b : c;
    case kRescale: return a;
    case kMath: {
      const std::string function = node.attributes.text("function");
      if (function == "erf") return std::erf(a);
      if (function == "exp") return std::exp(a);
      return function == "tanh" ? std::optional(std::tanh(a)) : std::nullopt;
    }
    default: return std::nullopt;
  }
}

bool is_near(double a, double b) { return std::abs(a - b) <= 2e-5 * std::max(std::abs(b), 1.0); }

class Recognizer {
 public:
  Recognizer(ir::Graph& graph, bool hard_swish)
      : graph_(graph),
        builder_(graph),
        uses_(graph),
        nodes_(std::exchange(graph.nodes, {})),
        hard_swish_(hard_swish) {}

  void run() {
    for (const ir::Node& node : nodes_) {
      builder_.origin = node.origin;
      if (!replace(node)) graph_.nodes.push_back(node);
    }
    ir::remove_dead_nodes(graph_);
  }

 private:
  Value in(const ir::Node& node, size_t index) { return builder_.value(node.inputs[index]); }

  // The unclamped primitive of that kind which computes the tensor, if any.
  const ir::Node* producer(TensorId id, ir::Primitive primitive, std::string_view function = "") const {
    if (uses_.producer[id] < 0) return nullptr;
    const ir::Node& node = nodes_[uses_.producer[id]];
    const bool fits = ir::primitive_of(node) == primitive && node.attributes.text("function", "") == function;
    return fits && ir::OutputStage::of(node) == ir::OutputStage{} ? &node : nullptr;
  }

  bool replace(const ir::Node& node) {
    const std::optional<ir::Primitive> primitive = ir::primitive_of(node);
    if (!primitive || !ir::is_elementwise(*primitive) ||
        in(node, node.inputs.size() - 1).dtype() != DType::kFloat32) {
      return false;
    }
    Value result = known_curve(node);
    if (!result && primitive == kDiv) result = division(node);
    if (!result && primitive == kMul) result = scaling(node);
    if (result) graph_.nodes.push_back(ir::make_node(kReshape, {result.id}, node.outputs, {}, node.origin));
    return static_cast<bool>(result);
  }

  // The node's result as a function of `base`.
  std::optional<Curve> curve_over(const ir::Node& node, TensorId base) const {
    std::vector<Curve> operands;
    for (TensorId id : node.inputs) {
      Curve& operand = operands.emplace_back(base);
      if (graph_[id].is_constant() && graph_[id].element_count() == 1) {
        operand.values.fill(graph_[id].floats()[0]);
      } else if (id != base) {
        const auto found = curves_.find({id, base});
        if (found == curves_.end()) return std::nullopt;
        operand = found->second;
      }
    }
    operands.resize(3);
    const ir::OutputStage stage = ir::OutputStage::of(node);
    Curve result{base};
    for (size_t i = 0; i < kProbes.size(); ++i) {
      const std::optional<double> value =
          probe(node, {operands[0].values[i], operands[1].values[i], operands[2].values[i]});
      if (!value) return std::nullopt;
      result.values[i] = std::min(std::max(*value, stage.min), stage.max);
    }
    return result;
  }

  // Each of these curves reads its argument more than once, so only such tensors are tried as the base.
  Value known_curve(const ir::Node& node) {
    std::vector<TensorId> bases;
    for (TensorId id : node.inputs) {
      if (uses_.consumers[id].size() > 1 && !graph_[id].is_constant()) bases.push_back(id);
      for (auto it = curves_.lower_bound({id, 0}); it != curves_.end() && it->first.first == id; ++it) {
        bases.push_back(it->first.second);
      }
    }
    constexpr size_t kMostBases = 8;
    std::ranges::sort(bases, std::greater());
    bases.erase(std::unique(bases.begin(), bases.end()), bases.end());
    bases.resize(std::min(bases.size(), kMostBases));
    for (TensorId base : bases) {
      const std::optional<Curve> curve = curve_over(node, base);
      if (!curve) continue;
      for (const KnownCurve& known : kKnownCurves) {
        if (!hard_swish_ && known.op == std::string_view("HARD_SWISH")) continue;
        if (!std::ranges::equal(curve->values, kProbes, is_near, {}, known.function)) continue;
        return emit_builtin(
            known.op, {builder_.value(base)}, graph_[base].dims(),
            known.approximate ? ir::Attributes{{"approximate", int64_t{1}}} : ir::Attributes{});
      }
      curves_.emplace(std::pair(node.outputs[0], base), *curve);
    }
    return {};
  }

  // Integers multiply far better than they divide.
  Value division(const ir::Node& node) {
    const Stages stages{.out = ir::OutputStage::of(node)};
    const Value x = in(node, 0), divisor = in(node, 1);
    if (const ir::Node* root = producer(divisor.id, kMath, "sqrt")) {
      const Value inverse = emit_builtin("RSQRT", {in(*root, 0)}, divisor.dims());
      const bool is_one = x.is_constant() && x.tensor().floats() == ir::Floats{1};
      return is_one ? clamp(inverse, stages.out.min, stages.out.max) : binary(kMul, x, inverse, stages);
    }
    if (!divisor.is_constant()) return {};
    ir::Floats values = divisor.tensor().floats();
    const ir::Node* total = producer(x.id, kReduce, "sum");
    const int64_t terms = total ? in(*total, 0).count() / x.count() : 0;
    if (total && values == ir::Floats{static_cast<double>(terms)}) {
      const Value list = int32_list(builder_, total->attributes.ints("axes"));
      return clamp(emit_builtin("MEAN", {in(*total, 0), list}, x.dims(), {{"keep_dims", int64_t{1}}}),
                   stages.out.min, stages.out.max);
    }
    for (double& value : values) value = 1 / value;
    return binary(kMul, x, builder_.real_constant(x.dtype(), divisor.dims(), values), stages);
  }

  // A scale for each channel, or one with a shift after it, is a depthwise convolution: its weights are more
  // precise than a constant tensor's, and the shift becomes its bias.
  Value scaling(const ir::Node& node) {
    const bool is_first = in(node, 1).is_constant();
    const Value x = in(node, !is_first), factor = in(node, is_first);
    if (!factor.is_constant() || x.rank() == 0 || x.dims() != graph_[node.outputs[0]].dims()) return {};
    const int64_t channels = x.dim(-1);
    const int reader = uses_.sole_consumer(node.outputs[0]);
    const bool is_shifted =
        reader >= 0 && ir::primitive_of(nodes_[reader]) == kAdd &&
        std::ranges::any_of(nodes_[reader].inputs, [&](TensorId id) { return graph_[id].is_constant(); });
    if (factor.count() == 1 ? !is_shifted : factor.count() != channels || factor.dim(-1) != channels)
      return {};
    const Value image =
        reshape(x, x.rank() == 4 ? x.dims() : Ints{1, -1, x.rank() > 1 ? x.dim(-2) : 1, channels});
    return depthwise_conv2d(image, broadcast_to(reshape(factor, {-1}), {1, 1, 1, channels}), {}, {},
                            image.dim(1), image.dim(2), {.out = ir::OutputStage::of(node)});
  }

  ir::Graph& graph_;
  Builder builder_;
  const ir::Uses uses_;
  const std::vector<ir::Node> nodes_;
  bool hard_swish_;
  std::map<std::pair<TensorId, TensorId>, Curve> curves_;  // by tensor and base
};

}  // namespace

void recognize_builtins(ir::Graph& graph, bool hard_swish) { Recognizer(graph, hard_swish).run(); }

}  // namespace carina::passes
