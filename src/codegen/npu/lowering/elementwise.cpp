#include <algorithm>

#include "codegen/npu/lowering/site.h"

namespace carina::npu {
namespace {

using ir::DType;
using ir::Primitive;

// The NPU's result for a divisor of 0 is not public, so it divides by 1 there.
Term quotient(LayerBuilder& builder, const Term& a, const Term& b, std::optional<Term>& nonzero) {
  const auto has_zero = [](const ir::Ints& values, int32_t zero) {
    return std::ranges::count(values, zero) > 0;
  };
  const ir::InputStage& stage = b.input.stage;
  if (b.constant != nullptr && stage.scale == ir::Scale{} &&
      !has_zero(b.constant->ints(), stage.zero_point)) {
    return compute(builder, Kind::kDiv, {widened(builder, a), widened(builder, b)}, DType::kInt32);
  }
  const Term divisor = widened(builder, b);
  const Sink is_zero = temporary(builder, b.data.dims, DType::kInt32);
  compare(builder, Kind::kEqual, divisor, wide_scalar(0), is_zero);
  nonzero = compute(builder, Kind::kSub, {wide_scalar(1), is_zero.term()}, DType::kInt32);
  const Term safe = compute(builder, Kind::kAdd, {divisor, is_zero.term()}, DType::kInt32);
  return compute(builder, Kind::kDiv, {widened(builder, a), safe}, DType::kInt32);
}

void cast_to_bool(LayerBuilder& builder, Term value, Sink sink) {
  value.input.dtype = signed_type(value.data.element_bytes);
  sink.table = tabulate(DType::kInt8, [](int32_t saturated) { return saturated != 0; });
  rescale(builder, value, sink);
}

void cast_to_64_bits(LayerBuilder& builder, const Term& value, const Strided& output) {
  const Term low = widened(builder, value);
  builder.copy(low.data, output.part(0, 4));
  rescale(builder, low, {output.part(1, 4), DType::kInt32, {.min = -1, .max = 0}});
}

}  // namespace

void lower_arithmetic(const Site& site) {
  static constexpr std::pair<Primitive, Kind> kKinds[] = {{Primitive::kAdd, Kind::kAdd},
                                                          {Primitive::kSub, Kind::kSub},
                                                          {Primitive::kMul, Kind::kMul},
                                                          {Primitive::kMinimum, Kind::kMin},
                                                          {Primitive::kMaximum, Kind::kMax},
                                                          {Primitive::kAbs, Kind::kAbs},
                                                          {Primitive::kRescale, Kind::kSumPool},
                                                          {Primitive::kClz, Kind::kClz},
                                                          {Primitive::kShiftLeft, Kind::kShiftLeft},
                                                          {Primitive::kShiftRight, Kind::kShiftRight}};
  Kind kind = std::ranges::find(kKinds, site.primitive(), &std::pair<Primitive, Kind>::first)->second;
  std::vector<Term> terms = site.terms();
  Sink sink = site.sink();
  if (kind == Kind::kShiftRight || kind == Kind::kShiftLeft) {
    for (Term& term : terms) term = widened(site.builder, term);
    // A fixed shift to the right is an output stage, which has more ways to round.
    const std::optional<int32_t> bits = terms[1].input.scalar;
    if (kind == Kind::kShiftRight && bits && *bits >= 0 && *bits < 64 && sink.stage.scale() == ir::Scale{}) {
      sink.stage.scales = {{1, *bits}};
      kind = Kind::kSumPool;
      terms.pop_back();
    } else if (kind == Kind::kShiftRight && sink.stage.rounding == ir::Rounding::kFloor &&
               !site.builder.is_u85() && sink.stage.scale() == ir::Scale{}) {
      // Less a half, rounding to nearest rounds down.
      const Term step = compute(site.builder, Kind::kShiftLeft, {wide_scalar(-1), terms[1]}, DType::kInt32);
      const Term half =
          compute(site.builder, Kind::kSumPool, {step}, DType::kInt32, {{{1, 1}}, ir::Rounding::kTruncate});
      terms[0] = compute(site.builder, Kind::kAdd, {terms[0], half}, DType::kInt32);
      sink.stage.rounding = ir::Rounding::kHalfUp;
    }
  }
  apply(site.builder, kind, terms, sink);
}

void lower_division(const Site& site) {
  LayerBuilder& builder = site.builder;
  if (!builder.is_u85()) throw Unsupported{"only the Ethos-U85 divides"};
  const Term a = widened(builder, site.term(0)), b = site.term(1);
  std::optional<Term> nonzero;
  Term result = quotient(builder, a, b, nonzero);
  if (site.primitive() == Primitive::kMod) {
    result = compute(builder, Kind::kSub, {a, compute(builder, Kind::kMul, {result, b}, DType::kInt32)},
                     DType::kInt32);
  }
  apply(builder, Kind::kMul, {result, nonzero.value_or(wide_scalar(1))}, site.sink());
}

void lower_comparison(const Site& site) {
  const Primitive primitive = site.primitive();
  const Kind kind = primitive == Primitive::kEqual     ? Kind::kEqual
                    : primitive == Primitive::kGreater ? Kind::kGreater
                                                       : Kind::kGreaterEqual;
  compare(site.builder, kind, site.term(0), site.term(1), site.sink());
}

void lower_bitwise(const Site& site) {
  const Primitive primitive = site.primitive();
  Sink sink = site.sink();
  if (sink.dtype != DType::kBool) {
    const Kind kind = primitive == Primitive::kBitAnd  ? Kind::kAnd
                      : primitive == Primitive::kBitOr ? Kind::kOr
                                                       : Kind::kXor;
    return apply(site.builder, kind, site.terms(), sink);
  }
  if (primitive != Primitive::kBitXor) {
    return apply(site.builder, primitive == Primitive::kBitAnd ? Kind::kMin : Kind::kMax, site.terms(), sink);
  }
  sink.table = tabulate(DType::kInt8, [](int32_t difference) { return difference != 0; });
  apply(site.builder, Kind::kSub, site.terms(), sink);
}

// condition * a + (1 - condition) * b, of which one product is 0.
void lower_select(const Site& site) {
  LayerBuilder& builder = site.builder;
  const DType dtype = site.result().dtype() == DType::kBool ? DType::kInt8 : site.result().dtype();
  Term condition = site.term(0);
  condition.input.scalar.reset();
  const Term opposite = compute(builder, Kind::kSub, {Term::scalar(DType::kBool, 1), condition}, dtype);
  if (dtype != DType::kInt8) condition = compute(builder, Kind::kSumPool, {condition}, dtype);
  apply(builder, Kind::kAdd,
        {compute(builder, Kind::kMul, {condition, site.term(1)}, dtype),
         compute(builder, Kind::kMul, {opposite, site.term(2)}, dtype)},
        site.sink());
}

void lower_cast(const Site& site) {
  LayerBuilder& builder = site.builder;
  const Term value = Term::of(site.input(0), site.tensor(0).dtype());
  const int from = value.data.element_bytes, to = site.output.element_bytes;
  if (site.result().dtype() == DType::kBool) {
    if (from == 8) throw Unsupported{"the NPU does not compute with 64-bit values"};
    return cast_to_bool(builder, value, site.sink());
  }
  if (to <= from) return builder.copy(value.data.part(0, to), site.output);
  if (to == 8) return cast_to_64_bits(builder, value, site.output);
  rescale(builder, value, {site.output, signed_type(to)});
}

void lower_table(const Site& site) {
  const Term index = Term::of(site.input(0), site.tensor(0).dtype());
  Sink sink{site.output, site.result().dtype(), {}, table_of(site.graph, site.node)};
  if (site.builder.is_u85() || index.data.element_bytes != 1 || site.output.element_bytes != 2) {
    return apply_directly(site.builder, Kind::kSumPool, {index}, sink);
  }
  // The U55 and U65 have no table from 8 to 16 bits.
  const Sink wide{site.builder.allocate(site.output.dims, 4), DType::kInt32, {}, sink.table};
  apply_directly(site.builder, Kind::kSumPool, {index}, wide);
  rescale(site.builder, wide.term(), {site.output, sink.dtype});
}

}  // namespace carina::npu
