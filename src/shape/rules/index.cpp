#include "shape/rules/rules.h"

// Operators that read or write at indices, and those that find indices.
namespace carina::shape {
namespace {

// Constant indices must lie on the axis. ONNX counts negative ones from its end.
void check_indices(Op& op, Op::Input indices, const Dim& size) {
  const ir::Tensor* constant = op.fact(indices).constant;
  const Shape values = constant != nullptr          ? to_shape(constant->ints())
                       : op.known_elements(indices) ? op.list(indices)
                                                    : Shape();
  int64_t needed = 0;
  for (const Dim& index : values) {
    if (!index.is_constant()) continue;
    if (is_tflite(op)) op.require_at_least(index, 0, "an index");
    needed = std::max(needed, (index.value() < 0 ? -index : index + 1).value());
  }
  op.require_at_least(size, needed, "the size of the indexed axis");
}

void gather_values(Op& op, int axis) {
  if (!op.can_evaluate(0) || !op.known_elements(1) || !op.known_elements(0)) return;
  const std::optional<Ints> indices = op.try_ints(1);
  if (!indices) return;
  const Elements data = op.elements(0);
  const int64_t size = op.shape(0)[axis].value(), inner = product(part(op.shape(0), axis + 1)).value();
  Elements elements;
  for (int64_t row = 0; row < std::ssize(data); row += size * inner) {
    for (const int64_t index : *indices) {
      const auto first = data.begin() + row + (index < 0 ? index + size : index) * inner;
      elements.insert(elements.end(), first, first + inner);
    }
  }
  op.set_elements(0, std::move(elements));
}

void gather(Op& op) {
  const Shape &data = op.shape(0), &indices = op.shape(1);
  const int axis = normalize_axis(op.attributes().integer("axis", 0), op.rank(0));
  int64_t batch = op.attributes().integer("batch_dims", 0);
  if (batch < 0) batch += op.rank(1);
  if (batch < 0 || batch > std::min(axis, op.rank(1)))
    refuse("batch_dims must not pass the axis or the indices' rank");
  op.same(part(data, 0, batch), part(indices, 0, batch), "the batch sizes of data and indices");
  check_indices(op, 1, data[axis]);
  op.set(0, join(join(part(data, 0, axis), part(indices, batch)), part(data, axis + 1)));
  if (batch == 0) gather_values(op, axis);
}

// The axis of an operator whose indices have the data's rank.
int element_axis(Op& op) {
  const int rank = op.has_rank("data") ? op.rank("data") : op.rank("indices");
  op.shape("indices", rank);
  return normalize_axis(op.attributes().integer("axis", 0), rank);
}

void gather_elements(Op& op) {
  const int axis = element_axis(op);
  if (op.has_rank("data")) check_indices(op, "indices", op.shape("data")[axis]);
  op.set(0, op.has_rank("indices") ? op.shape("indices") : unknown_shape(op.rank("data")));
  if (op.has_rank("data") && op.rank("data") == 1) gather_values(op, 0);
}

void scatter_elements(Op& op) {
  const int axis = element_axis(op);
  check_indices(op, "indices", op.shape("data")[axis]);
  if (op.has_rank("indices") && op.has_rank("updates")) {
    op.same(op.shape("indices"), op.shape("updates"), "the shapes of indices and updates");
  }
  same_shape(op);
}

// The shape of what "indices", whose last axis holds coordinates, select from `data`.
Shape selected_slices(Op& op, const Shape& data, int64_t batch = 0) {
  const Shape& indices = op.shape_at_least("indices", 1);
  if (batch < 0 || batch >= std::ssize(indices)) refuse("batch_dims must be less than the indices' rank");
  if (!indices.back().is_constant()) op.block("the length of an index is unknown");
  const Dim indexed = indices.back() + batch;
  op.require_at_least(std::ssize(data), indexed, "the data's rank");
  op.same(part(data, 0, batch), part(indices, 0, batch), "the batch sizes of data and indices");
  return join(part(indices, 0, -1), part(data, indexed.value()));
}

void gather_nd(Op& op) {
  op.set(0, selected_slices(op, op.shape(0), op.attributes().integer("batch_dims", 0)));
}

void scatter_nd(Op& op) {
  const Shape result = op.has("shape") ? sizes(op, "shape") : op.shape("data");
  op.set(0, result);
  op.same(op.shape("updates"), selected_slices(op, result),
          "the shapes of the updates and of what they replace");
}

// A quantised table may give floats.
void embedding_lookup(Op& op) {
  if (op.declared(0).dtype == DType::kUnknown) op.set_dtype(0, op.dtype("values"));
  op.set(0, join(op.shape("ids", 1), part(op.shape_at_least("values", 1), 1)));
}

void sparse_embedding_lookup(Op& op) {
  op.set(0, join(part(sizes(op, "dense_shape"), 0, -1), part(op.shape_at_least("values", 1), 1)));
}

void hashtable_lookup(Op& op) {
  op.set(1, op.shape("ids", 1));
  embedding_lookup(op);
}

void one_hot(Op& op) {
  const Element depth = op.elements("depth").size() == 1 ? op.elements("depth")[0] : Element{};
  require_elements(op, "depth", 1);
  require_elements(op, "values", 2);
  const Dim size = floor_div(depth.numerator, depth.denominator);
  op.require_at_least(size, 0, "the depth");
  op.set(0, inserted(op.shape(0), normalize_axis(op.attributes().integer("axis", -1), op.rank(0) + 1), size));
}

// How many of the input's first `limit` elements are not zero.
Dim count_nonzero(Op& op, Op::Input input, int64_t limit = INT64_MAX) {
  const auto elements = op.known_elements(input);
  if (!elements || !std::ranges::all_of(*elements, &Element::is_number)) return op.data_dependent();
  const auto end = elements->begin() + std::min(limit, std::ssize(*elements));
  return std::count_if(elements->begin(), end, [](const Element& element) { return element.number() != 0; });
}

Dim rank_of(Op& op, Op::Input input) { return op.has_rank(input) ? Dim(op.rank(input)) : ir::unknown_dim(); }

void nonzero(Op& op) { op.set(0, {max(rank_of(op, 0), 1), count_nonzero(op, 0)}); }
void tflite_where(Op& op) { op.set(0, {count_nonzero(op, 0), rank_of(op, 0)}); }

void compress(Op& op) {
  Shape shape =
      op.attributes().has("axis") ? op.shape(0) : Shape{product(op.type(0).shape.value_or(unknown_shape(1)))};
  Dim& size = shape[normalize_axis(op.attributes().integer("axis", 0), std::ssize(shape))];
  size = size.is_constant() ? count_nonzero(op, "condition", size.value()) : op.data_dependent();
  op.set(0, std::move(shape));
}

void unique(Op& op) {
  const Dim count = op.data_dependent();
  op.set(1, {count});
  op.set(3, {count});
  Shape shape =
      op.attributes().has("axis") ? op.shape(0) : Shape{product(op.type(0).shape.value_or(unknown_shape(1)))};
  Dim& size = shape[normalize_axis(op.attributes().integer("axis", 0), std::ssize(shape))];
  op.set(2, {std::exchange(size, count)});
  op.set(0, std::move(shape));
}

void tflite_unique(Op& op) {
  set_dtype_from(op, 1, "idx_out_type", DType::kInt32);
  op.set(0, {op.data_dependent()});
  op.set(1, op.shape(0, 1));
}

void sparse_to_dense(Op& op) { op.set(0, sizes(op, "output_shape")); }

void segment_sum(Op& op) {
  const Shape& data = op.shape_at_least(0, 1);
  require_elements(op, 1, data[0]);
  const std::optional<Ints> ids = op.known_elements(1) ? op.try_ints(1) : std::nullopt;
  op.set(0, join({!ids ? op.data_dependent() : ids->empty() ? 0 : Dim(ids->back()) + 1}, part(data, 1)));
}

void unsorted_segments(Op& op) {
  op.same(part(op.shape(0), 0, op.rank(1)), op.shape(1), "the shapes of data and segment ids");
  op.set(0, join({op.scalar(2)}, part(op.shape(0), op.rank(1))));
}

void update_slice(Op& op) {
  const Shape update = op.shape(1, op.rank(0));
  for (int axis = 0; axis < op.rank(0); ++axis)
    op.require_at_least(op.shape(0)[axis], update[axis], "the size of an updated axis");
  same_shape(op);
}

void matrix_diag(Op& op) { op.set(0, join(op.shape_at_least(0, 1), {op.shape(0).back()})); }

void same_matrices(Op& op) {
  op.shape_at_least(0, 2);
  same_shape(op);
}

constexpr std::string_view kScatter = "data:T indices:index updates:T -> output:T";

constexpr Rule kRules[] = {
    onnx("Gather", 1, "data:T indices:index -> output:T", "axis:i", gather),
    onnx("GatherElements", 11, "data:T indices:index -> output:T", "axis:i", gather_elements),
    onnx("GatherND", 11, "data:T indices:i64 -> output:T", "batch_dims:i", gather_nd),
    onnx("Scatter ScatterElements", 9, kScatter, "axis:i reduction:s", scatter_elements),
    onnx("ScatterND", 11, kScatter, "reduction:s", scatter_nd),
    onnx("TensorScatter", 24, "past_cache:T update:T write_indices?:i64 -> present_cache:T", "axis:i mode:s",
         update_slice),
    onnx("OneHot", 9, "indices depth:N values:T -> output:T", "axis:i", one_hot),
    onnx("NonZero", 9, "X -> Y:i64", "", nonzero),
    onnx("Compress", 9, "input:T condition:bool -> output:T", "axis:i", compress),
    onnx("Unique", 11, "X:T -> Y:T indices?:i64 inverse_indices?:i64 counts?:i64", "axis:i sorted:i", unique),
    onnx("Trilu", 14, "input:T k?:i64 -> output:T", "upper:i", same_matrices),

    tflite("GATHER", "data:T indices:Z -> output:T", gather),
    tflite("GATHER_ND", "data:T indices:Z -> output:T", gather_nd),
    tflite("SCATTER_ND", "indices:Z updates:T shape:Z -> output:T", scatter_nd),
    tflite("EMBEDDING_LOOKUP", "ids:i32 values -> output", embedding_lookup),
    tflite("EMBEDDING_LOOKUP_SPARSE", "ids:i32 indices:i32 dense_shape:i32 weights:f32 values -> output:f32",
           sparse_embedding_lookup),
    tflite("HASHTABLE_LOOKUP", "ids:i32 keys:i32 values:T -> output:T hits:u8", hashtable_lookup),
    tflite("ONE_HOT", "indices:index depth:i32 on_value:T off_value:T -> output:T", one_hot),
    tflite("WHERE", "condition -> indices:i64", tflite_where),
    tflite("UNIQUE", "input:T -> values:T indices", tflite_unique),
    tflite("SPARSE_TO_DENSE", "indices:index output_shape:index values:T default_value:T -> output:T",
           sparse_to_dense),
    tflite("SEGMENT_SUM", "data:T segment_ids:i32 -> output:T", segment_sum),
    tflite("UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM",
           "data:T segment_ids:i32 num_segments:i32 -> output:T", unsorted_segments),
    tflite("DYNAMIC_UPDATE_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE",
           "operand:T update:T start_indices?*:Z -> output:T", update_slice),
    tflite("MATRIX_DIAG", "diagonal:T -> output:T", matrix_diag),
    tflite("MATRIX_SET_DIAG", "input:T diagonal:T -> output:T", same_matrices),
};

}  // namespace

Rules index_rules() { return kRules; }

}  // namespace carina::shape
