#include <algorithm>
#include <cstring>

#include "passes/indexing.h"
#include "passes/rewrite/rules.h"

namespace carina::passes::rewrite {
namespace {

using enum ir::Primitive;

constexpr size_t kMaxMergedNodes = 64;
// From this many elements, a pass over them takes longer than loading a table.
constexpr int64_t kWorthATable = 2048;

bool is_8_bit(Value x) { return x.dtype() == DType::kInt8 || x.dtype() == DType::kUInt8; }

bool is_table_operand(const Match& node, size_t index) { return node.is(kTable) && index == 1; }

// Elementwise, with operands that have the result's shape or a single value.
bool is_tabulable(const Match& node) {
  if (!node || !ir::is_elementwise(node.primitive)) return false;
  for (size_t i = 0; i < node.node->inputs.size(); ++i) {
    const Value operand = node.input(i);
    if (is_table_operand(node, i)) continue;
    if (operand.is_constant() ? !uniform_value(operand) : operand.dims() != node.output().dims())
      return false;
  }
  return true;
}

// Whether the NPU can look up a table as the last step of computing this operand.
bool can_host_table(const Match& source) {
  return source && (source.primitive <= kMul || source.is(kRescale) || source.is(kTable));
}

// Nodes that compute a function of one tensor, the last first. Nothing else needs their results.
struct Function {
  std::vector<Match> nodes;
  Value argument;
};

Function largest_function(const Match& last) {
  Rewriter& rewriter = *last.rewriter;
  std::vector<Match> nodes;
  std::map<ir::TensorId, int> reads;  // of what the nodes do not compute
  Function best;
  for (Match next = last; next && nodes.size() < kMaxMergedNodes;) {
    nodes.push_back(next);
    reads.erase(next.output().id);
    for (Value operand : next.inputs()) {
      if (!operand.is_constant()) ++reads[operand.id];
    }
    if (reads.size() == 1 && is_8_bit(rewriter.builder.value(reads.begin()->first))) {
      best = {nodes, rewriter.builder.value(reads.begin()->first)};
    }
    next = {};
    for (const auto& [id, count] : reads) {
      const Value value = rewriter.builder.value(id);
      if (rewriter.uses(value) == count && is_tabulable(rewriter.producer(value)))
        next = rewriter.producer(value);
    }
  }
  return best;
}

// The function's value for every argument, from its own nodes.
std::optional<Ints> entries_of(const Function& function, const Evaluator& evaluate) {
  ir::Graph graph;
  Builder builder(graph);
  const DType index_type = function.argument.dtype();
  std::map<ir::TensorId, Value> values = {
      {function.argument.id,
       builder.constant(index_type, {256}, range(ir::min_value(index_type), ir::max_value(index_type) + 1))}};
  Value result;
  for (auto node = function.nodes.rbegin(); node != function.nodes.rend(); ++node) {
    Values operands = node->inputs();
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!operands[i].is_constant()) {
        operands[i] = values.at(operands[i].id);
        continue;
      }
      const Value constant = builder.add(operands[i].tensor());
      operands[i] = is_table_operand(*node, i) ? constant : slice_axis(reshape(constant, {-1}), 0, 0, 1);
    }
    const bool varies = std::ranges::any_of(operands, [](Value operand) { return operand.count() > 1; });
    if (!varies) return std::nullopt;
    result = builder.emit(node->primitive, operands, node->output().dtype(), {256}, node->attributes());
    values[node->output().id] = result;
  }
  std::optional<Bytes> bytes = evaluate_tensor(graph, result.id, evaluate);
  if (!bytes) return std::nullopt;
  return ir::Tensor::of_bytes(result.dtype(), {256}, std::move(*bytes)).ints();
}

Value merge_into_table(const Match& node) {
  if (!is_8_bit(node.output()) || !is_tabulable(node)) return {};
  const Function function = largest_function(node);
  if (function.nodes.empty()) return {};
  const Value x = function.argument;
  if (function.nodes.size() == 1) {
    const bool is_hosted = x.count() >= kWorthATable && node.rewriter->uses(x) == 1 &&
                           can_host_table(node.rewriter->producer(x));
    const bool is_cheap = node.is(kRescale) || node.is(kAbs) || node.primitive <= kMaximum;
    if (node.is(kTable) || (is_cheap && !is_hosted)) return {};
  }
  const std::optional<Ints> entries = entries_of(function, node.rewriter->evaluate);
  return entries ? table(x, node.output().dtype(), *entries) : Value{};
}

Value drop_identity_table(const Match& node) {
  const Value x = node.input(0);
  if (!is_8_bit(x) || x.dtype() != node.output().dtype()) return {};
  return node.input(1).tensor().ints() == range(ir::min_value(x.dtype()), ir::max_value(x.dtype()) + 1)
             ? x
             : Value{};
}

// Moving up to its operand's producer lets it merge with that.
Value pointwise_before_reshape(const Match& node) {
  const Match moved = node.sole_source();
  if (!moved.is(kReshape) || !moved.sole_source() || !is_pointwise(node)) return {};
  return apply_pointwise(node, moved.input(0));
}

Value table_before_concat(const Match& node) {
  const Match whole = node.sole_source();
  if (!whole.is(kConcat) || !is_8_bit(node.input(0)) || !is_8_bit(node.output())) return {};
  const size_t count = whole.node->inputs.size();
  if (node.output().count() < kWorthATable * static_cast<int64_t>(count)) return {};
  Values parts;
  for (size_t i = 0; i < count; ++i) {
    const Match source = whole.sole_source(i);
    if (!can_host_table(source.is(kReshape) ? source.sole_source() : source)) return {};
    parts.push_back(apply_pointwise(node, whole.input(i)));
  }
  return whole.with(parts, {}, Stages{.dtype = node.output().dtype()});
}

}  // namespace

std::optional<double> uniform_value(Value x) {
  if (!x.is_constant() || x.count() == 0) return std::nullopt;
  const Bytes& bytes = *x.tensor().data;
  const size_t width = ir::size_of(x.dtype());
  if (std::memcmp(bytes.data(), bytes.data() + width, bytes.size() - width) != 0) return std::nullopt;
  return ir::Tensor::of_bytes(x.dtype(), {}, {bytes.begin(), bytes.begin() + width}).floats()[0];
}

bool is_pointwise(const Match& match) {
  if (!ir::is_elementwise(match.primitive) || match.input(0).dims() != match.output().dims()) return false;
  const Values operands = match.inputs();
  return match.is(kTable) || std::all_of(operands.begin() + 1, operands.end(),
                                         [](Value x) { return x.is_constant() && x.count() == 1; });
}

Value apply_pointwise(const Match& match, Value x) {
  Values operands = match.inputs();
  operands[0] = x;
  for (size_t i = 1; i < operands.size() && !match.is(kTable); ++i)
    operands[i] = reshape(operands[i], Ints(x.rank(), 1));
  return match.with(operands, x.dims());
}

Rules table_rules() {
  return {
      {{kTable}, drop_identity_table},
      {{}, pointwise_before_reshape},
      {{}, merge_into_table},
      {{kTable}, table_before_concat},
  };
}

}  // namespace carina::passes::rewrite
