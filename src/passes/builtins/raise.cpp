#include <algorithm>
#include <cmath>

#include "passes/builtins/builtins.h"
#include "passes/builtins/emit.h"
#include "passes/indexing.h"
#include "support/math.h"

namespace carina::passes {
namespace {

using enum ir::Primitive;

struct Clamp {
  const char* activation;
  double min, max;
};
constexpr Clamp kFusedClamps[] = {{"RELU", 0, HUGE_VAL}, {"RELU6", 0, 6}, {"RELU_N1_TO_1", -1, 1}};

// By primitive, or by primitive and function.
const std::map<std::string, const char*, std::less<>> kNames = {
    {"add", "ADD"},
    {"sub", "SUB"},
    {"mul", "MUL"},
    {"div", "DIV"},
    {"minimum", "MINIMUM"},
    {"maximum", "MAXIMUM"},
    {"pow", "POW"},
    {"equal", "EQUAL"},
    {"greater", "GREATER"},
    {"greater_equal", "GREATER_EQUAL"},
    {"select", "SELECT_V2"},
    {"abs", "ABS"},
    {"cast", "CAST"},
    {"prelu", "PRELU"},
    {"math exp", "EXP"},
    {"math log", "LOG"},
    {"math sqrt", "SQRT"},
    {"math tanh", "TANH"},
    {"math sin", "SIN"},
    {"math sigmoid", "LOGISTIC"},
    {"math cos", "COS"},
    {"math floor", "FLOOR"},
    {"math ceil", "CEIL"},
    {"math round", "ROUND"},
    {"reduce sum", "SUM"},
    {"reduce max", "REDUCE_MAX"},
    {"reduce min", "REDUCE_MIN"},
    {"reduce product", "REDUCE_PROD"},
};

Value reshape_builtin(Value x, const Ints& dims) {
  return emit_builtin("RESHAPE", {x, int32_list(*x.builder, dims)}, dims);
}

Value pad_builtin(Value x, const Ints& before, const Ints& dims, double fill) {
  Ints sides;
  for (int d = 0; d < x.rank(); ++d) sides.insert(sides.end(), {before[d], dims[d] - x.dim(d) - before[d]});
  const Value paddings = x.builder->constant(DType::kInt32, {x.rank(), 2}, sides);
  if (fill == 0 && ir::is_float(x.dtype())) return emit_builtin("PAD", {x, paddings}, dims);
  return emit_builtin("PADV2", {x, paddings, x.builder->scalar(x.dtype(), fill)}, dims);
}

Value slice_builtin(Value x, const Ints& begin, const Ints& step, const Ints& dims) {
  Builder& builder = *x.builder;
  if (step == Ints(step.size(), 1)) {
    return emit_builtin("SLICE", {x, int32_list(builder, begin), int32_list(builder, dims)}, dims);
  }
  Ints end;
  int64_t to_first = 0;  // a negative end would count from the back
  for (size_t d = 0; d < dims.size(); ++d) {
    end.push_back(begin[d] + (dims[d] - 1) * step[d] + (step[d] > 0 ? 1 : -1));
    if (end[d] < 0) to_first |= int64_t{1} << d;
  }
  return emit_builtin("STRIDED_SLICE",
                      {x, int32_list(builder, begin), int32_list(builder, end), int32_list(builder, step)},
                      dims, {{"end_mask", to_first}});
}

bool is_same_padding(const ir::WindowAxis& axis, int64_t in, int64_t out) {
  return out == ceil_div(in, axis.stride) &&
         axis.pad == std::max<int64_t>((out - 1) * axis.stride + axis.extent() - in, 0) / 2;
}

// One primitive as builtins. Each method gives nothing, having added no node, if TFLite has no equal.
class Raiser {
 public:
  Raiser(Builder& builder, const ir::Node& node, ir::Primitive primitive)
      : builder_(builder),
        node_(node),
        primitive_(primitive),
        result_(builder.graph[node.outputs[0]].type),
        dims_(builder.graph[node.outputs[0]].dims()),
        clamp_(ir::OutputStage::of(node)) {}

  Value run() {
    Value y = operation();
    if (!y) return y;
    if (clamp_.min == 0 && ir::is_float(y.dtype())) {
      const bool is_six = clamp_.max == 6;
      y = emit_builtin(is_six ? "RELU6" : "RELU", {y}, dims_);
      if (is_six) return y;
    } else if (clamp_.min != -HUGE_VAL) {
      y = emit_builtin("MAXIMUM", {y, builder_.scalar(y.dtype(), clamp_.min)}, dims_);
    }
    return clamp_.max == HUGE_VAL
               ? y
               : emit_builtin("MINIMUM", {y, builder_.scalar(y.dtype(), clamp_.max)}, dims_);
  }

 private:
  Value in(size_t index) const { return builder_.value(node_.inputs[index]); }
  Ints list(std::string_view name) const { return node_.attributes.ints(name); }
  Value emit(std::string_view op, const Values& inputs, ir::Attributes options = {}) const {
    return emit_builtin(op, inputs, {.type = result_}, std::move(options));
  }
  Values operands() const {
    Values values;
    for (size_t i = 0; i < node_.inputs.size(); ++i) values.push_back(in(i));
    return values;
  }
  const char* table_name() const {
    const std::string function = node_.attributes.text("function", "");
    const auto found = kNames.find(function.empty() ? node_.op : node_.op + " " + function);
    return found == kNames.end() ? nullptr : found->second;
  }

  // Takes the clamp into the operator's options, if they can hold it.
  ir::Attributes fused(ir::Attributes options = {}) {
    for (const Clamp& known : kFusedClamps) {
      if (clamp_.min != known.min || clamp_.max != known.max) continue;
      options.set("fused_activation_function", known.activation);
      clamp_ = {};
    }
    return options;
  }

  Value operation() {
    // Integer arithmetic that is spelled out belongs to an expansion which has no way back.
    if (clamp_ != ir::OutputStage{.min = clamp_.min, .max = clamp_.max} ||
        ir::InputStage::of(node_, 0) != ir::InputStage{} ||
        ir::InputStage::of(node_, 1) != ir::InputStage{}) {
      return {};
    }
    switch (primitive_) {
      case kConv2d:
      case kDepthwiseConv2d: return convolution();
      case kMaxPool:
      case kAveragePool: return pooling();
      case kMatMul: return emit("BATCH_MATMUL", operands(), {{"adj_y", int64_t{1}}});
      case kReduce:
        return emit(table_name(), {in(0), int32_list(builder_, list("axes"))}, {{"keep_dims", int64_t{1}}});
      case kArgMax: return arg_max();
      case kCumSum:
        return emit("CUMSUM", {in(0), builder_.scalar(DType::kInt32, node_.attributes.integer("axis"))});
      case kReshape: return reshape_builtin(in(0), dims_);
      case kTranspose: return emit("TRANSPOSE", {in(0), int32_list(builder_, list("permutation"))});
      case kSlice: return slice_builtin(in(0), list("begin"), list("step"), dims_);
      case kConcat: return emit("CONCATENATION", operands(), {{"axis", node_.attributes.integer("axis")}});
      case kPad: return pad_builtin(in(0), list("before"), dims_, in(1).tensor().floats()[0]);
      case kTile: return tiling();
      case kGather: return gathering();
      case kResize: return resizing();
      default: return ir::is_elementwise(primitive_) ? elementwise() : Value{};
    }
  }

  Value elementwise() {
    const DType dtype = in(0).dtype();
    if (primitive_ == kRescale) return dtype == result_.dtype ? in(0) : Value{};
    if (dtype == DType::kBool && (primitive_ == kBitAnd || primitive_ == kBitOr || primitive_ == kBitXor)) {
      return emit(primitive_ == kBitAnd  ? "LOGICAL_AND"
                  : primitive_ == kBitOr ? "LOGICAL_OR"
                                         : "NOT_EQUAL",
                  operands());
    }
    if (primitive_ == kPRelu && in(1).is_constant() && in(1).count() == 1) {
      return emit("LEAKY_RELU", {in(0)}, {{"alpha", in(1).tensor().floats()[0]}});
    }
    if (!table_name()) return {};
    const bool takes_clamp =
        primitive_ == kAdd || primitive_ == kSub || primitive_ == kMul || primitive_ == kDiv;
    return emit(table_name(), operands(), takes_clamp ? fused() : ir::Attributes{});
  }

  // The window's operand and options. Padding that is neither SAME nor VALID becomes part of the operand.
  std::pair<Value, ir::Attributes> windowed(double fill) const {
    const ir::Window window = ir::Window::of(node_);
    Value x = in(0);
    Ints padded = x.dims(), used = x.dims();
    for (const auto& [d, axis] : {std::pair(1, window.y), std::pair(2, window.x)}) {
      const int64_t span = (dims_[d] - 1) * axis.stride + axis.extent();
      padded[d] = std::max(padded[d] + axis.pad, span);
      used[d] = padded[d] - span < axis.stride ? padded[d] : span;
    }
    const bool same = padded != x.dims() && is_same_padding(window.y, x.dim(1), dims_[1]) &&
                      is_same_padding(window.x, x.dim(2), dims_[2]);
    if (!same && padded != x.dims()) x = pad_builtin(x, {0, window.y.pad, window.x.pad, 0}, padded, fill);
    if (!same && used != padded) x = slice_builtin(x, {0, 0, 0, 0}, {1, 1, 1, 1}, used);
    return {x,
            {{"padding", same ? "SAME" : "VALID"},
             {"stride_h", int64_t{window.y.stride}},
             {"stride_w", int64_t{window.x.stride}}}};
  }

  Value convolution() {
    if (!ir::is_float(result_.dtype)) return {};
    const ir::Window window = ir::Window::of(node_);
    auto [x, options] = windowed(0);
    options.set("dilation_h_factor", int64_t{window.y.dilation})
        .set("dilation_w_factor", int64_t{window.x.dilation});
    if (primitive_ == kDepthwiseConv2d) options.set("depth_multiplier", dims_[3] / x.dim(3));
    const Value bias = node_.has_input(2) ? in(2) : builder_.full(result_.dtype, {dims_[3]}, 0);
    return emit(primitive_ == kConv2d ? "CONV_2D" : "DEPTHWISE_CONV_2D", {x, in(1), bias}, fused(options));
  }

  // For each output along an axis, its taps over those that are not padding.
  ir::Floats tap_ratios(const ir::WindowAxis& axis, int d) const {
    ir::Floats ratios;
    for (int64_t first = -axis.pad; std::ssize(ratios) < dims_[d]; first += axis.stride) {
      const int64_t inside = std::min<int64_t>(first + axis.size, in(0).dim(d)) - std::max<int64_t>(first, 0);
      ratios.push_back(static_cast<double>(axis.size) / std::max<int64_t>(inside, 1));
    }
    return ratios;
  }

  Value pooling() {
    const ir::Window window = ir::Window::of(node_);
    if (window.y.dilation != 1 || window.x.dilation != 1) return {};
    auto [x, options] = windowed(primitive_ == kMaxPool ? -HUGE_VAL : 0);
    options.set("filter_height", int64_t{window.y.size}).set("filter_width", int64_t{window.x.size});
    if (primitive_ == kMaxPool) return emit("MAX_POOL_2D", {x}, fused(options));
    ir::Floats ratios;
    for (double y : tap_ratios(window.y, 1)) {
      for (double ratio : tap_ratios(window.x, 2)) ratios.push_back(y * ratio);
    }
    if (x.id == in(0).id || std::ranges::max(ratios) == 1)
      return emit("AVERAGE_POOL_2D", {x}, fused(options));
    const Value correction = builder_.real_constant(x.dtype(), {1, dims_[1], dims_[2], 1}, ratios);
    return emit("MUL", {emit("AVERAGE_POOL_2D", {x}, options), correction}, fused());
  }

  Value arg_max() const {
    const int64_t axis = node_.attributes.integer("axis");
    Ints dims = dims_;
    dims.erase(dims.begin() + axis);
    // TFLite Micro gives only int32.
    const Value index =
        emit_builtin("ARG_MAX", {in(0), int32_list(builder_, {axis})},
                     {.type = ir::TensorType::of(DType::kInt32, dims)}, {{"output_type", "INT32"}});
    const Value y = reshape_builtin(index, dims_);
    return result_.dtype == DType::kInt32 ? y : emit("CAST", {y});
  }

  Value tiling() const {
    Ints repeats = dims_;
    bool broadcasts = true;
    for (size_t d = 0; d < dims_.size(); ++d) {
      repeats[d] /= in(0).dim(d);
      broadcasts &= repeats[d] == 1 || in(0).dim(d) == 1;
    }
    if (!broadcasts) return emit("TILE", {in(0), int32_list(builder_, repeats)});
    const Value y = emit("BROADCAST_TO", {in(0), int32_list(builder_, dims_)});
    builder_.graph.nodes.back().version = 2;  // its first
    return y;
  }

  // The primitive clamps its indices, where the builtin fails.
  Value gathering() const {
    const int64_t last = in(0).dim(2) - 1, batches = in(1).dim(0);
    const Ints dims = batches == 1 ? Ints{in(1).count()} : in(1).dims();
    Value indices = in(1);
    if (indices.is_constant()) {
      Ints values = indices.tensor().ints();
      for (int64_t& value : values) value = std::clamp<int64_t>(value, 0, last);
      indices = builder_.constant(DType::kInt32, dims, values);
    } else {
      indices = emit_builtin("MAXIMUM", {reshape_builtin(indices, dims), builder_.scalar(indices.dtype(), 0)},
                             dims);
      indices = emit_builtin("MINIMUM", {indices, builder_.scalar(indices.dtype(), last)}, dims);
      indices = emit_builtin("CAST", {indices}, {.type = ir::TensorType::of(DType::kInt32, dims)});
    }
    return emit("GATHER", {in(0), indices}, {{"axis", int64_t{2}}, {"batch_dims", int64_t{batches > 1}}});
  }

  Value resizing() const {
    ir::Attributes options = node_.attributes;
    options.erase("mode");
    return emit(node_.attributes.text("mode") == "bilinear" ? "RESIZE_BILINEAR" : "RESIZE_NEAREST_NEIGHBOR",
                {in(0), int32_list(builder_, {dims_[1], dims_[2]})}, options);
  }

  Builder& builder_;
  const ir::Node& node_;
  ir::Primitive primitive_;
  ir::TensorType result_;
  Ints dims_;
  ir::OutputStage clamp_;  // what is still to be applied
};

}  // namespace

void raise_primitives(ir::Graph& graph) {
  Builder builder(graph);
  for (ir::Node& node : std::exchange(graph.nodes, {})) {
    builder.origin = node.origin;
    const size_t count = graph.nodes.size();
    const std::optional<ir::Primitive> primitive = ir::primitive_of(node);
    const bool is_simple = primitive && node.outputs.size() == 1;
    if (is_simple && Raiser(builder, node, *primitive).run() && graph.nodes.size() > count) {
      graph.nodes.back().outputs = node.outputs;
    } else {
      graph.nodes.push_back(std::move(node));
    }
  }
}

}  // namespace carina::passes
