#include "codegen/npu/lowering/indexed.h"

#include <algorithm>

#include "codegen/npu/lowering/shuffle.h"

namespace carina::npu {

std::vector<Run> find_runs(const ir::Ints& sources, const ir::Ints& tags) {
  const int64_t size = std::ssize(sources);
  std::vector<Run> best;
  for (int64_t period = 1;
       period <= std::min<int64_t>(size, 64) && (best.empty() || period < std::ssize(best)); ++period) {
    std::vector<Run> runs;
    for (int64_t phase = 0; phase < period; ++phase) {
      for (int64_t first = phase; first < size; first += runs.back().count * period) {
        Run run{first, 1, period, first + period < size ? sources[first + period] - sources[first] : 0};
        for (int64_t next = first + period; next < size; next += period, ++run.count) {
          if (sources[next] != sources[first] + run.count * run.step ||
              (!tags.empty() && tags[next] != tags[first]))
            break;
        }
        runs.push_back(run);
      }
    }
    if (best.empty() || runs.size() < best.size()) best = std::move(runs);
  }
  return best;
}

void copy_indexed(LayerBuilder& builder, const Strided& input, int axis, const ir::Ints& sources,
                  const Strided& output) {
  const std::vector<Run> runs = find_runs(sources);
  const auto copy_runs = [&] {
    if (std::ssize(runs) > kMaxLayersPerStep)
      throw Unsupported{fmt::format("it would take {} NPU operations", runs.size())};
    for (const Run& run : runs) {
      builder.copy(input.sliced(axis, sources[run.first], run.count, run.step),
                   output.sliced(axis, run.first, run.count, run.period));
    }
  };
  if (runs.size() < 2 || ir::element_count({input.dims.begin() + axis + 1, input.dims.end()}) != 1)
    return copy_runs();
  Strided from = input, to = output;
  while (from.rank() > axis + 1) {
    from = from.at(axis + 1, 0);
    to = to.at(axis + 1, 0);
  }
  if (runs.size() > 16 && !builder.why_fails([&] { pick_channels(builder, from, sources, to); })) return;
  builder.choose({copy_runs, [&] { pick_channels(builder, from, sources, to); }});
}

Strided take(LayerBuilder& builder, const Strided& input, int axis, const ir::Ints& sources) {
  if (const std::vector<Run> runs = find_runs(sources); runs.size() == 1) {
    return input.sliced(axis, sources[0], runs[0].count, runs[0].step);
  }
  Strided result = builder.allocate(input.sliced(axis, 0, std::ssize(sources)).dims, input.element_bytes);
  copy_indexed(builder, input, axis, sources, result);
  return result;
}

}  // namespace carina::npu
