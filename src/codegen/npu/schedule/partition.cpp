#include "codegen/npu/schedule/partition.h"

#include <algorithm>
#include <cmath>

#include "codegen/npu/schedule/staging.h"
#include "support/math.h"

namespace carina::npu {
namespace {

constexpr int kMaxCascadeLayers = 40;
constexpr int64_t kNever = INT64_MAX / 4;

// The best way found to run the layers before one cut.
struct Prefix {
  int64_t value = kNever;
  Cascade last;
  int64_t last_bytes = 0;
};

// The heights that a step may have, tallest first.
std::vector<int> step_choices(const LayerTraits& traits) {
  std::vector<int> choices;
  if (!traits.stripable) return choices;
  const auto offer = [&](int units) {
    if (units < (choices.empty() ? traits.units : choices.back())) choices.push_back(units);
  };
  for (const int parts : {2, 3, 4}) {
    // Even heights suit the micro-blocks; the least height for so many stripes leaves the most memory.
    offer(round_up(ceil_div(traits.units, parts), 2));
    offer(ceil_div(traits.units, parts));
  }
  for (const int units : {32, 16, 12, 8, 6, 5, 4, 3, 2, 1}) offer(units);
  return choices;
}

// Calls visit() with the footprint set to each striped cascade that ends with `last`.
template <typename Visit>
void for_each_cascade(const Network& network, Footprint& footprint, int last, Visit&& visit) {
  for (const int step_units : step_choices(network.layers[last])) {
    footprint.start(last, step_units);
    do {
      visit();
    } while (footprint.cascade().layers.size() < kMaxCascadeLayers && footprint.extend());
  }
}

Partition trace_back(const std::vector<Prefix>& prefixes) {
  Partition partition;
  for (size_t cut = prefixes.size() - 1; cut > 0; cut = prefixes[cut].last.layers.begin) {
    partition.cascades.push_back(prefixes[cut].last);
    partition.cascade_bytes.push_back(prefixes[cut].last_bytes);
    partition.sram_bytes = std::max(partition.sram_bytes, prefixes[cut].last_bytes);
  }
  std::ranges::reverse(partition.cascades);
  std::ranges::reverse(partition.cascade_bytes);
  for (Cascade& cascade : partition.cascades) cascade.staged.resize(cascade.layers.size());
  return partition;
}

bool touches_external_memory(const Network& network, const Placement& placement, int layer) {
  bool touches = false;
  for_each_buffer(network.graph.layers[layer], [&](BufferId buffer, bool) {
    touches |= network.buffers[buffer].rollable && placement.regions[buffer] != network.sram();
  });
  return touches;
}

// The partition with the least value, where extend(value before a cascade, its footprint) gives the value
// after it.
template <typename Extend>
Partition least_by(const Network& network, const Placement& placement, Extend&& extend) {
  Footprint footprint(network, placement);
  std::vector<Prefix> prefixes(network.layers.size() + 1);
  prefixes[0].value = 0;
  for (int last = 0; last < network.layer_count(); ++last) {
    const auto consider = [&] {
      const int64_t value = extend(prefixes[footprint.cascade().layers.begin].value, footprint);
      if (value < prefixes[last + 1].value)
        prefixes[last + 1] = {value, footprint.cascade(), footprint.bytes()};
    };
    footprint.start(last, network.layers[last].units);
    consider();
    for_each_cascade(network, footprint, last, consider);
  }
  return trace_back(prefixes);
}

int64_t wished_bytes(const Budget& budget, Interval layers) {
  int64_t bytes = budget.bytes;
  for (auto wish = budget.wishes.lower_bound(layers.begin);
       wish != budget.wishes.end() && wish->first < layers.end; ++wish) {
    bytes = std::min(bytes, wish->second);
  }
  return bytes;
}

}  // namespace

Partition smallest_partition(const Network& network, const Placement& placement, int64_t peak) {
  if (peak == 0) {
    peak = least_by(network, placement, [](int64_t before, const Footprint& next) {
             return std::max(before, next.bytes());
           }).sram_bytes;
  }
  // A cascade near the peak is hard to pack beside its neighbours; one below half of it costs nothing.
  return least_by(network, placement, [&](int64_t before, const Footprint& next) {
    if (next.bytes() > peak) return kNever;
    const double share = static_cast<double>(next.bytes()) / static_cast<double>(peak + 1);
    const int64_t stripes = runs_whole(network, next.cascade()) ? 0 : next.cascade().layers.size();
    return before + static_cast<int64_t>(share < 0.5 ? 0 : 1e6 * std::pow(share, 8)) + stripes;
  });
}

std::optional<Partition> fastest_partition(const Network& network, const Placement& placement,
                                           LayerCosts& costs, const Budget& budget) {
  constexpr int64_t kCyclesPerByteOverWish = 10'000;
  Footprint footprint(network, placement);
  Stager stager(network, placement, costs, budget.may_stage);
  std::vector<Prefix> prefixes(network.layers.size() + 1);
  prefixes[0].value = 0;
  int last_cramped = -1;  // stripes can pay only where running whole lacks SRAM
  for (int last = 0; last < network.layer_count(); ++last) {
    const auto room = [&] { return wished_bytes(budget, footprint.cascade().layers) - footprint.bytes(); };
    const auto value_before = [&] {
      return prefixes[footprint.cascade().layers.begin].value +
             std::max<int64_t>(-room(), 0) * kCyclesPerByteOverWish;
    };
    const auto offer = [&](Cascade& cascade, int64_t cycles) {
      const int64_t value = value_before() + cycles, bytes = footprint.bytes() + cascade.staging_bytes;
      if (value < prefixes[last + 1].value) prefixes[last + 1] = {value, std::move(cascade), bytes};
    };
    footprint.start(last, network.layers[last].units);
    Cascade whole = footprint.cascade(), unlimited = whole;
    const int64_t cycles = footprint.bytes() <= budget.bytes ? stager.whole(whole, room()) : kNever;
    if (room() < 0 || cycles > stager.whole(unlimited, kNever) ||
        touches_external_memory(network, placement, last)) {
      last_cramped = last;
    }
    offer(whole, cycles);
    if (last_cramped < 0 || last - last_cramped >= kMaxCascadeLayers) continue;

    // Once three step heights have had room for all the weights, lower ones only add commands.
    std::vector<int> roomy_steps(kMaxCascadeLayers + 1);
    for_each_cascade(network, footprint, last, [&] {
      const Interval layers = footprint.cascade().layers;
      if (layers.begin > last_cramped || footprint.bytes() > budget.bytes || roomy_steps[layers.size()] >= 3)
        return;
      if (value_before() >= prefixes[last + 1].value) return;
      roomy_steps[layers.size()] += stager.wanted_room(layers) <= room() ? 1 : 0;
      Cascade cascade = footprint.cascade();
      offer(cascade, stager.striped(cascade, footprint, room()));
    });
  }
  if (prefixes.back().value >= kNever) return std::nullopt;
  return trace_back(prefixes);
}

}  // namespace carina::npu
