// Builds a graph with three dynamic inputs, compiles it for three profiles, and runs each.
#include <fmt/core.h>

#include "driver/session.h"

using namespace carina;

int main() {
  GraphBuilder graph;
  const Tensor data = graph.Data("data", {{1, 1, 40, -1}, ir::Layout::kNCHW});
  const Tensor label = graph.Data("label", {{1, -1}});
  const Tensor mask = graph.Data("mask", {{-1, -1}});
  const ir::Attributes to_scalar = {{"keepdims", 0}};
  const Tensor total =
      graph.Op("Add", {graph.Op("ReduceSum", {label}, to_scalar), graph.Op("ReduceSum", {mask}, to_scalar)});
  graph.Output("scaled", graph.Op("Mul", {data, total}));

  Session session({{"accelerator-config", "none"}});
  session.AddGraph(0, graph,
                   {{"ge.inputShape", "data:1,1,40,-1;label:1,-1;mask:-1,-1"},
                    {"ge.dynamicDims", "20,20,1,1;40,40,2,2;80,60,4,4"},
                    {"ge.dynamicNodeType", "1"}});
  session.BuildGraph(0);

  for (const shape::Profile& profile : session.Profiles(0)) {
    Session::Tensors inputs;
    for (const ir::Ints& dims : profile.inputs) {
      inputs.push_back(
          ir::Tensor::of_floats(ir::DType::kFloat32, dims, ir::Floats(ir::element_count(dims), 1)));
    }
    const ir::Tensor scaled = session.RunGraph(0, inputs)[0];
    fmt::print("{} gives {} of {}\n", profile.str(graph.graph()), scaled.type.str(), scaled.floats()[0]);
  }
}
