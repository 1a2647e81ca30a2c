// What all convolutions share: the range of their sums, the bias and the OutputStage.
#include "codegen/cpu/kernels/kernels.h"

namespace carina::cpu {
namespace {

double largest_magnitude(const Site& site, int operand) {
  const ir::DType dtype = site.operand(operand).dtype();
  const double zero_point = ir::InputStage::of(site.head(), operand).zero_point;
  return std::max(std::abs(static_cast<double>(ir::min_value(dtype)) - zero_point),
                  std::abs(static_cast<double>(ir::max_value(dtype)) - zero_point));
}

// The largest sum of the magnitudes of one output channel's weights.
double largest_column(const Site& site, const std::optional<Weights>& weights, bool is_wanted_exactly) {
  const bool is_depthwise = ir::primitive_of(site.head()) == ir::Primitive::kDepthwiseConv2d;
  const int64_t channels = site.result().dim(-1);
  const ir::Tensor& tensor = site.operand(1);
  const int64_t depth = tensor.rank() == 3 ? tensor.dim(2) : tensor.element_count() / channels;
  if (!weights || !is_wanted_exactly) return static_cast<double>(depth) * largest_magnitude(site, 1);
  double largest = 0;
  for (int64_t column = 0; column * depth < weights->size(); ++column) {
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k)
      sum += std::abs((*weights)[is_depthwise ? k * channels + column : column * depth + k]);
    largest = std::max(largest, sum);
  }
  return largest;
}

}  // namespace

Accumulation::Accumulation(const Site& site)
    : weights(Weights::of(site)), type(arithmetic_type(site.operand(0).dtype())) {
  if (type.is_float()) return;
  // Sums of bytes are promised to fit, whatever the bound says.
  const bool are_bytes =
      ir::size_of(site.operand(0).dtype()) == 1 && ir::size_of(site.operand(1).dtype()) == 1;
  largest_sum = largest_magnitude(site, 0) * largest_column(site, weights, !are_bytes);
  if (!are_bytes && largest_sum > INT32_MAX && type == Int(32)) type = Int(64);
}

Expr finish_sum(Kernel& kernel, const Expr& sum, const Expr& channel, ir::Floats corrections) {
  const Site& site = kernel.site();
  const ir::Node& node = site.head();
  const bool has_bias = node.has_input(2);
  const bool is_wide = has_bias && ir::size_of(site.operand(0).dtype()) > 1;
  const Type type = sum.type() == Int(32) && is_wide ? Int(64) : sum.type();
  Expr value = cast(type, sum);
  if (has_bias && site.operand(2).is_constant() && !corrections.empty()) {
    const ir::Floats bias = site.operand(2).floats();
    for (size_t i = 0; i < bias.size(); ++i) corrections[i] += bias[i];
  } else if (has_bias) {
    value = exact::add(value, cast(type, decode(kernel.operand(2)(channel), site.operand(2).dtype())));
  }
  if (!corrections.empty()) {
    // Only the total is promised to fit in 32 bits, so its parts wrap.
    std::vector<uint32_t> words;
    words.reserve(corrections.size());
    for (const double correction : corrections) words.push_back(static_cast<int64_t>(correction));
    value = cast<int32_t>(cast<uint32_t>(value) + kernel.table(words)(channel));
  }
  return output_stage(kernel, node, value, channel);
}

}  // namespace carina::cpu
