#pragma once

#include "codegen/cpu/emitter.h"

namespace carina::cpu {

// A whole graph on the CPU, in memory of its own: a graph to evaluate, or the body of a branch or a loop.
// Inputs and outputs keep their places throughout, and other tensors share theirs.
struct Layout {
  explicit Layout(const ir::Graph& graph);

  // The tensors' places, if the memory starts at `base`.
  ir::Ints offsets_from(int64_t base) const;
  void emit(Emitter& emitter, int64_t base, std::vector<carina_step>& steps) const;

  const ir::Graph& graph;
  std::vector<KernelCall> calls;
  ir::Ints offsets, scratch_offsets;  // by tensor and by call
  int64_t bytes = 0;
};

}  // namespace carina::cpu
