#include "codegen/npu/lowering/site.h"

namespace carina::npu {
namespace {

// a [M,K] and b [N,K]. Without a matrix unit, all products are formed and then summed along K.
void multiply_elementwise(LayerBuilder& builder, const Term& a, const Term& b, const Sink& sink) {
  if (a.data.element_bytes != 1)
    throw Unsupported{"the NPU's sums of computed 16-bit products have only 32 bits"};
  const int64_t m = a.data.dims[0], n = b.data.dims[0], k = a.data.dims[1];
  const Sink products = temporary(builder, {m, n, k}, ir::DType::kInt32);
  // Only the second operand can be broadcast; the first repeats its pixels by a stride of 0.
  builder.emit(products.operation(Kind::kMul, {a, b}),
               {a.data.reshaped({m, 1, k})->broadcast({m, n, k}), *b.data.reshaped({1, n, k})},
               products.data);
  builder.emit(sink.operation(Kind::kReduceSum, {products.term()}), {products.data},
               *sink.data.reshaped({m, n, 1}));
}

Term with_adjacent_channels(LayerBuilder& builder, const Term& term) {
  return term.data.has_adjacent_channels() ? term : term.seen_as(builder.packed(term.data));
}

// The operands of one operation must have the same sign. The other sign is 128 away.
Term with_type(LayerBuilder& builder, const Term& term, ir::DType dtype) {
  if (term.dtype() == dtype || term.data.element_bytes != 1 || ir::size_of(dtype) != 1) return term;
  const int offset = dtype == ir::DType::kUInt8 ? 128 : -128;
  Term moved = compute(builder, Kind::kSumPool,
                       {Term::of(term.data, term.dtype(), dtype == ir::DType::kUInt8 ? -128 : 128)}, dtype);
  moved.input.stage.zero_point = term.input.stage.zero_point + offset;
  return moved;
}

}  // namespace

void multiply_matrices(LayerBuilder& builder, const Term& left, const Term& right, const Sink& result) {
  const Term a = with_adjacent_channels(builder, left);
  const Term b = with_type(builder, with_adjacent_channels(builder, right), a.dtype());
  const bool shared = b.data.dims[0] == 1;
  write_or_widen(builder, result, [&](const Sink& sink) {
    const Operation native = sink.operation(Kind::kMatMul, {a, b});
    if (builder.is_u85() && shared) return builder.emit(native, {a.data, b.data}, sink.data);
    for (int64_t item = 0; item < a.data.dims[0]; ++item) {
      if (builder.is_u85()) {
        builder.emit(native, {a.data.sliced(0, item, 1), b.data.sliced(0, item, 1)},
                     sink.data.sliced(0, item, 1));
      } else {
        multiply_elementwise(builder, a.seen_as(a.data.at(0, item)),
                             b.seen_as(b.data.at(0, shared ? 0 : item)), sink.seen_as(sink.data.at(0, item)));
      }
    }
  });
}

void lower_matmul(const Site& site) {
  multiply_matrices(site.builder, site.term(0).in_memory(), site.term(1).in_memory(), site.sink());
}

}  // namespace carina::npu
