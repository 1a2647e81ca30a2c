#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "codegen/npu/encoding/blocks.h"
#include "tests/timing/workloads.h"

// The scheduler's closed-form cost model against the simulator's timing model.
namespace carina::npu {
namespace {

using testing::Le;

TEST(CostModel, AgreesWithTheTimingModel) {
  for (const isa::Accelerator& npu : isa::accelerators()) {
    const isa::Target target = isa::make_target(npu);
    std::mt19937 random(7);
    std::vector<double> errors;
    for (int round = 0; round < 100; ++round) {
      const Sample sample = random_sample(random, target);
      const BlockChoice choice = choose_blocks(target, sample.workload());
      const auto timed = static_cast<double>(timed_cycles(target, sample, choice.config));
      errors.push_back(std::abs(static_cast<double>(choice.cost.cycles + choice.cost.latency) / timed - 1));
    }
    std::ranges::sort(errors);
    EXPECT_THAT(errors[50], Le(0.08)) << npu.name;
    EXPECT_THAT(errors[90], Le(0.25)) << npu.name;
  }
}

TEST(CostModel, ChoosesNearlyTheFastestBlocks) {
  for (const isa::Accelerator& npu : isa::accelerators()) {
    const isa::Target target = isa::make_target(npu);
    std::mt19937 random(8);
    int64_t chosen = 0, fastest = 0;
    for (int round = 0; round < 20; ++round) {
      const Sample sample = random_sample(random, target);
      int64_t least = timed_cycles(target, sample, choose_blocks(target, sample.workload()).config);
      if (least > 15000) continue;
      chosen += least;
      BlockRules(npu, sample.workload()).for_each({}, [&](const BlockConfig& config) {
        least = std::min(least, timed_cycles(target, sample, config));
      });
      fastest += least;
    }
    EXPECT_THAT(chosen, Le(fastest * 105 / 100)) << npu.name;
  }
}

TEST(CostModel, AgreesOnTransfers) {
  for (const isa::Accelerator& npu : isa::accelerators()) {
    const isa::Target target = isa::make_target(npu);
    const Region sram = target.has_dedicated_sram() ? Region::kFast : Region::kArena;
    for (const Region from : {Region::kConstants, Region::kArena, sram}) {
      constexpr int64_t kBytes = 2000000;
      const Command command{DmaCommand{{from, 0, kBytes}, {sram, 1 << 21, kBytes}}};
      const auto timed = static_cast<double>(time_commands(target, {&command, 1}).total.cycles);
      EXPECT_NEAR(estimate_dma_cycles(target, from, sram, kBytes) / timed, 1, 0.08)
          << npu.name << " from region " << static_cast<int>(from);
    }
  }
}

}  // namespace
}  // namespace carina::npu
