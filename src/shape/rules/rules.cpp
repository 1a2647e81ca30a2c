#include "shape/rules/rules.h"

#include <numeric>

#include "ir/dtype_codes.h"

namespace carina::shape {
namespace {

Elements view(const Elements& source, const Ints& dims, int64_t offset, const Ints& strides) {
  Elements elements(ir::element_count(dims));
  for (int64_t index = 0; index < std::ssize(elements); ++index) {
    int64_t position = offset;
    for (int64_t axis = std::ssize(dims) - 1, rest = index; axis >= 0; rest /= dims[axis--]) {
      position += rest % dims[axis] * strides[axis];
    }
    CARINA_ASSERT(position >= 0 && position < std::ssize(source));
    elements[index] = source[position];
  }
  return elements;
}

}  // namespace

void same_shape(Op& op) { op.set_like(0, 0); }

void same_values(Op& op) {
  same_shape(op);
  pass_elements(op);
}

void scalar_result(Op& op) { op.set(0, {}); }

void broadcast_inputs(Op& op) {
  Shape shape;
  ir::Layout layout = ir::Layout::kAny;
  for (const int input : op.variadic(0)) {
    if (!op.has(input)) continue;
    shape = op.broadcast(shape, op.shape(input));
    if (layout == ir::Layout::kAny) layout = op.type(input).layout;
  }
  op.set(0, std::move(shape), layout);
}

Shape part(const Shape& shape, int from, int to) {
  const int rank = static_cast<int>(shape.size());
  from = std::clamp(from < 0 ? from + rank : from, 0, rank);
  return {shape.begin() + from, shape.begin() + std::clamp(to < 0 ? to + rank : to, from, rank)};
}

Shape join(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Shape inserted(Shape shape, int axis, const Dim& dim) {
  shape.insert(shape.begin() + axis, dim);
  return shape;
}

Shape erased(Shape shape, int axis) {
  shape.erase(shape.begin() + axis);
  return shape;
}

Shape to_shape(const Ints& dims) { return {dims.begin(), dims.end()}; }

Ints to_ints(const Shape& shape) {
  Ints dims(shape.size());
  std::ranges::transform(shape, dims.begin(), &Dim::value);
  return dims;
}

Ints normalize_axes(const Ints& axes, int64_t rank) {
  Ints normalized;
  std::vector<bool> seen(rank);
  for (const int64_t axis : axes) {
    const int64_t index = normalized.emplace_back(normalize_axis(axis, rank));
    if (seen[index]) refuse("axis {} is given twice", index);
    seen[index] = true;
  }
  return normalized;
}

Ints all_axes(int64_t rank) {
  Ints axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

bool is_tflite(const Op& op) { return op.node().domain == ir::kTfliteDomain; }

std::optional<Ints> input_or_attribute(Op& op, const char* name) {
  if (op.has(name)) return op.ints(name);
  return op.attributes().has(name) ? std::optional(op.attributes().ints(name)) : std::nullopt;
}

Shape sizes(Op& op, Op::Input input) {
  const Shape dims = op.list(input);
  for (const Dim& dim : dims) op.require_at_least(dim, 0, "a size");
  return dims;
}

void require_length(size_t length, size_t expected, std::string_view what) {
  if (length != expected) refuse("{} has {} values, but needs {}", what, length, expected);
}

Shape list_of(Op& op, Op::Input input, size_t length) {
  if (!op.type(input).is_static()) return unknown_shape(length);
  Shape values = op.list(input);
  require_length(values.size(), length, fmt::format("input \"{}\"", op.name(input)));
  return values;
}

Ints per_axis(Op& op, const char* attribute, size_t count, int64_t fallback, int64_t least) {
  Ints values = op.attributes().ints(attribute, Ints());
  if (values.empty()) values.assign(count, fallback);
  require_length(values.size(), count, attribute);
  for (const int64_t value : values) op.require_at_least(value, least, attribute);
  return values;
}

int64_t positive_attribute(Op& op, const char* name, std::optional<int64_t> fallback) {
  const int64_t value = op.attributes().integer(name, fallback);
  op.require_at_least(value, 1, name);
  return value;
}

void require_broadcasts_to(Op& op, Op::Input input, const Shape& target) {
  if (!op.has_rank(input)) return;
  const Shape& shape = op.shape(input);
  const auto mismatch = [&] {
    return fmt::format("input \"{}\" does not broadcast to {}", op.name(input),
                       ir::TensorType{op.dtype(input), target}.str());
  };
  if (shape.size() > target.size()) refuse("{}", mismatch());
  for (size_t i = 1; i <= shape.size(); ++i) {
    const Dim &dim = shape[shape.size() - i], &wanted = target[target.size() - i];
    if (dim != wanted && dim != 1)
      op.require(ir::Condition::equal(dim, wanted) || ir::Condition::equal(dim, 1), mismatch());
  }
}

void require_elements(Op& op, Op::Input input, const Dim& count) {
  if (!op.has_rank(input)) return;
  const Dim actual = product(op.shape(input));
  if (actual == count) return;
  op.require(ir::Condition::equal(actual, count), fmt::format("input \"{}\" has {} elements, but needs {}",
                                                              op.name(input), actual.str(), count.str()));
}

void set_dtype_from(Op& op, int output, const char* attribute, DType fallback) {
  DType dtype = fallback;
  if (is_tflite(op) && op.attributes().has(attribute)) {
    dtype = ir::dtype_of_tflite(op.attributes().text(attribute));
  } else if (const int64_t code = op.attributes().integer(attribute, 0); code != 0) {
    dtype = ir::dtype_of_onnx(code);
    if (dtype == DType::kUnknown)
      refuse("attribute \"{}\" is {}, which is not an element type", attribute, code);
  }
  op.set_dtype(output, dtype);
}

Dim is_positive(const Op& op, const Dim& value) { return op.min(op.max(value, 0), 1); }

Elements to_elements(const Shape& values) {
  Elements elements;
  for (const Dim& value : values) elements.push_back({value});
  return elements;
}

void pass_elements(Op& op, Op::Input input) {
  if (!op.can_evaluate(0)) return;
  if (const auto elements = op.known_elements(input)) op.set_elements(0, *elements);
}

Ints row_major_strides(const Ints& dims) {
  Ints strides(dims.size(), 1);
  if (std::ranges::count(dims, 0) > 0) return strides;
  std::exclusive_scan(dims.rbegin(), dims.rend(), strides.rbegin(), int64_t{1}, std::multiplies());
  return strides;
}

void set_view(Op& op, int output, Op::Input input, const Ints& dims, int64_t offset, const Ints& strides) {
  op.set_elements(output, view(*op.known_elements(input), dims, offset, strides));
}

Elements broadcast_elements(const Elements& elements, const Shape& from, const Shape& to) {
  const Ints dims = to_ints(join(Shape(to.size() - from.size(), 1), from));
  Ints strides = row_major_strides(dims);
  for (size_t axis = 0; axis < dims.size(); ++axis) strides[axis] *= dims[axis] != 1;
  return view(elements, to_ints(to), 0, strides);
}

}  // namespace carina::shape
