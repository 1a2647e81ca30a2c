#include "codegen/npu/lowering/sums.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace carina::npu {
namespace {

// Both forms stay this close to real arithmetic, so they can differ only where that comes as close to a half.
constexpr double kMargin = 1.0 / 1024;

double real_of(ir::Scale scale, int left_shift = 0) {
  return std::ldexp(scale.multiplier, left_shift - scale.shift);
}

// Operands are given without their zero points.
int64_t result_of(const Operation& operation, std::array<int, 2> operands) {
  std::array<int64_t, 2> values;
  for (int i = 0; i < 2; ++i) {
    const ir::InputStage& stage = operation.inputs[i].stage;
    values[i] = ir::apply(stage.scale, ir::Rounding::kDouble, operands[i] * (int64_t{1} << stage.left_shift));
  }
  const int64_t sum = operation.kind == Kind::kAdd ? values[0] + values[1] : values[0] - values[1];
  return ir::apply(operation.output.scale(), operation.output.rounding, sum);
}

std::vector<std::array<int, 2>> near_ties(const Operation& operation, std::array<double, 2> gains) {
  if (operation.kind == Kind::kSub) gains[1] = -gains[1];
  std::array<int, 2> lowest;
  std::array<std::array<uint32_t, 256>, 2> fractions;
  for (int i = 0; i < 2; ++i) {
    lowest[i] =
        static_cast<int>(ir::min_value(operation.inputs[i].dtype)) - operation.inputs[i].stage.zero_point;
    for (int k = 0; k < 256; ++k) fractions[i][k] = std::llround(std::ldexp(gains[i] * (lowest[i] + k), 32));
  }
  constexpr auto kWidth = static_cast<uint32_t>(kMargin * 0x1p32);
  std::vector<std::array<int, 2>> pairs;
  for (int a = 0; a < 256; ++a) {
    for (int b = 0; b < 256; ++b) {
      if (fractions[0][a] + fractions[1][b] - (0x80000000U - kWidth) <= 2 * kWidth)
        pairs.push_back({lowest[0] + a, lowest[1] + b});
    }
  }
  return pairs;
}

// Ever better fractions for a ratio of at most 1, as numerator and denominator.
std::vector<std::array<int, 2>> fractions_near(double ratio) {
  std::vector<std::array<int, 2>> found;
  double least = 1;
  for (int denominator = 1; denominator <= INT16_MAX && least > 0; ++denominator) {
    const double exact = ratio * denominator;
    const auto numerator = static_cast<int>(std::lrint(exact));
    if (std::abs(exact - numerator) >= least * denominator) continue;
    least = std::abs(exact - numerator) / denominator;
    found.push_back({numerator, denominator});
  }
  return found;
}

}  // namespace

std::optional<Operation> with_whole_factors(const Operation& operation) {
  const ir::OutputStage& output = operation.output;
  const bool rounds_to_nearest =
      output.rounding == ir::Rounding::kDouble || output.rounding == ir::Rounding::kHalfUp;
  // Each of the three first roundings is off by at most one unit.
  const double unit = real_of(output.scale()),
               nudge = std::ldexp(1.0, 30 - std::max(output.scale().shift, 31));
  if (!rounds_to_nearest || 2 * unit + nudge > kMargin / 2) return {};
  std::array<double, 2> gains;
  for (int i = 0; i < 2; ++i) {
    const Input& input = operation.inputs[i];
    if (ir::size_of(input.dtype) != 1 || std::abs(input.stage.zero_point) > 255) return {};
    gains[i] = real_of(input.stage.scale, input.stage.left_shift) * unit;
  }
  const int larger = gains[1] > gains[0];
  if (gains[larger] > 256 || gains[larger] < 0x1p-10) return {};

  const std::vector<std::array<int, 2>> ties = near_ties(operation, gains);
  const std::vector<std::array<int, 2>> fractions = fractions_near(gains[1 - larger] / gains[larger]);
  for (auto fraction = fractions.rbegin(); fraction != fractions.rend(); ++fraction) {
    const auto [numerator, denominator] = *fraction;
    const double step = gains[larger] / denominator;
    if (512 * std::abs(step * numerator - gains[1 - larger]) > kMargin / 2) break;
    Operation candidate = operation;
    candidate.inputs[larger].stage = {operation.inputs[larger].stage.zero_point, 0, {denominator, 0}};
    candidate.inputs[1 - larger].stage = {operation.inputs[1 - larger].stage.zero_point, 0, {numerator, 0}};
    candidate.output.rounding = ir::Rounding::kHalfUp;
    const int shift = 29 - std::ilogb(step);
    // A slightly larger multiplier takes halves away from zero, as double rounding does.
    for (const int excess : {1, 0, 16, -16}) {
      if (1024 * denominator * std::ldexp(std::abs(excess) + 1, -shift) > kMargin / 2) continue;
      candidate.output.scales = {
          {static_cast<int32_t>(std::lround(std::ldexp(step, shift))) + excess, shift}};
      const auto agrees = [&](std::array<int, 2> pair) {
        return result_of(candidate, pair) == result_of(operation, pair);
      };
      if (std::ranges::all_of(ties, agrees)) return candidate;
    }
  }
  return {};
}

}  // namespace carina::npu
