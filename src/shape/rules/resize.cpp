#include "shape/rules/rules.h"

// Operators that sample an image.
namespace carina::shape {
namespace {

using ir::Layout;

// floor(size * scale), in float as ONNX Runtime has it.
Dim scaled(Op& op, const Dim& size, const Element& scale) {
  if (scale.real && !(*scale.real > 0 && *scale.real < INT32_MAX)) refuse("a scale is {}", *scale.real);
  if (!scale.real || !size.is_constant() || size.value() > INT32_MAX) {
    op.require_at_least(scale.numerator, 1, "a scale");
    return floor_div(size * scale.numerator, scale.denominator);
  }
  return static_cast<int64_t>(static_cast<float>(size.value()) * static_cast<float>(*scale.real));
}

// Scales all axes alike, so that the result just fits within `wanted` or just covers it.
Shape keep_aspect_ratio(Op& op, const Shape& input, const Shape& wanted, bool fit_within) {
  Shape result;
  for (const Dim& size : input) {
    std::optional<Dim> best;
    for (size_t i = 0; i < input.size(); ++i) {
      const Dim rounded = floor_div(2 * size * wanted[i] + input[i], 2 * input[i]);
      best = !best ? rounded : fit_within ? op.min(*best, rounded) : op.max(*best, rounded);
    }
    result.push_back(*best);
  }
  return result;
}

Shape resized_to_sizes(Op& op, const Shape& input) {
  const Shape wanted = list_of(op, "sizes", input.size());
  for (const Dim& size : wanted) op.require_at_least(size, 0, "a size");
  const std::string policy = op.attributes().text("keep_aspect_ratio_policy", "stretch");
  return policy == "stretch" ? wanted : keep_aspect_ratio(op, input, wanted, policy == "not_larger");
}

Shape resized_by_scales(Op& op, Shape input) {
  Elements scales;
  if (op.has("scales")) scales = op.elements("scales");
  for (const double scale : op.attributes().floats("scales", ir::Floats()))
    scales.push_back(Element::of_real(scale));
  require_length(scales.size(), input.size(), "scales");
  for (size_t i = 0; i < input.size(); ++i) input[i] = scaled(op, input[i], scales[i]);
  return input;
}

void resize(Op& op) {
  // An empty tensor stands for one that is left out.
  const auto is_given = [&](const char* name) { return op.has(name) && op.type(name).shape != Shape{0}; };
  if (is_given("sizes") && is_given("scales") && op.type("scales").is_static())
    refuse("it has both scales and sizes");
  const bool rank_from_sizes = !op.has_rank(0) && is_given("sizes") && !op.attributes().has("axes");
  Shape shape = rank_from_sizes ? unknown_shape(op.list("sizes").size()) : op.shape(0);
  const Ints axes =
      normalize_axes(op.attributes().ints("axes", all_axes(std::ssize(shape))), std::ssize(shape));
  Shape resized;
  for (const int64_t axis : axes) resized.push_back(shape[axis]);
  resized = is_given("sizes") ? resized_to_sizes(op, resized) : resized_by_scales(op, resized);
  for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = resized[i];
  op.set(0, std::move(shape), op.type(0).layout);
}

void tflite_resize(Op& op) {
  const Shape input = op.shape(0, 4), size = list_of(op, "size", 2);
  for (const Dim& dim : size) op.require_at_least(dim, 1, "a size");
  op.set(0, {input[0], size[0], size[1], input[3]}, Layout::kNHWC);
}

void grid_sample(Op& op) {
  const Shape grid =
      op.has_rank("grid") ? op.shape_at_least("grid", 3) : unknown_shape(op.shape_at_least(0, 3).size());
  const Shape input = op.shape(0, static_cast<int>(grid.size()));
  op.same(grid.back(), std::ssize(grid) - 2, "the length of a coordinate and the number of spatial axes");
  op.set(0, join({op.same(input[0], grid[0], "the batch sizes"), input[1]}, part(grid, 1, -1)),
         Layout::kNCHW);
}

void affine_grid(Op& op) {
  const Shape size = sizes(op, "size"), theta = op.shape("theta", 3);
  if (size.size() != 4 && size.size() != 5) refuse("size has {} values, but needs 4 or 5", size.size());
  const int64_t axes = std::ssize(size) - 2;
  const Dim batch = op.same(theta, {size[0], axes, axes + 1}, "the shape of theta and the one needed")[0];
  op.set(0, join(join({batch}, part(size, 2)), {axes}));
}

void pool_regions(Op& op) {
  const ir::Attributes& attributes = op.attributes();
  const Ints pooled = attributes.ints(
      "pooled_shape", Ints{attributes.integer("output_height", 1), attributes.integer("output_width", 1)});
  require_length(pooled.size(), 2, "pooled_shape");
  const Dim regions = op.shape("rois", 2)[0];
  require_elements(op, "batch_indices", regions);
  op.set(0, {regions, op.shape(0, 4)[1], pooled[0], pooled[1]}, Layout::kNCHW);
}

constexpr Rule kRules[] = {
    onnx("Upsample", 7, "X:T -> Y:T", "mode:s scales!:F", resize),
    onnx("Upsample Resize", 9, "X:T scales:f32 -> Y:T", "mode:s", resize),
    onnx("Resize", 11, "X:T roi?:F scales?:f32 sizes?:i64 -> Y:T",
         "antialias:i axes:I coordinate_transformation_mode:s cubic_coeff_a:f exclude_outside:i "
         "extrapolation_value:f keep_aspect_ratio_policy:s mode:s nearest_mode:s",
         resize),
    onnx("GridSample", 16, "X:T grid:F -> Y:T", "align_corners:i mode:s padding_mode:s", grid_sample),
    onnx("AffineGrid", 20, "theta:F size:i64 -> grid:F", "align_corners:i", affine_grid),
    onnx("MaxRoiPool", 1, "X:F rois:F -> Y:F", "pooled_shape!:I spatial_scale:f", pool_regions),
    onnx("RoiAlign", 10, "X:F rois:F batch_indices:i64 -> Y:F",
         "coordinate_transformation_mode:s mode:s output_height:i output_width:i sampling_ratio:i "
         "spatial_scale:f",
         pool_regions),

    contrib("GridSample", "X:T grid:F -> Y:T", grid_sample),

    tflite("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", "input:T size:i32 -> output:T", tflite_resize),
};

}  // namespace

Rules resize_rules() { return kRules; }

}  // namespace carina::shape
