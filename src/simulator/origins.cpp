#include "simulator/origins.h"

namespace carina::sim {

Origins::Origins(const Layout& layout) : layout_(layout) {
  copies_[layout.start_of(0)] = {layout.start_of(0) + layout.areas[0].size, -layout.start_of(0)};
}

std::optional<int64_t> Origins::find(const Range& range) const {
  const int64_t begin = layout_.start_of(range.region) + range.offset;
  auto copy = copies_.upper_bound(begin);
  if (copy == copies_.begin()) return std::nullopt;
  const int64_t to_origin = (--copy)->second.to_origin;
  for (int64_t reached = begin; reached < begin + range.bytes; reached = (copy++)->second.end) {
    if (copy == copies_.end() || copy->first > reached || copy->second.end <= reached ||
        copy->second.to_origin != to_origin) {
      return std::nullopt;
    }
  }
  return begin + to_origin;
}

void Origins::apply(const KernelOp& op) {
  for (const Tile& tile : Tiles(op.ofm)) forget(op.ofm.region, span_of(op.ofm, tile));
}

void Origins::apply(const DmaOp& dma) {
  const bool plain = dma.bytes() == dma.row_bytes && !dma.is_indexed();
  const auto origin = plain ? find({dma.from.region, dma.from.offset, dma.row_bytes}) : std::nullopt;
  forget(dma.to.region, span_of(rows_of(dma, dma.to)));
  const int64_t begin = layout_.start_of(dma.to.region) + dma.to.offset;
  if (origin) copies_[begin] = {begin + dma.row_bytes, *origin - begin};
}

void Origins::forget(int region, Addresses bytes) {
  const int64_t begin = layout_.start_of(region) + bytes.begin, end = layout_.start_of(region) + bytes.end;
  split_at(begin);
  split_at(end);
  copies_.erase(copies_.lower_bound(begin), copies_.lower_bound(end));
}

void Origins::split_at(int64_t address) {
  const auto after = copies_.lower_bound(address);
  if (after == copies_.begin()) return;
  Copy& copy = std::prev(after)->second;
  if (copy.end <= address) return;
  copies_.emplace_hint(after, address, copy);
  copy.end = address;
}

}  // namespace carina::sim
