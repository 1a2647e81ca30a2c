// Kernels that users define.
#include <mutex>

#include "codegen/cpu/custom_kernel.h"
#include "codegen/cpu/kernels/kernels.h"

namespace carina::cpu {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::pair<std::string, std::string>, CustomKernel> kernels;
};

Registry& registry() {
  static Registry instance;
  return instance;
}

CustomKernel find_kernel(const ir::Node& node) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().kernels.find({node.domain, node.op});
  if (found == registry().kernels.end()) {
    refuse("Carina has no CPU kernel for this operator; give it an expansion or a kernel with --plugin");
  }
  return found->second;
}

Func input_func(Kernel& kernel, ir::TensorId id) {
  Func input = kernel.func("operand");
  if (id == ir::kNoTensor) return input;
  const ir::Tensor& tensor = kernel.site().graph[id];
  const View view = View::dense(tensor.dims());
  std::vector<Var> vars;
  Expr offset = 0;
  for (size_t axis = view.dims.size(); axis-- > 0;) {
    vars.emplace_back("axis" + std::to_string(axis));
    offset +=
        clamp(vars.back(), 0, static_cast<int>(view.dims[axis] - 1)) * static_cast<int>(view.strides[axis]);
  }
  input(vars) = tensor.element_count() == 0 ? Halide::Internal::make_zero(type_of(tensor.dtype()))
                                            : kernel.tensor(id)(offset);
  return input;
}

// The user's own Func where it can be, so that its schedule holds.
Func checked_result(Kernel& kernel, Func result, const ir::Tensor& tensor) {
  const Type type = type_of(tensor.dtype());
  if (!result.defined() || result.dimensions() != tensor.rank() || result.outputs() != 1) {
    refuse("the kernel's Func for \"{}\" must have {} variables and one value", tensor.name, tensor.rank());
  }
  if (result.type() == type) return result;
  if (!result.type().is_bool() || tensor.dtype() != ir::DType::kBool) {
    refuse("the kernel's Func for \"{}\" must give {}", tensor.name, ir::name_of(tensor.dtype()));
  }
  Func bytes = kernel.func("bytes");
  bytes(result.args()) = cast(type, result(result.args()));
  return bytes;
}

}  // namespace

void register_kernel(std::string domain, std::string op, CustomKernel kernel) {
  const std::scoped_lock lock(registry().mutex);
  registry().kernels[{std::move(domain), std::move(op)}] = std::move(kernel);
}

std::vector<Launch> custom_kernels(const Site& site) {
  const ir::Node& node = site.head();
  const CustomKernel define = find_kernel(node);
  std::vector<Launch> launches;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] == ir::kNoTensor || site.graph[node.outputs[i]].element_count() == 0) continue;
    Kernel kernel(site, INT64_MAX);
    std::vector<Func> inputs;
    inputs.reserve(node.inputs.size());
    for (const ir::TensorId id : node.inputs) inputs.push_back(input_func(kernel, id));
    const std::vector<Func> results = define(site.graph, node, inputs);
    if (results.size() != node.outputs.size())
      refuse("the kernel gives {} results, not {}", results.size(), node.outputs.size());
    const ir::Tensor& tensor = site.graph[node.outputs[i]];
    kernel.set_result(checked_result(kernel, results[i], tensor), site.offsets[node.outputs[i]],
                      View::dense(tensor.dims()));
    launches.push_back(kernel.finish());
  }
  return launches;
}

}  // namespace carina::cpu
