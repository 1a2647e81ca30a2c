#include "codegen/cpu/evaluate.h"

#include "codegen/cpu/layout.h"
#include "package/package.h"

namespace carina::cpu {

Bytes compile_graph(const ir::Graph& graph, const Options& options) {
  const Layout layout(graph);
  package::Builder builder;
  Emitter emitter(builder, options);
  package::Profile profile = make_profile(graph, layout.offsets);
  profile.arena_bytes = layout.bytes;
  layout.emit(emitter, 0, profile.steps);
  for (const ir::State& state : graph.states) {
    emitter.emit_copy(graph[state.written], layout.offsets[state.written], layout.offsets[state.read],
                      "state", profile.steps);
  }
  builder.add_profile(profile);
  emitter.link();
  return builder.finish(options.host);
}

std::vector<ir::Tensor> evaluate(const ir::Graph& graph, std::span<const ir::Tensor> inputs) {
  return package::Runner(package::Package(compile_graph(graph, {.tune_above = kTuneHeavy}))).run(inputs);
}

}  // namespace carina::cpu
