#include "driver/run.h"

#include <algorithm>
#include <map>

#include "driver/stopwatch.h"

namespace carina::driver {
namespace {

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

// Apart from the timed runs, whose time the observer would add to.
std::vector<CpuStepTime> time_cpu_steps(const Program& program, std::span<const ir::Tensor> inputs,
                                        int repeat) {
  std::vector<CpuStepTime> steps;
  std::map<std::string, size_t, std::less<>> rows;
  bool warm = false;
  const auto observe = [&](std::string_view label, double seconds) {
    const auto [row, is_new] = rows.try_emplace(std::string(label), steps.size());
    if (is_new) steps.push_back({row->first});
    if (warm) steps[row->second].seconds += seconds / repeat;
  };
  const std::unique_ptr<Runner> runner = program.make_runner({observe});
  for (int run = 0; run <= repeat; ++run, warm = true) runner->run(inputs);
  return steps;
}

}  // namespace

RunResult run(const Program& program, const RunRequest& request) {
  std::optional<Samples> samples;
  if (request.arrays) samples.emplace(program, *request.arrays);
  const std::vector<ir::Tensor> first = samples ? samples->inputs(0) : random_inputs(program.profiles()[0]);
  RunResult result{.profile = program.select_profile(first), .samples = samples ? samples->count() : 1};
  std::vector<double> times;
  if (samples && samples->is_data_set()) {
    for (int pass = 0; pass < request.repeat; ++pass) {
      result.outputs = samples->run(request.workers, request.progress, &times);
    }
  } else {
    const std::unique_ptr<Runner> runner = program.make_runner();
    for (int done = 0; done < request.repeat;) {
      runner->set_inputs(first);
      times.push_back(seconds_of([&] { runner->invoke(); }));
      if (++done; request.progress) request.progress(done, request.repeat);
    }
    result.outputs = runner->outputs();
  }
  result.seconds = median(std::move(times));
  if (samples && !result.outputs.empty()) result.top1 = samples->top1(result.outputs[0]);
  if (request.time_cpu_steps) result.cpu_steps = time_cpu_steps(program, first, request.repeat);
  return result;
}

}  // namespace carina::driver
