#include "shape/rules/rules.h"

namespace carina::shape {
namespace {

// Sets Y and the last states. Returns the number of directions and the hidden size.
std::pair<Dim, Dim> give_onnx_states(Op& op, const Dim& hidden_from_weights) {
  const std::string direction = op.attributes().text("direction", "forward");
  if (direction != "forward" && direction != "reverse" && direction != "bidirectional") {
    refuse("the direction is \"{}\", which ONNX does not define", direction);
  }
  const Dim directions = direction == "bidirectional" ? 2 : 1;
  const Dim hidden = op.attributes().has("hidden_size")
                         ? op.same(hidden_from_weights, positive_attribute(op, "hidden_size"),
                                   "the weights' size and hidden_size")
                         : hidden_from_weights;
  const bool batch_first = op.attributes().integer("layout", 0) != 0;
  const Shape input = op.shape(0, 3);
  const Dim &batch = input[batch_first ? 0 : 1], &steps = input[batch_first ? 1 : 0];
  const Shape state = batch_first ? Shape{batch, directions, hidden} : Shape{directions, batch, hidden};
  for (const char* initial : {"initial_h", "initial_c"}) {
    if (op.has(initial))
      op.same(op.shape(initial, 3), state, "the shapes of the initial state and of the state");
  }
  require_elements(op, "sequence_lens", batch);
  op.set(0, inserted(state, batch_first ? 1 : 0, steps));
  op.set(1, state);
  op.set(2, state);
  return {directions, hidden};
}

template <int kGates>
void onnx_cell(Op& op) {
  const auto [directions, hidden] = give_onnx_states(op, op.shape("R", 3)[2]);
  op.same(op.shape("W", 3), {directions, kGates * hidden, op.shape(0, 3)[2]},
          "the shape of W and the one needed");
  op.same(op.shape("R", 3), {directions, kGates * hidden, hidden}, "the shape of R and the one needed");
  require_elements(op, "B", directions * 2 * kGates * hidden);
  require_elements(op, "P", directions * 3 * hidden);
}

// Its weights are transposed.
void quantized_lstm(Op& op) { give_onnx_states(op, op.shape("R", 3)[1]); }

// What a TFLite cell keeps of its input's shape: all but the features, which `weights` must match.
Shape leading_axes(Op& op, int rank, int weights) {
  const Shape input = op.shape(0, rank);
  op.same(input.back(), op.shape(weights, 2)[1], "the input's and the weights' numbers of features");
  return part(input, 0, -1);
}

Dim batch_size(Op& op, const Shape& leading) {
  return leading[leading.size() == 2 && op.attributes().integer("time_major", 0) != 0 ? 1 : 0];
}

template <int kRank>
void rnn(Op& op) {
  const Shape leading = leading_axes(op, kRank, 1);
  const Dim units = op.shape(1, 2)[0];
  op.same(op.shape("recurrent_weights", 2), {units, units},
          "the shape of the recurrent weights and the one needed");
  require_elements(op, "bias", units);
  require_elements(op, "state", batch_size(op, leading) * units);
  op.set(0, join(leading, {units}));
}

void svdf(Op& op) {
  const Shape leading = leading_axes(op, 2, 1), time_weights = op.shape("weights_time", 2);
  const Dim filters = op.same(op.shape(1, 2)[0], time_weights[0], "the weights' numbers of filters");
  const Dim units = op.divide(filters, positive_attribute(op, "rank"), "the number of filters");
  require_elements(op, "bias", units);
  require_elements(op, "state", leading[0] * product(time_weights));
  op.set(0, join(leading, {units}));
}

// The inputs of one LSTM from `first` on: four gates' input weights, their recurrent weights, three
// peepholes, four biases, and the projection's weights and bias. Returns the numbers of cells and outputs.
std::pair<Dim, Dim> lstm_sizes(Op& op, int first) {
  const Shape input_weights = op.shape(first + 3, 2), recurrent_weights = op.shape(first + 7, 2);
  const Dim cells = op.same(input_weights[0], recurrent_weights[0], "the weights' numbers of cells");
  const Dim& outputs = recurrent_weights[1];
  for (int gate = 0; gate < 4; ++gate) {
    if (op.has(first + gate))
      op.same(op.shape(first + gate, 2), input_weights, "the shapes of the input weights");
    if (op.has(first + 4 + gate))
      op.same(op.shape(first + 4 + gate, 2), recurrent_weights, "the shapes of the recurrent weights");
  }
  for (int vector = first + 8; vector < first + 15; ++vector) require_elements(op, vector, cells);
  require_elements(op, first + 15, outputs * cells);
  require_elements(op, first + 16, outputs);
  if (!op.has(first + 15)) op.same(cells, outputs, "the numbers of cells and outputs");
  return {cells, outputs};
}

template <int kRank>
void lstm(Op& op) {
  constexpr int kOutputState = 18, kCellState = 19;
  const Shape leading = leading_axes(op, kRank, 4);
  const auto [cells, outputs] = lstm_sizes(op, 1);
  require_elements(op, kOutputState, batch_size(op, leading) * outputs);
  require_elements(op, kCellState, batch_size(op, leading) * cells);
  op.set(0, join(leading, {outputs}));
}

// The basic kernel takes the input, the last output, weights, a bias and the last state, and also gives
// its two intermediate results.
void any_lstm(Op& op) {
  if (op.attributes().text("kernel_type", "FULL") == "FULL") return lstm<2>(op);
  const Shape input = op.shape(0, 2), weights = op.shape(2, 2);
  op.set(0, op.shape(1, 2));
  op.set(1, op.shape(4, 2));
  op.set(2, {input[0], weights[1]});
  op.set(3, {input[0], weights[0]});
}

void give_both_directions(Op& op, const Shape& leading, const Dim& forward, const Dim& backward) {
  op.set(0, join(leading, {op.attributes().integer("merge_outputs", 0) != 0 ? forward + backward : forward}));
  op.set(1, join(leading, {backward}));
}

void bidirectional_rnn(Op& op) {
  give_both_directions(op, leading_axes(op, 3, 1), op.shape(1, 2)[0], op.shape(5, 2)[0]);
}

void bidirectional_lstm(Op& op) {
  give_both_directions(op, leading_axes(op, 3, 4), lstm_sizes(op, 1).second, lstm_sizes(op, 18).second);
}

#define CELL_ATTRIBUTES \
  "activation_alpha:F activation_beta:F activations:S clip:f direction:s hidden_size:i layout:i "

constexpr std::string_view kOneState = "X:F W:F R:F B?:F sequence_lens?:i32 initial_h?:F -> Y?:F Y_h?:F";
constexpr std::string_view kTfliteRnn = "input:N weights recurrent_weights bias state -> output:N";

constexpr Rule kRules[] = {
    onnx("RNN", 7, kOneState, CELL_ATTRIBUTES, onnx_cell<1>),
    onnx("GRU", 7, kOneState, CELL_ATTRIBUTES "linear_before_reset:i", onnx_cell<3>),
    onnx("LSTM", 7,
         "X:F W:F R:F B?:F sequence_lens?:i32 initial_h?:F initial_c?:F P?:F -> Y?:F Y_h?:F Y_c?:F",
         CELL_ATTRIBUTES "input_forget:i", onnx_cell<4>),

    contrib("DynamicQuantizeLSTM",
            "X:F W R B?:F sequence_lens?:i32 initial_h?:F initial_c?:F rest?* -> Y?:F Y_h?:F Y_c?:F",
            quantized_lstm),

    tflite("RNN", kTfliteRnn, rnn<2>),
    tflite("UNIDIRECTIONAL_SEQUENCE_RNN", kTfliteRnn, rnn<3>),
    tflite("SVDF", "input:N weights_feature weights_time bias? state -> output:N", svdf),
    tflite("LSTM", "input:N weights?* -> outputs*", any_lstm),
    tflite("UNIDIRECTIONAL_SEQUENCE_LSTM", "input:N weights?* -> output:N", lstm<3>),
    tflite("BIDIRECTIONAL_SEQUENCE_RNN", "input:N weights?* -> forward:N backward?:N", bidirectional_rnn),
    tflite("BIDIRECTIONAL_SEQUENCE_LSTM", "input:N weights?* -> forward:N backward?:N", bidirectional_lstm),
};

}  // namespace

Rules recurrent_rules() { return kRules; }

}  // namespace carina::shape
