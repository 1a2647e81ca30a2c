#include "simulator/layout.h"

#include <algorithm>

#include "simulator/fault.h"
#include "simulator/footprint.h"

namespace carina::sim {
namespace {

Layout constants_and_tables(const isa::Accelerator& npu, ByteSpan constants) {
  Layout layout{std::vector<Layout::Area>(kInternalRegion + 1)};
  layout.areas[0] = {0, std::ssize(constants), true};
  layout.areas[kInternalRegion] = {std::ssize(constants), isa::table_address(npu) + isa::kTableBytes};
  layout.end = std::ssize(constants) + layout.areas[kInternalRegion].size;
  return layout;
}

class BoundsChecker {
 public:
  BoundsChecker(const isa::Accelerator& npu, const Layout& layout) : npu_(npu), layout_(layout) {}

  void operator()(size_t, const KernelOp& op) const {
    check("the IFM", op.ifm, false);
    check("IFM2", op.ifm2, false);
    check("the OFM", op.ofm, true);
    for (const WeightStream& stream : op.weights) check("the weight stream", stream.range);
    for (const Range& range : op.scales) check("the scale stream", range);
  }

  void operator()(size_t, const DmaOp& dma) const {
    check("the source", dma.from.region, span_of(rows_of(dma, dma.from)), false);
    check("the destination", dma.to.region, span_of(rows_of(dma, dma.to)), true);
    if (dma.is_indexed()) check("the index list", dma.indices.region, span_of(index_rows_of(dma)), false);
  }

  void operator()(size_t, const Wait&) const {}

 private:
  void check(std::string_view what, const FeatureMap& map, bool writes) const {
    for (const Tile& tile : Tiles(map)) check(what, map.region, span_of(map, tile), writes);
  }

  void check(std::string_view what, const Range& range) const {
    if (range.bytes > 0) check(what, range.region, {range.offset, range.offset + range.bytes}, false);
  }

  void check(std::string_view what, int region, Addresses span, bool writes) const {
    if (writes && region == 0) refuse("{} is in region 0, which holds the constants", what);
    const int64_t size = layout_.areas[region].size;
    if (region == kInternalRegion && (span.begin < isa::table_address(npu_) || span.end > size)) {
      refuse("{} covers internal bytes {} to {}, outside the tables at {} to {}", what, span.begin, span.end,
             isa::table_address(npu_), size);
    }
    if (span.begin < 0 || span.end > size) {
      refuse("{} covers bytes {} to {}, outside region {} of {} bytes", what, span.begin, span.end, region,
             size);
    }
  }

  const isa::Accelerator& npu_;
  const Layout& layout_;
};

}  // namespace

Layout layout_of(const isa::Accelerator& npu, ByteSpan constants, std::span<const Region> regions) {
  Layout layout = constants_and_tables(npu, constants);
  layout.areas.resize(std::max(layout.areas.size(), regions.size() + 1));
  std::vector<std::pair<uintptr_t, size_t>> by_address;
  for (size_t i = 1; i < regions.size(); ++i) {
    if (regions[i].data != nullptr) by_address.emplace_back(reinterpret_cast<uintptr_t>(regions[i].data), i);
  }
  std::ranges::sort(by_address);
  uintptr_t reached = 0;  // the address that layout.end stands for
  for (const auto& [address, i] : by_address) {
    reached = std::max(reached, address);
    const auto size = static_cast<int64_t>(regions[i].size);
    const int64_t start = layout.end - static_cast<int64_t>(reached - address);
    layout.areas[i < isa::kRegions ? i : i + 1] = {start, size, regions[i].initialised};
    layout.end = std::max(layout.end, start + size);
    reached = std::max(reached, address + regions[i].size);
  }
  return layout;
}

Layout separate_layout(const isa::Accelerator& npu, ByteSpan constants) {
  Layout layout = constants_and_tables(npu, constants);
  const auto size = static_cast<int64_t>(isa::field::kAddress.max());
  for (int region = 1; region < isa::kRegions; ++region, layout.end += size)
    layout.areas[region] = {layout.end, size};
  return layout;
}

void check_bounds(const Program& program, const Layout& layout) {
  for_each_command(program, BoundsChecker(*program.npu, layout));
}

}  // namespace carina::sim
