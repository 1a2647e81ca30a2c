#include <algorithm>
#include <map>

#include "driver/description.h"
#include "isa/payload.h"
#include "simulator/program.h"
#include "support/error.h"

namespace carina::driver {
namespace {

// Follows which write each byte belongs to, so that a read can extend that write's life.
class MemoryHistory {
 public:
  explicit MemoryHistory(std::vector<Allocation>& allocations) : allocations_(allocations) {}

  void write(const sim::Range& range, const std::string& name, int layer) {
    if (range.region != 1 && range.region != 2) return;
    const int owner = static_cast<int>(allocations_.size());
    allocations_.push_back({name, npu::Region(range.region), range.offset, range.bytes, layer, layer});
    Owners& owners = owners_[range.region];
    const int64_t end = range.offset + range.bytes;
    const int after = owner_at(owners, end)->second;
    owners.erase(owners.lower_bound(range.offset), owners.upper_bound(end));
    owners.insert({{range.offset, owner}, {end, after}});
  }

  void read(const sim::Range& range, int layer) {
    if (range.region != 1 && range.region != 2) return;
    Owners& owners = owners_[range.region];
    for (auto at = owner_at(owners, range.offset);
         at != owners.end() && at->first < range.offset + range.bytes; ++at) {
      if (at->second >= 0) allocations_[at->second].last_layer = layer;
    }
  }

 private:
  using Owners = std::map<int64_t, int>;  // from each offset up to the next

  static Owners::iterator owner_at(Owners& owners, int64_t offset) {
    owners.try_emplace(INT64_MIN, -1);
    return std::prev(owners.upper_bound(offset));
  }

  std::vector<Allocation>& allocations_;
  Owners owners_[3];
};

// From the lowest to the highest corner, for the rows before and after a rolling buffer wraps.
std::vector<sim::Range> ranges_of(const sim::FeatureMap& map) {
  std::vector<sim::Range> ranges;
  const int wrap = std::min(map.height0, map.extent.h);
  for (const auto& [top, bottom] : {std::pair(0, wrap), std::pair(wrap, map.extent.h)}) {
    if (map.place != sim::Place::kMemory || top >= bottom) continue;
    const auto [low, high] =
        std::minmax({map.address(top, 0, 0), map.address(bottom - 1, map.extent.w - 1, map.extent.c - 1)});
    ranges.push_back({map.region, low, high - low + map.element_bytes});
  }
  return ranges;
}

LayerInfo layer_of(const sim::Command& command, const sim::KernelOp& op, int owner) {
  LayerInfo layer{.origin = {owner, sim::name_of(command)}, .kind = sim::name_of(command)};
  layer.origin.name = fmt::format("{:#x}: {}x{}x{}", command.word * 4, op.size.h, op.size.w, op.size.c);
  if (op.window.h * op.window.w > 1)
    layer.origin.name += fmt::format(", {}x{} window", op.window.h, op.window.w);
  if (op.has_weights() || op.kind == sim::Kind::kMatMul) {
    const double taps = 1.0 * op.window.h * op.window.w * (op.reduces_depth() ? op.ifm.extent.c : 1);
    layer.macs =
        static_cast<int64_t>(std::min(taps * op.size.elements(), 1e13));  // a damaged stream's may overflow
  }
  for (const sim::WeightStream& stream : op.weights) layer.weight_bytes += stream.range.bytes;
  return layer;
}

}  // namespace

void derive_layers(ProfileDescription& profile, std::span<const int> owners) {
  MemoryHistory memory(profile.allocations);
  for (size_t index = 0; index < profile.streams.size(); ++index) {
    Stream& stream = profile.streams[index];
    const isa::Payload payload = isa::parse_payload(stream.payload);
    for (const npu::Range& input : stream.inputs) {
      memory.write({static_cast<int>(input.region), input.offset, input.bytes}, "input",
                   profile.layers.size());
    }
    for (const sim::Command& command : sim::decode(*payload.npu, payload.words).commands) {
      const int layer = static_cast<int>(profile.layers.size());
      if (const auto* dma = std::get_if<sim::DmaOp>(&command.work)) {
        memory.read({dma->from.region, dma->from.offset, dma->bytes()}, layer);
        memory.write({dma->to.region, dma->to.offset, dma->bytes()},
                     dma->from.region == 0 ? "weights" : "copy", layer);
      } else if (const auto* op = std::get_if<sim::KernelOp>(&command.work)) {
        const std::string& name =
            profile.layers.emplace_back(layer_of(command, *op, owners[index])).origin.name;
        stream.marks.push_back({command.word + 1, layer});
        for (const sim::Range& range : ranges_of(op->ifm)) memory.read(range, layer);
        for (const sim::Range& range : ranges_of(op->ifm2)) memory.read(range, layer);
        for (const sim::WeightStream& weights : op->weights) memory.read(weights.range, layer);
        for (const sim::Range& range : ranges_of(op->ofm)) memory.write(range, name, layer);
      }
    }
  }
}

}  // namespace carina::driver
