#include "passes/registry.h"

#include <mutex>

#include "passes/dynamic/dynamic.h"
#include "passes/onnx/expansions.h"

namespace carina::passes {
namespace {

struct Registry {
  Registry() {
    for (const auto& table : {tflite_expansions, onnx_expansions, dynamic::control_expansions,
                              dynamic::selection_expansions, dynamic::suppression_expansions}) {
      for (Expansion& row : table()) add(std::move(row));
    }
  }
  void add(Expansion row) {
    std::tuple key{row.domain, row.op, row.since_version};
    rows.insert_or_assign(std::move(key), std::move(row));
  }

  std::mutex mutex;
  std::map<std::tuple<std::string, std::string, int>, Expansion> rows;
};

Registry& registry() {
  static Registry instance;
  return instance;
}

}  // namespace

void register_expansion(Expansion expansion) {
  const std::lock_guard lock(registry().mutex);
  registry().add(std::move(expansion));
}

std::vector<Expansion> all_expansions() {
  const std::lock_guard lock(registry().mutex);
  Expansions rows;
  for (const auto& [key, row] : registry().rows) rows.push_back(row);
  return rows;
}

std::string operator_tables() {
  std::string text;
  const Expansions rows = all_expansions();
  for (const auto& [domain, title] :
       {std::pair(ir::kTfliteDomain, "TFLite"), std::pair(ir::kOnnxDomain, "ONNX")}) {
    std::map<std::string, std::string> notes;
    for (const Expansion& row : rows) {
      if (row.domain == domain) notes[row.op] = row.note;
    }
    text += fmt::format("{}## {}\n\n| Operator | Types and limits |\n| --- | --- |\n",
                        text.empty() ? "" : "\n", title);
    for (const auto& [op, note] : notes) text += fmt::format("| `{}` | {} |\n", op, note);
  }
  return text;
}

std::optional<Expansion> find_expansion(const ir::Node& node) {
  const std::lock_guard lock(registry().mutex);
  const auto& rows = registry().rows;
  const auto after = rows.upper_bound({node.domain, node.op, std::max(node.version, 1)});
  if (after == rows.begin()) return std::nullopt;
  const Expansion& row = std::prev(after)->second;
  return row.domain == node.domain && row.op == node.op ? std::optional(row) : std::nullopt;
}

}  // namespace carina::passes
