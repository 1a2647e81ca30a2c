#include "tests/shape/rule_rows.h"

#include <algorithm>

namespace carina::shape::rows {
namespace {

// clang-format off
std::vector<Row> core_rows() {
  return {
      {op("Conv", {ts(f32, {"N", 3, "H", 8}), ts(f32, {16, 3, 3, 3})}), ts(f32, {"N", 16, "H - 2", 6}), "H >= 3"},
      {op("Conv", {ts(f32, {1, 3, "W"}), ts(f32, {4, 3, 3}), kMissing}, "strides=[2], pads=[1, 1]"), ts(f32, {1, 4, "(W + 1) // 2"})},
      {op("Pad", {ts(f32, {"N"}), ints({1, 1})}), ts(f32, {"N + 2"})},
      {op("Pad", {ts(f32, {"N", 4}), ints({-3, 0}), kMissing, ints({0})}), ts(f32, {"N - 3", 4}), "N >= 3"},
      {op("Tile", {ts(f32, {"N", 3}), ints({2, 2})}), ts(f32, {"2*N", 6})},
      {op("Concat", {ts(f32, {"a", 2}), ts(f32, {"b", 2})}, "axis=0"), ts(f32, {"a + b", 2})},
      {op("Concat", {ts(f32, {"a", "N"}), ts(f32, {1, "M"})}, "axis=0"), ts(f32, {"a + 1", "N"}), "M == N"},
      {op("Reshape", {ts(f32, {"a", "b", 2, 3}), ints({0, 0, -1})}), ts(f32, {"a", "b", 6})},
      {op("Reshape", {ts(f32, {"N", 6}), ints({-1, 4})}), ts(f32, {"N + N // 2", 4}), "N % 2 == 0"},
      {op("Reshape", {ts(f32, {"N", 6}), ts(i64, {2})}), ts(f32, {"_d0", "_d1"})},
      {op("Add", {ts(f32, {"N", 1}), ts(f32, {"M", 5})}), ts(f32, {"max(M, N)", 5}), "M == N or N == 1 or M == 1"},
      {op("Add", {ts(f32, {"N"}), ts(f32, {3, 4})}), ts(f32, {3, 4}), "N == 4 or N == 1"},
      {op("MatMul", {ts(f32, {"B", 1, "T", 16}), ts(f32, {4, 16, "T + 1"})}), ts(f32, {"B", 4, "T", "T + 1"})},
      {op("NonZero", {ts(f32, {"N", 3})}), ts(i64, {2, "_d0"})},
      {op("Slice", {ts(f32, {"N", 9}), ints({1}), ints({INT64_MAX})}), ts(f32, {"N - 1", 9})},
      {op("Slice", {ts(f32, {"N"}), ints({0}), ints({5}), kMissing, ints({2})}), ts(f32, {"(min(N, 5) + 1) // 2"})},
      {op("Resize", {ts(f32, {"N", "H"}), kMissing, kMissing, ints({7, 9})}), ts(f32, {7, 9})},
  };
}

struct Text {
  const char *node, *expected, *conditions = "";
};

constexpr Text kOnnx[] = {
    {"Relu(f32)", "f32"},
    {"Equal(i32, i32[3])", "bool"},
    {"Cast(f32) {to=7}", "i64"},
    {"Conv(f32, f32[8,3,3,3])", "f32[?,8,?,?]"},
    {"Reshape(f32, i64[2] [-1, 4])", "f32[?,4]"},
    {"Flatten(f32[N,3,H,W])", "f32[N,3*H*W]"},
    {"Flatten(f32[N,3]) {axis=2}", "f32[3*N,1]"},
    {"MaxPool(f32[1,1,H]) {kernel_shape=[3], strides=[2], ceil_mode=1}", "f32[1,1,H // 2]; i64[1,1,H // 2]", "H >= 2"},
    {"MaxPool(f32[1,1,1]) {kernel_shape=[2], strides=[2]}", "f32[1,1,1]"},
    {"AveragePool(f32[1,1,H]) {kernel_shape=[3], strides=[2], auto_pad=\"SAME_UPPER\"}", "f32[1,1,(H + 1) // 2]"},
    {"ConvTranspose(f32[1,4,H], f32[4,2,3]) {strides=[2], group=2}", "f32[1,4,2*H + 1]"},
    {"Resize(f32[H,W], _, f32[2] [2.0, 0.5])", "f32[2*H,W // 2]"},
    {"Resize(f32[10], _, f32[1] [0.7])", "f32[7]"},
    {"Upsample@7(f32[H]) {scales=[1.5]}", "f32[H + H // 2]"},
    {"Slice(f32[N], i64[1] [-2], i64[1] [9223372036854775807])", "f32[min(N, 2)]"},
    {"Slice(f32[N], i64[1] [-1], i64[1] [-9223372036854775808], _, i64[1] [-1])", "f32[N]"},
    {"Slice@9(f32[4,N]) {starts=[0], ends=[-1], axes=[1]}", "f32[4,N - 1]"},
    {"Slice(f32[4,N], i64[1], i64[1], i64[1] [0])", "f32[_d0,N]"},
    {"Split@13(f32[N])", "f32[N // 2]; f32[N // 2]", "N % 2 == 0"},
    {"Split(f32[7]) {num_outputs=2}", "f32[4]; f32[3]"},
    {"Squeeze(f32[N,1,M], i64[1] [0])", "f32[1,M]", "N == 1"},
    {"Squeeze(f32[N,1])", "f32"},
    {"Unsqueeze@11(f32[N]) {axes=[-1, 0]}", "f32[1,N,1]"},
    {"Gather(f32[N,3], i64[2] [4, -2])", "f32[2,3]", "N >= 5"},
    {"TopK(f32[N], i64[1] [3])", "f32[3]; i64[3]", "N >= 3"},
    {"TopK(f32[9], i64[1])", "f32[_d0]; i64[_d0]", "_d0 <= 9"},
    {"Unique(f32[N,2])", "f32[_d0]; i64[_d0]; i64[2*N]"},
    {"DepthToSpace(f32[1,C,H,4]) {blocksize=2}", "f32[1,C // 4,2*H,8]", "C % 4 == 0"},
    {"ReduceSum(f32[N,3], i64[1] [-1]) {keepdims=0}", "f32[N]"},
    {"ReduceMean@13(f32) {keepdims=0}", "f32[]"},
    {"Einsum(f32[B,I,J], f32[J,5]) {equation=\"...ij,jk\"}", "f32[B,I,5]"},
    {"ai.onnx.LSTM(f32[T,B,3], f32[2,16,3], f32[2,16,4]) {direction=\"bidirectional\"}", "f32[T,2,B,4]; f32[2,B,4]"},
    {"STFT(f32[1,L,1], i64[] 4, _, i64[] 16)", "f32[1,L // 4 - 3,9,2]", "L >= 16"},
    {"com.microsoft.QLinearAdd(u8[N,1], f32[] 1, _, u8[4], f32[] 1, _, f32[] 1)", "u8[N,4]"},
    {"com.microsoft.QLinearConcat(f32[] 1, u8[] 0, u8[N], f32[] 1, u8[] 0, u8[2], f32[] 1, u8[] 0) {axis=0}", "u8[N + 2]"},
    {"com.microsoft.QLinearGlobalAveragePool(u8[N,H,W,8], f32[] 1, _, f32[] 1) {channels_last=1}", "u8[N,1,1,8]"},
    {"com.microsoft.QGemm(u8[N,3], f32[] 1, u8[] 0, i8[5,3], f32[] 1, i8[] 0) {transB=1}", "f32[N,5]"},
    {"com.microsoft.FusedMatMul(f32[3,N], f32[3,5]) {transA=1}", "f32[N,5]"},
    {"com.microsoft.MatMulNBits(f32[B,T,32], u8[8,1,16]) {K=32, N=8}", "f32[B,T,8]"},
    {"com.microsoft.Attention(f32[B,T,8], f32[8,24]) {num_heads=2}", "f32[B,T,8]; f32[2,B,2,T,4]"},
    {"com.microsoft.MultiHeadAttention(f32[B,T,8], f32[B,S,8], f32[B,S,6]) {num_heads=2}", "f32[B,T,6]; f32[B,2,S,4]"},
    {"com.microsoft.SkipLayerNormalization(f32[B,T,8], f32[B,T,8], f32[8])", "f32[B,T,8]; f32[B,T,1]"},

    {"MatMul(f32[2,7], f32[6,3])", "error: inner dimensions differ: 7 and 6"},
    {"Add(f32[2], f32[3])", "error: the sizes 2 and 3 do not broadcast"},
    {"Add(f32[2], i32[2])", "error: element types differ: float32 and int32"},
    {"Sigmoid(i32[2])", "error: input \"X\" is int32, but must be a float"},
    {"Concat(f32[2], f32[2]) {axis=3}", "error: axis 3 is out of range for rank 1"},
    {"Conv(f32[1,3,2,2], f32[8,3,3,3])", "error: is 2, but must be at least 3"},
    {"Conv(f32[1,3,8], f32[8,3,3]) {strides=[0]}", "error: strides is 0"},
    {"Reshape(f32[2*N + 1], i64[2] [-1, 2])", "error: is 2*N + 1, which is not a multiple of 2"},
    {"Transpose(f32[2,3]) {perm=[0, 0]}", "error: axis 0 is given twice"},
    {"Gather(f32[3], i64[] 3)", "error: indexed axis is 3, but must be at least 4"},
    {"Add(f32[2])", "error: is malformed: its input \"B\" is missing"},
    {"Add(_, f32[2])", "error: is malformed: its input \"A\" is missing"},
    {"Relu(f32[2], f32[2])", "error: is malformed: it has 2 inputs, but takes at most 1"},
    {"Concat(f32[2])", "error: is malformed: its attribute \"axis\" is missing"},
    {"Softmax(f32[2]) {axis=1.0}", "error: is malformed: its attribute \"axis\" must be an integer"},
    {"Softmax(f32[2]) {axes=1}", "error: is malformed: it takes no attribute \"axes\""},
};

constexpr Text kTflite[] = {
    {"CONV_2D(i8[N,H,9,4], i8[8,3,3,2], _) {padding=\"VALID\", stride_h=2, stride_w=1, dilation_w_factor=2}", "i8[N,(H + 1) // 2 - 1,5,8]", "H >= 3"},
    {"DEPTHWISE_CONV_2D(i8[1,H,9,4], i8[1,3,3,8], i32[8]) {padding=\"SAME\", stride_h=2, stride_w=2}", "i8[1,(H + 1) // 2,5,8]"},
    {"CONV_3D(f32[1,4,5,6,2], f32[2,2,2,2,7]) {padding=\"VALID\"}", "f32[1,3,4,5,7]"},
    {"TRANSPOSE_CONV(i32[4] [1, 8, 8, 5], i8[5,3,3,2], i8[1,4,4,2]) {stride_h=2, stride_w=2}", "i8[1,8,8,5]"},
    {"MAX_POOL_2D(i8[N,7,7,3]) {padding=\"VALID\", filter_height=2, filter_width=3, stride_h=2, stride_w=2}", "i8[N,3,3,3]"},
    {"FULLY_CONNECTED(i8[N,2,6], i8[5,6])", "i8[2*N,5]"},
    {"FULLY_CONNECTED(i8[N,2,6], i8[5,6], _) {keep_num_dims=1}", "i8[N,2,5]"},
    {"BATCH_MATMUL(f32[N,3,4], f32[1,5,4]) {adj_y=1}", "f32[N,3,5]"},
    {"RESHAPE(i8[N,6]) {new_shape=[-1, 3]}", "i8[2*N,3]"},
    {"RESHAPE(i8[1], i32[0] [])", "i8[]"},
    {"SQUEEZE(i8[1,4,1])", "i8[4]"},
    {"EXPAND_DIMS(i8[N], i32[] -1)", "i8[N,1]"},
    {"STRIDED_SLICE(i8[N,4,6], i32[3] [0, 1, -1], i32[3] [0, 2, 0], i32[3] [1, 1, -2]) {begin_mask=1, end_mask=5, shrink_axis_mask=2}", "i8[N,3]"},
    {"STRIDED_SLICE(i8[N,4,6], i32[3] [0, 0, 2], i32[3] [0, 0, 5], i32[3] 1) {ellipsis_mask=1, new_axis_mask=2}", "i8[N,4,1,3]"},
    {"SLICE(i8[N,6], i32[2] [0, 2], i32[2] [-1, 3])", "i8[N,3]"},
    {"SPLIT(i32[] -1, i8[N,6]) {num_splits=2}", "i8[N,3]; i8[N,3]"},
    {"SPLIT_V(i8[N], i32[2] [2, -1], i32[] 0) {num_splits=2}", "i8[2]; i8[N - 2]", "N >= 2"},
    {"UNPACK(i8[N,2]) {num=2, axis=1}", "i8[N]; i8[N]"},
    {"PACK(i8[N], i8[N]) {axis=-1, values_count=2}", "i8[N,2]"},
    {"PAD(i8[N,3], i32[2,2] [1, 1, 0, 2])", "i8[N + 2,5]"},
    {"MIRROR_PAD(i8[N], i32[1,2] [2, 0]) {mode=\"REFLECT\"}", "i8[N + 2]", "N >= 3"},
    {"MEAN(i8[N,4,5], i32[3] [1, -1, 2]) {keep_dims=1}", "i8[N,1,1]"},
    {"ARG_MAX(i8[N,4], i32[] 1) {output_type=\"INT32\"}", "i32[N]"},
    {"TOPK_V2(f32[N,9], i32[] 2)", "f32[N,2]; i32[N,2]"},
    {"GATHER(i8[N,5,6], i32[N,2]) {axis=2, batch_dims=1}", "i8[N,5,2]"},
    {"GATHER_ND(i8[4,5,6], i32[N,2])", "i8[N,6]"},
    {"SCATTER_ND(i32[N,1], f32[N,3], i32[2] [8, 3])", "f32[8,3]"},
    {"ONE_HOT(i32[N], i32[] 4, f32[] 1, f32[] 0) {axis=0}", "f32[4,N]"},
    {"WHERE(bool[N,3])", "i64[_d0,2]"},
    {"SELECT(bool[N], f32[N,3], f32[N,3])", "f32[N,3]"},
    {"UNIQUE(f32[N]) {idx_out_type=\"INT64\"}", "f32[_d0]; i64[N]"},
    {"SEGMENT_SUM(f32[3,2], i32[3] [0, 0, 4])", "f32[5,2]"},
    {"UNSORTED_SEGMENT_MAX(f32[N,2], i32[N], i32[] 6)", "f32[6,2]"},
    {"EMBEDDING_LOOKUP(i32[N], i8[100,8])", "i8[N,8]"},
    {"SPACE_TO_BATCH_ND(i8[N,H,4,3], i32[2] 2, i32[2,2] [1, 0, 0, 0])", "i8[4*N,(H + 1) // 2,2,3]", "(H + 1) % 2 == 0"},
    {"BATCH_TO_SPACE_ND(i8[4,H,2,3], i32[2] 2, i32[2,2] [1, 0, 0, 0])", "i8[1,2*H - 1,4,3]"},
    {"SPACE_TO_DEPTH(i8[N,4,6,3]) {block_size=2}", "i8[N,2,3,12]"},
    {"RESIZE_BILINEAR(i8[N,H,W,3], i32[2] [5, 6])", "i8[N,5,6,3]"},
    {"BROADCAST_TO(i8[1,3], i32[3] [2, 4, 3])", "i8[2,4,3]"},
    {"FILL(i32[2] [2, 3], f32[])", "f32[2,3]"},
    {"RANGE(i32[] 9, i32[] 0, i32[] -2)", "i32[5]"},
    {"MATRIX_DIAG(f32[N,3])", "f32[N,3,3]"},
    {"RFFT2D(f32[N,3,9], i32[2] [4, 8])", "c64[N,4,5]"},
    {"COMPLEX_ABS(c64[N])", "f32[N]"},
    {"SVDF(f32[N,4], f32[6,4], f32[6,5], _, f32[N,30]) {rank=2}", "f32[N,3]"},
    {"UNIDIRECTIONAL_SEQUENCE_RNN(f32[T,2,4], f32[3,4], f32[3,3], f32[3], f32[2,3]) {time_major=1}", "f32[T,2,3]"},
    {"LSTM(f32[N,4], _, f32[3,4], f32[3,4], f32[3,4], _, f32[3,3], f32[3,3], f32[3,3])", "f32[N,3]"},
    {"NON_MAX_SUPPRESSION_V4(f32[N,4], f32[N], i32[] 5, f32[], f32[])", "i32[5]; i32[]"},
    {"tflite.custom.TFLite_Detection_PostProcess(f32[1,9,4], f32[1,9,3], f32[9,4]) {max_detections=5}", "f32[1,5,4]; f32[1,5]; f32[1,5]; f32[1]"},
    {"DILATE(f32[N], i32[1] 3, f32[])", "f32[3*N - 2]"},
    {"STABLEHLO_PAD(f32[N], f32[]) {edge_padding_low=[1], edge_padding_high=[2], interior_padding=[1]}", "f32[2*N + 2]"},
    {"STABLEHLO_SLICE(f32[9]) {start_indices=[1], limit_indices=[8], strides=[3]}", "f32[3]"},
    {"STABLEHLO_REDUCE_WINDOW(f32[8], f32[]) {window_dimensions=[3], window_strides=[2], padding=[1, 0]}", "f32[4]"},
    {"STABLEHLO_GATHER(f32[3,4,2], i32[N,3,2]) {offset_dims=[2, 3], collapsed_slice_dims=[0], index_vector_dim=2, slice_sizes=[1, 2, 2]}", "f32[N,3,2,2]"},
    {"STABLEHLO_DOT_GENERAL(f32[N,2,3], f32[N,3,5]) {lhs_batching_dimensions=[0], rhs_batching_dimensions=[0], lhs_contracting_dimensions=[2], rhs_contracting_dimensions=[1]}", "f32[N,2,5]"},

    {"CONV_2D(i8[1,8,8,3], i8[8,3,3,3], i32[7])", "error: input \"bias\" has 7 elements, but needs 8"},
    {"CONV_2D(i8[8,8,3], i8[8,3,3,3])", "error: input \"input\" has rank 3, but must have 4"},
    {"MAX_POOL_2D(i8[1,7,7,3]) {filter_height=2, filter_width=2, stride_h=0}", "error: the stride is 0"},
    {"SLICE(i8[4], i32[1] 2, i32[1] 3)", "error: the size of a sliced axis is 4, but must be at least 5"},
};
// clang-format on

}  // namespace

std::vector<Row> all_rows() {
  std::vector<Row> rows = core_rows();
  for (const Text& row : kOnnx) rows.push_back({row.node, row.expected, row.conditions});
  for (const Text& row : kTflite) rows.push_back({row.node, row.expected, row.conditions});
  return rows;
}

std::string graph_text(const Row& row) {
  const size_t open = row.node.find('('), close = row.node.rfind(')');
  std::vector<std::string> operands(1), inputs, outputs;
  int depth = 0;
  for (const char c : row.node.substr(open + 1, close - open - 1)) {
    depth += (c == '[') - (c == ']');
    if (c == ',' && depth == 0) operands.emplace_back();
    if (depth > 0 || (c != ',' && !(c == ' ' && operands.back().empty()))) operands.back() += c;
  }
  for (std::string& operand : operands) {
    if (operand == kMissing || operand.find("] ") != operand.npos) continue;
    const std::string name = fmt::format("%x{}", inputs.size());
    inputs.push_back(name + ": " + std::exchange(operand, name));
  }
  while (std::ssize(outputs) <= std::ranges::count(row.expected, ';'))
    outputs.push_back(fmt::format("%y{}", outputs.size()));
  return fmt::format("graph({}) {{\n  {} = {}({}){}\n  return {}\n}}\n", join(inputs, ", "),
                     join(outputs, ", "), row.node.substr(0, open), join(operands, ", "),
                     row.node.substr(close + 1), join(outputs, ", "));
}

}  // namespace carina::shape::rows
