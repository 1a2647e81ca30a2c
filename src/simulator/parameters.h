#pragma once

#include <map>

#include "simulator/execute/scaler.h"
#include "simulator/filters.h"
#include "simulator/origins.h"

namespace carina::sim {

// What a command's weight and scale streams hold. Null for those that are not known before the stream runs.
struct Parameters {
  const Filters* filters = nullptr;
  const ChannelScales* scales = nullptr;
};

// Decodes each constant stream once, however many stripes use it.
class ParameterCache {
 public:
  ParameterCache(ByteSpan constants, bool check) : constants_(constants), check_(check) {}

  // By command. The pointers stay valid as long as the cache.
  std::vector<Parameters> parameters_of(const Program& program, const Layout& layout);

 private:
  // Where some streams lie in the constants, and how an operation reads them.
  using Key = std::vector<int64_t>;

  template <typename Decoded, size_t kStreams>
  const Decoded* find(std::map<Key, Decoded>& cache, Key key, const std::array<Range, kStreams>& ranges,
                      const Origins& origins, auto decode);
  Parameters parameters_of(const isa::Accelerator& npu, const KernelOp& op, const Origins& origins);

  ByteSpan constants_;
  bool check_;
  std::map<Key, Filters> filters_;
  std::map<Key, ChannelScales> scales_;
  size_t bytes_held_ = 0;
};

}  // namespace carina::sim
