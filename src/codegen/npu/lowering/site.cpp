#include "codegen/npu/lowering/site.h"

#include <algorithm>

#include "support/error.h"

namespace carina::npu {
namespace {

using ir::Primitive;

void lower_view(const Site& site) {
  const Strided input = site.input(0);
  if (const auto view = view_through(site.graph, site.node, input))
    return site.builder.copy(*view, site.output);
  site.builder.write_as(site.output, input.dims,
                        [&](const Strided& output) { site.builder.copy(input, output); });
}

struct Row {
  Primitive primitive;
  void (*lower)(const Site&);
  bool takes_table;
};

constexpr Row kRows[] = {
    {Primitive::kConv2d, lower_convolution, true},
    {Primitive::kDepthwiseConv2d, lower_convolution, true},
    {Primitive::kMaxPool, lower_pool, true},
    {Primitive::kAveragePool, lower_pool, true},
    {Primitive::kMatMul, lower_matmul, true},
    {Primitive::kAdd, lower_arithmetic, true},
    {Primitive::kSub, lower_arithmetic, true},
    {Primitive::kMul, lower_arithmetic, true},
    {Primitive::kMinimum, lower_arithmetic, true},
    {Primitive::kMaximum, lower_arithmetic, true},
    {Primitive::kShiftLeft, lower_arithmetic, true},
    {Primitive::kShiftRight, lower_arithmetic, true},
    {Primitive::kRescale, lower_arithmetic, true},
    {Primitive::kAbs, lower_arithmetic, true},
    {Primitive::kClz, lower_arithmetic, false},
    {Primitive::kDiv, lower_division, false},
    {Primitive::kMod, lower_division, false},
    {Primitive::kEqual, lower_comparison, false},
    {Primitive::kGreater, lower_comparison, false},
    {Primitive::kGreaterEqual, lower_comparison, false},
    {Primitive::kBitAnd, lower_bitwise, false},
    {Primitive::kBitOr, lower_bitwise, false},
    {Primitive::kBitXor, lower_bitwise, false},
    {Primitive::kSelect, lower_select, true},
    {Primitive::kPRelu, lower_prelu, true},
    {Primitive::kCast, lower_cast, false},
    {Primitive::kTable, lower_table, false},
    {Primitive::kReduce, lower_reduce, true},
    {Primitive::kArgMax, lower_argmax, false},
    {Primitive::kCumSum, lower_cumulative_sum, false},
    {Primitive::kReshape, lower_view, false},
    {Primitive::kTranspose, lower_view, false},
    {Primitive::kSlice, lower_view, false},
    {Primitive::kConcat, lower_concat, false},
    {Primitive::kPad, lower_pad, false},
    {Primitive::kTile, lower_tile, false},
    {Primitive::kGather, lower_gather, false},
    {Primitive::kResize, lower_resize, false},
};

const Row* find_row(const ir::Node& node) {
  const auto primitive = ir::primitive_of(node);
  const auto* row =
      std::ranges::find_if(kRows, [&](const Row& candidate) { return candidate.primitive == primitive; });
  return row == std::end(kRows) ? nullptr : row;
}

}  // namespace

std::shared_ptr<const Table> table_of(const ir::Graph& graph, const ir::Node& node) {
  if (!graph[node.inputs[1]].is_constant()) throw Unsupported{"its table is not constant"};
  const ir::Ints entries = graph[node.inputs[1]].ints();
  return std::make_shared<Table>(Table{graph[node.inputs[0]].dtype(), {entries.begin(), entries.end()}});
}

Term Site::term(int operand) const {
  const ir::Tensor& source = tensor(operand);
  Term made{{source.dtype(), ir::InputStage::of(node, operand)},
            input(operand),
            source.is_constant() ? &source : nullptr};
  if (source.is_constant() && source.element_count() == 1)
    made.input.scalar = static_cast<int32_t>(source.ints()[0]);
  return made;
}

std::vector<Term> Site::terms() const {
  std::vector<Term> all;
  for (int operand = 0; operand < std::ssize(node.inputs); ++operand) all.push_back(term(operand));
  return all;
}

Sink Site::sink() const {
  if (table == nullptr) return {output, result().dtype(), ir::OutputStage::of(node)};
  return {output, graph[table->outputs[0]].dtype(), ir::OutputStage::of(node), table_of(graph, *table)};
}

void lower_primitive(const Site& site) {
  const Row* row = find_row(site.node);
  for (const auto* operands : {&site.node.inputs, &site.node.outputs}) {
    for (const ir::TensorId id : *operands) {
      if (id == ir::kNoTensor) continue;
      const ir::Tensor& tensor = site.graph[id];
      if (ir::is_float(tensor.dtype())) {
        throw Unsupported{fmt::format("the NPU has no {} arithmetic", ir::name_of(tensor.dtype()))};
      }
      if (tensor.element_count() == 0 && row != nullptr &&
          (row->primitive < Primitive::kReshape || row->primitive > Primitive::kTile))
        throw Unsupported{"a tensor is empty"};
    }
  }
  if (row == nullptr) throw Unsupported{fmt::format("the NPU has no operation for {}", site.node.op)};
  row->lower(site);
}

bool takes_table(const ir::Node& node) {
  const Row* row = find_row(node);
  return row != nullptr && row->takes_table;
}

}  // namespace carina::npu
