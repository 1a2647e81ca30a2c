#include "passes/simplify.h"

#include "ir/edit.h"
#include "passes/rewrite/channels.h"
#include "passes/rewrite/rules.h"

namespace carina::passes {

void simplify(ir::Graph& graph, const Evaluator& evaluate) {
  using namespace rewrite;
  Rules rules;
  for (const auto& table : {movement_rules, stage_rules, table_rules, channel_rules}) {
    for (const Rule& rule : table()) rules.push_back(rule);
  }
  absorb_shuffles(graph);
  // A rule may wait for a tensor's other readers to go, which a later one of the sweep brings about.
  do {
    ir::remove_dead_nodes(graph);
  } while (Rewriter(graph, evaluate).sweep(rules));
  prune_channels(graph);
  ir::remove_dead(graph);
}

}  // namespace carina::passes
