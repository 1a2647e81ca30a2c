#pragma once

#include <span>

#include "ir/graph.h"

namespace carina::cpu {

// Nodes that run as one kernel. Tensors that only they see take no memory.
struct KernelCall {
  std::vector<int> nodes;
  // Dense, row-major, 16-byte aligned and disjoint from the outputs. Constants are not listed.
  std::vector<ir::TensorId> inputs, outputs;
  int64_t scratch_bytes = 0;
};

// Fuses `nodes`, which run in this order with nothing else between them, into calls. A reshape that is not
// inside a fusion comes back as a call of its own, which the memory plan replaces by a view.
std::vector<KernelCall> fuse(const ir::Graph& graph, const ir::Uses& uses, std::span<const int> nodes);

}  // namespace carina::cpu
