#pragma once

#include "passes/builder.h"

namespace carina::passes {

using Range = std::pair<double, double>;

// The real values that an integer type stands for: scale * (stored - zero_point).
struct Grid {
  DType dtype = DType::kInt8;
  float scale = 1;
  int64_t zero_point = 0;

  static Grid of(const ir::Tensor& quantized);
  // The finest that holds 0 and the range. With 16 bits it is symmetric, as TFLite requires.
  static Grid covering(DType dtype, double min, double max);

  int64_t store(double real) const;  // rounds and saturates
  double real(int64_t stored) const { return double{scale} * static_cast<double>(stored - zero_point); }
  Grid as(DType other_8_bit_type) const;  // the same real values
  ir::Tensor tensor(const Ints& dims) const;
  auto operator<=>(const Grid&) const = default;
};

struct Layer {
  Value weights, bias;
};

// For each channel of a layer's input or output. Each may be empty.
struct LayerChannels {
  ir::Floats input_means, input_gains, output_gains;
};

// Weights with a symmetric 8-bit scale for each output channel, and their bias. Weights that already lie on
// such a grid keep their values. With the mean of each input channel, the bias makes up for their rounding.
Layer quantize_layer(const Layer& layer, bool depthwise, const Grid& input, const Grid& output,
                     const LayerChannels& known);

}  // namespace carina::passes
