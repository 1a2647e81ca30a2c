#pragma once

#include <unordered_map>

#include "codegen/npu/cost.h"
#include "codegen/npu/schedule/network.h"

namespace carina::npu {

// How the buffers of one layer are stored, and whether its constants are read from SRAM.
struct Residence {
  const Placement& placement;
  Interval cascade;  // the layers between which buffers roll
  bool staged = false;
};

// Whether a buffer lives only as a few rows within this run of layers.
bool rolls_within(const Network& network, BufferId buffer, Interval cascade);

// Remembers the best blocks for each part of a layer that the search asks about.
class LayerCosts {
 public:
  explicit LayerCosts(const Network& network) : network_(network), known_(network.layers.size()) {}

  // For one command over `rows` output rows and `channels` output channels.
  const BlockChoice& of(int layer, int rows, int channels, const Residence& residence,
                        const std::optional<WeightOrder>& order = {});

  // For the whole layer, in commands of that size that each wait for the one before.
  int64_t striped_cycles(int layer, int rows, const Residence& residence);

  int64_t staging_cycles(int64_t bytes) const;

  // The share of its port's bandwidth that staging leaves unused, because latency limits each channel. Where
  // it is large, the DMA and the weight channel together fetch more than either alone.
  double idle_bandwidth() const;
  bool channels_add_up() const { return idle_bandwidth() > 1.0 / 3; }

 private:
  struct Key {
    int rows, channels;
    uint32_t storage;
    WeightOrder order;

    bool operator==(const Key&) const = default;
  };
  struct Hash {
    size_t operator()(const Key& key) const {
      return (key.rows * size_t{65537} + key.channels) * 8191 + key.storage;
    }
  };

  Region region_of(BufferId buffer, const Residence& residence) const;
  Workload::Map map_of(const View& view, int rows, int channels, const Residence& residence) const;
  Workload::Map input_map(const Layer& layer, int operand, Extent output, const Residence& residence) const;
  void add_chain(BlockChoice& choice, const Layer& layer, const Workload& head,
                 const Residence& residence) const;
  Workload workload(int layer, int rows, int channels, const Residence& residence) const;

  const Network& network_;
  std::vector<std::unordered_map<Key, BlockChoice, Hash>> known_;
  mutable std::unordered_map<int64_t, int64_t> known_staging_;
};

}  // namespace carina::npu
