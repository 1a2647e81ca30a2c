#include "shape/rules/rules.h"
#include "shape/rules/window.h"

// Operators for one field each: signals, detection, text, images and tables.
namespace carina::shape {
namespace {

// A real signal's spectrum is symmetric, so half of it is enough.
Dim one_side(const Dim& length) { return floor_div(length, 2) + 1; }

void dft(Op& op) {
  Shape shape = op.shape_at_least(0, 2);
  if (op.has("axis") && !op.try_ints("axis")) return op.set(0, join(unknown_shape(shape.size() - 1), {2}));
  const int64_t axis =
      op.has("axis") ? op.integer("axis") : op.attributes().integer("axis", op.version() < 20 ? 1 : -2);
  Dim& size = shape[normalize_axis(axis, op.rank(0))];
  if (&size == &shape.back()) refuse("its last axis holds the parts of a number, and cannot be transformed");
  const bool one_sided = op.attributes().integer("onesided", 0) != 0;
  const bool gives_real = one_sided && op.attributes().integer("inverse", 0) != 0;
  size = op.has("dft_length") ? op.scalar("dft_length") : gives_real ? 2 * (size - 1) : size;
  if (one_sided && !gives_real) size = one_side(size);
  shape.back() = gives_real ? 1 : 2;
  op.set(0, std::move(shape));
}

void stft(Op& op) {
  // ONNX Runtime takes a real signal without its last axis too.
  const Shape signal = op.has_rank(0) && op.rank(0) == 2 ? op.shape(0) : op.shape(0, 3);
  if (!op.has("window") && !op.has("frame_length")) refuse("it needs a window or a frame length");
  Dim length = op.has("window") ? op.shape("window", 1)[0] : ir::unknown_dim();
  if (op.has("frame_length"))
    length = op.same(length, op.scalar("frame_length"), "the window's and the frame's length");
  const Dim frames = count_windows(op, signal[1], {.size = length, .stride = op.scalar("frame_step")});
  op.set(0, {signal[0], frames, op.attributes().integer("onesided", 1) != 0 ? one_side(length) : length, 2});
}

void rfft2d(Op& op) {
  const Shape length = list_of(op, "fft_length", 2);
  op.set(0, join(part(op.shape_at_least(0, 2), 0, -2), {length[0], one_side(length[1])}));
}

void non_max_suppression(Op& op) {
  const Shape boxes = op.shape("boxes", 3), scores = op.shape("scores", 3);
  op.same(boxes, {scores[0], scores[2], 4}, "the shape of the boxes and the one that the scores need");
  op.set(0, {op.data_dependent(), 3});
}

// TFLite pads its selection to the largest size, and gives the count last.
void padded_suppression(Op& op) {
  op.same(op.shape("boxes", 2), {op.shape("scores", 1)[0], 4},
          "the shape of the boxes and the one that the scores need");
  Dim most = op.scalar("max_output_size");
  if (is_unknown(most) && op.depends_on_data()) most = op.data_dependent();
  for (int output = 0; output < op.output_count(); ++output)
    op.set(output, output + 1 < op.output_count() ? Shape{most} : Shape());
}

void detection_postprocess(Op& op) {
  if (!op.attributes().has("max_detections")) return op.decline();
  const Dim count = Dim(op.attributes().integer("max_detections")) *
                    op.attributes().integer("max_classes_per_detection", 1);
  op.set(0, {1, count, 4});
  op.set(1, {1, count});
  op.set(2, {1, count});
  op.set(3, {1});
}

void normalize_strings(Op& op) {
  Shape shape = op.shape_at_least(0, 1);
  if (op.attributes().has("stopwords")) shape.back() = op.data_dependent();
  op.set(0, std::move(shape));
}

void split_strings(Op& op) {
  op.set(0, join(op.shape(0), {op.data_dependent()}));
  op.set_like(1, 0);
}

void tf_idf(Op& op) {
  const Ints columns = op.attributes().ints("ngram_indexes");
  if (columns.empty()) refuse("ngram_indexes is empty");
  op.set(0, join(part(op.shape_at_least(0, 1), 0, -1), {Dim(std::ranges::max(columns)) + 1}));
}

void decode_image(Op& op) {
  op.set(0, {op.data_dependent(), op.data_dependent(),
             op.attributes().text("pixel_format", "RGB") == "Grayscale" ? 1 : 3});
}

void skip_gram(Op& op) { op.set(0, {op.data_dependent()}); }

void lsh_projection(Op& op) {
  const Shape hash = op.shape(0, 2);
  op.set(0, {op.attributes().text("type", "") == "DENSE" ? product(hash) : hash[0]});
}

void concat_embeddings(Op& op) {
  const Ints columns = op.attributes().ints("num_columns_per_channel"),
             widths = op.attributes().ints("embedding_dim_per_channel");
  require_length(widths.size(), columns.size(), "embedding_dim_per_channel");
  Dim total = 0;
  for (size_t i = 0; i < columns.size(); ++i) total = total + Dim(columns[i]) * widths[i];
  op.set(0, {1, total});
}

void one_element(Op& op) { op.set(0, {1}); }
void like_keys(Op& op) { op.set_like(0, "keys"); }
void no_results(Op&) {}
void as_declared(Op& op) { op.decline(); }

constexpr Rule kRules[] = {
    onnx("DFT", 17, "input:F dft_length?:index -> output:F", "axis:i inverse:i onesided:i", dft),
    onnx("DFT", 20, "input:F dft_length?:index axis?:i64 -> output:F", "inverse:i onesided:i", dft),
    onnx("STFT", 17, "signal:F frame_step:index window?:F frame_length?:index -> output:F", "onesided:i",
         stft),
    onnx("NonMaxSuppression", 10,
         "boxes:f32 scores:f32 max_output_boxes_per_class?:i64 iou_threshold?:f32 score_threshold?:f32 -> "
         "selected_indices:i64",
         "center_point_box:i", non_max_suppression),
    onnx("StringConcat", 20, "X:str Y:str -> Z:str", "", broadcast_inputs),
    onnx("RegexFullMatch", 20, "X:str -> Y:bool", "pattern:s", same_shape),
    onnx("StringNormalizer", 10, "X:str -> Y:str",
         "case_change_action:s is_case_sensitive:i locale:s stopwords:S", normalize_strings),
    onnx("StringSplit", 20, "X:str -> Y:str Z:i64", "delimiter:s maxsplit:i", split_strings),
    onnx("TfIdfVectorizer", 9, "X -> Y:f32",
         "max_gram_length!:i max_skip_count!:i min_gram_length!:i mode!:s ngram_counts!:I ngram_indexes!:I "
         "pool_int64s:I pool_strings:S weights:F",
         tf_idf),
    onnx("ImageDecoder", 20, "encoded_stream:u8 -> image:u8", "pixel_format:s", decode_image),

    tflite("RFFT2D", "input:f32 fft_length:i32 -> output:c64", rfft2d),
    tflite("NON_MAX_SUPPRESSION_V4",
           "boxes:f32 scores:f32 max_output_size:i32 thresholds*:f32 -> indices:i32 count:i32",
           padded_suppression),
    tflite("NON_MAX_SUPPRESSION_V5",
           "boxes:f32 scores:f32 max_output_size:i32 thresholds*:f32 -> indices:i32 scores:f32 count:i32",
           padded_suppression),
    tflite("SKIP_GRAM", "input:str -> output:str", skip_gram),
    tflite("LSH_PROJECTION", "hash:f32 input weights?:f32 -> output:i32", lsh_projection),
    tflite("CONCAT_EMBEDDINGS", "inputs* -> output:f32", concat_embeddings),
    tflite("HASHTABLE", "-> table:resource", one_element),
    tflite("HASHTABLE_SIZE", "table -> size:i64", one_element),
    tflite("HASHTABLE_FIND", "table keys default_value:T -> values:T", like_keys),
    tflite("HASHTABLE_IMPORT", "table keys values ->", no_results),
    // Only the file knows what these give.
    tflite("DELEGATE STABLEHLO_CASE STABLEHLO_CUSTOM_CALL STABLEHLO_IOTA STABLEHLO_RNG_BIT_GENERATOR",
           "inputs?* -> outputs?*", as_declared),
    {ir::kTfliteCustomDomain, "TFLite_Detection_PostProcess", 1,
     "boxes scores anchors -> boxes:f32 classes:f32 scores:f32 count:f32", "*", detection_postprocess},
};

}  // namespace

Rules special_rules() { return kRules; }

}  // namespace carina::shape
