#include "codegen/npu/schedule/partition.h"

#include <algorithm>

#include "codegen/npu/schedule/footprint.h"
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
  for (const int parts : {2, 3, 4}) {
    const int units = round_up(ceil_div(traits.units, parts), 2);
    if (units < traits.units) choices.push_back(units);
  }
  for (const int units : {32, 16, 12, 8, 6, 4, 3, 2, 1}) {
    if (units < (choices.empty() ? traits.units : choices.back())) choices.push_back(units);
  }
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
  Partition partition{.cycles = prefixes.back().value};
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

// The room that constants need, allowing for the error of the estimate.
int64_t room_for(int64_t bytes) { return bytes == 0 ? 0 : round_up(bytes + bytes / 32 + 32, 16); }

// Decides which of a cascade's constants go through SRAM, and estimates its time.
class Timer {
 public:
  Timer(const Network& network, const Placement& placement, LayerCosts& costs, bool may_stage)
      : network_(network),
        placement_(placement),
        costs_(costs),
        may_stage_(may_stage && network.stages_constants()) {}

  int64_t whole(Cascade& cascade, int64_t room) {
    const int layer = cascade.layers.begin;
    cascade.staged = {false};
    if (network_.graph.layers[layer].host) return 0;
    const Extent extent = network_.graph.layers[layer].output.extent;
    const LayerTraits& traits = network_.layers[layer];
    int64_t best = costs_.striped_cycles(layer, extent.h, {placement_, cascade.layers});
    if (constant_bytes(layer) == 0) return best;

    // Staged constants can be fetched during earlier layers, which this estimate does not see: prefer them.
    best += best / 8 + costs_.staging_cycles(16);
    for (int channels = traits.filter_bytes > 0 ? 16 : extent.c; channels < 2 * extent.c || channels == 16;
         channels += channels < 64 ? 16 : channels) {
      const int depth = std::min(channels, extent.c), slices = ceil_div(extent.c, depth);
      const int64_t slice_bytes = traits.filter_bytes * depth / extent.c, slice_room = room_for(slice_bytes);
      if (slice_room + traits.operand_bytes > room) break;
      if (slices > 1 && slice_bytes < kLeastSliceBytes && 4 * slice_room <= room) continue;
      const bool overlaps = slices == 1 || 2 * slice_room + traits.operand_bytes <= room;
      int64_t cycles = sliced_cycles(cascade, depth, slice_bytes, overlaps);
      if (depth == traits.stored.slice_channels) cycles -= cycles / 4;  // worth some time: it takes no flash
      if (cycles < best) {
        best = cycles;
        cascade.staged = {true};
        cascade.slice_channels = slices > 1 ? depth : 0;
        cascade.staging_bytes = slice_room * (overlaps && slices > 1 ? 2 : 1) + traits.operand_bytes;
      }
      if (slices == 1) break;
    }
    return best;
  }

  int64_t striped(Cascade& cascade, const Footprint& footprint, int64_t room) {
    const auto cycles_of = [&](int layer, bool staged) {
      // Nothing in the cascade can overlap the fetch of its first weights, but the layers before it can.
      const int64_t fetch = staged ? costs_.staging_cycles(constant_bytes(layer)) * 3 / 4 : 0;
      return costs_.striped_cycles(layer, footprint.stripe_rows(layer),
                                   {placement_, cascade.layers, staged}) +
             fetch;
    };
    std::vector<std::pair<double, int>> wishes;  // the loss per byte, if not staged
    int64_t wanted = 0;
    for (int layer = cascade.layers.begin; layer < cascade.layers.end; ++layer) {
      wanted += room_for(constant_bytes(layer));
      if (constant_bytes(layer) > 0) wishes.emplace_back(0, layer);
    }
    if (wanted > room) {
      for (auto& [gain, layer] : wishes) {
        if (room_for(constant_bytes(layer)) > room) continue;
        gain = static_cast<double>(cycles_of(layer, false) - cycles_of(layer, true)) /
               static_cast<double>(constant_bytes(layer));
      }
      std::ranges::sort(wishes, std::greater{});
    }
    cascade.staged.assign(cascade.layers.size(), false);
    for (const auto& [gain, layer] : wishes) {
      if (gain < 0 || cascade.staging_bytes + room_for(constant_bytes(layer)) > room) continue;
      cascade.staged[layer - cascade.layers.begin] = true;
      cascade.staging_bytes += room_for(constant_bytes(layer));
    }
    all_staged_ = wanted <= room;
    int64_t cycles = 0;
    for (int layer = cascade.layers.begin; layer < cascade.layers.end; ++layer) {
      cycles += cycles_of(layer, cascade.staged[layer - cascade.layers.begin]);
    }
    return cycles;
  }

  // Whether the last call of striped() had room for everything.
  bool all_staged() const { return all_staged_; }

 private:
  static constexpr int64_t kLeastSliceBytes = 1024;  // below this, a slice's commands outweigh it

  int64_t constant_bytes(int layer) const {
    return may_stage_ ? network_.layers[layer].filter_bytes + network_.layers[layer].operand_bytes : 0;
  }

  int64_t sliced_cycles(const Cascade& cascade, int depth, int64_t slice_bytes, bool overlaps) {
    const int layer = cascade.layers.begin;
    const Extent extent = network_.graph.layers[layer].output.extent;
    const Residence residence{placement_, cascade.layers, true};
    const Cost cost = costs_.of(layer, extent.h, depth, residence).cost;
    const int slices = ceil_div(extent.c, depth), rest = extent.c % depth;
    const int64_t compute = extent.c / depth * cost.cycles +
                            (rest > 0 ? costs_.of(layer, extent.h, rest, residence).cost.cycles : 0);
    const int64_t fetch = costs_.staging_cycles(slice_bytes) * (slices - 1) +
                          costs_.staging_cycles(constant_bytes(layer) - slice_bytes * (slices - 1));
    if (!overlaps) return compute + fetch + slices * cost.latency;
    // The first fetch or the last slice's work sticks out, though the neighbours often cover it.
    return std::max(compute, fetch) + std::min(compute, fetch) / (2 * slices) + cost.latency;
  }

  const Network& network_;
  const Placement& placement_;
  LayerCosts& costs_;
  bool may_stage_, all_staged_ = false;
};

bool touches_external_memory(const Network& network, const Placement& placement, int layer) {
  bool touches = false;
  for_each_buffer(network.graph.layers[layer], [&](BufferId buffer, bool) {
    touches |= network.buffers[buffer].rollable && placement.regions[buffer] != network.sram();
  });
  return touches;
}

}  // namespace

Partition smallest_partition(const Network& network, const Placement& placement) {
  Footprint footprint(network, placement);
  std::vector<Prefix> prefixes(network.layers.size() + 1);
  prefixes[0].value = 0;
  for (int last = 0; last < network.layer_count(); ++last) {
    const auto consider = [&] {
      const int64_t peak = std::max(prefixes[footprint.cascade().layers.begin].value, footprint.bytes());
      if (peak < prefixes[last + 1].value)
        prefixes[last + 1] = {peak, footprint.cascade(), footprint.bytes()};
    };
    footprint.start(last, network.layers[last].units);
    consider();
    for_each_cascade(network, footprint, last, consider);
  }
  return trace_back(prefixes);
}

std::optional<Partition> fastest_partition(const Network& network, const Placement& placement,
                                           LayerCosts& costs, int64_t sram_budget, bool may_stage) {
  Footprint footprint(network, placement);
  Timer timer(network, placement, costs, may_stage);
  std::vector<Prefix> prefixes(network.layers.size() + 1);
  prefixes[0].value = 0;
  int last_cramped = -1;  // stripes can pay only where running whole lacks SRAM
  for (int last = 0; last < network.layer_count(); ++last) {
    const auto offer = [&](Cascade& cascade, int64_t cycles) {
      cycles += prefixes[cascade.layers.begin].value;
      if (cycles >= prefixes[last + 1].value) return;
      const int64_t bytes = footprint.bytes() + cascade.staging_bytes;
      prefixes[last + 1] = {cycles, std::move(cascade), bytes};
    };
    footprint.start(last, network.layers[last].units);
    Cascade whole = footprint.cascade(), unlimited = whole;
    const int64_t cycles =
        footprint.bytes() <= sram_budget ? timer.whole(whole, sram_budget - footprint.bytes()) : kNever;
    if (cycles > timer.whole(unlimited, kNever) || touches_external_memory(network, placement, last))
      last_cramped = last;
    offer(whole, cycles);
    if (last_cramped < 0 || last - last_cramped >= kMaxCascadeLayers) continue;

    // Once two step heights have had room for all the weights, lower ones only add commands.
    std::vector<int> roomy_steps(kMaxCascadeLayers + 1);
    for_each_cascade(network, footprint, last, [&] {
      const Interval layers = footprint.cascade().layers;
      if (layers.begin > last_cramped || footprint.bytes() > sram_budget || roomy_steps[layers.size()] >= 2)
        return;
      if (prefixes[layers.begin].value >= prefixes[last + 1].value) return;
      Cascade cascade = footprint.cascade();
      const int64_t striped = timer.striped(cascade, footprint, sram_budget - footprint.bytes());
      roomy_steps[layers.size()] += timer.all_staged() ? 1 : 0;
      offer(cascade, striped);
    });
  }
  if (prefixes.back().value >= kNever) return std::nullopt;
  return trace_back(prefixes);
}

}  // namespace carina::npu
