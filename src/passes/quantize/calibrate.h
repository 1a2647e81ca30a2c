#pragma once

#include <functional>

#include "passes/quantize/convert.h"
#include "passes/quantize/distribution.h"

namespace carina::passes {

// What a float graph of builtins computed on some samples. It serves the same model at other input sizes too.
class Calibration {
 public:
  explicit Calibration(const ir::Graph& graph);

  // The float tensors to show to `observe`, in this order, for each sample.
  const std::vector<ir::TensorId>& watched() const { return watched_; }
  void observe(std::span<const ir::Tensor> values);

  // Grids of `dtype` for the graph, or for another profile of its model. `note` is told what stays in float.
  QuantizationPlan plan(const ir::Graph& graph, DType dtype,
                        const std::function<void(const std::string&)>& note) const;

 private:
  // Across profiles, a tensor is known by the model's operator and the builtin that compute it.
  using Key = std::pair<int, std::string>;
  static std::map<Key, std::vector<ir::TensorId>> float_tensors(const ir::Graph& graph);

  std::vector<ir::TensorId> watched_;
  std::vector<Distribution> distributions_;
  std::map<Key, std::span<const Distribution>> by_key_;
};

}  // namespace carina::passes
