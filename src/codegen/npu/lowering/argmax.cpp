#include <numeric>

#include "codegen/npu/lowering/reduce.h"
#include "codegen/npu/lowering/shuffle.h"
#include "codegen/npu/lowering/site.h"
#include "codegen/npu/lowering/window.h"
#include "support/math.h"

namespace carina::npu {
namespace {

using ir::DType;

ir::Ints without_axis(ir::Ints dims, int axis) {
  dims[axis] = 1;
  return dims;
}

// The U85 searches along x, for all channels at once.
void search_natively(LayerBuilder& builder, const Term& x, int axis, const Sink& sink) {
  const ir::Ints& dims = x.data.dims;
  int64_t outer = ir::element_count({dims.begin(), dims.begin() + axis});
  int64_t inner = ir::element_count({dims.begin() + axis + 1, dims.end()});
  const bool innermost = inner == 1 && axis > 0;
  if (innermost) outer /= inner = dims[axis - 1];
  const Strided input = innermost
                            ? builder.reshape(x.data, {1, outer, inner, dims[axis]}).transposed({0, 1, 3, 2})
                            : builder.reshape(x.data, {1, outer, dims[axis], inner});
  Operation operation = sink.operation(Kind::kArgMax, {x});
  operation.window.x.size = static_cast<int>(dims[axis]);
  builder.write_as(sink.data, {1, outer, 1, inner},
                   [&](const Strided& output) { emit_plainly(builder, {operation, input, output}); });
}

// Each 8-bit value gets its channel into a low byte, 254 - 2 * index, so that one maximum finds both.
void search_by_keys(LayerBuilder& builder, const Term& x, int axis, const Sink& sink) {
  const ir::Ints& dims = x.data.dims;
  const auto count = static_cast<int>(dims[axis]);
  if (axis != x.data.rank() - 1 || count > 128 || x.data.element_bytes != 1)
    throw Unsupported{"the keys would not fit"};
  const int64_t columns = axis > 0 ? dims[axis - 1] : 1, rows = ir::element_count(dims) / count / columns;
  // Channels past the last repeat it, up to a number that halves and thirds bring down to 1.
  const int depth = count <= 4 || count > 32 ? count : round_up(count, 8);
  Filters filters{.count = depth, .depth = depth == count ? 1 : count};
  filters.weights.resize(int64_t{depth} * filters.depth);
  for (int channel = 0; channel < depth; ++channel) {
    const int index = std::min(channel, count - 1);
    filters.weights[channel * filters.depth + index % filters.depth] = 128;
    filters.biases.push_back(127 - index);
  }
  const Term values = Term::of(builder.reshape(x.data, {1, rows, columns, count}), x.dtype(),
                               x.dtype() == DType::kUInt8 ? 128 : 0);
  const Sink keys = temporary(builder, {1, rows, columns, depth}, DType::kInt16, {{{2, 0}}});
  emit_windowed(
      builder,
      with_filters(depth == count ? Kind::kDepthwise : Kind::kConv, values, std::move(filters), keys),
      values.data, keys.data);

  const Sink best = temporary(builder, {1, rows, columns, 1}, DType::kInt16);
  reduce(builder, Kind::kMax, keys.term(), {3}, best);
  const Term low_bytes =
      Term::of(builder.reshape(builder.packed(best.data.part(0, 1)), sink.data.dims), DType::kUInt8);
  apply(builder, Kind::kSub, {Term::scalar(DType::kUInt8, 254), low_bytes},
        {sink.data, sink.dtype, {{{1, 1}}}});
}

// Marks the maxima, and weighs each mark by its distance from the end.
void search_by_marks(LayerBuilder& builder, const Term& x, int axis, const Sink& sink) {
  const int64_t count = x.data.dims[axis];
  const DType dtype = count <= INT8_MAX ? DType::kInt8 : count <= INT16_MAX ? DType::kInt16 : DType::kInt32;
  const Sink maxima = temporary(builder, sink.data.dims, x.dtype());
  reduce(builder, Kind::kMax, x, {axis}, maxima);
  const Sink marks = temporary(builder, x.data.dims, dtype == DType::kInt32 ? DType::kInt8 : dtype);
  compare(builder, Kind::kGreaterEqual, x, maxima.term(), marks);
  ir::Ints distances(count), dims(x.data.rank(), 1);
  std::iota(distances.rbegin(), distances.rend(), 1);
  dims[axis] = count;
  const Term weighted = compute(
      builder, Kind::kMul, {marks.term(), Term::of(builder.constant(dtype, dims, distances), dtype)}, dtype);
  const Sink farthest = temporary(builder, sink.data.dims, dtype);
  reduce(builder, Kind::kMax, weighted, {axis}, farthest);
  apply(builder, Kind::kSub, {Term::scalar(dtype, static_cast<int32_t>(count)), farthest.term()}, sink);
}

void search(LayerBuilder& builder, const Term& x, int axis, const Sink& sink) {
  builder.choose({[&] { search_natively(builder, x, axis, sink); },
                  [&] { search_by_keys(builder, x, axis, sink); },
                  [&] { search_by_marks(builder, x, axis, sink); }});
}

}  // namespace

void lower_argmax(const Site& site) {
  LayerBuilder& builder = site.builder;
  const Term x = Term::of(site.input(0), site.tensor(0).dtype());
  const auto axis = static_cast<int>(site.node.attributes.integer("axis"));
  if (site.output.element_bytes != 8) return search(builder, x, axis, {site.output, site.result().dtype()});

  // Indices are never negative, so their upper halves are zeros.
  const Sink indices = temporary(builder, without_axis(x.data.dims, axis), DType::kInt32);
  search(builder, x, axis, indices);
  const auto strided = [&] {
    builder.copy(indices.data, site.output.part(0, 4));
    builder.fill(site.output.part(1, 4), 0);
  };
  const auto interleaved = [&] {
    if (x.data.dims[axis] > INT16_MAX) throw Unsupported{"the indices need more than 15 bits"};
    spread_elements(builder, indices.data.part(0, 2), site.output);
  };
  builder.choose({strided, interleaved});
}

}  // namespace carina::npu
