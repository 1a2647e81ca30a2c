#include "driver/description.h"

#include "ir/control.h"

#include <algorithm>
#include <set>

namespace carina::driver {

shape::Profile Signature::shapes() const {
  shape::Profile profile;
  for (const ir::Tensor& input : inputs) profile.inputs.push_back(input.dims());
  return profile;
}

ProfileDescription Description::largest() const {
  ProfileDescription largest;
  std::set<std::pair<int, std::string>> listed;
  for (const ProfileDescription& profile : profiles) {
    largest.arena_bytes = std::max(largest.arena_bytes, profile.arena_bytes);
    largest.fast_bytes = std::max(largest.fast_bytes, profile.fast_bytes);
    for (const CpuOperator& op : profile.cpu_operators) {
      if (listed.emplace(op.origin.index, op.origin.name).second) largest.cpu_operators.push_back(op);
    }
  }
  return largest;
}

std::vector<Operator> list_operators(const ir::Graph& graph) {
  const ir::Uses uses(graph);
  std::vector<Operator> operators;
  for (const ir::Node& node : graph.nodes) {
    Operator& op = operators.emplace_back(Operator{.origin = node.origin});
    if (!node.outputs.empty() && node.outputs[0] != ir::kNoTensor)
      op.result = graph[node.outputs[0]].type.str();
    std::set<int> producers;
    for (const ir::TensorId id : node.inputs) {
      if (id != ir::kNoTensor && uses.producer[id] >= 0) producers.insert(uses.producer[id]);
    }
    op.producers.assign(producers.begin(), producers.end());
  }
  return operators;
}

int64_t constant_bytes(const ir::Graph& graph) {
  std::set<const Bytes*> distinct;
  int64_t bytes = 0;
  for (const ir::Tensor& tensor : graph.tensors) {
    if (tensor.is_constant() && distinct.insert(tensor.data.get()).second) bytes += std::ssize(*tensor.data);
  }
  return bytes;
}

Signature signature_of(const ir::Graph& graph) {
  const auto without_data = [&](const std::vector<ir::TensorId>& ids) {
    std::vector<ir::Tensor> tensors;
    for (const ir::TensorId id : ids) tensors.emplace_back(graph[id]).data = nullptr;
    return tensors;
  };
  return {without_data(graph.inputs), without_data(ir::visible_outputs(graph))};
}

}  // namespace carina::driver
