// Resizing as TFLite's reference kernels do it. Where each output samples is worked out at compile time.
#include "codegen/cpu/kernels/kernels.h"

namespace carina::cpu {
namespace {

constexpr int kOne = 1 << 10;  // signed integers interpolate in fixed point

// For each output index along one axis: its two inputs, and how far it is from the first.
struct Samples {
  std::vector<int32_t> low, high;
  ir::Floats fraction;
};

Samples sample_axis(const Site& site, int axis, bool is_nearest, bool is_fixed_point) {
  const ir::Attributes& attributes = site.head().attributes;
  const bool aligns = attributes.integer("align_corners", 0) != 0;
  const bool centres = attributes.integer("half_pixel_centers", 0) != 0;
  const int64_t inputs = site.operand(0).dim(axis), outputs = site.result().dim(axis);
  const int64_t from = inputs - (aligns && outputs > 1), to = outputs - (aligns && outputs > 1);
  const float scale = static_cast<float>(from) / static_cast<float>(to);
  const int64_t step = (kOne * from + to / 2) / to;
  const auto inside = [&](double at) { return static_cast<int32_t>(std::clamp<double>(at, 0, inputs - 1)); };
  Samples samples;
  for (int64_t i = 0; i < outputs; ++i) {
    const float centre = (static_cast<float>(i) + (centres ? 0.5F : 0.F)) * scale;
    if (is_nearest) {
      samples.low.push_back(inside(aligns ? std::round(centre) : std::floor(centre)));
      continue;
    }
    const int64_t fixed = i * step + (centres ? step / 2 - kOne / 2 : 0);
    const double at = is_fixed_point ? static_cast<double>(fixed) / kOne : centre - (centres ? 0.5F : 0.F);
    samples.low.push_back(inside(std::floor(at)));
    samples.high.push_back(inside(std::ceil(at)));
    samples.fraction.push_back((at - samples.low.back()) * (is_fixed_point ? kOne : 1));
  }
  return samples;
}

}  // namespace

Launch resize_kernel(const Site& site) {
  const ir::DType dtype = site.result().dtype();
  const bool is_nearest = site.head().attributes.text("mode") == "nearest";
  const bool is_fixed_point = ir::is_integer(dtype) && ir::is_signed(dtype);
  Kernel kernel(site, site.result().element_count() * (is_nearest ? 1 : 4));
  const Index index = Kernel::loops(site.result().dims());
  const Expr n = index[0].at, y = index[1].at, x = index[2].at, c = index[3].at;
  Image image(kernel);
  image.is_padded_x = image.is_padded_y = false;
  const Samples rows = sample_axis(site, 1, is_nearest, is_fixed_point);
  const Samples columns = sample_axis(site, 2, is_nearest, is_fixed_point);
  const Expr top = kernel.table(rows.low)(y), left = kernel.table(columns.low)(x);

  Expr value = image.nearest(c, left, top, n);
  if (!is_nearest) {
    const Type type = is_fixed_point ? arithmetic_type(dtype, ir::size_of(dtype) > 1)
                                     : Float(dtype == ir::DType::kFloat64 ? 64 : 32);
    const Expr bottom = kernel.table(rows.high)(y), right = kernel.table(columns.high)(x);
    const Expr down = kernel.table(type, rows.fraction)(y), across = kernel.table(type, columns.fraction)(x);
    const Expr one = Halide::Internal::make_const(type, is_fixed_point ? kOne : 1);
    const Expr up = exact::sub(one, down), back = exact::sub(one, across);
    const auto at = [&](const Expr& column, const Expr& row) {
      return cast(type, decode(image.nearest(c, column, row, n), dtype));
    };
    if (is_fixed_point) {
      const Expr sum = (at(left, top) * back + at(right, top) * across) * up +
                       (at(left, bottom) * back + at(right, bottom) * across) * down;
      value = (sum + (sum >> (type.bits() - 1)) + kOne * kOne / 2) >> 20;  // halves away from zero
    } else {
      value = exact::mul(exact::mul(at(left, top), up), back);
      value = exact::add(value, exact::mul(exact::mul(at(left, bottom), down), back));
      value = exact::add(value, exact::mul(exact::mul(at(right, top), up), across));
      value = exact::add(value, exact::mul(exact::mul(at(right, bottom), down), across));
      if (!ir::is_float(dtype)) value = cast(arithmetic_type(dtype), exact::add(value, 0.5F));
    }
    value = encode(value, dtype);
  }
  const Func result = store_fused(kernel, index, value);
  kernel.schedule_elementwise(index, is_nearest ? kernel.lanes_for(result.type()) : site.machine.lanes());
  return kernel.finish();
}

}  // namespace carina::cpu
