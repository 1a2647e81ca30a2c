#include <algorithm>

#include "driver/present/present.h"
#include "driver/present/table.h"

namespace carina::driver {
namespace {

constexpr double kGoodUtilisation = 0.4;
constexpr double kLargeShare = 0.4;

void advise_on_cpu_operators(const Description& description, std::vector<std::string>& advice) {
  int conversions = 0, others = 0;
  for (const CpuOperator& op : description.largest().cpu_operators) {
    const std::string& type = op.origin.type;
    if (type == "QUANTIZE" || type == "DEQUANTIZE" || type == "QuantizeLinear" ||
        type == "DequantizeLinear") {
      ++conversions;
    } else if (!type.ends_with("_VARIABLE") && type != "VAR_HANDLE" && type != "CALL_ONCE") {
      ++others;
    }
  }
  if (others > 0) {
    advice.push_back(
        fmt::format("The cycles leave out {} on the CPU, which may take longer than all the rest. {}",
                    others == 1 ? "an operator" : fmt::format("{} operators", others),
                    "The reasons above say what to change in the model."));
  } else if (conversions > 0) {
    advice.push_back(
        fmt::format("The CPU converts to or from float. {} would spare it that, and a quarter as much {}",
                    description.calibrated ? "--io-type int8" : "Exporting with int8 inputs and outputs",
                    "memory would hold them."));
  }
}

// A point of the curve that is much faster, for the least extra SRAM.
void advise_on_budget(const Description& description, int64_t cycles, std::vector<std::string>& advice) {
  const int64_t sram = description.sram_bytes(description.largest());
  for (const Tradeoff& point : description.tradeoffs) {
    if (point.sram_bytes <= sram || point.cycles > cycles * 0.85) continue;
    advice.push_back(fmt::format("{} would save {} of the cycles, in {} bytes of SRAM.", point.options,
                                 percentage(1 - 1.0 * point.cycles / cycles), grouped(point.sram_bytes)));
    return;
  }
}

void advise_on_bound(const Artifact& artifact, const Performance& performance,
                     std::vector<std::string>& advice) {
  const Description& description = artifact.description();
  const isa::Target& target = *description.target;
  const auto share = [&](sim::Bound bound) {
    return 1.0 * performance.total.cycles_by_bound[static_cast<int>(bound)] / performance.total.cycles;
  };
  const double waiting = share(sim::Bound::kDependency) + share(sim::Bound::kCommands);
  const bool may_lack_sram = description.sram_limited && description.tradeoffs.empty();
  const char* pareto = may_lack_sram ? " --pareto shows what more SRAM would buy." : "";
  if (share(sim::Bound::kWeights) > kLargeShare && target.constants_port != target.cache_port) {
    advice.push_back(fmt::format(
        "{} of the cycles wait for weights. Pruned or clustered weights compress better, and --memory-mode "
        "Sram_Only would read them from {} more bytes of SRAM.{}",
        percentage(share(sim::Bound::kWeights)), grouped(description.constant_bytes), pareto));
  } else if (share(sim::Bound::kMemory) > kLargeShare && target.has_dedicated_sram()) {
    advice.push_back(
        fmt::format("{} of the cycles wait for feature maps. --memory-mode Shared_Sram would keep "
                    "them out of external memory.{}",
                    percentage(share(sim::Bound::kMemory)), pareto));
  } else if (waiting > kLargeShare) {
    advice.push_back(
        fmt::format("{} of the cycles pass between operations: the layers are too small to fill this "
                    "NPU. `carina sweep` shows whether a smaller one is as fast.",
                    percentage(waiting)));
  }
  const auto slowest =
      std::ranges::max_element(performance.operators, {}, [](const auto& op) { return op.counters.cycles; });
  if (performance.operators.size() > 3 && slowest->counters.cycles > kLargeShare * performance.total.cycles) {
    advice.push_back(fmt::format("{} alone takes {} of the cycles; its bound is \"{}\".",
                                 slowest->origin.str(),
                                 percentage(1.0 * slowest->counters.cycles / performance.total.cycles),
                                 name_of(slowest->counters.bound())));
  }
}

}  // namespace

std::vector<std::string> advise(const Artifact& artifact) {
  std::vector<std::string> advice;
  if (!artifact.description().target) return advice;
  const Performance& performance = artifact.performance(artifact.slowest_profile());
  const int64_t cycles = performance.total.cycles;
  advise_on_cpu_operators(artifact.description(), advice);
  advise_on_budget(artifact.description(), cycles, advice);
  if (cycles > 0 && artifact.utilisation(performance.macs, cycles) < kGoodUtilisation) {
    advise_on_bound(artifact, performance, advice);
  }
  return advice;
}

}  // namespace carina::driver
