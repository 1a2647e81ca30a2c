#pragma once

#include <random>

#include "ir/text.h"

namespace carina {

// Seeded values: integers over their type's range but at most `limit` in magnitude, floats within -2..2.
inline ir::Tensor random_like(const ir::Tensor& tensor, std::mt19937& random, int64_t limit = 1 << 15) {
  const ir::DType dtype = tensor.dtype();
  ir::Floats values(tensor.element_count());
  for (double& value : values) {
    value = ir::is_float(dtype)
                ? std::uniform_real_distribution(-2.0, 2.0)(random)
                : static_cast<double>(std::uniform_int_distribution(
                      std::max(ir::min_value(dtype), -limit), std::min(ir::max_value(dtype), limit))(random));
  }
  return ir::Tensor::of_floats(dtype, tensor.dims(), values);
}

// Parses a graph, and makes random constants of the inputs whose names start with "w".
inline ir::Graph graph_with_weights(std::string_view text, std::mt19937& random) {
  ir::Graph graph = ir::parse(text);
  std::erase_if(graph.inputs, [&](ir::TensorId id) {
    if (graph[id].name.starts_with('w')) graph[id].data = random_like(graph[id], random, 1 << 12).data;
    return graph[id].is_constant();
  });
  return graph;
}

inline std::vector<ir::Tensor> random_inputs(const ir::Graph& graph, std::mt19937& random) {
  std::vector<ir::Tensor> inputs;
  inputs.reserve(graph.inputs.size());
  for (const ir::TensorId id : graph.inputs) inputs.push_back(random_like(graph[id], random));
  return inputs;
}

}  // namespace carina
