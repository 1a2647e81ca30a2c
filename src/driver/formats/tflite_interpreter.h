#pragma once

#include <map>

#include "driver/formats/formats.h"
#include "package/package.h"

namespace carina::driver {

// For each node that computes on the CPU, by its index: a package that takes its non-constant operands.
using OperatorPackages = std::map<size_t, package::Package>;

OperatorPackages compile_cpu_operators(const ir::Graph& graph);

// Runs a compiled .tflite as TFLite Micro does: one operator after the other, with each tensor at the offset
// that the file plans for it, so that a faulty plan gives wrong results here too.
std::unique_ptr<Runner> make_interpreter(const Program& program, const PlannedGraph& planned,
                                         const OperatorPackages& packages, int threads,
                                         const CpuStepObserver& observer);

}  // namespace carina::driver
