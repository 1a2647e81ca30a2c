#include "passes/builder.h"
#include "passes/layout/layout.h"

namespace carina::passes {

void transpose_while_quantizing(ir::Graph& graph) {
  using enum ir::Primitive;
  const ir::Uses uses(graph);
  for (size_t first = 0; first < graph.nodes.size(); ++first) {
    const ir::Node conversion = graph.nodes[first];
    if (ir::primitive_of(conversion) != kQuantize || uses.producer[conversion.inputs[0]] >= 0) continue;
    std::vector<int> chain = {static_cast<int>(first)};
    const auto extend = [&](ir::Primitive primitive) {
      const int reader = uses.sole_consumer(graph.nodes[chain.back()].outputs[0]);
      if (reader < 0 || ir::primitive_of(graph.nodes[reader]) != primitive) return false;
      chain.push_back(reader);
      return true;
    };
    extend(kReshape);
    if (!extend(kTranspose)) continue;

    // Each node takes over the work of the next, and the last one converts.
    for (size_t i = 0; i < chain.size(); ++i) {
      ir::Node& node = graph.nodes[chain[i]];
      const ir::Node& model = i + 1 < chain.size() ? graph.nodes[chain[i + 1]] : conversion;
      if (i + 1 < chain.size()) {
        graph[node.outputs[0]].type = {graph[conversion.inputs[0]].dtype(),
                                       graph[model.outputs[0]].type.shape};
        graph[node.outputs[0]].quantization.reset();
      }
      node = ir::make_node(*ir::primitive_of(model), node.inputs, node.outputs, model.attributes,
                           conversion.origin);
    }
  }
}

}  // namespace carina::passes
