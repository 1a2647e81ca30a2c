#include "passes/quantize/grid.h"

#include <algorithm>
#include <cmath>

namespace carina::passes {
namespace {

// Far below any real signal, and far above where products of scales underflow.
constexpr double kLeastRange = 1e-9;

double weight_scale(const ir::Floats& weights) {
  const auto [least, most] = std::ranges::minmax(weights);
  const double peak = std::max(-least, most);
  const auto is_exact = [&](int steps) {
    return std::ranges::all_of(
        weights, [&](double w) { return std::abs(std::remainder(w * steps / peak, 1)) < 1e-3; });
  };
  // A grid of fewer steps is part of one of these.
  for (int steps = INT8_MAX; steps >= 64 && peak > 0; --steps) {
    if (is_exact(steps)) return peak / steps;
  }
  return peak / (most < peak && is_exact(-INT8_MIN) ? -INT8_MIN : INT8_MAX);
}

}  // namespace

Grid Grid::of(const ir::Tensor& quantized) {
  return {quantized.dtype(), quantized.quantization->scale(), quantized.quantization->zero_point()};
}

Grid Grid::covering(DType dtype, double min, double max) {
  min = std::min(min, 0.0);
  max = std::max({max, 0.0, min + kLeastRange});
  if (dtype == DType::kInt16) return {dtype, static_cast<float>(std::max(-min, max) / INT16_MAX), 0};
  const double scale = (max - min) / UINT8_MAX;
  return {dtype, static_cast<float>(scale), ir::min_value(dtype) + std::llround(-min / scale)};
}

int64_t Grid::store(double real) const {
  return std::llround(
      std::clamp<double>(std::round(real / scale) + zero_point, ir::min_value(dtype), ir::max_value(dtype)));
}

Grid Grid::as(DType other_8_bit_type) const {
  return {other_8_bit_type, scale, zero_point - ir::min_value(dtype) + ir::min_value(other_8_bit_type)};
}

ir::Tensor Grid::tensor(const Ints& dims) const {
  return {.type = ir::TensorType::of(dtype, dims), .quantization = ir::Quantization{{scale}, {zero_point}}};
}

Layer quantize_layer(const Layer& layer, bool depthwise, const Grid& input, const Grid& output,
                     const LayerChannels& known) {
  const ir::Floats weights = layer.weights.tensor().floats(), bias = layer.bias.tensor().floats();
  const int64_t channels = std::ssize(bias), taps = std::ssize(weights) / channels;
  const int64_t depth = depthwise ? 1 : layer.weights.dim(3);
  const bool is_wide = input.dtype == DType::kInt16;
  // The bias takes at most half of the sum's 32 or 40 bits.
  const double bias_limit = std::ldexp(1, is_wide ? 38 : 30);

  Ints stored(weights.size()), stored_bias;
  ir::Quantization weight_grid{{}, Ints(channels), depthwise ? 3 : 0}, bias_grid{{}, Ints(channels)};
  for (int64_t c = 0; c < channels; ++c) {
    const auto place = [&](int64_t tap) { return depthwise ? tap * channels + c : c * taps + tap; };
    const auto of_input = [&](const ir::Floats& values, int64_t tap, double otherwise) {
      const int64_t groups = std::ssize(values) / depth;
      return groups == 0 ? otherwise : values[c / (channels / groups) * depth + tap % depth];
    };
    const double gain = known.output_gains.empty() ? 1 : known.output_gains[c];
    ir::Floats filter(taps);
    for (int64_t tap = 0; tap < taps; ++tap)
      filter[tap] = weights[place(tap)] * gain / of_input(known.input_gains, tap, 1);
    double offset = bias[c] * gain;
    const double least_scale = std::max(std::abs(offset) / bias_limit, output.scale * 0x1p-30) / input.scale;
    const Grid grid{DType::kInt8, static_cast<float>(std::max(weight_scale(filter), least_scale))};
    for (int64_t tap = 0; tap < taps; ++tap) {
      stored[place(tap)] = grid.store(filter[tap]);
      const double mean = of_input(known.input_means, tap, 0) * of_input(known.input_gains, tap, 1);
      offset += (filter[tap] - grid.real(stored[place(tap)])) * mean;
    }
    weight_grid.scales.push_back(grid.scale);
    bias_grid.scales.push_back(input.scale * grid.scale);
    stored_bias.push_back(std::llround(offset / (double{input.scale} * grid.scale)));
  }
  Builder& builder = *layer.weights.builder;
  const Layer result{builder.constant(DType::kInt8, layer.weights.dims(), stored),
                     builder.constant(is_wide ? DType::kInt64 : DType::kInt32, {channels}, stored_bias)};
  builder.graph[result.weights.id].quantization = weight_grid;
  builder.graph[result.bias.id].quantization = bias_grid;
  return result;
}

}  // namespace carina::passes
