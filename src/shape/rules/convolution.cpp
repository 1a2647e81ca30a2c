#include "shape/rules/rules.h"
#include "shape/rules/window.h"

namespace carina::shape {

Dim count_windows(Op& op, const Dim& input, const Window& window) {
  op.require_at_least(window.size, 1, "the window's size");
  op.require_at_least(window.stride, 1, "the stride");
  op.require_at_least(window.dilation, 1, "the dilation");
  if (window.pads_to_same) return ceil_div(input, window.stride);
  const Dim padded = input + window.pad_before + window.pad_after;
  const Dim overhang = window.rounds_up ? window.stride - 1 : 0;
  op.require_at_least(padded, window.extent() - overhang, "the size of the input with its padding");
  const Dim count = floor_div(padded + overhang - window.extent(), window.stride) + 1;
  if (!window.rounds_up || op.bounds(window.extent() - window.pad_after - window.stride).low >= 0)
    return count;
  return op.min(count, ceil_div(input + window.pad_before, window.stride));
}

std::vector<Window> onnx_windows(Op& op, const Shape& sizes) {
  const size_t count = sizes.size();
  const std::string auto_pad = op.attributes().text("auto_pad", "NOTSET");
  const bool same = auto_pad == "SAME_UPPER" || auto_pad == "SAME_LOWER";
  const bool explicit_pads = auto_pad == "NOTSET" || auto_pad.empty();
  if (!same && !explicit_pads && auto_pad != "VALID")
    refuse("auto_pad is \"{}\", which ONNX does not define", auto_pad);
  const Ints strides = per_axis(op, "strides", count, 1, 1),
             dilations = per_axis(op, "dilations", count, 1, 1);
  const Ints pads = explicit_pads ? per_axis(op, "pads", 2 * count, 0, 0) : Ints(2 * count);
  std::vector<Window> windows;
  for (size_t i = 0; i < count; ++i) {
    windows.push_back({sizes[i], strides[i], dilations[i], pads[i], pads[count + i], same,
                       op.attributes().integer("ceil_mode", 0) != 0});
  }
  return windows;
}

namespace {

using ir::Layout;

// An image of either layout.
struct Image {
  Image(const Shape& shape, bool channels_last)
      : batch(shape[0]),
        channels(channels_last ? shape.back() : shape[1]),
        sizes(channels_last ? part(shape, 1, -1) : part(shape, 2)),
        channels_last(channels_last) {}

  void slide(Op& op, const std::vector<Window>& windows) {
    for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = count_windows(op, sizes[i], windows[i]);
  }
  void give(Op& op, int output = 0) const {
    const Shape rest = channels_last ? join(sizes, {channels}) : join({channels}, sizes);
    op.set(output, join({batch}, rest), channels_last ? Layout::kNHWC : Layout::kNCHW);
  }

  Dim batch, channels;
  Shape sizes;
  bool channels_last;
};

// ONNX

Image onnx_image(Op& op, int rank) {
  if (rank < 3) refuse("it works on rank 3 or more, not {}", rank);
  return {op.shape(0, rank),
          op.attributes().integer("channels_last", 0) != 0 || op.node().op == "NhwcMaxPool"};
}

// The weights, with what kernel_shape adds to them.
Shape onnx_weights(Op& op) {
  const char* const name = op.has("W") ? "W" : "w";
  const Ints kernel = op.attributes().ints("kernel_shape", Ints());
  const int rank = op.has_rank(name) ? op.rank(name)
                   : kernel.empty()  ? op.rank(0)
                                     : static_cast<int>(kernel.size()) + 2;
  const Shape weights = op.shape(name, rank);
  if (kernel.empty()) return weights;
  return join(part(weights, 0, 2),
              op.same(part(weights, 2), to_shape(kernel), "the weights' shape and kernel_shape"));
}

void conv(Op& op) {
  const Shape weights = onnx_weights(op);
  Image image = onnx_image(op, static_cast<int>(weights.size()));
  const int64_t groups = positive_attribute(op, "group", 1);
  op.same(image.channels, weights[1] * groups, "the channels of input and weights");
  op.divide(weights[0], groups, "the number of output channels");
  require_elements(op, "B", weights[0]);
  image.channels = weights[0];
  image.slide(op, onnx_windows(op, part(weights, 2)));
  image.give(op);
}

void conv_transpose(Op& op) {
  const Shape weights = onnx_weights(op);
  Image image = onnx_image(op, static_cast<int>(weights.size()));
  const int64_t groups = positive_attribute(op, "group", 1);
  op.divide(op.same(image.channels, weights[0], "the channels of input and weights"), groups,
            "the number of channels");
  image.channels = weights[1] * groups;
  require_elements(op, "B", image.channels);
  const int count = static_cast<int>(image.sizes.size());
  const std::vector<Window> windows = onnx_windows(op, part(weights, 2));
  const Ints extra = per_axis(op, "output_padding", count, 0, 0);
  const Shape given = part(to_shape(op.attributes().ints("output_shape", Ints())), -count);
  if (!given.empty()) require_length(given.size(), count, "output_shape");
  for (int i = 0; i < count; ++i) {
    const Window& window = windows[i];
    const Dim whole = (image.sizes[i] - 1) * window.stride + window.extent() + extra[i];
    image.sizes[i] = !given.empty()        ? given[i]
                     : window.pads_to_same ? op.min(whole, image.sizes[i] * window.stride)
                                           : whole - window.pad_before - window.pad_after;
    op.require_at_least(image.sizes[i], 1, "the result's size");
  }
  image.give(op);
}

void pool(Op& op) {
  const Shape kernel = to_shape(op.attributes().ints("kernel_shape"));
  Image image = onnx_image(op, static_cast<int>(kernel.size()) + 2);
  std::vector<Window> windows = onnx_windows(op, kernel);
  for (size_t i = 0; i < windows.size(); ++i) {
    // Runtimes divide towards zero, so they pool an axis that falls short of the window by less than a
    // stride.
    Window& window = windows[i];
    const Dim padded = image.sizes[i] + window.pad_before + window.pad_after;
    window.rounds_up |= padded.is_constant() && padded.value() < window.extent().value();
  }
  image.slide(op, windows);
  image.give(op, 0);
  image.give(op, 1);
}

void global_pool(Op& op) {
  Image image = onnx_image(op, op.rank(0));
  std::ranges::fill(image.sizes, 1);
  image.give(op);
}

void unpool(Op& op) {
  const Shape kernel = to_shape(op.attributes().ints("kernel_shape"));
  if (op.has("output_shape")) return op.set(0, list_of(op, "output_shape", kernel.size() + 2), Layout::kNCHW);
  Image image = onnx_image(op, static_cast<int>(kernel.size()) + 2);
  auto size = image.sizes.begin();
  for (const Window& window : onnx_windows(op, kernel)) {
    *size = (*size - 1) * window.stride + window.size - window.pad_before - window.pad_after;
    ++size;
  }
  image.give(op);
}

void col2im(Op& op) {
  const Shape columns = op.shape(0, 3);
  const Shape image = sizes(op, "image_shape"), block = list_of(op, "block_shape", image.size());
  Image blocks(join({1, 1}, image), false);
  blocks.slide(op, onnx_windows(op, block));
  op.same(columns[2], product(blocks.sizes), "the numbers of columns and of blocks");
  op.set(0, join({columns[0], op.divide(columns[1], product(block), "the size of a column")}, image),
         Layout::kNCHW);
}

// TFLite

std::vector<Window> tflite_windows(Op& op, const Shape& sizes) {
  const ir::Attributes& options = op.attributes();
  const std::string padding = options.text("padding", "SAME");
  if (padding != "SAME" && padding != "VALID") refuse("the padding is \"{}\", not SAME or VALID", padding);
  std::vector<Window> windows;
  for (const char axis : std::string_view("dhw").substr(3 - sizes.size())) {
    windows.push_back({.size = sizes[windows.size()],
                       .stride = options.integer(fmt::format("stride_{}", axis), 1),
                       .dilation = options.integer(fmt::format("dilation_{}_factor", axis), 1),
                       .pads_to_same = padding == "SAME"});
  }
  return windows;
}

void finish_tflite_conv(Op& op, Image image, const Shape& kernel, const Dim& channels) {
  op.require_at_least(channels, 1, "the number of output channels");
  require_elements(op, "bias", channels);
  image.channels = channels;
  image.slide(op, tflite_windows(op, kernel));
  image.give(op);
}

void conv_2d(Op& op) {
  const Image image(op.shape(0, 4), true);
  const Shape filter = op.shape("filter", 4);
  const Dim groups = op.divide(image.channels, filter[3], "the number of input channels");
  if (groups.is_constant()) op.divide(filter[0], groups, "the number of output channels");
  finish_tflite_conv(op, image, part(filter, 1, 3), filter[0]);
}

void depthwise_conv_2d(Op& op) {
  const Image image(op.shape(0, 4), true);
  const Shape filter = op.shape("filter", 4);
  op.same(filter[0], 1, "the filter's first size and 1");
  op.divide(filter[3], image.channels, "the number of output channels");
  finish_tflite_conv(op, image, part(filter, 1, 3), filter[3]);
}

void conv_3d(Op& op) {
  const Image image(op.shape(0, 5), true);
  const Shape filter = op.shape("filter", 5);
  op.same(image.channels, filter[3], "the channels of input and filter");
  finish_tflite_conv(op, image, part(filter, 0, 3), filter[4]);
}

template <int kRank>
void tflite_transpose_conv(Op& op) {
  const Image input(op.shape("input", kRank), true);
  const Shape filter = op.shape("filter", kRank);
  Image result(list_of(op, "output_shape", kRank), true);
  op.same(input.channels, filter.back(), "the channels of input and filter");
  result.batch = op.same(input.batch, result.batch, "the batch sizes of input and output_shape");
  result.channels =
      op.same(filter[kRank == 4 ? 0 : 3], result.channels, "the channels of filter and output_shape");
  require_elements(op, "bias", result.channels);
  Image(result).slide(op, tflite_windows(op, kRank == 4 ? part(filter, 1, 3) : part(filter, 0, 3)));
  result.give(op);
}

void pool_2d(Op& op) {
  Image image(op.shape(0, 4), true);
  image.slide(op, tflite_windows(op, {op.attributes().integer("filter_height"),
                                      op.attributes().integer("filter_width")}));
  image.give(op);
}

#define CONV_ATTRIBUTES "auto_pad:s dilations:I group:i kernel_shape:I pads:I strides:I "
#define POOL_ATTRIBUTES "auto_pad:s ceil_mode:i dilations:I kernel_shape!:I pads:I strides:I "

constexpr std::string_view kQLinearConv =
    "x:T x_scale:f32 x_zero_point:T w:U w_scale:f32 w_zero_point:U y_scale:f32 y_zero_point:V B?:i32 -> y:V";
constexpr std::string_view kQLinearPool =
    "X:T x_scale:f32 x_zero_point?:T y_scale:f32 y_zero_point?:T -> Y:T";

constexpr Rule kRules[] = {
    onnx("Conv", 1, "X:F W:F B?:F -> Y:F", CONV_ATTRIBUTES, conv),
    onnx("ConvInteger", 10, "x:T w:U x_zero_point?:T w_zero_point?:U -> y:i32", CONV_ATTRIBUTES, conv),
    onnx("QLinearConv", 10, kQLinearConv, CONV_ATTRIBUTES, conv),
    onnx("DeformConv", 19, "X:F W:F offset:F B?:F mask?:F -> Y:F", CONV_ATTRIBUTES "offset_group:i", conv),
    onnx("ConvTranspose", 1, "X:F W:F B?:F -> Y:F", CONV_ATTRIBUTES "output_padding:I output_shape:I",
         conv_transpose),
    onnx("AveragePool", 1, "X:F -> Y:F", POOL_ATTRIBUTES "count_include_pad:i", pool),
    onnx("MaxPool", 1, "X:N -> Y:N Indices?:i64", POOL_ATTRIBUTES "storage_order:i", pool),
    onnx("LpPool", 2, "X:F -> Y:F", POOL_ATTRIBUTES "p:i", pool),
    onnx("GlobalAveragePool GlobalMaxPool", 1, "X:F -> Y:F", "", global_pool),
    onnx("GlobalLpPool", 2, "X:F -> Y:F", "p:i", global_pool),
    onnx("MaxUnpool", 9, "X:F I:i64 output_shape?:i64 -> output:F", "kernel_shape!:I pads:I strides:I",
         unpool),
    onnx("Col2Im", 18, "input:T image_shape:i64 block_shape:i64 -> output:T", "dilations:I pads:I strides:I",
         col2im),

    contrib("FusedConv", "X:F W:F B?:F Z?:F -> Y:F", conv),
    contrib("QLinearConv", kQLinearConv, conv),
    contrib("QLinearAveragePool", kQLinearPool, pool),
    contrib("QLinearGlobalAveragePool", kQLinearPool, global_pool),
    contrib("NhwcMaxPool", "x:T -> y:T", pool),

    tflite("CONV_2D", "input:N filter bias? -> output:N", conv_2d),
    tflite("DEPTHWISE_CONV_2D", "input:N filter bias? -> output:N", depthwise_conv_2d),
    tflite("CONV_3D", "input:N filter bias? -> output:N", conv_3d),
    tflite("TRANSPOSE_CONV", "output_shape:i32 filter input:N bias? -> output:N", tflite_transpose_conv<4>),
    tflite("CONV_3D_TRANSPOSE", "output_shape:i32 filter input:N bias? -> output:N",
           tflite_transpose_conv<5>),
    tflite("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D", "input:N -> output:N", pool_2d),
};

}  // namespace

Rules convolution_rules() { return kRules; }

}  // namespace carina::shape
