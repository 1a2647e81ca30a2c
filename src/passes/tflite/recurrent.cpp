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

int time_axis(const Op& op) { return op.attributes.integer("time_major", 0) != 0 ? 0 : 1; }

Value at_time(const Op& op, Value sequence, int64_t time) {
  if (sequence.rank() == 2) return sequence;
  return reshape(slice_axis(sequence, time_axis(op), time, 1), {-1, sequence.dim(2)});
}

// Applies `step` to each slice of `sequence` along the time axis, and stacks what it gives.
Value over_time(const Op& op, Value sequence, const std::function<Value(Value)>& step) {
  if (sequence.rank() == 2) return step(sequence);
  Values outputs;
  for (int64_t time = 0; time < sequence.dim(time_axis(op)); ++time)
    outputs.push_back(step(at_time(op, sequence, time)));
  return stack(outputs, time_axis(op));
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

// One gate's weighted sum, as int16 in units of 2^-12.
Weighted gate_weights(const Op& op, int operand, int weights, Value bias) {
  const ir::Tensor sum{.type = {kInt16}, .quantization = ir::Quantization{{1.0f / 4096}, {0}}};
  Weighted gate = weighted(op.input(operand), op.input(weights), bias, sum, {});
  if (gate.stages.b.zero_point != 0) unsupported("weights with a zero point are not supported");
  return gate;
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

  const int64_t units = op.input(kInputWeights).dim(0);
  Value hidden = reshape(op.input(kHidden), {-1, units}), cell = reshape(op.input(kCell), {-1, units});
  Values from_input(4);
  std::vector<Weighted> recurrent(4);
  int64_t time = 0;
  // Gate by gate, since the curves' 32-bit temporaries set the peak of memory.
  const auto sum_of = [&](int gate) {
    if (time == 0) {
      const Weighted input = gate_weights(op, 0, kInputWeights + gate, op.input(kBiases + gate));
      from_input[gate] = dense(op.input(0), input.weights, input.bias, input.stages);
      recurrent[gate] = gate_weights(op, kHidden, kRecurrentWeights + gate, {});
    }
    return at_time(op, from_input[gate], time) +
           dense(hidden, recurrent[gate].weights, {}, recurrent[gate].stages);
  };
  const Value outputs = over_time(op, op.input(0), [&](Value) {
    const Value admit = sigmoid16(sum_of(kInputGate), {3, 0});
    const Value admitted =
        product(admit, tanh16(sum_of(kCellGate), {3, 0}), kFraction * kFraction / cell_scale);
    cell = binary(kAdd, product(sigmoid16(sum_of(kForgetGate), {3, 0}), cell, kFraction), admitted, clip);
    const Value exposed = sigmoid16(sum_of(kOutputGate), {3, 0});
    hidden = binary(kMul, tanh16(cell, cell_units), exposed,
                    {.out = output_stage(hidden_type, kFraction * kFraction / affine_of(hidden_type).scale),
                     .dtype = hidden_type.dtype()});
    ++time;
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
