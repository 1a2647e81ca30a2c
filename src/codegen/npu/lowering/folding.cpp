#include "codegen/npu/lowering/folding.h"

#include <algorithm>

#include "support/math.h"

namespace carina::npu {
namespace {

// With more input channels than this, the array is well filled as it is.
constexpr int kThinDepth = 12;
constexpr int kMaxFoldedDepth = 64;
// A padded copy of a larger input would raise the least SRAM that the network needs.
constexpr int64_t kMaxCopiedBytes = 4096;

// Filters that make `outputs` neighbouring pixels at once from pixels of `inputs` columns each. The first
// window starts `lead` columns into its first wide pixel.
Filters widened_filters(const Filters& filters, const ir::WindowAxis& window, int outputs, int inputs,
                        int lead) {
  const int width = ceil_div(lead + (outputs - 1) * window.stride + window.extent(), inputs);
  Filters wide{outputs * filters.count, filters.height, width, inputs * filters.depth};
  wide.weights.resize(int64_t{wide.count} * wide.height * wide.width * wide.depth);
  const int64_t rows = int64_t{filters.count} * filters.height;
  for (int pixel = 0; pixel < outputs; ++pixel) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int x = 0; x < filters.width; ++x) {
        const int64_t column =
            (pixel * rows + row) * width * inputs + lead + pixel * window.stride + x * window.dilation;
        std::copy_n(&filters.weights[(row * filters.width + x) * filters.depth], filters.depth,
                    &wide.weights[column * filters.depth]);
      }
    }
    wide.biases.insert(wide.biases.end(), filters.biases.begin(), filters.biases.end());
    wide.scales.insert(wide.scales.end(), filters.scales.begin(), filters.scales.end());
  }
  return wide;
}

// Every `columns` neighbouring pixels as one.
std::optional<Strided> folded(const Strided& image, int64_t columns) {
  const ir::Ints& dims = image.dims;
  if (dims[2] % columns != 0) return {};
  return image.reshaped({dims[0], dims[1], dims[2] / columns, columns * dims[3]});
}

// Reads the input as wider pixels that do not overlap, so that the NPU still does the padding.
void emit_folded(LayerBuilder& builder, Windowed work, int outputs) {
  const ir::WindowAxis window = work.window(2);
  const int inputs = outputs * window.stride, pad = ceil_div(window.pad, inputs);
  work.operation.filters = std::make_shared<Filters>(
      widened_filters(*work.operation.filters, window, outputs, inputs, pad * inputs - window.pad));
  work.window(2) = {.size = work.operation.filters->width, .pad = pad};
  emit_plainly(builder, {work.operation, *folded(work.input, inputs), *folded(work.output, outputs)});
}

// Reads all columns of a window as one pixel. These overlap in memory, and cannot reach into padding.
void emit_overlapping(LayerBuilder& builder, Windowed work, int outputs) {
  const ir::WindowAxis window = work.window(2);
  const int inputs = (outputs - 1) * window.stride + window.extent();
  const Strided output = *folded(work.output, outputs);
  const Strided windows = work.input.windows(2, output.dims[2], {inputs, outputs * window.stride});
  const auto input =
      windows.reshaped({windows.dims[0], windows.dims[1], output.dims[2], inputs * windows.dims[4]});
  if (!input) throw Unsupported{"its pixels are not adjacent"};
  work.operation.filters =
      std::make_shared<Filters>(widened_filters(*work.operation.filters, window, outputs, inputs, 0));
  work.window(2) = {};
  emit_plainly(builder, {work.operation, *input, output});
}

// The columns that reach into padding are operations of their own.
void emit_overlapping_inside(LayerBuilder& builder, const Windowed& work) {
  const ir::WindowAxis& window = work.window(2);
  const int64_t columns = work.output.dims[2], begin = ceil_div(window.pad, window.stride);
  const int64_t end = columns - ceil_div(std::max<int64_t>(work.overhang(2), 0), window.stride);
  if (begin >= end) throw Unsupported{"every window reaches into padding"};
  if (begin > 0) emit_plainly(builder, work.part(2, 0, begin));
  emit_overlapping(builder, work.part(2, begin, end - begin), 1);
  if (end < columns) emit_plainly(builder, work.part(2, end, columns - end));
}

}  // namespace

void add_folded_ways(LayerBuilder& builder, const Windowed& work, std::vector<LayerBuilder::Way>& ways) {
  if (work.operation.kind != Kind::kConv || work.operation.upscale != Upscale::kNone) return;
  const ir::WindowAxis& window = work.window(2);
  const int64_t depth = work.input.dims[3];
  if (!work.input.has_adjacent_channels() || (depth > kThinDepth && window.stride <= 3)) return;
  const bool small = ir::element_count(work.input.dims) * work.input.element_bytes <= kMaxCopiedBytes;
  for (const int outputs : {1, 2, 4}) {
    // A wider output cannot be stored in bricks, which matters once it fills one.
    if (!folded(work.output, outputs) || (outputs > 1 && work.output.dims[3] >= 16)) continue;
    const int64_t inputs = int64_t{outputs} * window.stride;
    if (inputs > 1 && inputs * depth <= kMaxFoldedDepth && folded(work.input, inputs)) {
      ways.emplace_back([&, outputs] { emit_folded(builder, work, outputs); });
    }
    if (window.size == 1 || (window.extent() * depth > kMaxFoldedDepth && window.stride <= 3)) continue;
    if (!work.is_padded(2) || small) {
      ways.emplace_back(
          [&, outputs] { emit_overlapping(builder, with_stored_padding(builder, work, 2), outputs); });
    }
    if (work.is_padded(2) && outputs == 1) ways.emplace_back([&] { emit_overlapping_inside(builder, work); });
  }
}

}  // namespace carina::npu
