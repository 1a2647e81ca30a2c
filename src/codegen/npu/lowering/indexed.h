#pragma once

#include "codegen/npu/lowering/builder.h"

// Constant lists of indices as a few strided views.
namespace carina::npu {

// Outputs first, first + period, ... take the inputs sources[first], sources[first] + step, ...
struct Run {
  int64_t first = 0, count = 1, period = 1, step = 0;
};

// The fewest runs that cover all outputs. Only outputs with equal `tags`, if given, share a run.
std::vector<Run> find_runs(const ir::Ints& sources, const ir::Ints& tags = {});

// Copies input index sources[i] to output index i along one axis.
void copy_indexed(LayerBuilder& builder, const Strided& input, int axis, const ir::Ints& sources,
                  const Strided& output);

// The same as a view if there is one, or else as a new tensor.
Strided take(LayerBuilder& builder, const Strided& input, int axis, const ir::Ints& sources);

}  // namespace carina::npu
