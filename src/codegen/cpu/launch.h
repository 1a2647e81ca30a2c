#pragma once

#include "codegen/cpu/kernel_call.h"
#include "codegen/cpu/machine.h"
#include "package/builder.h"

// Between the code that knows Halide (kernels/) and the code that does not.
namespace carina::cpu {

// A call, with its place in memory and in a package.
struct Site {
  const ir::Graph& graph;
  const KernelCall& call;
  std::span<const int64_t> offsets;  // in the arena, by tensor
  int64_t scratch_offset;
  const Machine& machine;
  int64_t tune_above;
  package::Builder& package;  // takes the weights

  const ir::Node& head() const { return graph.nodes[call.nodes[0]]; }
  const ir::Tensor& operand(size_t index) const { return graph[head().inputs[index]]; }
  const ir::Tensor& result() const { return graph[head().outputs[0]]; }
};

struct Pipeline;

// One run of one kernel.
struct Launch {
  std::shared_ptr<const Pipeline> pipeline;
  std::string description;  // of algorithm and schedule: equal descriptions give equal code
  std::vector<uint32_t> arguments;
  int64_t tasks = 1;
};

// The launches that compute a call, in order.
std::vector<Launch> make_launches(const Site& site);

// An ELF object that defines `symbol` as a carina_kernel; or bitcode, if the machine says to retarget it.
Bytes generate_code(const Pipeline& pipeline, const std::string& symbol, const Machine& machine);

}  // namespace carina::cpu
