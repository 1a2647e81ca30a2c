#include <map>

#include "shape/rules/rules.h"

namespace carina::shape {
namespace {

// NumPy's matmul: leading axes broadcast, and a vector is a matrix whose extra axis goes again.
Shape multiply(Op& op, Shape a, Shape b, bool transpose_a = false, bool transpose_b = false) {
  if (a.empty() || b.empty()) refuse("a scalar is not a matrix");
  if (transpose_a && a.size() > 1) std::swap(a.back(), a[a.size() - 2]);
  if (transpose_b && b.size() > 1) std::swap(b.back(), b[b.size() - 2]);
  op.same(a.back(), b[b.size() > 1 ? b.size() - 2 : 0], "inner dimensions");
  Shape result = op.broadcast(part(a, 0, -2), part(b, 0, -2));
  if (a.size() > 1) result.push_back(a[a.size() - 2]);
  if (b.size() > 1) result.push_back(b.back());
  return result;
}

bool flag(const Op& op, const char* name) { return op.attributes().integer(name, 0) != 0; }

void matmul(Op& op) {
  const auto operand = [&](const char* name, const char* batch_flag) {
    Shape shape = op.shape(name);
    // ONNX Runtime's transBatch moves the first axis to before the last.
    if (flag(op, batch_flag) && shape.size() > 2)
      std::rotate(shape.begin(), shape.begin() + 1, shape.end() - 1);
    return shape;
  };
  op.set(0, multiply(op, operand("A", "transBatchA"), operand("B", "transBatchB"), flag(op, "transA"),
                     flag(op, "transB")));
}

void gemm(Op& op) {
  const Shape result =
      multiply(op, op.shape("A", 2), op.shape("B", 2), flag(op, "transA"), flag(op, "transB"));
  require_broadcasts_to(op, "C", result);
  op.set(0, result);
}

void quantized_gemm(Op& op) {
  op.set_dtype(0, op.has("y_zero_point") ? op.dtype("y_zero_point") : DType::kFloat32);
  gemm(op);
}

void packed_matmul(Op& op) {
  op.set(0, multiply(op, op.shape(0), {op.attributes().integer("K"), op.attributes().integer("N")}));
}

void batch_matmul(Op& op) {
  op.set(0, multiply(op, op.shape_at_least(0, 2), op.shape_at_least(1, 2), flag(op, "adj_x"),
                     flag(op, "adj_y")));
}

void fully_connected(Op& op) {
  const Shape weights = op.shape("weights", 2);
  require_elements(op, "bias", weights[0]);
  if (flag(op, "keep_num_dims")) return op.set(0, multiply(op, op.shape(0), weights, false, true));
  const Dim count = product(op.type(0).shape.value_or(unknown_shape(1)));
  op.set(0, {op.divide(count, weights[1], "the number of input elements"), weights[0]});
}

// The sizes that the subscripts of an einsum stand for.
class Subscripts {
 public:
  void bind(Op& op, std::string_view term, const Shape& shape) {
    const auto [before, after, has_dots] = split(term);
    const size_t named = before.size() + after.size();
    if (has_dots ? named > shape.size() : named != shape.size())
      refuse("\"{}\" does not fit rank {}", term, shape.size());
    for (size_t i = 0; i < before.size(); ++i) bind(op, before[i], shape[i]);
    for (size_t i = 0; i < after.size(); ++i) bind(op, after[i], shape[shape.size() - after.size() + i]);
    dots_ = op.broadcast(dots_, Shape(shape.begin() + before.size(), shape.end() - after.size()));
  }

  // Without an explicit result: the dots, then the letters that occur once, in order.
  std::string implicit_result() const {
    std::string term = "...";
    for (const auto& [letter, count] : counts_) term.append(count == 1, letter);
    return term;
  }

  Shape shape_of(std::string_view term) const {
    const auto [before, after, has_dots] = split(term);
    return join(join(sizes_of(before), has_dots ? dots_ : Shape()), sizes_of(after));
  }

 private:
  static std::tuple<std::string_view, std::string_view, bool> split(std::string_view term) {
    const size_t dots = term.find("...");
    return {term.substr(0, dots), dots == term.npos ? "" : term.substr(dots + 3), dots != term.npos};
  }

  void bind(Op& op, char letter, const Dim& size) {
    if (!std::isalpha(static_cast<unsigned char>(letter)))
      refuse("its equation has a subscript that is not a letter");
    const auto found = sizes_.try_emplace(letter, size).first;
    found->second = op.broadcast(Shape{found->second}, Shape{size})[0];
    ++counts_[letter];
  }

  Shape sizes_of(std::string_view letters) const {
    Shape shape;
    for (const char letter : letters) {
      if (!sizes_.contains(letter)) refuse("its equation's result has a subscript that no input has");
      shape.push_back(sizes_.at(letter));
    }
    return shape;
  }

  std::map<char, Dim> sizes_;
  std::map<char, int> counts_;
  Shape dots_;
};

void einsum(Op& op) {
  std::string equation = op.attributes().text("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::string_view terms = std::string_view(equation).substr(0, arrow);
  require_length(std::ranges::count(terms, ',') + 1, op.input_count(), "the equation");
  Subscripts subscripts;
  for (const int input : op.variadic(0)) {
    const std::string_view term = terms.substr(0, terms.find(','));
    subscripts.bind(op, term, op.shape(input));
    terms.remove_prefix(std::min(terms.size(), term.size() + 1));
  }
  op.set(0, subscripts.shape_of(arrow == equation.npos ? subscripts.implicit_result()
                                                       : equation.substr(arrow + 2)));
}

// An operand of attention as [batch, heads, length, head size], whether or not its heads are split off.
Shape by_heads(Op& op, Op::Input input, const char* head_count) {
  if (op.rank(input) == 4) return op.shape(input);
  const Shape shape = op.shape(input, 3);
  const int64_t heads = positive_attribute(op, head_count);
  return {shape[0], heads, shape[1], op.divide(shape[2], heads, "the hidden size")};
}

// Sets the result, and the keys and values with those of the past before them. Returns the scores' shape.
Shape attend(Op& op, const Shape& query, Shape key, Shape value) {
  op.same(query[0], op.same(key[0], value[0], "the batch sizes"), "the batch sizes");
  op.same(query[3], key[3], "the head sizes of query and key");
  op.divide(query[1], op.same(key[1], value[1], "the numbers of key and value heads"),
            "the number of query heads");
  op.same(key[2], value[2], "the lengths of key and value");
  op.set(0, op.rank(0) == 4 ? join(part(query, 0, 3), {value[3]})
                            : Shape{query[0], query[2], query[1] * value[3]});
  key[2] = value[2] = key[2] + (op.has("past_key") ? op.shape("past_key", 4)[2] : 0);
  op.set(1, key);
  op.set(2, value);
  return join(part(query, 0, 3), {key[2]});
}

void attention(Op& op) {
  op.set(3, attend(op, by_heads(op, 0, "q_num_heads"), by_heads(op, 1, "kv_num_heads"),
                   by_heads(op, 2, "kv_num_heads")));
}

void multi_head_attention(Op& op) {
  if (!op.has("value")) op.block("its keys and values are packed");
  op.set(3, attend(op, by_heads(op, 0, "num_heads"), by_heads(op, 1, "num_heads"),
                   by_heads(op, 2, "num_heads")));
}

// The cache either grows or is allocated for the longest sequence; "total_sequence_length" tells which.
void group_query_attention(Op& op) {
  const Shape query = op.shape(0, 3);
  const Dim heads = positive_attribute(op, "num_heads"),
            cached_heads = positive_attribute(op, "kv_num_heads");
  const Dim head_size =
      op.divide(query[2], op.has("key") ? heads : heads + 2 * cached_heads, "the hidden size");
  op.set(0, {query[0], query[1], heads * head_size});
  Dim length =
      op.max(op.scalar("total_sequence_length"), op.has("past_key") ? op.shape("past_key", 4)[2] : 0);
  if (is_unknown(length) && op.depends_on_data()) length = op.data_dependent();
  for (const int output : {1, 2}) op.set(output, {query[0], cached_heads, length, head_size});
}

// Projects its input to query, key and value first.
void fused_attention(Op& op) {
  const Shape input = op.shape(0, 3), weights = op.shape(1, 2);
  op.same(input[2], weights[0], "inner dimensions");
  const Ints hidden_sizes = op.attributes().ints("qkv_hidden_sizes", Ints());
  const Dim hidden =
      hidden_sizes.empty() ? op.divide(weights[1], 3, "the weights' width") : hidden_sizes.back();
  op.set(0, {input[0], input[1], hidden});
  const int64_t heads = positive_attribute(op, "num_heads");
  const Dim past = op.has("past") ? op.shape("past", 5)[3] : 0;
  op.set(1, {2, input[0], heads, flag(op, "past_present_share_buffer") ? past : past + input[1],
             floor_div(hidden, heads)});
}

constexpr Rule kRules[] = {
    onnx("MatMul", 1, "A:N B:N -> Y:N", "", matmul),
    onnx("MatMulInteger", 10, "A:T B:U a_zero_point?:T b_zero_point?:U -> Y:i32", "", matmul),
    onnx("QLinearMatMul", 10,
         "A:T a_scale:F a_zero_point:T B:U b_scale:F b_zero_point:U y_scale:F y_zero_point:V -> y:V", "",
         matmul),
    onnx("Gemm", 7, "A:N B:N C?:N -> Y:N", "alpha:f beta:f transA:i transB:i", gemm),
    onnx("Einsum", 12, "Inputs*:N -> Output:N", "equation!:s", einsum),
    onnx("Attention", 23,
         "Q:F K:F V:G attn_mask? past_key?:F past_value?:G nonpad_kv_seqlen?:i64 -> Y:F present_key?:F "
         "present_value?:G qk_matmul_output?:F",
         "is_causal:i kv_num_heads:i q_num_heads:i qk_matmul_output_mode:i scale:f softcap:f "
         "softmax_precision:i",
         attention),
    onnx("RotaryEmbedding", 23, "X:F cos_cache:F sin_cache:F position_ids?:i64 -> Y:F",
         "interleaved:i num_heads:i rotary_embedding_dim:i", same_shape),

    contrib("FusedMatMul TransposeMatMul", "A:F B:F -> Y:F", matmul),
    contrib("DynamicQuantizeMatMul", "A:F B:T b_scale:F b_zero_point?:T bias?:F -> Y:F", matmul),
    contrib("MatMulIntegerToFloat",
            "A:T B:U a_scale:F b_scale:F a_zero_point?:T b_zero_point?:U bias?:F -> Y:F", matmul),
    contrib("MatMulNBits MatMulBnb4", "A:F B rest?* -> Y:F", packed_matmul),
    contrib("FusedGemm", "A:F B:F C?:F -> Y:F", gemm),
    contrib("QGemm",
            "A:T a_scale:f32 a_zero_point:T B:U b_scale:f32 b_zero_point:U C?:i32 y_scale?:f32 y_zero_point? "
            "-> Y",
            quantized_gemm),
    contrib("Attention", "input:F weights:F bias?:F mask_index? past?:F rest?* -> output:F present?:F",
            fused_attention),
    contrib("QAttention",
            "input weights bias:F input_scale weight_scale mask_index? input_zero_point? weight_zero_point? "
            "past?:F -> output:F present?:F",
            fused_attention),
    contrib("MultiHeadAttention",
            "query:F key?:F value?:F bias?:F key_padding_mask? attention_bias?:F past_key?:F past_value?:F "
            "rest?* -> output:F present_key?:F present_value?:F qk?:F",
            multi_head_attention),
    contrib("GroupQueryAttention",
            "query:F key?:F value?:F past_key?:F past_value?:F seqlens_k total_sequence_length rest?* -> "
            "output:F present_key?:F present_value?:F",
            group_query_attention),
    contrib("RotaryEmbedding", "input:F position_ids:i64 cos_cache:F sin_cache:F -> output:F", same_shape),

    tflite("FULLY_CONNECTED", "input:N weights bias? -> output workspace?", fully_connected),
    tflite("BATCH_MATMUL", "a:N b -> output", batch_matmul),
};

}  // namespace

Rules matrix_rules() { return kRules; }

}  // namespace carina::shape
