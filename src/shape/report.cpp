#include "shape/report.h"

#include <nlohmann/json.hpp>

#include "ir/layout.h"

namespace carina::shape {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kSeverityNames[] = {"debug", "warning", "error"};

// The inputs, then the results of the nodes in order.
std::vector<ir::TensorId> computed_tensors(const ir::Graph& graph) {
  std::vector<ir::TensorId> ids = graph.inputs;
  for (const ir::Node& node : graph.nodes) ids.insert(ids.end(), node.outputs.begin(), node.outputs.end());
  std::erase(ids, ir::kNoTensor);
  return ids;
}

std::string describe(const Diagnostic& diagnostic) {
  return fmt::format("{}: {}", kSeverityNames[static_cast<int>(diagnostic.severity)], diagnostic.message);
}

Json json_of(const ir::TensorType& type) {
  Json entry = {{"dtype", nullptr}, {"shape", nullptr}};
  if (type.dtype != ir::DType::kUnknown) entry["dtype"] = name_of(type.dtype);
  if (type.layout != ir::Layout::kAny) entry["layout"] = name_of(type.layout);
  if (!type.shape) return entry;
  Json& shape = entry["shape"] = Json::array();
  for (const ir::Dim& dim : *type.shape) {
    shape.push_back(dim.is_constant() ? Json(dim.value()) : is_unknown(dim) ? Json() : Json(dim.str()));
  }
  return entry;
}

}  // namespace

std::string text_report(const ir::Graph& graph, const Result& result) {
  constexpr size_t kWidestAligned = 60;
  const std::vector<ir::TensorId> ids = computed_tensors(graph);
  size_t width = 0;
  for (const ir::TensorId id : ids) width = std::max(width, std::min(graph[id].name.size(), kWidestAligned));
  std::string text;
  for (const ir::TensorId id : ids)
    text += fmt::format("{:{}}  {}\n", graph[id].name, width, graph[id].type.str());
  if (!result.conditions.empty()) text += "\nConditions:\n";
  for (const auto& [condition, origin] : result.conditions) {
    text += fmt::format("  {}    for {}\n", condition.str(), origin.str());
  }
  text += fmt::format("\n{} tensors, {} unresolved\n", ids.size(), result.unresolved.size());
  for (const Diagnostic& diagnostic : result.diagnostics) {
    if (diagnostic.severity != Severity::kError) text += describe(diagnostic) + "\n";
  }
  return text;
}

std::string json_report(const ir::Graph& graph, const Result& result) {
  const auto names = [&](const std::vector<ir::TensorId>& ids) {
    Json list = Json::array();
    for (const ir::TensorId id : ids) list.push_back(graph[id].name);
    return list;
  };
  Json report = {{"tensors", Json::object()},
                 {"conditions", Json::array()},
                 {"diagnostics", Json::array()},
                 {"unresolved", names(result.unresolved)},
                 {"changed", names(result.changed)},
                 {"confirmed", names(result.confirmed)},
                 {"evaluated", names(result.evaluated)},
                 {"deferred_conflicts", names(result.deferred_conflicts)}};
  Json& tensors = report["tensors"];
  for (const ir::TensorId id : computed_tensors(graph))
    tensors.emplace(graph[id].name, json_of(graph[id].type));
  for (const ir::Tensor& tensor : graph.tensors) tensors.emplace(tensor.name, json_of(tensor.type));
  for (const Requirement& requirement : result.conditions)
    report["conditions"].push_back(requirement.condition.str());
  for (const Diagnostic& diagnostic : result.diagnostics)
    report["diagnostics"].push_back(describe(diagnostic));
  return report.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace carina::shape
