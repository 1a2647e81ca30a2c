#pragma once

#include "codegen/cpu/launch.h"
#include "codegen/cpu/options.h"
#include "codegen/llvm/toolchain.h"

namespace carina::cpu {

// Turns calls into a package's steps, and collects the distinct kernels that they need.
class Emitter {
 public:
  Emitter(package::Builder& package, const Options& options) : package_(package), options_(options) {}

  // Appends the call's steps. `offsets` are the tensors' places in the arena.
  void emit(const ir::Graph& graph, const KernelCall& call, std::span<const int64_t> offsets,
            int64_t scratch_offset, std::vector<carina_step>& steps);

  // Appends a step that copies a tensor, from the weights if it is a constant.
  void emit_copy(const ir::Tensor& tensor, int64_t from, int64_t to, std::string_view label,
                 std::vector<carina_step>& steps);
  void emit_constant_outputs(const ir::Graph& graph, std::span<const int64_t> offsets,
                             std::vector<carina_step>& steps);

  // The kernels, in the package's order, each named by its symbol. They are compiled on all cores.
  std::vector<toolchain::Object> compile_objects() const;

  // Stores all kernels in the package, as a shared object.
  void link();

 private:
  void emit_loop(const Site& site, std::string_view label, std::vector<carina_step>& steps);
  void emit_launches(const Site& site, uint32_t label, std::vector<carina_step>& steps);

  struct Entry {
    std::string key, origin;
    std::shared_ptr<const Pipeline> pipeline;
  };

  package::Builder& package_;
  Options options_;
  std::vector<Entry> kernels_;
};

// The inputs, outputs and states of a graph whose tensors lie at `offsets`.
package::Profile make_profile(const ir::Graph& graph, std::span<const int64_t> offsets);

// The LLVM and LLD part, which is loaded on first use since that takes as long as a small compilation.
const toolchain::Toolchain& load_toolchain();

}  // namespace carina::cpu
