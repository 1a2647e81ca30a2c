#include "codegen/npu/lowering/chains.h"

#include <algorithm>

#include "codegen/npu/encode.h"

namespace carina::npu {
namespace {

// The operand through which `next` could take the result of `head` on chip.
std::optional<int> chained_operand(const Layer& head, const Layer& next, const isa::Accelerator& npu) {
  if (head.host || next.host || head.output.extent != next.output.extent) return {};
  if (head.output.stride_c != 0 || next.output.stride_c != 0) return {};
  const auto found = std::ranges::find(next.inputs, head.output);
  if (found == next.inputs.end()) return {};
  // A state is read before it is written, and a chain would do both at once.
  if (std::ranges::count(head.inputs, next.output.buffer, &View::buffer) > 0) return {};
  std::vector<const Operation*> operations = {&head.operation};
  for (const Link& link : head.chain) operations.push_back(&link.operation);
  operations.push_back(&next.operation);
  if (!can_chain(npu, operations)) return {};
  return found - next.inputs.begin();
}

}  // namespace

void form_chains(LayerGraph& graph, const isa::Accelerator& npu) {
  std::vector<int> accesses(graph.buffers.size());
  for (const Layer& layer : graph.layers)
    for_each_buffer(layer, [&](BufferId buffer, bool) { ++accesses[buffer]; });
  const auto is_private = [&](BufferId id) {
    return id != kNoBuffer && accesses[id] == 2 && !graph.buffers[id].host_visible &&
           !graph.buffers[id].persistent;
  };
  std::vector<Layer> layers;
  for (Layer& layer : graph.layers) {
    const bool may_chain = !layers.empty() && is_private(layers.back().output.buffer);
    const std::optional<int> operand = may_chain ? chained_operand(layers.back(), layer, npu) : std::nullopt;
    if (!operand) {
      layers.push_back(std::move(layer));
      continue;
    }
    Layer& head = layers.back();
    Link link{std::move(layer.operation), *operand};
    if (layer.inputs.size() == 2 && layer.inputs[1 - *operand].buffer != kNoBuffer) {
      link.input = static_cast<int>(head.inputs.size());
      head.inputs.push_back(layer.inputs[1 - *operand]);
    }
    head.chain.push_back(std::move(link));
    head.output = layer.output;
  }
  graph.layers = std::move(layers);
}

}  // namespace carina::npu
