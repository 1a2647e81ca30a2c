#include <algorithm>

#include "ir/primitives.h"
#include "support/error.h"
#include "support/math.h"

namespace carina::ir {
namespace {

using enum Primitive;

void require(bool holds, std::string_view what) {
  if (!holds) refuse("{}", what);
}

// A primitive's operands and result.
class Checker {
 public:
  Checker(const Graph& graph, const Node& node, Primitive primitive)
      : graph_(graph),
        node_(node),
        primitive_(primitive),
        result_(graph[node.outputs[0]]),
        dims_(result_.dims()) {}

  void check() const {
    if (primitive_ <= kAveragePool) return windowed();
    if (primitive_ == kMatMul) return matmul();
    if (is_elementwise(primitive_)) return elementwise();
    if (primitive_ <= kCumSum) return along_axes();
    movement();
  }

 private:
  const Tensor& in(size_t index) const { return graph_[node_.inputs[index]]; }

  void operands(size_t least, size_t most) const {
    require(node_.inputs.size() >= least && node_.inputs.size() <= most, "wrong number of operands");
    for (size_t i = 0; i < least; ++i) require(node_.has_input(i), "an operand is missing");
  }
  void operands(size_t count) const { operands(count, count); }

  Ints dims(size_t index, size_t rank) const {
    require(in(index).rank() == static_cast<int>(rank), "an operand has the wrong rank");
    return in(index).dims();
  }
  void gives(const Ints& expected) const { require(dims_ == expected, "the result has the wrong shape"); }
  void same_type(size_t index) const {
    require(in(index).dtype() == result_.dtype(), "operand and result differ in type");
  }
  size_t axis(int64_t value) const {
    require(value >= 0 && value < result_.rank(), "an axis is out of range");
    return value;
  }
  Ints per_axis(std::string_view name) const {
    Ints values = node_.attributes.ints(name);
    require(values.size() == dims_.size(), "an attribute needs one value for each axis");
    return values;
  }

  void windowed() const {
    const bool is_pool = primitive_ >= kMaxPool;
    is_pool ? operands(1) : operands(2, 3);
    require(dims_.size() == 4, "the result has the wrong rank");
    const Ints x = dims(0, 4);
    const Window window = Window::of(node_);
    const int64_t channels = is_pool ? x[3] : dims_[3];
    gives({x[0], dims_[1], dims_[2], channels});
    if (is_pool) return;
    if (primitive_ == kConv2d) {
      const int64_t groups = node_.attributes.integer("groups", 1);
      require(groups > 0 && x[3] % groups == 0 && channels % groups == 0,
              "groups do not divide the channels");
      require(dims(1, 4) == Ints{channels, window.y.size, window.x.size, x[3] / groups},
              "the weights have the wrong shape");
    } else {
      require(
          x[3] > 0 && channels % x[3] == 0 && dims(1, 4) == Ints{1, window.y.size, window.x.size, channels},
          "the weights have the wrong shape");
    }
    require(!node_.has_input(2) || in(2).dims() == Ints{channels}, "the bias has the wrong shape");
    require(is_float(in(0).dtype()) == is_float(in(1).dtype()), "input and weights mix floats and integers");
    const size_t scales = OutputStage::of(node_).scales.size();
    require(scales == 1 || scales == static_cast<size_t>(channels), "wrong number of scales");
  }

  void matmul() const {
    operands(2);
    const Ints a = dims(0, 3), b = dims(1, 3);
    require(a[2] == b[2] && (b[0] == a[0] || b[0] == 1), "the operands' shapes do not agree");
    gives({a[0], a[1], b[1]});
  }

  void elementwise() const {
    if (primitive_ == kTable) {
      operands(2);
      same_type(1);
      const int width = size_of(in(0).dtype());
      require(is_integer(in(0).dtype()) && width <= 2, "a table's index must have 8 or 16 bits");
      require(in(1).is_constant() && in(1).element_count() == (width == 1 ? 256 : 513),
              "the table must be a constant of 256 or 513 entries");
      return gives(in(0).dims());
    }
    operands(primitive_ == kSelect ? 3 : primitive_ <= kPRelu ? 2 : 1);
    Ints expected(dims_.size(), 1);
    for (size_t i = 0; i < node_.inputs.size(); ++i) {
      const Ints operand = dims(i, dims_.size());
      for (size_t d = 0; d < operand.size(); ++d) {
        require(operand[d] == 1 || operand[d] == dims_[d], "an operand does not broadcast to the result");
        if (operand[d] != 1) expected[d] = operand[d];
      }
    }
    gives(expected);
    const bool compares = primitive_ >= kEqual && primitive_ <= kGreaterEqual;
    require(!compares || result_.dtype() == DType::kBool, "a comparison gives bool");
    require(primitive_ != kSelect || in(0).dtype() == DType::kBool, "the condition must be bool");
  }

  void along_axes() const {
    operands(1);
    Ints expected = dims(0, dims_.size());
    const Attributes& attributes = node_.attributes;
    for (int64_t reduced :
         primitive_ == kReduce ? attributes.ints("axes") : Ints{attributes.integer("axis")}) {
      const size_t index = axis(reduced);
      if (primitive_ != kCumSum) expected[index] = 1;
    }
    gives(expected);
  }

  void movement() const {
    const size_t count = primitive_ == kScatter ? 3 : primitive_ == kPad || primitive_ == kGather ? 2 : 1;
    primitive_ == kConcat ? operands(std::max<size_t>(node_.inputs.size(), 1)) : operands(count);
    same_type(0);
    if (primitive_ == kReshape) {
      return require(in(0).element_count() == result_.element_count(), "the number of elements changes");
    }
    const Ints x = dims(0, dims_.size());
    switch (primitive_) {
      case kTranspose: return transpose(x);
      case kSlice: return slice(x);
      case kConcat: return concat();
      case kPad: return pad(x);
      case kTile:
        for (size_t d = 0; d < x.size(); ++d) {
          require(x[d] == 0 ? dims_[d] == 0 : dims_[d] % x[d] == 0, "the result is not whole repeats");
        }
        return;
      case kGather: {
        const Ints indices = dims(1, 2);
        require(x.size() == 4 && (indices[0] == 1 || indices[0] == x[0]),
                "the operands' shapes do not agree");
        return gives({x[0], x[1], indices[1], x[3]});
      }
      case kScatter:
        require(x.size() == 2 && dims(2, 2) == Ints{dims(1, 1)[0], x[1]},
                "the operands' shapes do not agree");
        return gives(x);
      default:
        require(x.size() == 4, "an operand has the wrong rank");
        return gives({x[0], dims_[1], dims_[2], x[3]});
    }
  }

  void transpose(const Ints& x) const {
    Ints permutation = per_axis("permutation"), expected;
    for (int64_t source : permutation) expected.push_back(x[axis(source)]);
    std::ranges::sort(permutation);
    require(std::ranges::adjacent_find(permutation) == permutation.end(), "an axis is repeated");
    gives(expected);
  }

  void slice(const Ints& x) const {
    const Ints begin = per_axis("begin"), step = per_axis("step");
    if (result_.element_count() == 0) return;
    for (size_t d = 0; d < x.size(); ++d) {
      const int64_t last = checked_add(begin[d], checked_mul(dims_[d] - 1, step[d]));
      require(step[d] != 0 && std::min(begin[d], last) >= 0 && std::max(begin[d], last) < x[d],
              "the slice leaves its operand");
    }
  }

  void concat() const {
    const size_t along = axis(node_.attributes.integer("axis"));
    int64_t total = 0;
    for (size_t i = 0; i < node_.inputs.size(); ++i) {
      same_type(i);
      Ints part = dims(i, dims_.size());
      total += std::exchange(part[along], dims_[along]);
      gives(part);
    }
    require(total == dims_[along], "the parts do not add up to the result");
  }

  void pad(const Ints& x) const {
    same_type(1);
    require(in(1).is_constant() && in(1).element_count() == 1, "the padding must be one constant");
    const Ints before = per_axis("before");
    for (size_t d = 0; d < x.size(); ++d) {
      require(before[d] >= 0 && before[d] <= dims_[d] - x[d], "padding is negative");
    }
  }

  const Graph& graph_;
  const Node& node_;
  Primitive primitive_;
  const Tensor& result_;
  Ints dims_;
};

std::string signature(const Graph& graph, const Node& node) {
  std::string operands;
  for (TensorId id : node.inputs) {
    operands += (operands.empty() ? "" : ", ") + (id == kNoTensor ? "none" : graph[id].type.str());
  }
  return fmt::format("{}({}) -> {}", node.op, operands, graph[node.outputs[0]].type.str());
}

}  // namespace

void verify_primitive(const Graph& graph, const Node& node) {
  const std::optional<Primitive> primitive = primitive_of(node);
  if (!primitive) refuse("\"{}\" is not a primitive", node.op);
  if (node.outputs.size() != 1 || node.outputs[0] == kNoTensor) refuse("{} must have one result", node.op);
  try {
    const auto is_static = [&](TensorId id) { return id == kNoTensor || graph[id].type.is_static(); };
    require(std::ranges::all_of(node.inputs, is_static) && is_static(node.outputs[0]),
            "shapes must be static");
    Checker(graph, node, *primitive).check();
  } catch (const Error& error) {
    throw Error(error.kind(), signature(graph, node) + ": " + error.what());
  }
}

}  // namespace carina::ir
