#include <cmath>

#include "passes/onnx/call.h"

namespace carina::passes::onnx {
namespace {

// [batch, sequence, heads x size] to [batch, heads, sequence, size].
Value with_heads(const Call& c, Value x, const char* count) {
  if (x.rank() == 4) return x;
  return transpose(reshape(x, {x.dim(0), x.dim(1), c.integer(count), -1}), {0, 2, 1, 3});
}

// The reverse, if operand 0 had that form.
Value like_input(const Call& c, Value x) { return c.input(0).rank() == 4 ? x : transpose(x, {0, 2, 1, 3}); }

Value masked(const Call& c, Value scores) {
  const int64_t keys = scores.dim(3);
  if (Value mask = c.optional(3)) {
    const bool is_bool = mask.dtype() == DType::kBool;
    Ints after(mask.rank(), 0);
    after.back() = keys - mask.dim(-1);
    mask = pad(mask, Ints(mask.rank(), 0), after, is_bool ? 0 : -kInfinity);
    scores = is_bool ? where(mask, scores, -kInfinity) : scores + cast(mask, scores.dtype());
  }
  const Value key = iota(c.builder, DType::kInt64, keys);
  if (c.flag("is_causal")) {
    const Value query = along(iota(c.builder, DType::kInt64, scores.dim(2)), 0, 2);
    scores = where(greater(key, query + (c.optional(4) ? c[4].dim(2) : 0)), -kInfinity, scores);
  }
  return c.optional(6) ? where(greater(along(c[6], 0, 4), key), scores, -kInfinity) : scores;
}

Values attention(const Call& c) {
  const auto with_past = [&](size_t index) {
    const Value now = with_heads(c, c[index], "kv_num_heads");
    return c.optional(index + 3) ? concat({c[index + 3], now}, 2) : now;
  };
  const Value query = with_heads(c, c[0], "q_num_heads"), key = with_past(1), value = with_past(2);
  // The query heads that share a key are further rows of one matrix.
  const auto times = [&](Value a, Value b) {
    const Value rows = reshape(a, {a.dim(0), b.dim(1), -1, a.dim(3)});
    return reshape(matmul(rows, cast(b, a.dtype())), {a.dim(0), a.dim(1), a.dim(2), -1});
  };
  Values stages = {times(query, transpose(key, {0, 1, 3, 2})) * c.real("scale", 1 / std::sqrt(query.dim(3)))};
  stages.push_back(masked(c, stages[0]));
  const double cap = c.real("softcap", 0);
  stages.push_back(cap > 0 ? math("tanh", stages[1] / cap) * cap : stages[1]);
  stages.push_back(softmax_along(c, stages[2], 3));
  const uint64_t shown = c.integer("qk_matmul_output_mode", 0);
  if (shown >= stages.size()) refuse("qk_matmul_output_mode must be 0, 1, 2 or 3");
  return {like_input(c, times(stages[3], value)), key, value, stages[shown]};
}

Value rotary_embedding(const Call& c) {
  const Value x = with_heads(c, c[0], "num_heads");
  const int64_t size = x.dim(3),
                half = (c.flag("rotary_embedding_dim") ? c.integer("rotary_embedding_dim") : size) / 2;
  const auto angle = [&](Value cache) {
    const Value rows = c.optional(3) ? gather(cache, c[3], 0) : cache;
    return reshape(rows, {rows.dim(0), 1, rows.dim(1), half});
  };
  const Value cosine = angle(c[1]), sine = angle(c[2]);
  const bool interleaved = c.flag("interleaved");
  const int64_t step = interleaved ? 2 : 1;
  const Value a = slice_axis(x, 3, 0, half, step), b = slice_axis(x, 3, interleaved ? 1 : half, half, step);
  const Value pairs = stack({cosine * a - sine * b, sine * a + cosine * b}, interleaved ? 4 : 3);
  const Value y = reshape(pairs, {x.dim(0), x.dim(1), x.dim(2), -1});
  return like_input(c, 2 * half == size ? y : concat({y, slice_axis(x, 3, 2 * half, size - 2 * half)}, 3));
}

}  // namespace

Rows attention_rows() { return {{"Attention", attention}, {"RotaryEmbedding", rotary_embedding}}; }

}  // namespace carina::passes::onnx
