#include <algorithm>
#include <bit>
#include <cstring>

#include "ir/primitives.h"
#include "passes/fold.h"
#include "passes/indexing.h"

namespace carina::passes {
namespace {

using enum ir::Primitive;
using ir::DType;
using ir::Ints;

// Copies elements of any type between constants.
class Mover {
 public:
  explicit Mover(const ir::Tensor& result)
      : width_(ir::size_of(result.dtype())), bytes_(result.byte_size()) {}

  void copy(int64_t to, const ir::Tensor& source, int64_t from, int64_t count = 1) {
    std::memcpy(bytes_.data() + to * width_, source.data->data() + from * width_, count * width_);
  }
  // Fills the result from a strided view of `source`.
  void read(const ir::Tensor& source, const Ints& dims, const Ints& strides, int64_t start) {
    int64_t to = 0;
    for_each_offset(dims, strides, start, [&](int64_t from) { copy(to++, source, from); });
  }
  // Writes all of `source` to a strided view of the result.
  void write(const ir::Tensor& source, const Ints& strides, int64_t start) {
    int64_t from = 0;
    for_each_offset(source.dims(), strides, start, [&](int64_t to) { copy(to, source, from++); });
  }
  Bytes take() { return std::move(bytes_); }

 private:
  int64_t width_;
  Bytes bytes_;
};

int64_t dot(const Ints& a, const Ints& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), int64_t{0});
}

void fold_tile(Mover& mover, const ir::Tensor& x, const Ints& dims) {
  const Ints x_dims = x.dims(), x_strides = strides_of(x_dims);
  Ints split_dims, strides;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    split_dims.insert(split_dims.end(), {dims[axis] / x_dims[axis], x_dims[axis]});
    strides.insert(strides.end(), {0, x_strides[axis]});
  }
  mover.read(x, split_dims, strides, 0);
}

void fold_gather(Mover& mover, const ir::Tensor& x, const ir::Tensor& index_tensor) {
  const Ints indices = index_tensor.ints(), dims = x.dims();
  const int64_t count = index_tensor.dim(1);
  for (int64_t row = 0; row < dims[0] * dims[1]; ++row) {
    const int64_t first = index_tensor.dim(0) == 1 ? 0 : row / dims[1] * count;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t index = std::clamp<int64_t>(indices[first + i], 0, dims[2] - 1);
      mover.copy((row * count + i) * dims[3], x, (row * dims[2] + index) * dims[3], dims[3]);
    }
  }
}

Bytes fold_movement(const ir::Graph& graph, const ir::Node& node, ir::Primitive primitive) {
  const ir::Tensor& x = graph[node.inputs[0]];
  const Ints dims = graph[node.outputs[0]].dims(), strides = strides_of(dims),
             x_strides = strides_of(x.dims());
  Mover mover(graph[node.outputs[0]]);
  switch (primitive) {
    case kTranspose: mover.read(x, dims, permuted(x_strides, node.attributes.ints("permutation")), 0); break;
    case kSlice: {
      Ints steps = node.attributes.ints("step");
      for (size_t axis = 0; axis < steps.size(); ++axis) steps[axis] *= x_strides[axis];
      mover.read(x, dims, steps, dot(node.attributes.ints("begin"), x_strides));
      break;
    }
    case kConcat: {
      const int axis = static_cast<int>(node.attributes.integer("axis"));
      int64_t start = 0;
      for (ir::TensorId part : node.inputs) {
        mover.write(graph[part], strides, start);
        start += graph[part].dim(axis) * strides[axis];
      }
      break;
    }
    case kPad:
      mover.read(graph[node.inputs[1]], dims, Ints(dims.size(), 0), 0);
      mover.write(x, strides, dot(node.attributes.ints("before"), strides));
      break;
    case kTile: fold_tile(mover, x, dims); break;
    case kGather: fold_gather(mover, x, graph[node.inputs[1]]); break;
    default: return *x.data;
  }
  return mover.take();
}

Ints broadcast_values(const ir::Tensor& tensor, const Ints& dims) {
  Ints values = tensor.ints();
  if (tensor.dims() == dims) return values;
  Ints spread;
  for_each_offset(dims, strides_of(tensor.dims()), 0, [&](int64_t from) { spread.push_back(values[from]); });
  return spread;
}

int64_t saturate(__int128 value) {
  return static_cast<int64_t>(std::clamp<__int128>(value, INT64_MIN, INT64_MAX));
}

int64_t look_up(const Ints& entries, DType index_type, int64_t x) {
  if (ir::size_of(index_type) == 1) return entries[x - ir::min_value(index_type)];
  const int64_t i = ((x >> 7) + 256) & 511;
  return entries[i] + (((entries[i + 1] - entries[i]) * (x & 127) + 64) >> 7);
}

// The value between the stages.
int64_t compute(ir::Primitive primitive, int64_t a, int64_t b, ir::Rounding rounding) {
  const __int128 wide = a;
  const int shift = static_cast<int>(std::clamp<int64_t>(b, 0, 63));
  switch (primitive) {
    case kAdd: return saturate(wide + b);
    case kSub: return saturate(wide - b);
    case kMul: return saturate(wide * b);
    case kPRelu: return a < 0 ? saturate(wide * b) : a;
    case kMinimum: return std::min(a, b);
    case kMaximum: return std::max(a, b);
    case kDiv: return b == 0 ? 0 : saturate(wide / b);
    case kMod: return b == 0 ? 0 : saturate(wide % b);
    case kShiftLeft: return saturate(wide << shift);
    case kShiftRight: return ir::apply({1, shift}, rounding, a);
    case kBitAnd: return a & b;
    case kBitOr: return a | b;
    case kBitXor: return a ^ b;
    case kEqual: return a == b;
    case kGreater: return a > b;
    case kGreaterEqual: return a >= b;
    case kAbs: return saturate(a < 0 ? -wide : wide);
    case kClz: return std::countl_zero(static_cast<uint32_t>(a));
    default: return a;
  }
}

Ints staged_operand(const ir::Graph& graph, const ir::Node& node, int operand, const Ints& dims) {
  Ints values = broadcast_values(graph[node.inputs[operand]], dims);
  if (const ir::InputStage stage = ir::InputStage::of(node, operand); stage != ir::InputStage{}) {
    for (int64_t& value : values) {
      value = ir::apply(stage.scale, ir::Rounding::kDouble, (value - stage.zero_point) << stage.left_shift);
    }
  }
  return values;
}

int64_t bound(double limit, DType dtype) {
  if (limit <= static_cast<double>(ir::min_value(dtype))) return ir::min_value(dtype);
  return limit >= static_cast<double>(ir::max_value(dtype)) ? ir::max_value(dtype)
                                                            : static_cast<int64_t>(limit);
}

Ints fold_reduce(const ir::Graph& graph, const ir::Node& node) {
  const ir::Tensor& result = graph[node.outputs[0]];
  const Ints dims = graph[node.inputs[0]].dims(), terms = staged_operand(graph, node, 0, dims);
  const std::string function = node.attributes.text("function");
  const auto [combine, identity] = function == "sum"   ? std::pair(kAdd, int64_t{0})
                                   : function == "max" ? std::pair(kMaximum, INT64_MIN)
                                   : function == "min" ? std::pair(kMinimum, INT64_MAX)
                                                       : std::pair(kMul, int64_t{1});
  Ints totals(result.element_count(), identity);
  const int64_t* term = terms.data();
  for_each_offset(dims, strides_of(result.dims()), 0,
                  [&](int64_t to) { totals[to] = compute(combine, totals[to], *term++, {}); });
  const OutputFunction finish(node, result.dtype());
  for (int64_t& total : totals) total = finish(total, finish.stage.scale());
  return totals;
}

Ints fold_integers(const ir::Graph& graph, const ir::Node& node, ir::Primitive primitive) {
  if (primitive == kReduce) return fold_reduce(graph, node);
  const ir::Tensor& result = graph[node.outputs[0]];
  const Ints dims = result.dims();
  Ints a = staged_operand(graph, node, 0, dims);
  if (primitive == kCast) {
    for (int64_t& value : a) value = result.dtype() == DType::kBool ? value != 0 : value;
    return a;
  }
  if (primitive == kTable) {
    const Ints entries = graph[node.inputs[1]].ints();
    for (int64_t& value : a) value = look_up(entries, graph[node.inputs[0]].dtype(), value);
    return a;
  }
  const Ints b = node.has_input(1) ? staged_operand(graph, node, 1, dims) : a;
  const Ints otherwise = primitive == kSelect ? staged_operand(graph, node, 2, dims) : Ints{};
  const OutputFunction finish(node, result.dtype());
  const ir::OutputStage& out = finish.stage;
  const ir::Scale negative_scale = primitive == kPRelu ? ir::negative_scale_of(node) : out.scale();
  for (size_t i = 0; i < a.size(); ++i) {
    const int64_t value = primitive == kSelect ? (a[i] != 0 ? b[i] : otherwise[i])
                                               : compute(primitive, a[i], b[i], out.rounding);
    a[i] = finish(value, a[i] < 0 ? negative_scale : out.scale());
  }
  return a;
}

}  // namespace

OutputFunction::OutputFunction(const ir::Node& node, DType dtype)
    : stage(ir::OutputStage::of(node)), min_(bound(stage.min, dtype)), max_(bound(stage.max, dtype)) {}

int64_t OutputFunction::operator()(int64_t value, ir::Scale scale) const {
  const __int128 scaled = ir::apply(scale, stage.rounding, value);
  return std::min(std::max(saturate(scaled + stage.zero_point), min_), max_);
}

std::optional<Bytes> fold_directly(const ir::Graph& graph, const ir::Node& node) {
  const std::optional<ir::Primitive> primitive = ir::primitive_of(node);
  const auto is_known = [&](ir::TensorId id) { return id != ir::kNoTensor && graph[id].is_constant(); };
  if (!primitive || !std::ranges::all_of(node.inputs, is_known)) return std::nullopt;
  const ir::Tensor& result = graph[node.outputs[0]];
  if (result.element_count() == 0) return Bytes{};
  if (*primitive >= kReshape && *primitive <= kGather) return fold_movement(graph, node, *primitive);

  const auto is_whole = [&](ir::TensorId id) {
    const DType dtype = graph[id].dtype();
    return dtype == DType::kBool || (ir::is_integer(dtype) && dtype != DType::kUInt64);
  };
  if ((!ir::is_elementwise(*primitive) && *primitive != kReduce) || *primitive == kPow ||
      !is_whole(node.outputs[0]) || !std::ranges::all_of(node.inputs, is_whole)) {
    return std::nullopt;
  }
  return *ir::Tensor::of_ints(result.dtype(), result.dims(), fold_integers(graph, node, *primitive)).data;
}

}  // namespace carina::passes
