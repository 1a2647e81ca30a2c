#pragma once

#include "codegen/npu/schedule.h"
#include "codegen/npu/schedule/timeline.h"

namespace carina::npu {

// Turns timelines into command streams. Filters are encoded once, however many timelines use them.
class Emitter {
 public:
  explicit Emitter(const Network& network) : network_(network) {}

  // Encodes the timeline's filters, and replaces the estimates of their sizes.
  void encode(Timeline& timeline);

  // After encode() and plan_fetches().
  Schedule emit(const Layout& layout, const Timeline& timeline, ConstantPool& constants) const;

 private:
  // Layers may share filters, but the order of the taps also depends on each one's strides and dilations.
  using Key = std::tuple<const Filters*, Interval, WeightOrder, std::tuple<int, int, int, int>>;
  Key key_of(const Piece& piece) const;
  // One command, and one more for each link of a chain.
  std::vector<KernelCommand> commands_for(const Layout& layout, const Timeline& timeline,
                                          const Kernel& kernel, const std::vector<Range>& read_from) const;

  const Network& network_;
  std::map<Key, EncodedFilters> encoded_;
};

}  // namespace carina::npu
