#include "simulator/parameters.h"

#include "simulator/fault.h"
#include "simulator/limits.h"

namespace carina::sim {

template <typename Decoded, size_t kStreams>
const Decoded* ParameterCache::find(std::map<Key, Decoded>& cache, Key key,
                                    const std::array<Range, kStreams>& ranges, const Origins& origins,
                                    auto decode) {
  std::array<ByteSpan, kStreams> streams;
  for (size_t i = 0; i < kStreams; ++i) {
    const std::optional<int64_t> origin = ranges[i].bytes == 0 ? 0 : origins.find(ranges[i]);
    if (!origin) return nullptr;
    streams[i] = constants_.subspan(*origin, ranges[i].bytes);
    key.insert(key.end(), {*origin, ranges[i].bytes});
  }
  if (const auto found = cache.find(key); found != cache.end()) return &found->second;
  // Past this, streams are decoded each time they are used, so that memory stays in proportion to the model.
  if (bytes_held_ > (size_t{1} << 27) + 128 * constants_.size()) return nullptr;
  const Decoded& decoded = cache.emplace(std::move(key), decode(streams)).first->second;
  bytes_held_ += decoded.bytes();
  return &decoded;
}

Parameters ParameterCache::parameters_of(const isa::Accelerator& npu, const KernelOp& op,
                                         const Origins& origins) {
  Parameters parameters;
  if (op.has_weights()) {
    parameters.filters = find(filters_, filter_geometry(op), op.weight_ranges(), origins,
                              [&](const auto& streams) { return decode_filters(npu, op, streams); });
    if (check_ && parameters.filters != nullptr) check_weight_sum(op, parameters.filters->largest_sum);
  }
  if (op.has_scale_streams()) {
    parameters.scales = find(scales_, ChannelScales::geometry(op), op.scales, origins,
                             [&](const auto& streams) { return ChannelScales(npu, op, streams); });
  }
  return parameters;
}

std::vector<Parameters> ParameterCache::parameters_of(const Program& program, const Layout& layout) {
  std::vector<Parameters> all(program.commands.size());
  Origins origins(layout);
  for_each_command(program, [&]<typename Work>(size_t index, const Work& work) {
    if constexpr (std::is_same_v<Work, KernelOp>) all[index] = parameters_of(*program.npu, work, origins);
    origins.apply(work);
  });
  return all;
}

}  // namespace carina::sim
