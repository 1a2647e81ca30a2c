#pragma once

#include <cstdint>

#include "runtime/carina_hosted.h"

namespace carina::cpu {

// A plain kernel is a scalar loop that reads its sizes as data, so it nearly always comes from the cache. A
// tuned one is compiled for its shapes, which takes about as long as 100 million plain operations.
inline constexpr int64_t kTuneAll = 32;             // for code whose speed matters
inline constexpr int64_t kTuneHeavy = 100'000'000;  // for code that runs once, or beside the simulator

struct Options {
  carina_host host = carina_native_host();
  int64_t tune_above = kTuneAll;  // operations in one kernel
  // Another processor's schedules, as code for `host`: the way to check them without that processor.
  carina_host schedules_of = CARINA_HOST_NONE;
};

}  // namespace carina::cpu
