#include "codegen/npu/cost.h"

#include <cmath>

#include "codegen/npu/cost/command_model.h"

namespace carina::npu {

BlockChoice choose_blocks(const isa::Target& target, const Workload& work, std::optional<WeightOrder> order) {
  CommandModel model(target, work);
  BlockConfig best;
  Estimate best_estimate;
  double best_score = HUGE_VAL;
  const auto weigh = [&](const BlockConfig& config) {
    const Estimate estimate = model.estimate(config);
    if (const double score = estimate.score(); score < best_score) {
      best = config, best_estimate = estimate, best_score = score;
    }
  };
  const auto worth_weighing = [&](const BlockConfig& config) {
    return model.least_cycles(config) < best_score;
  };
  model.rules().for_each(order, weigh, work.filter_forms.sparse, worth_weighing);

  // The fast decoder's streams are longer, so it has to earn their flash.
  if (!order && work.filter_forms.fast_bits > 0 && best_estimate.waits_for_decoder) {
    best_score *= 0.95;
    const auto weigh_fast = [&](BlockConfig config) {
      config.order.fast_decoder = true;
      weigh(config);
    };
    model.rules().for_each(order, weigh_fast, work.filter_forms.sparse, worth_weighing);
  }
  return {best, best_estimate.rounded()};
}

Cost estimate(const isa::Target& target, const Workload& work, const BlockConfig& config) {
  return CommandModel(target, work).estimate(config).rounded();
}

int64_t estimate_dma_cycles(const isa::Target& target, Region from, Region to, int64_t bytes) {
  const isa::Performance performance(target);
  const PortModel source(target, performance, from), destination(target, performance, to);
  const auto size = static_cast<double>(bytes);
  const Traffic reads = source.stream(size), writes = destination.stream(size);
  // The buffer holds a burst from its request until it has been written.
  double cycles =
      std::max({source.read_cycles(reads, performance.buffers.dma.bytes), destination.write_cycles(writes)});
  if (source.index() == destination.index()) cycles = std::max(cycles, source.busy_cycles(reads, writes));
  return std::llround(cycles + source.read_latency() + destination.write_latency());
}

}  // namespace carina::npu
