#include "codegen/npu/schedule/layout.h"

#include <algorithm>

#include "codegen/npu/schedule/packing.h"
#include "support/math.h"

namespace carina::npu {
namespace {

// The layers during which a buffer takes memory: all of a cascade, unless it rolls and carries no rows.
Interval occupied_layers(const Network& network, const Layout& layout, BufferId buffer) {
  const Interval cascades = layout.storage[buffer].cascades;
  if (layout.cascades.empty()) return {0, 1};
  const auto& rolling = layout.stripes[cascades.begin]->rolling;
  if (const auto found = rolling.find(buffer); found != rolling.end() && !found->second.carried) {
    return {network.buffers[buffer].first, network.buffers[buffer].last + 1};
  }
  return {layout.cascades[cascades.begin].layers.begin, layout.cascades[cascades.end - 1].layers.end};
}

int64_t lower_bound_of(const std::vector<Block>& blocks) {
  std::map<int, int64_t> changes;
  for (const Block& block : blocks) {
    changes[block.first] += block.bytes;
    changes[block.last + 1] -= block.bytes;
  }
  int64_t alive = 0, peak = 0;
  for (const auto& [time, change] : changes) peak = std::max(peak, alive += change);
  return peak;
}

}  // namespace

const Stripes& LayoutMaker::stripes_of(const Cascade& cascade, bool upwards) {
  const std::tuple key{cascade.layers, cascade.step_units, upwards};
  auto found = known_stripes_.find(key);
  if (found == known_stripes_.end()) {
    found = known_stripes_.emplace(key, make_stripes(network_, cascade.layers, cascade.step_units, upwards))
                .first;
  }
  return found->second;
}

Layout LayoutMaker::make(const Placement& placement, const std::vector<Cascade>& cascades, int64_t goal,
                         int effort) {
  Layout layout{placement, cascades};
  // An heir lies a little below its donor when the cascade runs downwards, and above when it runs upwards.
  // Taking turns keeps a chain of them from drifting through memory.
  std::vector<bool> lies_low(network_.buffers.size());
  std::vector<int> cascade_of(std::max(network_.layer_count(), 1));
  for (const Cascade& cascade : cascades) {
    const bool whole = runs_whole(network_, cascade);
    const bool donor_low = cascade.donor != kNoBuffer && lies_low[cascade.donor];
    if (cascade.heir != kNoBuffer) lies_low[cascade.heir] = whole ? donor_low : !donor_low;
    std::fill_n(cascade_of.begin() + cascade.layers.begin, cascade.layers.size(), layout.stripes.size());
    layout.stripes.push_back(&stripes_of(cascade, donor_low && !whole));
  }

  layout.storage.resize(network_.buffers.size());
  for (BufferId id = 0; id < network_.buffers.size(); ++id) {
    const BufferTraits& traits = network_.buffers[id];
    Storage& storage = layout.storage[id];
    storage.rows = network_.graph.buffers[id].shape.h;
    if (traits.first < 0) continue;
    storage.region = placement.regions[id];
    storage.format = placement.formats[id];
    storage.cascades = {cascade_of[traits.first], cascade_of[traits.last] + 1};
    if (!cascades.empty() && layout.stripes[storage.cascades.begin]->rolling.contains(id)) {
      storage.region = network_.sram();
      storage.rows = layout.stripes[storage.cascades.begin]->rolling.at(id).rows;
    }
    storage.bytes = storage.rows * network_.row_bytes(id, storage.format);
  }
  pack_region(layout, network_.sram(), goal, effort);
  if (network_.sram() != Region::kArena) pack_region(layout, Region::kArena, 0, 1);
  return layout;
}

void LayoutMaker::pack_region(Layout& layout, Region region, int64_t goal, int effort) const {
  std::vector<BufferId> replaced(network_.buffers.size(),
                                 kNoBuffer);  // element by element: one block for both
  for (const Cascade& cascade : layout.cascades) {
    if (cascade.heir != kNoBuffer && runs_whole(network_, cascade)) {
      replaced[cascade.heir] = replaced[cascade.donor] == kNoBuffer ? cascade.donor : replaced[cascade.donor];
    }
  }
  std::vector<Block> blocks;
  std::map<BufferId, int> block_of_root;
  const auto block_of = [&](BufferId id) -> int& {
    return block_of_root[replaced[id] == kNoBuffer ? id : replaced[id]];
  };
  std::vector<BufferId> members;
  for (BufferId id = 0; id < network_.buffers.size(); ++id) {
    if (layout.storage[id].region != region) continue;
    members.push_back(id);
    const Interval layers = occupied_layers(network_, layout, id);
    const size_t roots = block_of_root.size();
    int& index = block_of(id);
    if (block_of_root.size() > roots) {
      index = static_cast<int>(blocks.size());
      blocks.push_back({.first = layers.begin, .last = layers.begin});
    }
    Block& block = blocks[index];
    if (network_.graph.buffers[id].host_visible) block.alignment = host_alignment_;
    block = {round_up(layout.storage[id].bytes, block.alignment), block.alignment,
             std::min(block.first, layers.begin), std::max(block.last, layers.end - 1)};
  }

  std::vector<Overlap> overlaps;
  for (size_t index = 0; region == network_.sram() && index < layout.cascades.size(); ++index) {
    const Cascade& cascade = layout.cascades[index];
    if (cascade.staging_bytes > 0)
      blocks.push_back({cascade.staging_bytes, 16, cascade.layers.begin, cascade.layers.end - 1});
    if (cascade.heir == kNoBuffer || runs_whole(network_, cascade)) continue;
    const int64_t lead =
        takeover_lead(network_, layout.placement, *layout.stripes[index], cascade.donor, cascade.heir);
    const int donor = block_of(cascade.donor), heir = block_of(cascade.heir);
    const int64_t shrinks_by = layout.storage[cascade.donor].bytes - layout.storage[cascade.heir].bytes;
    overlaps.push_back(layout.stripes[index]->upwards ? Overlap{donor, heir, shrinks_by + lead}
                                                      : Overlap{heir, donor, lead});
  }

  const Packing packing =
      pack(blocks, overlaps, overlaps.empty() ? std::max(goal, lower_bound_of(blocks)) : goal, effort);
  int64_t& used = region == Region::kArena ? layout.arena_bytes : layout.fast_bytes;
  for (const BufferId id : members) {
    layout.storage[id].offset = packing.offsets[block_of(id)];
    used = std::max(used, layout.storage[id].offset + blocks[block_of(id)].bytes);
  }
  if (region != network_.sram()) return;
  layout.sram_bytes = packing.bytes;
  layout.tops.resize(network_.layers.size() + 1);
  for (size_t index = 0; index < blocks.size(); ++index) {
    for (int layer = blocks[index].first; layer <= blocks[index].last; ++layer) {
      layout.tops[layer] = std::max(layout.tops[layer], packing.offsets[index] + blocks[index].bytes);
    }
  }
}

}  // namespace carina::npu
