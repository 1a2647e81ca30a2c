#include "shape/rules/rules.h"

namespace carina::shape {
namespace {

void along_axis(Op& op) {
  // Before opset 13 the default is 1, and ONNX Runtime lets that be the end of a vector.
  if (op.attributes().has("axis")) normalize_axis(op.attributes().integer("axis"), op.rank(0));
  op.shape_at_least(0, 1);
  same_shape(op);
}

// The other inputs, and any other outputs, have one value for each channel.
void per_channel(Op& op) {
  const Dim channels = op.shape_at_least(0, 1).size() > 1 ? op.shape(0)[1] : 1;
  if (op.attributes().integer("spatial", 1) != 0) {
    for (const int input : op.variadic(1)) require_elements(op, input, channels);
  }
  same_shape(op);
  for (int output = 1; output < op.output_count(); ++output) op.set(output, {channels});
}

void group_normalization(Op& op) {
  const Dim channels = op.shape_at_least(0, 2)[1];
  const int64_t groups = positive_attribute(op, "num_groups");
  op.divide(channels, groups, "the number of channels");
  for (const int input : op.variadic(1)) require_elements(op, input, op.version() < 21 ? groups : channels);
  same_shape(op);
}

Shape statistics_shape(Op& op) {
  const int axis = normalize_axis(op.attributes().integer("axis", -1), op.rank(0));
  return join(part(op.shape(0), 0, axis), Shape(op.rank(0) - axis, 1));
}

void layer_normalization(Op& op) {
  for (const int output : {1, 2}) set_dtype_from(op, output, "stash_type", DType::kFloat32);
  for (const int output : {1, 2}) op.set(output, statistics_shape(op));
  for (const int input : op.variadic(1)) require_broadcasts_to(op, input, op.shape(0));
  same_shape(op);
}

void skip_layer_normalization(Op& op) {
  layer_normalization(op);
  op.set_like(3, 0);
}

void embed_layer_normalization(Op& op) {
  const Shape ids = op.shape("input_ids", 2);
  for (const int output : {0, 2}) op.set(output, join(ids, {op.shape("word_embedding", 2)[1]}));
  op.set(1, {ids[0]});
}

void mean_variance(Op& op) {
  normalize_axes(op.attributes().ints("axes", Ints{0, 2, 3}), op.rank(0));
  same_shape(op);
}

void across_channels(Op& op) {
  op.shape_at_least(0, 2);
  positive_attribute(op, "size", 1);
  same_shape(op);
}

constexpr Rule kRules[] = {
    onnx("Softmax LogSoftmax Hardmax", 1, "input:F -> output:F", "axis:i", along_axis),
    onnx("LpNormalization", 1, "input:F -> output:F", "axis:i p:i", along_axis),
    onnx("BatchNormalization", 7, "X:F scale B mean:G var:G -> Y:F mean?:G var?:G saved_mean?:G saved_var?:G",
         "epsilon:f momentum:f spatial:i training_mode:i", per_channel),
    onnx("InstanceNormalization", 6, "input:F scale:F B:F -> output:F", "epsilon:f", per_channel),
    onnx("GroupNormalization", 18, "X:F scale:F bias:F -> Y:F", "epsilon:f num_groups!:i stash_type:i",
         group_normalization),
    // ONNX Runtime had these in this domain before the standard did.
    onnx("LayerNormalization", 1, "X:F Scale:F B?:F -> Y:F Mean? InvStdDev?", "axis:i epsilon:f stash_type:i",
         layer_normalization),
    onnx("RMSNormalization SimplifiedLayerNormalization", 1, "X:F scale:G -> Y:G inv_std_var?",
         "axis:i epsilon:f stash_type:i", layer_normalization),
    onnx("MeanVarianceNormalization", 9, "X:F -> Y:F", "axes:I", mean_variance),
    onnx("LRN", 1, "X:F -> Y:F", "alpha:f beta:f bias:f size!:i", across_channels),

    contrib("SkipLayerNormalization SkipSimplifiedLayerNormalization",
            "input:F skip:F gamma:F rest?*:F -> output:F mean? inv_std_var? sum?:F",
            skip_layer_normalization),
    contrib(
        "EmbedLayerNormalization",
        "input_ids:i32 segment_ids?:i32 word_embedding:F rest?* -> output:F mask_index?:i32 embedding_sum?:F",
        embed_layer_normalization),
    contrib("GroupNorm", "X:F gamma beta -> Y:F", same_shape),

    tflite("SOFTMAX", "input:N -> output", along_axis),
    tflite("LOG_SOFTMAX L2_NORMALIZATION", "input:N -> output:N", along_axis),
    tflite("LOCAL_RESPONSE_NORMALIZATION", "input:N -> output:N", across_channels),
};

}  // namespace

Rules normalization_rules() { return kRules; }

}  // namespace carina::shape
