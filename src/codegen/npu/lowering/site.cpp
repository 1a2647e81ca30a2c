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
    {Primitive::kAdd, lower_elementwise, true},
    {Primitive::kSub, lower_elementwise, true},
    {Primitive::kMul, lower_elementwise, true},
    {Primitive::kMinimum, lower_elementwise, true},
    {Primitive::kMaximum, lower_elementwise, true},
    {Primitive::kShiftLeft, lower_elementwise, false},
    {Primitive::kShiftRight, lower_elementwise, false},
    {Primitive::kRescale, lower_elementwise, true},
    {Primitive::kAbs, lower_elementwise, true},
    {Primitive::kClz, lower_elementwise, false},
    {Primitive::kTable, lower_table, false},
    {Primitive::kReduce, lower_reduce, true},
    {Primitive::kReshape, lower_view, false},
    {Primitive::kTranspose, lower_view, false},
    {Primitive::kSlice, lower_view, false},
    {Primitive::kConcat, lower_concat, false},
    {Primitive::kPad, lower_pad, false},
    {Primitive::kTile, lower_tile, false},
    {Primitive::kResize, lower_resize, false},
};

const Row* find_row(const ir::Node& node) {
  const auto primitive = ir::primitive_of(node);
  const auto* row =
      std::ranges::find_if(kRows, [&](const Row& candidate) { return candidate.primitive == primitive; });
  return row == std::end(kRows) ? nullptr : row;
}

void attach_table(Operation& operation, const ir::Graph& graph, const ir::Node& node) {
  const ir::Ints entries = graph[node.inputs[1]].ints();
  operation.table = std::make_shared<Table>(
      Table{graph[node.inputs[0]].dtype(), std::vector<int32_t>(entries.begin(), entries.end())});
  operation.output_type = graph[node.outputs[0]].dtype();
}

}  // namespace

Operation Site::operation(Kind kind, int operands) const {
  Operation made{.kind = kind, .output_type = result().dtype(), .output = ir::OutputStage::of(node)};
  for (int operand = 0; operand < operands; ++operand) {
    made.inputs.push_back({tensor(operand).dtype(), ir::InputStage::of(node, operand)});
  }
  if (table != nullptr) attach_table(made, graph, *table);
  return made;
}

void lower_table(const Site& site) {
  Operation operation = copy_operation(site.tensor(0).dtype());
  attach_table(operation, site.graph, site.node);
  site.builder.map(operation, {site.input(0)}, site.output);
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
      if (tensor.element_count() == 0 && row != nullptr && row->takes_table)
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
