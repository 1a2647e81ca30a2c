#include <algorithm>
#include <cmath>

#include "codegen/npu/lowering/window.h"

namespace carina::npu {
namespace {

using ir::Primitive;

Strided concat_part(const ir::Graph& graph, const ir::Node& node, int operand, const Strided& output) {
  const auto axis = static_cast<int>(node.attributes.integer("axis"));
  int64_t begin = 0;
  for (int before = 0; before < operand; ++before) begin += graph[node.inputs[before]].dim(axis);
  return output.sliced(axis, begin, graph[node.inputs[operand]].dim(axis));
}

void fill(const Site& site, const Strided& border) {
  if (ir::element_count(border.dims) == 0) return;
  const ir::Tensor& value = site.tensor(1);
  const Strided input = site.input(0);
  if (border.element_bytes <= 2 && value.dtype() != ir::DType::kBool &&
      std::ranges::equal(border.dims, input.dims, std::less_equal{})) {
    // Clamping a part of the input to the value reads SRAM, where a constant would be read from flash.
    Operation clamp = copy_operation(value.dtype());
    clamp.output.min = clamp.output.max = value.floats()[0];
    return site.builder.map(clamp, {input.sliced(ir::Ints(input.rank()), border.dims)}, border);
  }
  ir::Ints dims(border.rank(), 1);
  dims.back() = border.dims.back();
  const ir::Tensor pixel = ir::Tensor::of_ints(value.dtype(), dims, ir::Ints(dims.back(), value.ints()[0]));
  site.builder.copy(site.builder.constant(pixel).broadcast(border.dims), border);
}

// TFLite's choice, in its float arithmetic.
int64_t nearest_source(int64_t index, int64_t from, int64_t to, bool align_corners, bool half_pixel) {
  const float scale = align_corners && to > 1 ? static_cast<float>(from - 1) / static_cast<float>(to - 1)
                                              : static_cast<float>(from) / static_cast<float>(to);
  const float position = (static_cast<float>(index) + (half_pixel ? 0.5F : 0.0F)) * scale;
  return std::min(static_cast<int64_t>(align_corners ? std::round(position) : std::floor(position)),
                  from - 1);
}

// Copies input index sources[i] to output index i along one axis, in as few strided copies as the pattern
// allows.
void copy_indexed(LayerBuilder& builder, const Strided& input, int axis, const ir::Ints& sources,
                  const Strided& output) {
  const auto size = static_cast<int64_t>(sources.size());
  struct Run {
    int64_t first, count, period, step;
  };
  std::vector<Run> best;
  for (int64_t period = 1; period <= std::min<int64_t>(size, 32); ++period) {
    std::vector<Run> runs;
    for (int64_t phase = 0; phase < period; ++phase) {
      for (int64_t first = phase; first < size; first += runs.back().count * period) {
        Run run{first, 1, period, first + period < size ? sources[first + period] - sources[first] : 0};
        while (first + run.count * period < size &&
               sources[first + run.count * period] == sources[first] + run.count * run.step) {
          ++run.count;
        }
        runs.push_back(run);
      }
    }
    if (best.empty() || runs.size() < best.size()) best = std::move(runs);
  }
  for (const Run& run : best) {
    builder.copy(input.sliced(axis, sources[run.first], run.count, run.step),
                 output.sliced(axis, run.first, run.count, run.period));
  }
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
  const ir::Ints before = site.node.attributes.ints("before"), dims = site.tensor(0).dims();
  Strided rest = site.output;
  for (int axis = 0; axis < rest.rank(); ++axis) {
    const int64_t end = before[axis] + dims[axis];
    fill(site, rest.sliced(axis, 0, before[axis]));
    fill(site, rest.sliced(axis, end, rest.dims[axis] - end));
    rest = rest.sliced(axis, before[axis], dims[axis]);
  }
  site.builder.copy(site.input(0), rest);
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

void lower_resize(const Site& site) {
  const ir::Attributes& attributes = site.node.attributes;
  if (attributes.text("mode") != "nearest") throw Unsupported{"the NPU has no bilinear resize"};
  const Strided input = site.input(0);
  ir::Ints sources[2];
  bool doubles = input.element_bytes <= 2;
  for (int axis = 1; axis <= 2; ++axis) {
    const int64_t from = input.dims[axis], to = site.output.dims[axis];
    for (int64_t index = 0; index < to; ++index) {
      sources[axis - 1].push_back(nearest_source(index, from, to, attributes.integer("align_corners", 0) != 0,
                                                 attributes.integer("half_pixel_centers", 0) != 0));
      doubles = doubles && to == 2 * from && sources[axis - 1].back() == index / 2;
    }
  }
  if (doubles) {
    Operation operation = copy_operation(input.element_bytes == 1 ? ir::DType::kInt8 : ir::DType::kInt16);
    operation.upscale = Upscale::kNearest;
    return emit_windowed(site.builder, operation, input, site.output);
  }
  ir::Ints dims = input.dims;
  dims[2] = site.output.dims[2];
  const Strided widened = site.builder.allocate(dims, input.element_bytes);
  copy_indexed(site.builder, input, 2, sources[1], widened);
  copy_indexed(site.builder, widened, 1, sources[0], site.output);
}

}  // namespace carina::npu
