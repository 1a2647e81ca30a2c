#pragma once

#include "ir/graph.h"

namespace carina::driver {

// An order of the nodes that changes between the two devices as seldom as it can, and keeps little alive. The
// node that writes a state follows all that read it; nodes with side effects keep their order.
std::vector<int> execution_order(const ir::Graph& graph, const ir::Uses& uses,
                                 const std::vector<bool>& on_cpu);

// Whether the node's result can be a view of its input.
bool is_view(const ir::Node& node);

}  // namespace carina::driver
