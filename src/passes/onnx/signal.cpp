#include <cmath>
#include <numbers>

#include "passes/onnx/call.h"

namespace carina::passes::onnx {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr int64_t kMaxTransformLength = 4096;  // its matrix grows with the square

// The first `bins` of the transform of `length` samples, as a matrix product. x is [..., samples, 1 or 2].
Value transform(Value x, int64_t length, int64_t bins, bool inverse) {
  if (length < 1 || length > kMaxTransformLength) {
    unsupported("its length, {}, must be between 1 and {}", length, kMaxTransformLength);
  }
  const int64_t samples = std::min(x.dim(-2), length), parts = x.dim(-1);
  ir::Floats matrix;
  for (int64_t row = 0; row < 2 * bins; ++row) {
    for (int64_t column = 0; column < samples * parts; ++column) {
      const double angle = (inverse ? kTurn : -kTurn) * (row / 2 * (column / parts) % length) / length;
      const int64_t to = row % 2, from = column % parts;
      const double entry = to == from ? std::cos(angle) : to == 1 ? std::sin(angle) : -std::sin(angle);
      matrix.push_back(inverse ? entry / length : entry);
    }
  }
  const Value weights = x.builder->real_constant(x.dtype(), {2 * bins, samples * parts}, matrix);
  const Value y = dense(reshape(slice_axis(x, -2, 0, samples), {-1, samples * parts}), weights, {});
  return reshape(y, join({sublist(x.dims(), 0, x.rank() - 2), {bins, 2}}));
}

// The lengths that give this many bins.
Ints lengths_for(int64_t bins, bool onesided) {
  return !onesided ? Ints{bins} : bins == 1 ? Ints{1} : Ints{2 * bins - 2, 2 * bins - 1};
}

Value dft(const Call& c) {
  const Value x = c[0];
  const bool onesided = c.flag("onesided"), inverse = c.flag("inverse");
  if (onesided && inverse) unsupported("a one-sided inverse transform");
  const Value axis =
      c.optional(2) ? c[2] : ints(c.builder, {c.integer("axis", c.node.version < 20 ? 1 : -2)});
  Ints possible;
  for (int d = 0; d < x.rank() - 1; ++d) {
    Ints dims = x.dims();
    dims[d] = c.dims()[d];
    dims.back() = 2;
    if (dims == c.dims()) possible.push_back(d);
  }
  return choose(wrap_negative(axis, x.rank()), possible, [&](int64_t d) {
    const int64_t bins = c.dims()[d];
    const Value length = c.optional(1) ? c[1] : ints(c.builder, {x.dim(d)});
    return choose(length, lengths_for(bins, onesided), [&](int64_t n) {
      return move_axis(transform(move_axis(x, d, -2), n, bins, inverse), -2, d);
    });
  });
}

Value stft(const Call& c) {
  const int64_t frames = c.dims()[1], bins = c.dims()[2];
  const Value signal = reshape(c[0], {c[0].dim(0), c[0].dim(1), -1}), window = c.optional(2);
  const Value length = window          ? ints(c.builder, {window.count()})
                       : c.optional(3) ? c[3]
                                       : ints(c.builder, {signal.dim(1)});
  const Value starts = along(iota(c.builder, c[1].dtype(), frames), 0, 2) * element(c[1], 0);
  return choose(length, lengths_for(bins, c.integer("onesided", 1)), [&](int64_t n) {
    const Value cut = gather(signal, starts + iota(c.builder, starts.dtype(), n), 1);
    return transform(window ? cut * along(window, 2, 4) : cut, n, bins, false);
  });
}

Value cosine_window(const Call& c, double a0, double a1, double a2) {
  const int64_t size = c.dims()[0], period = c.integer("periodic", 1) ? size : size - 1;
  ir::Floats values;
  for (int64_t i = 0; i < size; ++i) {
    values.push_back(a0 - a1 * std::cos(kTurn * i / period) + a2 * std::cos(2 * kTurn * i / period));
  }
  return c.builder.real_constant(c.dtype(), {size}, values);
}

Value mel_weight_matrix(const Call& c) {
  const int64_t bands = c.dims()[1];
  const auto number = [&](size_t index) { return cast(element(c[index], 0), DType::kFloat64); };
  // The constant factor of the mel scale cancels.
  const Value low = math("log", 1 + number(3) / 700), high = math("log", 1 + number(4) / 700);
  const Value mels = low + iota(c.builder, DType::kFloat64, bands + 2) * ((high - low) / (bands + 2));
  const Value edges = math("floor", (number(1) + 1) * (700 * (math("exp", mels) - 1)) / number(2));
  const Value left = slice_axis(edges, 0, 0, bands), centre = slice_axis(edges, 0, 1, bands);
  const Value right = slice_axis(edges, 0, 2, bands);
  const Value bin = along(iota(c.builder, DType::kFloat64, c.dims()[0]), 0, 2);
  const Value slope = where(greater(bin, centre), (right - bin) / maximum(right - centre, 1),
                            (bin - left) / maximum(centre - left, 1));
  return where(equal(bin, centre), 1, maximum(slope, 0));
}

}  // namespace

Rows signal_rows() {
  return {
      {"BlackmanWindow", [](const Call& c) { return cosine_window(c, 0.42, 0.5, 0.08); }},
      {"DFT", dft, "up to 4096 points"},
      {"HammingWindow", [](const Call& c) { return cosine_window(c, 25.0 / 46, 21.0 / 46, 0); }},
      {"HannWindow", [](const Call& c) { return cosine_window(c, 0.5, 0.5, 0); }},
      {"MelWeightMatrix", mel_weight_matrix},
      {"STFT", stft, "up to 4096 points"},
  };
}

}  // namespace carina::passes::onnx
