#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "codegen/cpu/kernel_call.h"
#include "codegen/cpu/layout.h"
#include "ir/control.h"
#include "ir/primitives.h"

namespace carina::cpu {
namespace {

using ir::Primitive;

// Halide's compile time grows faster than the expression.
constexpr size_t kMaxFusedNodes = 16;

// How a node can take part in a kernel.
enum class Role : uint8_t {
  kAlone,
  kHead,         // has loops of its own, so it can only come first
  kView,         // an indexed load, so its operand has to be in memory
  kElementwise,  // reshape too
};

Role role_of(const ir::Node& node) {
  const auto primitive = ir::primitive_of(node);
  if (!primitive) return Role::kAlone;
  switch (*primitive) {
    case Primitive::kConv2d:
    case Primitive::kDepthwiseConv2d:
    case Primitive::kMaxPool:
    case Primitive::kAveragePool:
    case Primitive::kMatMul:
    case Primitive::kReduce:
    case Primitive::kArgMax:
    case Primitive::kGather:
    case Primitive::kResize: return Role::kHead;
    case Primitive::kTranspose:
    case Primitive::kSlice:
    case Primitive::kTile: return Role::kView;
    case Primitive::kReshape: return Role::kElementwise;
    default: return ir::is_elementwise(*primitive) ? Role::kElementwise : Role::kAlone;
  }
}

// How many of the first nodes form one kernel: all give equally many elements, and only the last one's are
// seen outside.
size_t fusable_count(const ir::Graph& graph, const ir::Uses& uses, std::span<const int> nodes) {
  const ir::Node& first = graph.nodes[nodes[0]];
  // A leading reshape is free as a view.
  if (role_of(first) == Role::kAlone || ir::primitive_of(first) == Primitive::kReshape) return 1;
  const int64_t elements = graph[first.outputs[0]].element_count();
  std::unordered_map<ir::TensorId, size_t> uses_left;
  size_t count = 1;
  for (size_t i = 0; i < std::min(nodes.size(), kMaxFusedNodes); ++i) {
    const ir::Node& node = graph.nodes[nodes[i]];
    const Role role = role_of(node);
    if (i > 0 && role != Role::kView && role != Role::kElementwise) break;
    const ir::TensorId result = node.outputs[0];
    if (graph[result].element_count() != elements) break;
    if (role == Role::kView && uses_left.contains(node.inputs[0])) break;
    for (const ir::TensorId input : node.inputs) {
      const auto found = uses_left.find(input);
      if (found != uses_left.end() && --found->second == 0) uses_left.erase(found);
    }
    if (uses_left.empty()) count = i + 1;
    if (uses.escapes[result] || uses.consumers[result].empty()) break;
    uses_left[result] = uses.consumers[result].size();
  }
  return count;
}

KernelCall make_call(const ir::Graph& graph, std::span<const int> nodes) {
  KernelCall call{.nodes = {nodes.begin(), nodes.end()}, .outputs = graph.nodes[nodes.back()].outputs};
  std::erase(call.outputs, ir::kNoTensor);
  std::unordered_set<ir::TensorId> seen;
  for (const int index : nodes) {
    const ir::Node& node = graph.nodes[index];
    for (const ir::TensorId input : node.inputs) {
      if (input == ir::kNoTensor || graph[input].is_constant()) continue;
      if (seen.insert(input).second) call.inputs.push_back(input);
    }
    for (const ir::TensorId output : node.outputs) seen.insert(output);
  }
  if (ir::primitive_of(graph.nodes[nodes[0]]) == Primitive::kCumSum) {
    const ir::Tensor& operand = graph[graph.nodes[nodes[0]].inputs[0]];
    call.scratch_bytes = operand.element_count() * (ir::size_of(operand.dtype()) < 4 ? 4 : 8);
  }
  if (const ir::Node& node = graph.nodes[nodes[0]]; ir::is_while(node)) {
    call.scratch_bytes = Layout(node.attributes.graph("body")).bytes;
  }
  return call;
}

}  // namespace

std::vector<KernelCall> fuse(const ir::Graph& graph, const ir::Uses& uses, std::span<const int> nodes) {
  std::vector<KernelCall> calls;
  while (!nodes.empty()) {
    const size_t count = fusable_count(graph, uses, nodes);
    calls.push_back(make_call(graph, nodes.first(count)));
    nodes = nodes.subspan(count);
  }
  return calls;
}

}  // namespace carina::cpu
