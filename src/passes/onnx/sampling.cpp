#include "passes/onnx/interpolation.h"

// Operators that read an image at coordinates which are data.
namespace carina::passes::onnx {
namespace {

// x is [B,C,...], with taps of shape [B,P,T] for each further axis. Gives the weighted elements [B,C,P,taps].
Value weighted_taps(Value x, const std::vector<Taps>& axes) {
  Value index, weight;
  for (size_t d = 0; d < axes.size(); ++d) {
    const int64_t size = x.dim(2 + d);
    const Value inside = cast(clamp(axes[d].index, 0, size - 1), DType::kInt32);
    const auto outer = [](Value v) { return reshape(v, {v.dim(0), v.dim(1), -1, 1}); };
    const auto inner = [](Value v) { return reshape(v, {v.dim(0), v.dim(1), 1, -1}); };
    index = index ? outer(index) * size + inner(inside) : inside;
    weight = weight ? outer(weight) * inner(axes[d].weight) : axes[d].weight;
  }
  const int64_t batch = x.dim(0), points = index.dim(1);
  const Value elements = gather(reshape(x, {batch, x.dim(1), -1}), reshape(index, {batch, points, -1}), 2, 1);
  return elements * cast(reshape(weight, {batch, 1, points, -1}), x.dtype());
}

Taps single_tap(Value coordinate) {
  const Value index = reshape(coordinate, join({coordinate.dims(), {1}}));
  return {index, index.builder->full(index.dtype(), index.dims(), 1)};
}

Value reflected(Value x, double low, double high) {
  const double span = high - low;
  return span == 0 ? x * 0 : high - absolute(floor_remainder(x - low, 2 * span) - span);
}

Taps grid_taps(const Call& c, Value normalized, int64_t size) {
  const std::string mode = c.text("mode", "linear"), padding = c.text("padding_mode", "zeros");
  const double low = c.flag("align_corners") ? 0 : -0.5, high = size - 1 - low;
  Value at = (normalized + 1) * ((high - low) / 2) + low;
  if (mode == "nearest") at = math("round", at);
  if (padding == "border") at = select(within(at, low, high), at, clamp(at, 0, size - 1));
  Taps taps = mode == "nearest"
                  ? single_tap(at)
                  : Filter{mode.ends_with("cubic") ? std::optional(-0.75) : std::nullopt}.taps(at);
  if (padding == "reflection") taps.index = reflected(taps.index, low, high);
  return padding == "zeros" ? only_inside(taps, size) : taps;
}

Value grid_sample(const Call& c) {
  const Value x = ir::is_float(c.dtype()) ? c[0] : cast(c[0], DType::kFloat64);
  const int count = x.rank() - 2;
  std::vector<Taps> axes;
  for (int d = 0; d < count; ++d) {
    axes.push_back(
        grid_taps(c, reshape(slice_axis(c[1], -1, count - 1 - d, 1), {x.dim(0), -1}), x.dim(2 + d)));
  }
  return sum(weighted_taps(x, axes), {3});
}

Value affine_grid(const Call& c) {
  const Ints sizes = sublist(c.dims(), 1, c.dims().size() - 1);
  const int64_t points = ir::element_count(sizes);
  const bool corners = c.flag("align_corners");
  ir::Floats grid;
  for (int64_t point = 0; point < points; ++point) {
    for (size_t d = sizes.size(); d-- > 0;) {
      const double i = point / product(sizes, d + 1, sizes.size()) % sizes[d];
      grid.push_back(corners ? 2 * i / std::max<int64_t>(sizes[d] - 1, 1) - 1 : (2 * i + 1) / sizes[d] - 1);
    }
    grid.push_back(1);
  }
  return matmul(c.builder.real_constant(c.dtype(), {points, std::ssize(sizes) + 1}, grid),
                transpose(c[0], {0, 2, 1}));
}

Value roi_align(const Call& c) {
  const int64_t ratio = c.integer("sampling_ratio", 0);
  if (ratio <= 0) unsupported("without a sampling_ratio, the number of samples depends on the data");
  const bool centred = c.text("coordinate_transformation_mode",
                              c.node.version < 16 ? "output_half_pixel" : "half_pixel") == "half_pixel";
  const Value x = c[0], boxes = c[1] * c.real("spatial_scale", 1) - (centred ? 0.5 : 0);
  const Ints dims = c.dims(), samples = {dims[0], dims[2] * ratio, dims[3] * ratio};
  const auto flat = [&](Value v) { return reshape(broadcast_to(v, samples), {1, -1}); };
  std::vector<Taps> axes = {single_tap(flat(along(cast(c[2], x.dtype()), 0, 3)))};
  for (int d = 1; d <= 2; ++d) {
    const Value start = along(slice_axis(boxes, 1, 2 - d, 1), 0, 3);
    const Value extent = along(slice_axis(boxes, 1, 4 - d, 1), 0, 3) - start;
    const Value fraction = along((iota(c.builder, x.dtype(), samples[d]) + 0.5) / samples[d], d, 3);
    const Value at = flat(start + fraction * (centred ? extent : maximum(extent, 1)));
    const Taps taps = Filter{}.taps(clamp(at, 0, x.dim(1 + d) - 1));
    axes.push_back({taps.index, where(reshape(within(at, -1, x.dim(1 + d)), {1, -1, 1}), taps.weight, 0)});
  }
  const Value terms = reshape(weighted_taps(with_rank(transpose(x, {1, 0, 2, 3}), 5), axes),
                              {dims[1], dims[0], dims[2], ratio, dims[3], -1});
  const Value y =
      c.text("mode", "avg") == "max" ? reduce("max", terms, {3, 5}) : sum(terms, {3, 5}) / (ratio * ratio);
  return move_axis(y, 0, 1);
}

Value deform_conv(const Call& c) {
  const Value x = c[0];
  const Ints kernel = sublist(c[1].dims(), 2), counts = sublist(c.dims(), 2);
  const int64_t n = std::ssize(kernel), taps = ir::element_count(kernel), points = ir::element_count(counts);
  const Ints strides = c.attributes.ints("strides", Ints(n, 1)),
             dilations = c.attributes.ints("dilations", Ints(n, 1));
  const Ints pads = c.attributes.ints("pads", Ints(2 * n, 0));
  const int64_t planes = x.dim(0) * c.integer("offset_group", 1), groups = c.integer("group", 1);
  const Value offsets = reshape(c[2], {planes, taps, n, points});
  std::vector<Taps> axes;
  for (int d = 0; d < n; ++d) {
    const Value tap = along(iota(c.builder, x.dtype(), kernel[d]), d, 2 * n);
    const Value point = along(iota(c.builder, x.dtype(), counts[d]), n + d, 2 * n);
    const Value base =
        broadcast_to(tap * dilations.at(d) + point * strides.at(d) - pads.at(d), join({kernel, counts}));
    const Value at = reshape(slice_axis(offsets, 2, d, 1), {planes, -1}) + reshape(base, {-1});
    axes.push_back(only_inside(Filter{}.taps(at), x.dim(2 + d)));
  }
  Value columns = sum(weighted_taps(reshape(x, join({{planes, -1}, sublist(x.dims(), 2)})), axes), {3});
  if (c.optional(4)) columns = columns * reshape(c[4], {planes, 1, -1, 1});
  const Value weights = reshape(c[1], {groups, c[1].dim(0) / groups, -1});
  const Value y =
      reshape(matmul(weights, reshape(columns, {x.dim(0), groups, -1, points})), {x.dim(0), -1, points});
  return c.optional(3) ? y + along(c[3], 1, 3) : y;
}

}  // namespace

Rows sampling_rows() {
  return {
      {"AffineGrid", affine_grid},
      {"DeformConv", deform_conv},
      {"GridSample", grid_sample},
      {"Resize", resize_operator},
      {"RoiAlign", roi_align, "with a sampling_ratio"},
      {"Upsample", resize_operator},
  };
}

}  // namespace carina::passes::onnx
