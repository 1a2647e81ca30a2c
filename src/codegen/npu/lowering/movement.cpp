#include <algorithm>
#include <numeric>
#include "codegen/npu/lowering/indexed.h"
#include "codegen/npu/lowering/site.h"

namespace carina::npu {
namespace {

using ir::Primitive;

Strided concat_part(const ir::Graph& graph, const ir::Node& node, int operand, const Strided& output) {
  const auto axis = static_cast<int>(node.attributes.integer("axis"));
  int64_t begin = 0;
  for (int before = 0; before < operand; ++before) begin += graph[node.inputs[before]].dim(axis);
  return output.sliced(axis, begin, graph[node.inputs[operand]].dim(axis));
}

// Each index becomes a row of zeros with one 1, which multiplies the bytes of the input. That reads all of
// the input, so it is only for small ones, and only on the U85 with its matrix unit.
void gather_by_product(const Site& site) {
  constexpr int64_t kMaxInputBytes = 1 << 18;
  LayerBuilder& builder = site.builder;
  const ir::Tensor& source = site.tensor(0);
  if (!builder.is_u85() || source.byte_size() > kMaxInputBytes || source.dim(0) * source.dim(1) != 1) {
    throw Unsupported{"its indices are not constant"};
  }
  const int64_t rows = source.dim(2), row_bytes = source.byte_size() / rows, count = site.output.dims[2];
  const Term indices =
      widened(builder, Term::of(builder.reshape(site.input(1), {1, count, 1}), site.tensor(1).dtype()));
  const Term clamped = compute(builder, Kind::kSumPool, {indices}, ir::DType::kInt32,
                               {.min = 0, .max = static_cast<double>(rows - 1)});
  ir::Ints numbers(rows);
  std::iota(numbers.begin(), numbers.end(), 0);
  const Sink selectors = temporary(builder, {1, count, rows}, ir::DType::kInt8);
  compare(builder, Kind::kEqual, clamped,
          Term::of(builder.constant(ir::DType::kInt32, {1, 1, rows}, numbers), ir::DType::kInt32), selectors);

  const auto as_bytes = [&](const Strided& tensor, int64_t height) {
    Strided bytes = Strided::dense(tensor.buffer, 1, {1, height, row_bytes});
    bytes.offset = tensor.offset;
    return bytes;
  };
  const Strided input = site.input(0);
  const Strided output =
      site.output.is_dense() ? site.output : builder.allocate(site.output.dims, site.output.element_bytes);
  const Term columns =
      Term::of(as_bytes(input.is_dense() ? input : builder.packed(input), rows).transposed({0, 2, 1}),
               ir::DType::kInt8);
  multiply_matrices(builder, selectors.term(), columns, {as_bytes(output, count)});
  builder.copy(output, site.output);
}

}  // namespace

std::optional<Strided> view_through(const ir::Graph& graph, const ir::Node& node, const Strided& input) {
  const auto primitive = ir::primitive_of(node);
  if (primitive == Primitive::kReshape) return input.reshaped(graph[node.outputs[0]].dims());
  if (primitive == Primitive::kTranspose) return input.transposed(node.attributes.ints("permutation"));
  if (primitive != Primitive::kSlice) return std::nullopt;
  const ir::Ints begin = node.attributes.ints("begin"), step = node.attributes.ints("step");
  Strided result = input;
  for (int axis = 0; axis < input.rank(); ++axis) {
    result = result.sliced(axis, begin[axis], graph[node.outputs[0]].dim(axis), step[axis]);
  }
  return result;
}

std::optional<Strided> place_within(const ir::Graph& graph, const ir::Node& node, int operand,
                                    const Strided& output) {
  const auto primitive = ir::primitive_of(node);
  if (primitive == Primitive::kConcat) return concat_part(graph, node, operand, output);
  if (operand != 0) return std::nullopt;
  const ir::Ints dims = graph[node.inputs[0]].dims();
  if (primitive == Primitive::kReshape) return output.reshaped(dims);
  if (primitive == Primitive::kPad) return output.sliced(node.attributes.ints("before"), dims);
  if (primitive != Primitive::kTranspose) return std::nullopt;
  const ir::Ints permutation = node.attributes.ints("permutation");
  ir::Ints inverse(permutation.size());
  for (size_t axis = 0; axis < permutation.size(); ++axis)
    inverse[permutation[axis]] = static_cast<int64_t>(axis);
  return output.transposed(inverse);
}

void lower_concat(const Site& site) {
  for (int operand = 0; operand < site.node.inputs.size(); ++operand) {
    site.builder.copy(site.input(operand), concat_part(site.graph, site.node, operand, site.output));
  }
}

void lower_pad(const Site& site) {
  if (!site.tensor(1).is_constant()) throw Unsupported{"its padding value is not constant"};
  site.builder.pad(site.input(0), site.node.attributes.ints("before"), site.tensor(1).ints()[0], site.output);
}

void lower_tile(const Site& site) {
  if (site.result().element_count() == 0) return;
  const Strided input = site.input(0);
  ir::Ints from, to;
  for (int axis = 0; axis < input.rank(); ++axis) {
    from.insert(from.end(), {1, input.dims[axis]});
    to.insert(to.end(), {site.output.dims[axis] / input.dims[axis], input.dims[axis]});
  }
  site.builder.copy(input.reshaped(from)->broadcast(to), *site.output.reshaped(to));
}

void lower_gather(const Site& site) {
  if (!site.tensor(1).is_constant()) return gather_by_product(site);
  const Strided input = site.input(0);
  ir::Ints indices = site.tensor(1).ints();
  for (int64_t& index : indices) index = std::clamp<int64_t>(index, 0, input.dims[2] - 1);
  if (site.tensor(1).dim(0) == 1) return copy_indexed(site.builder, input, 2, indices, site.output);
  const int64_t count = site.output.dims[2];
  for (int64_t item = 0; item < input.dims[0]; ++item) {
    const auto first = indices.begin() + item * count;
    copy_indexed(site.builder, input.at(0, item), 1, {first, first + count}, site.output.at(0, item));
  }
}

}  // namespace carina::npu
