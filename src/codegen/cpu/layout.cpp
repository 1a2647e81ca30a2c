#include "codegen/cpu/layout.h"

#include <numeric>

#include "support/math.h"

namespace carina::cpu {

Layout::Layout(const ir::Graph& graph) : graph(graph), offsets(graph.tensors.size(), -1) {
  const ir::Uses uses(graph);
  std::vector<int> nodes(graph.nodes.size());
  std::iota(nodes.begin(), nodes.end(), 0);
  calls = fuse(graph, uses, nodes);

  // A freed block is reused only for one of the same size, of which networks have many.
  std::multimap<int64_t, int64_t> free_by_size;
  const auto allocate = [&](int64_t size) {
    if (auto block = free_by_size.extract(size)) return block.mapped();
    return std::exchange(bytes, checked_add(bytes, round_up(size, CARINA_ALIGNMENT)));
  };
  const auto place = [&](ir::TensorId id) {
    if (offsets[id] < 0) offsets[id] = allocate(graph[id].byte_size());
  };
  for (const ir::TensorId id : graph.inputs) place(id);
  for (const ir::TensorId id : graph.outputs) place(id);
  for (const ir::State& state : graph.states) {
    place(state.read);
    place(state.written);
  }
  for (const KernelCall& call : calls) {
    for (const ir::TensorId id : call.outputs) place(id);
    scratch_offsets.push_back(allocate(call.scratch_bytes));
    free_by_size.emplace(call.scratch_bytes, scratch_offsets.back());
    for (const ir::TensorId id : call.inputs) {
      const bool is_dead =
          uses.producer[id] >= 0 && !uses.escapes[id] && uses.consumers[id].back() <= call.nodes.back();
      if (is_dead) free_by_size.emplace(graph[id].byte_size(), offsets[id]);
    }
  }
}

ir::Ints Layout::offsets_from(int64_t base) const {
  ir::Ints moved = offsets;
  for (int64_t& offset : moved) offset += offset < 0 ? 0 : base;
  return moved;
}

void Layout::emit(Emitter& emitter, int64_t base, std::vector<carina_step>& steps) const {
  const ir::Ints moved = offsets_from(base);
  for (size_t i = 0; i < calls.size(); ++i)
    emitter.emit(graph, calls[i], moved, base + scratch_offsets[i], steps);
  emitter.emit_constant_outputs(graph, moved, steps);
}

}  // namespace carina::cpu
