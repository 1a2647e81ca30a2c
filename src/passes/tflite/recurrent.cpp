#include <algorithm>
#include <cmath>

#include "passes/indexing.h"
#include "passes/tflite/fixed_point.h"
#include "passes/tflite/linear.h"
#include "passes/tflite/tables.h"

namespace carina::passes::tflite {
namespace {

using enum ir::Primitive;
using enum DType;

Value activate(const Op& op, Value x) {
  const std::string activation = op.attributes.text("fused_activation_function", "NONE");
  if (activation == "TANH") return math("tanh", x);
  const ir::OutputStage limits = clamp_stage(x.tensor(), activation);
  return clamp(x, limits.min, limits.max);
}

// Applies `step` to each slice of `sequence` along the time axis, and stacks what it gives.
Value over_time(const Op& op, Value sequence, const std::function<Value(Value)>& step) {
  if (sequence.rank() == 2) return step(sequence);
  const int axis = op.attributes.integer("time_major", 0) != 0 ? 0 : 1;
  Values outputs;
  for (int64_t time = 0; time < sequence.dim(axis); ++time) {
    outputs.push_back(step(reshape(slice_axis(sequence, axis, time, 1), {-1, sequence.dim(2)})));
  }
  return stack(outputs, axis);
}

// An LSTM's operands. Weights, biases and norms come in the order input, forget, cell, output.
enum LstmOperand : uint8_t {
  kInputWeights = 1,
  kRecurrentWeights = 5,
  kPeepholes = 9,  // input, forget, output
  kBiases = 12,
  kProjection = 16,
  kProjectionBias = 17,
  kHidden = 18,
  kCell = 19,
  kNorms = 20,
};
enum Gate : uint8_t { kInputGate, kForgetGate, kCellGate, kOutputGate };

Results float_lstm(const Op& op) {
  const auto operand = [&](size_t index) {
    return op.node.has_input(index) ? dequantized(op.input(index)) : Value{};
  };
  const auto clipped = [&](Value x, std::string_view name) {
    const double limit = op.attributes.real(name, 0);
    return limit > 0 ? clamp(x, -limit, limit) : x;
  };
  // Without weights of its own, the input gate is the forget gate's complement.
  const int first = op.node.has_input(kInputWeights) ? kInputGate : kForgetGate;
  const bool normalises = op.node.has_input(kNorms + int{kForgetGate});
  const auto all_gates = [&](int base) {
    Values parts;
    for (int gate = first; gate <= kOutputGate; ++gate) parts.push_back(dequantized(op.input(base + gate)));
    return concat(parts, 0);
  };
  const Value recurrent = all_gates(kRecurrentWeights), projection = operand(kProjection);
  const Value from_input =
      dense(op.input(0), all_gates(kInputWeights), normalises ? Value{} : all_gates(kBiases));
  const int64_t units = recurrent.dim(0) / (4 - first);
  Value hidden = reshape(op.input(kHidden), {-1, recurrent.dim(1)}),
        cell = reshape(op.input(kCell), {-1, units});

  const Value outputs = over_time(op, from_input, [&](Value now) {
    const Value sums = now + dense(hidden, recurrent, {});
    const auto gate = [&](int index) {
      Value sum = slice_axis(sums, 1, (index - first) * units, units);
      const Value peephole = index == kCellGate ? Value{} : operand(kPeepholes + std::min(index, 2));
      if (peephole) sum = sum + cell * peephole;
      if (normalises) {
        const Value centred = sum - reduce("sum", sum, {1}) / static_cast<double>(units);
        const Value variance = reduce("sum", centred * centred, {1}) / static_cast<double>(units);
        sum = centred / math("sqrt", variance + 1e-8) * dequantized(op.input(kNorms + index)) +
              op.input(kBiases + index);
      }
      return index == kCellGate ? activate(op, sum) : math("sigmoid", sum);
    };
    const Value forget = gate(kForgetGate), admit = first == kInputGate ? gate(kInputGate) : 1 - forget;
    const Value admitted = admit * gate(kCellGate);
    cell = clipped(forget * cell + admitted, "cell_clip");
    const Value exposed = gate(kOutputGate);
    hidden = exposed * activate(op, cell);
    if (projection) hidden = clipped(dense(hidden, projection, operand(kProjectionBias)), "proj_clip");
    return hidden;
  });
  op.update(kHidden, hidden);
  op.update(kCell, cell);
  return outputs;
}

// One weighted sum for all four gates, as int16 in units of 2^-12. The sigmoid gates come first.
Weighted gate_sums(const Op& op, Value x, int weights_base, bool biased) {
  const ir::Tensor sum{.type = {kInt16}, .quantization = ir::Quantization{{1.0f / 4096}, {0}}};
  Values weights, biases;
  std::vector<ir::Scale> scales;
  Stages stages;
  for (int gate : {kInputGate, kForgetGate, kOutputGate, kCellGate}) {
    const Weighted part =
        weighted(x, op.input(weights_base + gate), biased ? op.input(kBiases + gate) : Value{}, sum, {});
    if (part.stages.b.zero_point != 0) unsupported("weights with a zero point are not supported");
    stages = part.stages;
    weights.push_back(part.weights);
    biases.push_back(part.bias);
    for (int64_t unit = 0; unit < part.weights.dim(0); ++unit) scales.push_back(stages.out.scale(unit));
  }
  stages.out.scales = scales;
  const Value all = concat(weights, 0);
  return {all, biased ? concat(biases, 0) : Value{}, stages};
}

Results integer_lstm(const Op& op) {
  const bool is_plain = op.node.has_input(kInputWeights) && !op.node.has_input(kPeepholes + 1) &&
                        !op.node.has_input(kProjection) && !op.node.has_input(kNorms + 1);
  if (!is_plain || op.attributes.text("fused_activation_function", "TANH") != "TANH" ||
      op.input(kCell).dtype() != kInt16) {
    unsupported("a quantised LSTM must have four gates, tanh, and no peepholes, projection or norms");
  }
  constexpr double kFraction = 1.0 / 32768;
  const ir::Tensor hidden_type = op.input(kHidden).tensor();
  const float cell_scale = affine_of(op.input(kCell)).scale;
  const int doublings = static_cast<int>(std::lround(std::log2(cell_scale))) + 12;
  if (std::abs(doublings) > 14) unsupported("the cell's scale is out of range");
  const ir::Scale cell_units = doublings >= 0 ? ir::Scale{3 << doublings, 0} : ir::Scale{3, -doublings};
  Stages clip;
  if (const double limit = op.attributes.real("cell_clip", 0); limit > 0) {
    clip.out.max = std::min(std::trunc(limit / cell_scale), 32767.0);
    clip.out.min = -clip.out.max;
  }
  const auto product = [](Value a, Value b, double scale) {
    return binary(kMul, a, b, {.out = {.scales = {scale_of(scale)}}});
  };

  const Weighted input = gate_sums(op, op.input(0), kInputWeights, true);
  const Weighted recurrent = gate_sums(op, op.input(kHidden), kRecurrentWeights, false);
  const int64_t units = input.weights.dim(0) / 4;
  Value hidden = reshape(op.input(kHidden), {-1, units}), cell = reshape(op.input(kCell), {-1, units});
  const Value outputs =
      over_time(op, dense(op.input(0), input.weights, input.bias, input.stages), [&](Value now) {
        const Value sums = now + dense(hidden, recurrent.weights, {}, recurrent.stages);
        const Values gates =
            split(sigmoid16(slice_axis(sums, 1, 0, 3 * units), {3, 0}), 1, {units, units, units});
        const Value admitted = product(gates[0], tanh16(slice_axis(sums, 1, 3 * units, units), {3, 0}),
                                       kFraction * kFraction / cell_scale);
        cell = binary(kAdd, product(gates[1], cell, kFraction), admitted, clip);
        hidden =
            binary(kMul, tanh16(cell, cell_units), gates[2],
                   {.out = output_stage(hidden_type, kFraction * kFraction / affine_of(hidden_type).scale),
                    .dtype = hidden_type.dtype()});
        return hidden;
      });
  op.update(kHidden, hidden);
  op.update(kCell, cell);
  return outputs;
}

Results lstm(const Op& op) {
  if (op.attributes.text("kernel_type", "FULL") != "FULL" ||
      op.attributes.integer("diagonal_recurrent_tensors", 0) != 0) {
    unsupported("this variant of the LSTM is not supported");
  }
  if (ir::is_float(op.input(0).dtype())) return float_lstm(op);
  if (op.node.op == "LSTM") unsupported("only floats are supported");
  return integer_lstm(op);
}

Results rnn(const Op& op) {
  if (!ir::is_float(op.input(0).dtype())) unsupported("only floats are supported");
  const Value recurrent = dequantized(op.input(2));
  Value hidden = op.input(4);
  const Value outputs =
      over_time(op, dense(op.input(0), dequantized(op.input(1)), op.input(3)),
                [&](Value now) { return hidden = activate(op, now + dense(hidden, recurrent, {})); });
  op.update(4, hidden);
  return outputs;
}

// Two sequence operators, the second over reversed time. Each list names the operands of one.
Results both_directions(const Op& op, std::string_view name, const Ints& forward, const Ints& backward,
                        const Ints& states) {
  const int time = op.attributes.integer("time_major", 0) != 0 ? 0 : 1;
  Values results;
  for (const bool is_backward : {false, true}) {
    const Ints& operands = is_backward ? backward : forward;
    Values inputs;
    for (int64_t index : operands)
      inputs.push_back(op.node.has_input(index) ? op.builder.value(op.node.inputs[index]) : Value{});
    const Value x = op.input(0), hidden = op.input(states[is_backward]);
    if (is_backward) inputs[0] = reverse(x, time);
    const ir::Tensor result{
        .type = ir::TensorType::of(
            x.dtype(), {x.dim(0), x.dim(1), hidden.count() / std::max<int64_t>(x.dim(1 - time), 1)})};
    const Value outputs = op.call(ir::kTfliteDomain, name, inputs, {result}, op.attributes)[0];
    results.push_back(is_backward ? reverse(outputs, time) : outputs);
  }
  if (op.attributes.integer("merge_outputs", 0) != 0) return concat(results, 2);
  return results;
}

void expect_no_auxiliary_input(const Op& op, size_t index) {
  if (op.node.has_input(index) || !ir::is_float(op.input(0).dtype()))
    unsupported("only floats without an auxiliary input are supported");
}

Results bidirectional_lstm(const Op& op) {
  expect_no_auxiliary_input(op, 39);
  return both_directions(op, "UNIDIRECTIONAL_SEQUENCE_LSTM", join({range(0, 18), {35, 36}}),
                         join({{0}, range(18, 35), {37, 38}}), {35, 37});
}

Results bidirectional_rnn(const Op& op) {
  expect_no_auxiliary_input(op, 9);
  return both_directions(op, "UNIDIRECTIONAL_SEQUENCE_RNN", {0, 1, 2, 3, 4}, {0, 5, 6, 7, 8}, {4, 8});
}

// Each filter remembers its last responses to the input. A unit weighs those of `rank` filters over time,
// which is a depthwise convolution with the units along the channels.
Results svdf(const Op& op) {
  const Value x = op.input(0), state = op.input(4), features = op.input(1), time_weights = op.input(2);
  const ir::Tensor result = op.output();
  const int64_t batch = x.dim(0), memory = time_weights.dim(1), rank = op.attributes.integer("rank");
  if (rank < 1 || features.dim(0) % rank != 0) refuse("the rank does not divide the filters");
  const int64_t units = features.dim(0) / rank;
  const bool is_float = ir::is_float(x.dtype());
  Stages first, second;
  if (!is_float) {
    const Affine in = affine_of(x), kept = affine_of(state);
    first = {.a = {in.zero_point},
             .out = {.scales = {scale_of(double{in.scale} * affine_of(features).scale / kept.scale)}},
             .dtype = state.dtype()};
    second = {.a = {kept.zero_point},
              .out = output_stage(
                  result, double{kept.scale} * affine_of(time_weights).scale / affine_of(result).scale),
              .dtype = result.dtype()};
  }
  Value responses = dense(x, is_float ? dequantized(features) : features, {}, first);
  // The reference adds the zero point after saturating, and lets it wrap.
  if (second.a.zero_point != 0) responses = cast(widen(responses, -second.a.zero_point), state.dtype());
  const Value history = concat(
      {slice_axis(reshape(state, {batch, -1, memory}), 2, 1, memory - 1), reshape(responses, {batch, -1, 1})},
      2);
  op.update(4, history);

  const auto by_unit = [&](Value values) {
    return reshape(transpose(reshape(values, {-1, units, rank * memory}), {0, 2, 1}),
                   {-1, 1, rank * memory, units});
  };
  const Value samples = by_unit(history);
  const Value sums = depthwise_conv2d(samples, by_unit(is_float ? dequantized(time_weights) : time_weights),
                                      op.optional_input(3), {}, 1, 1, second);
  return is_float ? activate(op, sums) : sums;
}

}  // namespace

Rows recurrent_rows() {
  return {
      {"BIDIRECTIONAL_SEQUENCE_LSTM", bidirectional_lstm, "float; no auxiliary input"},
      {"BIDIRECTIONAL_SEQUENCE_RNN", bidirectional_rnn, "float; no auxiliary input"},
      {"LSTM", lstm, kFloatOnly},
      {"RNN", rnn, kFloatOnly},
      {"SVDF", svdf, "float; quantised int8"},
      {"UNIDIRECTIONAL_SEQUENCE_LSTM", lstm,
       "float; quantised int8, int16 without peepholes, projection or norms"},
      {"UNIDIRECTIONAL_SEQUENCE_RNN", rnn, kFloatOnly},
  };
}

}  // namespace carina::passes::tflite
