#pragma once

#include <mutex>

#include "driver/description.h"
#include "simulator/simulator.h"
#include "simulator/timing/timing.h"
#include "support/error.h"

namespace carina::driver {

// The fewest cycles in which each resource could do its share of a profile's streams.
struct Floors {
  int64_t mac = 0, weights = 0, memory = 0;
};

// The NPU's work for one operator of the model; for one kernel operation where the file names none.
struct OperatorTiming {
  ir::Origin origin;
  int stripes = 0;
  int64_t macs = 0, weight_bytes = 0;
  sim::Counters counters;
};

// A run of commands that belong to one layer.
struct Slice {
  int layer = 0;
  sim::Period time;  // from the start of the inference
  sim::Bound bound = sim::Bound::kMac;
};

// One inference on the timing model.
struct Performance {
  sim::Counters total;
  int64_t macs = 0;
  Floors floors;
  std::vector<sim::Program> programs;  // for each stream
  std::vector<sim::Timing> timings;
  std::vector<OperatorTiming> operators;
  std::vector<Slice> slices;
};

// A compiled model whose command streams are decoded and timed when first needed, from any thread.
class Artifact {
 public:
  explicit Artifact(Description description);
  virtual ~Artifact() = default;

  const Description& description() const { return description_; }
  const std::vector<ProfileDescription>& profiles() const { return description_.profiles; }

  sim::Options simulator_options;  // takes effect until the first call of simulators()
  const std::vector<sim::Simulator>& simulators(int profile) const;  // one for each stream
  const Performance& performance(int profile) const;
  int slowest_profile() const;
  // The share of the MAC array's peak that `macs` in `cycles` amount to.
  double utilisation(int64_t macs, int64_t cycles) const;

  std::string trace(int profile) const;  // for Perfetto
  std::string disassembly() const;

 private:
  struct Cache {
    std::once_flag decoded, timed;
    std::vector<sim::Simulator> simulators;
    Performance performance;
  };

  Description description_;
  mutable std::vector<Cache> caches_;
};

}  // namespace carina::driver
