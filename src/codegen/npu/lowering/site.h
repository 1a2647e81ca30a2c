#pragma once

#include <functional>

#include "codegen/npu/lowering/builder.h"

namespace carina::npu {

// One primitive that is being lowered.
struct Site {
  LayerBuilder& builder;
  const ir::Graph& graph;
  const ir::Node& node;
  std::function<Strided(int operand)> input;
  Strided output;
  // A table that follows the primitive and is to be applied by its last operation; `output` is then the
  // table's.
  const ir::Node* table = nullptr;

  const ir::Tensor& tensor(int operand) const { return graph[node.inputs[operand]]; }
  const ir::Tensor& result() const { return graph[node.outputs[0]]; }

  // An operation with the stages of the primitive's first `operands` inputs and of its result, and the table.
  Operation operation(Kind kind, int operands = 1) const;
};

// Each writes site.output, or throws Unsupported.
void lower_convolution(const Site& site);
void lower_pool(const Site& site);
void lower_reduce(const Site& site);
void lower_elementwise(const Site& site);
void lower_table(const Site& site);
void lower_concat(const Site& site);
void lower_pad(const Site& site);
void lower_tile(const Site& site);
void lower_resize(const Site& site);

// The result of a reshape, transpose or slice as a view of its input; none for other nodes, or if it takes a
// copy.
std::optional<Strided> view_through(const ir::Graph& graph, const ir::Node& node, const Strided& input);

// Where an operand of a node that only moves elements must lie for the move to cost nothing; none if nowhere.
std::optional<Strided> place_within(const ir::Graph& graph, const ir::Node& node, int operand,
                                    const Strided& output);

// Lowers any primitive.
void lower_primitive(const Site& site);

// Whether lower_primitive() heeds Site::table.
bool takes_table(const ir::Node& node);

}  // namespace carina::npu
