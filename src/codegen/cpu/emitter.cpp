#include "codegen/cpu/emitter.h"

#include <dlfcn.h>

#include <algorithm>

#include "codegen/cpu/cache.h"
#include "codegen/cpu/layout.h"
#include "codegen/cpu/temporary_folder.h"
#include "ir/control.h"
#include "ir/primitives.h"
#include "package/package.h"
#include "support/error.h"
#include "support/parallel.h"

namespace carina::cpu {
namespace {

// A process may already hold another LLVM's symbols, as one that imported TensorFlow does. AddressSanitizer
// refuses the flag.
#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define CARINA_ADDRESS_SANITIZER
#endif
#endif
#if defined(CARINA_ADDRESS_SANITIZER) || defined(__SANITIZE_ADDRESS__)
constexpr int kOwnSymbolsFirst = 0;
#else
constexpr int kOwnSymbolsFirst = RTLD_DEEPBIND;
#endif

using package::to_word;

std::string symbol_of(const std::string& key) { return "carina_kernel_" + key; }

// The model's operators that a call computes.
std::string label_of(const ir::Graph& graph, const KernelCall& call) {
  std::string label, last;
  for (const int index : call.nodes) {
    const ir::Node& node = graph.nodes[index];
    ir::Origin origin = node.origin;
    // TensorFlow's converter joins the names of all that it fused, and firmware would have to store them.
    origin.name = origin.name.substr(0, origin.name.find(';'));
    const std::string name = origin.type.empty() ? node.op : origin.str();
    if (name != last) label += (label.empty() ? "" : " + ") + name;
    last = name;
  }
  return label;
}

}  // namespace

void Emitter::emit(const ir::Graph& graph, const KernelCall& call, std::span<const int64_t> offsets,
                   int64_t scratch_offset, std::vector<carina_step>& steps) {
  const auto is_empty = [&](ir::TensorId id) { return graph[id].element_count() == 0; };
  if (std::ranges::all_of(call.outputs, is_empty)) return;
  const Machine& machine =
      machine_of(options_.schedules_of != CARINA_HOST_NONE ? options_.schedules_of : options_.host);
  const Site site{graph, call, offsets, scratch_offset, machine, options_.tune_above, package_};
  const std::string label = label_of(graph, call);
  if (ir::is_while(site.head())) return emit_loop(site, label, steps);
  with_context(label, [&] {
    if (call.nodes.size() > 1 || ir::primitive_of(site.head()) != ir::Primitive::kReshape) {
      return emit_launches(site, package_.add_string(label), steps);
    }
    emit_copy(site.operand(0), offsets[site.head().inputs[0]], offsets[call.outputs[0]], label, steps);
  });
}

void Emitter::emit_copy(const ir::Tensor& tensor, int64_t from, int64_t to, std::string_view label,
                        std::vector<carina_step>& steps) {
  if (tensor.element_count() == 0 || (!tensor.is_constant() && from == to)) return;
  steps.push_back({.kind = tensor.is_constant() ? CARINA_STEP_LOAD : CARINA_STEP_COPY,
                   .label = package_.add_string(label),
                   .a = to_word(to),
                   .b = tensor.is_constant() ? package_.add_weights(*tensor.data) : to_word(from),
                   .c = to_word(tensor.byte_size())});
}

void Emitter::emit_constant_outputs(const ir::Graph& graph, std::span<const int64_t> offsets,
                                    std::vector<carina_step>& steps) {
  for (const ir::TensorId id : graph.outputs)
    emit_copy(graph[id], offsets[id], offsets[id], "constant output", steps);
}

// The body has its own memory, in the call's scratch. Its inputs hold the loop's values between iterations.
void Emitter::emit_loop(const Site& site, std::string_view label, std::vector<carina_step>& steps) {
  const ir::Node& node = site.head();
  const ir::Graph& body = node.attributes.graph("body");
  const Layout layout(body);
  const ir::Ints inner = layout.offsets_from(site.scratch_offset);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    emit_copy(site.operand(i), site.offsets[node.inputs[i]], inner[body.inputs[i]], label, steps);
  }
  const uint32_t test = to_word(std::ssize(steps)), name = package_.add_string(label);
  steps.push_back({.kind = CARINA_STEP_JUMP_IF_FALSE, .label = name, .b = to_word(inner[body.inputs[0]])});
  layout.emit(*this, site.scratch_offset, steps);
  for (size_t i = 0; i < body.outputs.size(); ++i) {
    emit_copy(body[body.outputs[i]], inner[body.outputs[i]], inner[body.inputs[i]], label, steps);
  }
  steps.push_back({.kind = CARINA_STEP_JUMP, .label = name, .a = test});
  steps[test].a = to_word(std::ssize(steps));
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] == ir::kNoTensor) continue;
    emit_copy(body[body.inputs[i]], inner[body.inputs[i]], site.offsets[node.outputs[i]], label, steps);
  }
}

void Emitter::emit_launches(const Site& site, uint32_t label, std::vector<carina_step>& steps) {
  for (const Launch& launch : make_launches(site)) {
    const std::string key =
        cache_key(fmt::format("{}\n{}", package::host_name(options_.host), launch.description));
    const uint32_t kernel = package_.add_kernel(symbol_of(key));
    if (kernel == kernels_.size())
      kernels_.push_back({key, label_of(site.graph, site.call), launch.pipeline});
    steps.push_back({CARINA_STEP_KERNEL, label, 0, kernel, package_.add_arguments(launch.arguments),
                     to_word(launch.tasks)});
  }
}

std::vector<toolchain::Object> Emitter::compile_objects() const {
  std::vector<toolchain::Object> objects(kernels_.size());
  parallel_for(kernels_.size(), [&](size_t i) {
    const Entry& kernel = kernels_[i];
    const Machine& machine = machine_of(options_.host);
    objects[i].name = symbol_of(kernel.key);
    objects[i].content = cached(kernel.key, [&] {
      const Bytes code = with_context(
          kernel.origin, [&] { return generate_code(*kernel.pipeline, objects[i].name, machine); });
      return machine.retarget_to == nullptr ? code : load_toolchain().retarget(code, machine.retarget_to);
    });
  });
  return objects;
}

void Emitter::link() {
  if (kernels_.empty()) return;
  if (machine_of(options_.host).is_helium()) {
    refuse(
        "a {} cannot load kernels from a package; write a library for the firmware instead, with -o MODEL.a",
        package::host_name(options_.host));
  }
  std::string keys;
  for (const Entry& kernel : kernels_) keys += kernel.key;
  package_.set_section(CARINA_SECTION_CODE, cached(cache_key(keys), [&] {
                         const TemporaryFolder folder;
                         return load_toolchain().link_shared(compile_objects(), folder.path(""));
                       }));
}

package::Profile make_profile(const ir::Graph& graph, std::span<const int64_t> offsets) {
  const auto port = [&](ir::TensorId id) {
    return package::Port{graph[id], graph[id].element_count() == 0 ? 0 : offsets[id]};
  };
  package::Profile profile;
  for (const ir::TensorId id : graph.inputs) profile.inputs.push_back(port(id));
  for (const ir::TensorId id : ir::visible_outputs(graph)) profile.outputs.push_back(port(id));
  for (const ir::TensorId id : std::span(graph.outputs).subspan(profile.outputs.size())) {
    const ir::UsedSize used = *ir::UsedSize::of(graph[id]);
    if (used.output < std::ssize(profile.outputs))
      profile.outputs[used.output].used_at[used.axis] = offsets[id];
  }
  for (const ir::State& state : graph.states) {
    Bytes initial = state.initial;
    initial.resize(graph[state.read].byte_size());
    profile.states.push_back(port(state.read));
    profile.states.back().tensor.data = std::make_shared<const Bytes>(std::move(initial));
  }
  return profile;
}

const toolchain::Toolchain& load_toolchain() {
  static const toolchain::Toolchain* const kToolchain = [] {
    void* module = dlopen("libcarina_llvm.so", RTLD_LAZY | RTLD_LOCAL | kOwnSymbolsFirst);
    if (module == nullptr) refuse("this installation of Carina is incomplete: {}", dlerror());
    return reinterpret_cast<decltype(&toolchain::carina_toolchain)>(dlsym(module, "carina_toolchain"))();
  }();
  return *kToolchain;
}

}  // namespace carina::cpu
