#include <algorithm>

#include "codegen/npu/cost.h"
#include "codegen/npu/lowering/builder.h"

// How LayerBuilder weighs the ways to lower something, before any schedule is known.
namespace carina::npu {
namespace {

// A way with more or odder layers leaves the scheduler less room than the estimate sees.
constexpr double kClearlyFaster = 0.93;
// In a cascade each layer is many commands.
constexpr int kRowsPerStripe = 16;

// As if all were in SRAM, and in bricks where a view allows.
Workload::Map likely_map(const View& view, const LayerGraph& graph, Region sram) {
  if (view.buffer == kNoBuffer) return {};
  const Buffer& buffer = graph.buffers[view.buffer];
  const bool bricks = !buffer.constant && view.extent.c >= 16 && view.extent.c == buffer.shape.c &&
                      view.stride_x == int64_t{view.extent.c} * buffer.element_bytes;
  return {view.extent,
          view.stride_c != 0 ? Format::kTransposed
          : bricks           ? Format::kBricks
                             : Format::kNhwc,
          sram, std::abs(view.stride_x)};
}

int64_t likely_cycles(const Layer& layer, const LayerGraph& graph, const isa::Target& target) {
  const Region sram = target.has_dedicated_sram() ? Region::kFast : Region::kArena;
  Workload work{
      .operation = &layer.operation, .output = likely_map(layer.output, graph, sram), .filters_region = sram};
  int64_t constant_bytes = 0;
  for (size_t i = 0; i < layer.inputs.size(); ++i) {
    const View& view = layer.inputs[i];
    work.inputs[i] = likely_map(view, graph, sram);
    if (view.buffer != kNoBuffer && graph.buffers[view.buffer].constant)
      constant_bytes += graph.buffers[view.buffer].bytes();
  }
  if (layer.operation.filters)
    constant_bytes += work.filter_bytes = estimate_filter_bytes(*target.npu, layer.operation);
  const Cost cost = choose_blocks(target, work).cost;
  const int64_t fetch =
      constant_bytes > 0 ? estimate_dma_cycles(target, Region::kConstants, sram, constant_bytes) : 0;
  return cost.cycles + cost.latency * (1 + layer.output.extent.h / kRowsPerStripe) + fetch;
}

}  // namespace

void LayerBuilder::choose(const std::vector<Way>& ways) {
  const size_t buffers = graph_.buffers.size(), layers = graph_.layers.size();
  const auto cycles_below = [&](double limit) {
    int64_t cycles = 0;
    for (size_t i = layers; i < graph_.layers.size() && cycles < limit; ++i)
      cycles += likely_cycles(graph_.layers[i], graph_, *target_);
    return static_cast<double>(cycles);
  };
  std::optional<std::string> first_reason;
  std::optional<LayerGraph> best;
  double to_beat = std::numeric_limits<double>::infinity();
  for (const Way& way : ways) {
    if (auto reason = why_fails(way)) {
      if (!first_reason) first_reason = std::move(reason);
      continue;
    }
    if (!weighs_costs_ || (!best && &way == &ways.back())) return;
    if (const double cycles = cycles_below(to_beat); cycles < to_beat) {
      to_beat = best ? cycles : cycles * kClearlyFaster;
      best = {{graph_.buffers.begin() + buffers, graph_.buffers.end()},
              {graph_.layers.begin() + layers, graph_.layers.end()}};
    }
    graph_.buffers.resize(buffers);
    graph_.layers.resize(layers);
  }
  if (!best) throw Unsupported{first_reason.value_or("it would take too many NPU operations")};
  std::ranges::move(best->buffers, std::back_inserter(graph_.buffers));
  std::ranges::move(best->layers, std::back_inserter(graph_.layers));
}

}  // namespace carina::npu
