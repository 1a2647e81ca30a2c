// Windows that stay within a channel: depthwise convolution and pooling.
#include "codegen/cpu/kernels/kernels.h"

namespace carina::cpu {
namespace {

using Halide::Internal::make_const;

int64_t window_work(const Site& site) {
  const ir::Window window = ir::Window::of(site.head());
  return checked_mul(site.result().element_count(), int64_t{window.y.size} * window.x.size);
}

RDom window_taps(Kernel& kernel, const ir::Window& window) {
  const Expr width = kernel.size(window.x.size), height = kernel.size(window.y.size);
  return {0, width, 0, height, "tap"};
}

Operand converted_weights(Kernel& kernel, const Weights& weights, Type type) {
  ir::Floats values(weights.size());
  for (int64_t i = 0; i < weights.size(); ++i) values[i] = weights[i];
  return kernel.table(type, values);
}

// The outputs that a depthwise kernel computes at once, from an input block that stays in the nearest cache.
struct DepthwiseBlock {
  DepthwiseBlock(const Site& site, const ir::Window& window, int element_bytes) {
    const Machine& machine = site.machine;
    const ir::Ints dims = site.result().dims();
    lanes = fitting_lanes(dims[3], machine.lanes());
    channels = lanes * even_block(ceil_div(dims[3], lanes), 4);
    channels = static_cast<int>(std::min<int64_t>(channels, dims[3]));
    const auto bytes = [&] {
      const auto reach = [](const ir::WindowAxis& axis, int64_t n) {
        return (n - 1) * axis.stride + axis.extent();
      };
      return (reach(window.x, width) * reach(window.y, height) + int64_t{width} * height) * channels *
             element_bytes;
    };
    int64_t most_width = std::min<int64_t>(dims[2], 256), most_height = std::min<int64_t>(dims[1], 256);
    for (;; most_width > 2 * most_height || most_height == 1 ? --most_width : --most_height) {
      width = even_block(dims[2], most_width);
      height = even_block(dims[1], most_height);
      if (bytes() <= machine.tile_bytes || most_width * most_height == 1) break;
    }
    fits = bytes() <= machine.stack_bytes;
  }

  int lanes, channels, width = 1, height = 1;
  bool fits;
};

void schedule_depthwise(Kernel& kernel, const DepthwiseBlock& block, const RDom& tap, Func result,
                        Func padded, Func sums, Func sum) {
  const ir::Window window = ir::Window::of(kernel.site().head());
  const std::vector<Var> vars = result.args();
  const Var &c = vars[0], &x = vars[1], &y = vars[2];
  const Var ci("ci"), xi("xi"), yi("yi"), lane("lane");
  const auto shift = TailStrategy::ShiftInwards;
  const int out_lanes = fitting_lanes(block.channels, kernel.lanes_for(result.type()));
  result.tile({c, x, y}, {c, x, y}, {ci, xi, yi}, {block.channels, block.width, block.height}, shift)
      .split(ci, ci, lane, out_lanes, shift)
      .vectorize(lane)
      .reorder(lane, xi, yi, ci, c, x, y)
      .never_partition_all();
  kernel.share(y, ceil_div(kernel.site().result().dim(1), block.height));
  padded.compute_at(result, c).bound_extent(c, block.channels).never_partition_all();
  padded.split(c, c, lane, block.lanes, shift).vectorize(lane).unroll(c);

  // Neighbours along x share their loads, and the weights stay in registers over a block.
  const int together =
      even_block(block.width, kernel.machine().is_helium() ? 5 : kernel.machine().vector_registers / 4);
  sums.compute_at(result, c).bound_extent(c, block.channels).never_partition_all();
  sums.bound_extent(x, block.width).bound_extent(y, block.height);
  sums.tile(c, x, lane, xi, block.lanes, together, shift)
      .reorder(lane, xi, x, y, c)
      .vectorize(lane)
      .unroll(xi);
  sum.compute_at(sums, x).vectorize(c).unroll(x);
  Halide::Stage update = sum.update();
  update.reorder(c, x, tap.x, tap.y).vectorize(c).unroll(x);
  if (window.x.size <= 7) update.unroll(tap.x);
  if (window.x.size * window.y.size <= 9) update.unroll(tap.y);
}

}  // namespace

bool overhangs(const ir::WindowAxis& axis, int64_t inputs, int64_t outputs) {
  return axis.pad > 0 || (outputs - 1) * axis.stride + axis.extent() > inputs;
}

Image::Image(Kernel& kernel)
    : Image(kernel, kernel.site().operand(0).dims(), ir::Window::of(kernel.site().head()),
            kernel.site().result().dims()) {}

Image::Image(Kernel& kernel, const ir::Ints& dims, const ir::Window& window, const ir::Ints& result_dims)
    : elements(kernel.operand(0)),
      height(kernel.size(dims[1])),
      width(kernel.size(dims[2])),
      channels(kernel.size(dims[3])),
      is_padded_x(!kernel.is_tuned() || overhangs(window.x, dims[2], result_dims[2])),
      is_padded_y(!kernel.is_tuned() || overhangs(window.y, dims[1], result_dims[1])) {
  if (dims[1] == 0 || dims[2] == 0) refuse("the input has no rows or no columns");
}

Expr Image::contains(const Expr& x, const Expr& y) const {
  const auto within = [](bool is_padded, const Expr& at, const Expr& size) {
    return is_padded ? cast<uint32_t>(at) < cast<uint32_t>(size) : Halide::Internal::const_true();
  };
  return within(is_padded_x, x, width) && within(is_padded_y, y, height);
}

Expr Image::nearest(const Expr& c, const Expr& x, const Expr& y, const Expr& n) const {
  const Expr row = n * height + (is_padded_y ? clamp(y, 0, height - 1) : y);
  return elements((row * width + (is_padded_x ? clamp(x, 0, width - 1) : x)) * channels + c);
}

Expr tap_position(Kernel& kernel, const ir::WindowAxis& axis, const Expr& i, const Expr& k) {
  const Expr stride = kernel.size(axis.stride), dilation = kernel.size(axis.dilation);
  return i * stride + k * dilation - kernel.size(axis.pad);
}

Launch depthwise_kernel(const Site& site) {
  const ir::Node& node = site.head();
  const ir::Window window = ir::Window::of(node);
  const Accumulation accumulation(site);
  const DepthwiseBlock block(site, window, accumulation.type.bytes());
  Kernel kernel(site, window_work(site));
  if (!block.fits || accumulation.type.is_uint()) kernel.make_plain();
  // Floats hold small integers exactly, and multiply and add them in one instruction.
  const bool in_floats =
      kernel.is_tuned() && accumulation.type == Int(32) && accumulation.largest_sum <= 1 << 24;
  const Type type = in_floats ? Float(32) : accumulation.type;

  const Index index = Kernel::loops(site.result().dims());
  const std::vector<Var> at = vars_of(index);
  const Var &c = at[0], &x = at[1], &y = at[2], &n = at[3];
  const Image image(kernel);
  const RDom tap = window_taps(kernel, window);
  Func padded = kernel.func("padded"), sum = kernel.func("sum"), sums = kernel.func("sums");
  const Expr element = input_stage(kernel, node, 0, image.nearest(c, x, y, n), accumulation.type);
  padded(at) = select(image.contains(x, y), cast(type, element), make_const(type, 0));

  const Expr weight_at = (tap.y * kernel.size(window.x.size) + tap.x) * image.channels + c;
  // Flash is scarce on a Cortex-M, so there the weights stay as small as they are.
  const bool converts_now = kernel.is_tuned() && accumulation.weights && !site.machine.is_helium();
  const Expr weight =
      converts_now
          ? converted_weights(kernel, *accumulation.weights, type)(weight_at)
          : cast(type, input_stage(kernel, node, 1, kernel.operand(1)(weight_at), accumulation.type));
  const Expr from_x = tap_position(kernel, window.x, x, tap.x),
             from_y = tap_position(kernel, window.y, y, tap.y);
  sum(at) = make_const(type, 0);
  sum(at) += padded(c, from_x, from_y, n) * weight;
  sums(at) = cast(accumulation.type, sum(at));

  const Func result = store_fused(kernel, index, finish_sum(kernel, sums(at), c));
  if (kernel.is_tuned()) {
    schedule_depthwise(kernel, block, tap, result, padded, sums, sum);
  } else {
    kernel.share(y, index[1].size);
  }
  return kernel.finish();
}

Launch pool_kernel(const Site& site) {
  const ir::Node& node = site.head();
  const ir::Window window = ir::Window::of(node);
  const bool is_max = ir::primitive_of(node) == ir::Primitive::kMaxPool;
  const ir::DType dtype = site.operand(0).dtype();
  const Type type = arithmetic_type(dtype, !is_max && ir::size_of(dtype) >= 4);
  Kernel kernel(site, window_work(site));
  const Index index = Kernel::loops(site.result().dims());
  const std::vector<Var> at = vars_of(index);
  const Var &c = at[0], &x = at[1], &y = at[2], &n = at[3];
  const Image image(kernel);
  RDom tap = window_taps(kernel, window);
  const Expr from_x = tap_position(kernel, window.x, x, tap.x),
             from_y = tap_position(kernel, window.y, y, tap.y);
  tap.where(image.contains(from_x, from_y));
  const Expr stored = image.nearest(c, from_x, from_y, n);

  Func pooled = kernel.func("pooled"), count = kernel.func("count");
  Expr value;
  if (is_max) {  // the InputStage keeps the order, so it can wait
    const Expr element = decode(stored, dtype);
    pooled(at) = element.type().min();
    pooled(at) = exact::max(element, pooled(at));
    value = input_stage(kernel, node, 0, encode(pooled(at), dtype), type);
  } else {
    pooled(at) = make_const(type, 0);
    pooled(at) = exact::add(pooled(at), input_stage(kernel, node, 0, stored, type));
    Expr taps = window.x.size * window.y.size;
    if (image.is_padded_x || image.is_padded_y) {
      count(x, y) = 0;
      count(x, y) += select(tap.x >= 0, 1, 0);
      taps = max(count(x, y), 1);
    }
    const Expr sum = pooled(at), divisor = cast(type, taps);
    const Expr magnitude =
        cast(type, (abs(sum) + cast(abs(sum).type(), taps / 2)) / cast(abs(sum).type(), taps));
    value = type.is_float() ? exact::div(sum, divisor) : select(sum < 0, -magnitude, magnitude);
  }

  const Func result = store_fused(kernel, index, output_stage(kernel, node, value));
  const int lanes =
      is_max ? std::max(site.machine.lanes(), 16 / stored.type().bytes()) : kernel.lanes_for(result.type());
  const Kernel::VectorLoop vector = kernel.schedule_elementwise(index, lanes);
  pooled.compute_at(result, vector.loop);
  if (vector.lanes > 1) {
    pooled.vectorize(vector.axis).update().vectorize(vector.axis);
    if (window.x.size * window.y.size <= 9) pooled.update().unroll(tap.x).unroll(tap.y);
  }
  if (count.defined()) count.compute_at(result, vector.loop);
  return kernel.finish();
}

}  // namespace carina::cpu
