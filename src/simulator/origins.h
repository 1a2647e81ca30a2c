#pragma once

#include <map>

#include "simulator/footprint.h"
#include "simulator/layout.h"

namespace carina::sim {

// Follows copies of the constants through a stream, so that weights which a transfer brings into SRAM can be
// decoded before the stream runs.
class Origins {
 public:
  explicit Origins(const Layout& layout);

  // The offset in the constants of which `range` is now a copy, if it is one.
  std::optional<int64_t> find(const Range& range) const;

  void apply(const KernelOp& op);
  void apply(const DmaOp& dma);
  void apply(const Wait&) {}

 private:
  struct Copy {
    int64_t end;
    int64_t to_origin;  // from an address within it to the offset in the constants
  };

  void forget(int region, Addresses bytes);
  void split_at(int64_t address);

  const Layout& layout_;
  std::map<int64_t, Copy> copies_;  // by their first address
};

}  // namespace carina::sim
