#include "codegen/npu/lowering/reduce.h"

#include <algorithm>
#include <numeric>

#include "codegen/npu/lowering/site.h"
#include "codegen/npu/lowering/window.h"
#include "support/math.h"

namespace carina::npu {
namespace {

using ir::DType;

// A larger image is reduced by operations that keep its rows, so that they can join a cascade.
constexpr int64_t kLargeImageBytes = 32768;

// The input with its reduced axes moved together, as [outer..., reduced..., inner].
struct Reduction {
  Strided input;
  int64_t outer = 1, count = 1, inner = 1;
  int64_t width = 1;    // of the last reduced axis
  int64_t columns = 1;  // of the last outer axis
};

Reduction arrange(const Strided& input, const ir::Ints& axes) {
  const auto reduced = [&](int64_t axis) { return std::ranges::find(axes, axis) != axes.end(); };
  ir::Ints order(input.rank());
  std::iota(order.begin(), order.end(), 0);
  // The axis that is adjacent in memory stays innermost, if it is not reduced and the result's order allows.
  int64_t inner_axis = -1;
  for (const int64_t axis : order) {
    if (!reduced(axis) && input.dims[axis] > 1) inner_axis = axis;
  }
  if (inner_axis >= 0 && input.strides[inner_axis] != input.element_bytes) inner_axis = -1;
  std::ranges::sort(order, {}, [&](int64_t axis) {
    return std::pair(axis == inner_axis ? 2 : reduced(axis) ? 1 : 0, axis);
  });

  Reduction reduction{input.transposed(order)};
  for (const int64_t axis : order) {
    const int64_t size = input.dims[axis];
    (axis == inner_axis ? reduction.inner : reduced(axis) ? reduction.count : reduction.outer) *= size;
    if (axis != inner_axis && size > 1) (reduced(axis) ? reduction.width : reduction.columns) = size;
  }
  return reduction;
}

// Combines the two halves of an axis until one element is left. It takes any operation, type and size.
void reduce_by_halving(LayerBuilder& builder, Kind kind, Term x, int axis, const Sink& sink) {
  const bool idempotent = kind == Kind::kMax || kind == Kind::kMin;
  if (!idempotent) x = widened(builder, x);
  for (int64_t count = x.data.dims[axis]; count > 2; count = ceil_div(count, 2)) {
    const int64_t kept = ceil_div(count, 2), pairs = idempotent ? kept : count / 2;
    const Sink halved = temporary(builder, x.data.sliced(axis, 0, kept).dims, x.dtype());
    const auto part = [&](int64_t begin) { return Term::of(x.data.sliced(axis, begin, pairs), x.dtype()); };
    apply(builder, kind, {part(0), part(count - pairs)}, halved.seen_as(halved.data.sliced(axis, 0, pairs)));
    if (pairs < kept) builder.copy(x.data.sliced(axis, pairs, 1), halved.data.sliced(axis, pairs, 1));
    x = x.seen_as(halved.data);
  }
  if (x.data.dims[axis] == 1) return rescale(builder, x, sink);
  apply(builder, kind, {x.seen_as(x.data.sliced(axis, 0, 1)), x.seen_as(x.data.sliced(axis, 1, 1))}, sink);
}

class Reducer {
 public:
  Reducer(LayerBuilder& builder, Kind kind, const Term& x, const ir::Ints& axes, const Sink& sink)
      : builder_(builder), kind_(kind), x_(x), r_(arrange(x.data, axes)), sink_(sink) {}

  void run() {
    const bool extreme = kind_ == Kind::kMax || kind_ == Kind::kMin;
    const bool large = r_.inner == 1 && r_.outer > r_.columns &&
                       r_.outer * r_.count * x_.data.element_bytes > kLargeImageBytes;
    if (r_.count == 1)
      return write({r_.outer, r_.inner},
                   [&](const Sink& sink) { rescale(builder_, input(sink.data.dims), sink); });
    if (kind_ == Kind::kAdd && r_.inner == 1 && succeeds(&Reducer::sum_channels)) return;
    if (kind_ != Kind::kMul && !(extreme && large) && succeeds(&Reducer::pool)) return;
    if (kind_ == Kind::kAdd && succeeds(&Reducer::sum_in_two_steps)) return;
    halve();
  }

 private:
  bool succeeds(void (Reducer::*way)()) {
    return !builder_.why_fails([&] { (this->*way)(); });
  }
  Term input(const ir::Ints& dims) { return x_.seen_as(builder_.reshape(r_.input, dims)); }
  void write(const ir::Ints& dims, const std::function<void(const Sink&)>& into) {
    builder_.write_as(sink_.data, dims, [&](const Strided& output) { into(sink_.seen_as(output)); });
  }

  void sum_channels() {
    const int64_t rows = r_.outer / r_.columns;
    const Term x = input({1, rows, r_.columns, r_.count});
    write({1, rows, r_.columns, 1}, [&](const Sink& whole) {
      write_or_widen(builder_, whole, [&](const Sink& sink) {
        emit_plainly(builder_, {sink.operation(Kind::kReduceSum, {x}), x.data, sink.data});
      });
    });
  }

  void pool() {
    const Kind kind = kind_ == Kind::kAdd   ? Kind::kSumPool
                      : kind_ == Kind::kMax ? Kind::kMaxPool
                                            : Kind::kMinPool;
    const bool flat = r_.count / r_.width > 256 || x_.data.element_bytes == 4;
    const int64_t width = flat ? r_.count : r_.width, height = r_.count / width;
    if (r_.count > kMaxAxis) throw Unsupported{"its window is too large"};
    const Term x = input({r_.outer, height, width, r_.inner});
    write({r_.outer, 1, 1, r_.inner}, [&](const Sink& sink) {
      Operation operation = sink.operation(kind, {x});
      operation.window = {{static_cast<int>(height)}, {static_cast<int>(width)}};
      emit_plainly(builder_, {operation, x.data, sink.data});
    });
  }

  // Rows of up to 4096 taps are summed to int32 first.
  void sum_in_two_steps() {
    int64_t width = std::min<int64_t>(r_.count, 4096);
    while (r_.count % width != 0) --width;
    const int64_t rows = r_.count / width;
    if (width == 1) throw Unsupported{"its length is prime"};
    const Sink sums = temporary(builder_, {1, r_.outer * rows, 1, r_.inner}, DType::kInt32);
    sum_windows(builder_, input({1, r_.outer * rows, width, r_.inner}), {.x = {static_cast<int>(width)}},
                sums);
    write({r_.outer, 1, r_.inner}, [&](const Sink& sink) {
      reduce_by_halving(builder_, kind_,
                        Term::of(*sums.data.reshaped({r_.outer, rows, r_.inner}), DType::kInt32), 1, sink);
    });
  }

  // Seen as rows of thinner pixels, a pool with the NPU's stride of 2 or 3 leaves a half or a third of the
  // channels.
  Term pool_channels(Term x) {
    const int64_t rows = x.data.dims[0], columns = x.data.dims[1];
    for (const int factor : {3, 2}) {
      while (x.data.dims[2] % factor == 0) {
        const int64_t depth = x.data.dims[2] / factor;
        const auto input = x.data.reshaped({1, rows, columns * factor, depth});
        if (!input || columns * factor > kMaxAxis) return x;
        const Sink pooled = temporary(builder_, {rows, columns, depth}, x.dtype());
        Operation operation = pooled.operation(Kind::kMaxPool, {x.unstaged()});
        operation.window.x = {factor, factor};
        emit_plainly(builder_, {operation, *input, pooled.data.with_rank(4)});
        x = x.seen_as(pooled.data);
      }
    }
    return x;
  }

  void halve() {
    const int axis = r_.inner == 1 ? 2 : 1;
    ir::Ints dims = r_.inner == 1 ? ir::Ints{r_.outer / r_.columns, r_.columns, r_.count}
                                  : ir::Ints{r_.outer, r_.count, r_.inner};
    Term x = input(dims);
    if (kind_ == Kind::kMax && axis == 2 && x.data.element_bytes <= 2) x = pool_channels(x);
    dims[axis] = 1;
    write(dims, [&](const Sink& sink) { reduce_by_halving(builder_, kind_, x, axis, sink); });
  }

  LayerBuilder& builder_;
  Kind kind_;
  Term x_;
  Reduction r_;
  Sink sink_;
};

}  // namespace

void reduce(LayerBuilder& builder, Kind kind, const Term& x, const ir::Ints& axes, const Sink& sink) {
  Reducer(builder, kind, x, axes, sink).run();
}

void lower_reduce(const Site& site) {
  const std::string function = site.node.attributes.text("function");
  const Kind kind = function == "sum"   ? Kind::kAdd
                    : function == "max" ? Kind::kMax
                    : function == "min" ? Kind::kMin
                                        : Kind::kMul;
  reduce(site.builder, kind, site.term(0).in_memory(), site.node.attributes.ints("axes"), site.sink());
}

// Each step adds the sums that end a doubling distance before.
void lower_cumulative_sum(const Site& site) {
  LayerBuilder& builder = site.builder;
  const auto axis = static_cast<int>(site.node.attributes.integer("axis"));
  const int64_t count = site.output.dims[axis];
  Term sums = widened(builder, site.term(0).in_memory());
  for (int64_t distance = 1; distance < count; distance *= 2) {
    const Sink next = temporary(builder, site.output.dims, DType::kInt32);
    const auto part = [&](const Strided& whole, int64_t begin) {
      return whole.sliced(axis, begin, count - distance);
    };
    builder.copy(sums.data.sliced(axis, 0, distance), next.data.sliced(axis, 0, distance));
    apply(builder, Kind::kAdd, {sums.seen_as(part(sums.data, 0)), sums.seen_as(part(sums.data, distance))},
          next.seen_as(part(next.data, distance)));
    sums = next.term();
  }
  rescale(builder, sums, site.sink());
}

}  // namespace carina::npu
