#include <numeric>

#include "shape/rules/rules.h"

// ONNX's sequences and optional values. A sequence is a scalar of type variant whose items' types are
// followed while its length is known. An optional value has the type of what it may hold.
namespace carina::shape {
namespace {

using Items = std::vector<ir::TensorType>;

constexpr int64_t kMostItems = 256;

void give_items(Op& op, Items items) {
  op.set(0, {});
  if (std::ssize(items) <= kMostItems) op.output(0).items = std::make_shared<const Items>(std::move(items));
}

const Items& items_of(Op& op) {
  if (!op.fact(0).items) op.block("the items of the sequence are unknown");
  return *op.fact(0).items;
}

// `count` is the number of places that a position may name.
int64_t position(Op& op, int64_t count) {
  const int64_t size = std::ssize(items_of(op));
  const int64_t index = op.has("position") ? op.integer("position") : count - 1;
  if (index < -size || index >= count || count == 0)
    refuse("position {} is outside a sequence of {}", index, size);
  return index < 0 ? index + size : index;
}

void empty(Op& op) { give_items(op, {}); }

void construct(Op& op) {
  Items items;
  for (const int input : op.variadic(0)) items.push_back(op.type(input));
  give_items(op, std::move(items));
}

void insert(Op& op) {
  op.set(0, {});
  Items items = items_of(op);
  items.insert(items.begin() + position(op, std::ssize(items) + 1), op.type("tensor"));
  give_items(op, std::move(items));
}

void erase(Op& op) {
  op.set(0, {});
  Items items = items_of(op);
  items.erase(items.begin() + position(op, std::ssize(items)));
  give_items(op, std::move(items));
}

void item_at(Op& op) {
  op.set_dtype(0, DType::kUnknown);
  const Items& items = items_of(op);
  const bool all_alike = !items.empty() && std::ranges::count(items, items[0]) == std::ssize(items);
  op.output(0).type = items[all_alike && !op.try_ints("position") ? 0 : position(op, std::ssize(items))];
}

void length(Op& op) {
  op.set(0, {});
  op.set_elements(0, {{std::ssize(items_of(op))}});
}

void split(Op& op) {
  op.set(0, {});
  const int axis = normalize_axis(op.attributes().integer("axis", 0), op.rank(0));
  const Dim& size = op.shape(0)[axis];
  Shape lengths;
  if (op.has("split") && op.rank("split") == 1) {
    lengths = sizes(op, "split");
    op.same(std::accumulate(lengths.begin(), lengths.end(), Dim(0)), size,
            "the sum of the parts and the size of the axis");
  } else {
    const Dim chunk = op.has("split") ? op.scalar("split") : 1;
    op.require_at_least(chunk, 1, "a part's size");
    const Dim count = ceil_div(size, chunk);
    if (!count.is_constant() || count.value() > kMostItems)
      op.block("the number of parts is not a small constant");
    for (int64_t i = 0; i < count.value(); ++i) lengths.push_back(op.min(chunk, size - i * chunk));
  }
  const Shape others = erased(op.shape(0), axis);
  const bool keeps_axis = op.has("split") || op.attributes().integer("keepdims", 1) != 0;
  Items items;
  for (const Dim& length : lengths)
    items.push_back({op.dtype(0), keeps_axis ? inserted(others, axis, length) : others});
  give_items(op, std::move(items));
}

void concat(Op& op) {
  op.set_dtype(0, DType::kUnknown);
  const Items& items = items_of(op);
  if (items.empty()) refuse("the sequence is empty");
  op.set_dtype(0, items[0].dtype);
  const bool stacks = op.attributes().integer("new_axis", 0) != 0;
  std::optional<Shape> others;
  Dim length = 0;
  int axis = 0;
  for (const ir::TensorType& item : items) {
    if (!item.shape) op.block("the rank of an item is unknown");
    axis = normalize_axis(op.attributes().integer("axis"), std::ssize(*item.shape) + stacks);
    const Shape rest = stacks ? *item.shape : erased(*item.shape, axis);
    others = op.same(others.value_or(rest), rest, "the sizes of the other axes");
    length = length + (stacks ? 1 : (*item.shape)[axis]);
  }
  op.set(0, inserted(*others, axis, length));
}

void sequences(Op& op) {
  for (int output = 0; output < op.output_count(); ++output) op.set(output, {});
}

void unwrap(Op& op) {
  op.output(0).type = op.has(0) ? op.type(0) : op.attributes().tensor("type").type;
  if (op.has(0)) op.output(0).items = op.fact(0).items;
}

constexpr Rule kRules[] = {
    onnx("SequenceEmpty", 11, "-> output:variant", "dtype:i", empty),
    onnx("SequenceConstruct", 11, "inputs*:T -> output:variant", "", construct),
    onnx("SequenceInsert", 11, "input:variant tensor position?:index -> output:variant", "", insert),
    onnx("SequenceErase", 11, "input:variant position?:index -> output:variant", "", erase),
    onnx("SequenceAt", 11, "input:variant position:index -> tensor", "", item_at),
    onnx("SequenceLength", 11, "input:variant -> length:i64", "", length),
    onnx("SequenceMap", 17, "input:variant more?* -> outputs*:variant", "body!:g captures:i", sequences),
    onnx("SplitToSequence", 11, "input split?:index -> output:variant", "axis:i keepdims:i", split),
    onnx("ConcatFromSequence", 11, "input:variant -> output", "axis!:i new_axis:i", concat),
    onnx("Optional OptionalGetElement", 15, "input? -> output", "type:t", unwrap),
    onnx("OptionalHasElement", 15, "input? -> output:bool", "", scalar_result),
};

}  // namespace

Rules sequence_rules() { return kRules; }

}  // namespace carina::shape
