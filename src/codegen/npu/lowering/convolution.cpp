#include <algorithm>

#include "codegen/npu/lowering/site.h"
#include "codegen/npu/lowering/window.h"

namespace carina::npu {
namespace {

// All of the primitive's filters as [O,KH,KW,C/groups], without their zero point.
Filters read_filters(const Site& site, bool depthwise) {
  const ir::Tensor& weights = site.tensor(1);
  if (!weights.is_constant() || (site.node.has_input(2) && !site.tensor(2).is_constant())) {
    throw Unsupported{"its weights or biases are not constant"};
  }
  if (ir::size_of(weights.dtype()) != 1) throw Unsupported{"its weights have more than 8 bits"};
  const auto dim = [&](int axis) { return static_cast<int>(weights.dim(axis)); };
  Filters filters{dim(depthwise ? 3 : 0), dim(1), dim(2), depthwise ? 1 : dim(3)};

  const int zero_point = ir::InputStage::of(site.node, 1).zero_point;
  const auto centred = [&](auto stored) {
    std::vector<int16_t> values(stored.size());
    std::ranges::transform(stored, values.begin(), [&](int value) { return value - zero_point; });
    return values;
  };
  filters.weights = ir::is_signed(weights.dtype()) ? centred(weights.elements<int8_t>())
                                                   : centred(weights.elements<uint8_t>());
  if (depthwise) {
    const std::vector<int16_t> by_tap = filters.weights;
    const int taps = filters.height * filters.width;
    for (size_t i = 0; i < by_tap.size(); ++i)
      filters.weights[i % filters.count * taps + i / filters.count] = by_tap[i];
  }

  filters.biases = site.node.has_input(2) ? site.tensor(2).ints() : ir::Ints(filters.count);
  const ir::OutputStage stage = ir::OutputStage::of(site.node);
  for (int channel = 0; channel < filters.count; ++channel) filters.scales.push_back(stage.scale(channel));
  return filters;
}

// The NPU dilates by 2 at most; zeros between the taps do the rest.
Filters spread_taps(Filters filters, ir::Window& window) {
  const auto take_gap = [](ir::WindowAxis& axis) {
    const int gap = axis.dilation % 2 == 0 ? axis.dilation / 2 : axis.dilation;
    axis.dilation /= gap;
    axis.size = (axis.size - 1) * gap + 1;
    return gap;
  };
  const int gap_y = take_gap(window.y), gap_x = take_gap(window.x);
  if (gap_y == 1 && gap_x == 1) return filters;
  if (int64_t{window.y.size} * window.x.size > 4096) throw Unsupported{"its dilated kernel is too large"};
  const int64_t filter_size = int64_t{window.y.size} * window.x.size * filters.depth;
  std::vector<int16_t> spread(filters.count * filter_size);
  auto source = filters.weights.begin();
  for (int filter = 0; filter < filters.count; ++filter) {
    for (int y = 0; y < filters.height; ++y) {
      for (int x = 0; x < filters.width; ++x, source += filters.depth) {
        const int64_t tap = y * gap_y * window.x.size + x * gap_x;
        std::copy_n(source, filters.depth, spread.begin() + filter * filter_size + tap * filters.depth);
      }
    }
  }
  filters.height = window.y.size;
  filters.width = window.x.size;
  filters.weights = std::move(spread);
  return filters;
}

// The filters of `count` neighbouring groups as one dense convolution over those groups' inputs.
Filters bundle_groups(const Filters& all, int group_size, int first, int count) {
  Filters bundle{count * group_size, all.height, all.width, count * all.depth};
  const int64_t taps = int64_t{all.height} * all.width, first_filter = int64_t{first} * group_size;
  bundle.weights.resize(bundle.count * taps * bundle.depth);
  for (int64_t row = 0; row < bundle.count * taps; ++row) {
    std::copy_n(all.weights.begin() + (first_filter * taps + row) * all.depth, all.depth,
                bundle.weights.begin() + row * bundle.depth + row / taps / group_size * all.depth);
  }
  bundle.biases.assign(all.biases.begin() + first_filter, all.biases.begin() + first_filter + bundle.count);
  bundle.scales.assign(all.scales.begin() + first_filter, all.scales.begin() + first_filter + bundle.count);
  return bundle;
}

}  // namespace

void lower_convolution(const Site& site) {
  const bool depthwise = ir::primitive_of(site.node) == ir::Primitive::kDepthwiseConv2d;
  Operation operation = site.operation(Kind::kConv);
  operation.output.scales = {ir::Scale{}};
  operation.window = simplified_window(site);
  Filters filters = spread_taps(read_filters(site, depthwise), operation.window);

  const Strided input = site.input(0);
  const int groups = static_cast<int>(input.dims[3]) / filters.depth, group_size = filters.count / groups;
  if (groups == 1 || (filters.depth == 1 && group_size == 1)) {
    if (groups > 1) operation.kind = Kind::kDepthwise;
    operation.filters = std::make_shared<Filters>(std::move(filters));
    return emit_windowed(site.builder, operation, input, site.output);
  }

  // The array takes 8 input channels at a time, so thin groups share a convolution at no cost.
  const int bundled = std::max(1, 8 / filters.depth);
  for (int first = 0; first < groups; first += bundled) {
    const int count = std::min(bundled, groups - first);
    operation.filters = std::make_shared<Filters>(bundle_groups(filters, group_size, first, count));
    emit_windowed(site.builder, operation, input.sliced(3, first * filters.depth, count * filters.depth),
                  site.output.sliced(3, first * group_size, count * group_size));
  }
}

}  // namespace carina::npu
