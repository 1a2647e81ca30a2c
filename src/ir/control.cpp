#include "ir/control.h"

#include <charconv>

#include "support/error.h"

namespace carina::ir {
namespace {

constexpr std::string_view kPrefix = "carina.used:";

}  // namespace

std::string UsedSize::name() const { return fmt::format("{}{}:{}", kPrefix, output, axis); }

std::optional<UsedSize> UsedSize::of(const Tensor& output) {
  if (!output.name.starts_with(kPrefix) || output.type != TensorType::of(DType::kInt32, {}))
    return std::nullopt;
  const char* end = output.name.data() + output.name.size();
  UsedSize used;
  const char* colon = std::from_chars(output.name.data() + kPrefix.size(), end, used.output).ptr;
  if (colon != end) std::from_chars(colon + 1, end, used.axis);
  return used.name() == output.name ? std::optional(used) : std::nullopt;
}

std::vector<TensorId> visible_outputs(const Graph& graph) {
  std::vector<TensorId> outputs = graph.outputs;
  while (!outputs.empty()) {
    const std::optional<UsedSize> used = UsedSize::of(graph[outputs.back()]);
    const bool is_hidden = used && used->output >= 0 && used->output + 1 < std::ssize(outputs) &&
                           used->axis >= 0 && used->axis < graph[outputs[used->output]].rank();
    if (!is_hidden) break;
    outputs.pop_back();
  }
  return outputs;
}

}  // namespace carina::ir
