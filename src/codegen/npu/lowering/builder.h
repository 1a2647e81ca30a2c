#pragma once

#include "codegen/npu/lowering/strided.h"
#include "isa/target.h"

namespace carina::npu {

// Thrown when the NPU cannot compute something. The reason is shown to the user.
struct Unsupported {
  std::string reason;
};

// Appends buffers and layers, and bridges between tensors of any rank and the NPU's three axes.
class LayerBuilder {
 public:
  // Without a target it can only allocate.
  LayerBuilder(LayerGraph& graph, const isa::Target* target) : graph_(graph), target_(target) {}

  const isa::Target& target() const { return *target_; }
  const isa::Accelerator& npu() const { return *target_->npu; }
  void set_origin(const ir::Origin& origin) { origin_ = origin; }

  Strided allocate(const ir::Ints& dims, int element_bytes, const std::string& name = "");
  Strided constant(const ir::Tensor& tensor);

  // One layer, over [H,W,C] tensors. Scalar operands are given as Strided{}.
  void emit(const Operation& operation, std::vector<Strided> inputs, const Strided& output);

  // A pointwise operation over tensors of the output's rank, which broadcast where they have size 1.
  void map(const Operation& operation, const std::vector<Strided>& inputs, const Strided& output);

  void copy(const Strided& from, const Strided& to);
  Strided packed(const Strided& tensor);                         // a dense copy
  Strided reshape(const Strided& tensor, const ir::Ints& dims);  // a view if there is one

  // Calls write(target) with `output` seen as `dims`, going through a temporary if there is no such view.
  template <typename Write>
  void write_as(const Strided& output, const ir::Ints& dims, Write&& write) {
    if (const auto view = output.reshaped(dims)) return write(*view);
    const Strided temporary = allocate(dims, output.element_bytes);
    write(temporary);
    copy(*temporary.reshaped(output.dims), output);
  }

  // Runs `attempt`. If that throws Unsupported, takes back what it added and returns the reason.
  template <typename Attempt>
  std::optional<std::string> why_fails(Attempt&& attempt) {
    const size_t buffers = graph_.buffers.size(), layers = graph_.layers.size();
    try {
      attempt();
      return std::nullopt;
    } catch (const Unsupported& failure) {
      graph_.buffers.resize(buffers);
      graph_.layers.resize(layers);
      return failure.reason;
    }
  }

 private:
  void map_axes(const Operation& operation, std::vector<Strided> tensors);

  LayerGraph& graph_;
  const isa::Target* target_;
  ir::Origin origin_;
};

// The operation that moves elements unchanged.
Operation copy_operation(ir::DType dtype);

}  // namespace carina::npu
