#include "shape/registry.h"

#include <algorithm>

#include "shape/rules/rules.h"

namespace carina::shape {
namespace {

using Key = std::pair<std::string_view, std::string_view>;  // operator, domain

struct Entry {
  Key key;
  const Rule* rule;
};

// By operator, and then with the newest version first.
std::vector<Entry> index_builtin_rules() {
  std::vector<Entry> entries;
  for (const auto& family : kRuleFamilies) {
    for (const Rule& rule : family()) {
      for (std::string_view names = rule.operators; !names.empty();) {
        const std::string_view name = names.substr(0, names.find(' '));
        entries.push_back({{name, rule.domain}, &rule});
        names.remove_prefix(std::min(names.size(), name.size() + 1));
      }
    }
  }
  std::ranges::sort(entries, [](const Entry& a, const Entry& b) {
    return a.key != b.key ? a.key < b.key : a.rule->since > b.rule->since;
  });
  return entries;
}

const std::vector<Entry>& builtin_rules() {
  static const std::vector<Entry> entries = index_builtin_rules();
  return entries;
}

std::map<Key, Rule>& custom_rules() {
  static std::map<Key, Rule> rules;
  return rules;
}

}  // namespace

std::vector<const Rule*> find_rules(const ir::Node& node) {
  const Key key{node.op, node.domain};
  std::vector<const Rule*> rules;
  if (const auto found = custom_rules().find(key); found != custom_rules().end())
    rules.push_back(&found->second);
  for (const Entry& entry : std::ranges::equal_range(builtin_rules(), key, {}, &Entry::key)) {
    if (entry.rule->since > std::max(node.version, 1)) continue;
    rules.push_back(entry.rule);
    break;
  }
  return rules;
}

Rule& custom_rule(std::string_view domain, std::string_view op) {
  const Rule anything{domain, op, 1, "inputs?* -> outputs?*", "*"};
  return custom_rules().try_emplace({op, domain}, anything).first->second;
}

std::vector<std::string> builtin_operators() {
  std::vector<std::string> names;
  for (const Entry& entry : builtin_rules())
    names.push_back(fmt::format("{}.{}", entry.key.second, entry.key.first));
  names.erase(std::ranges::unique(names).begin(), names.end());
  return names;
}

}  // namespace carina::shape
