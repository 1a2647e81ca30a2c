#include <ethosu_driver.h>
#include <gmock/gmock.h>

#include "tests/simulator/stream.h"

extern "C" void ethosu_inference_begin(ethosu_driver*, void* calls) {
  if (calls != nullptr) *static_cast<std::string*>(calls) += "begin ";
}

extern "C" void ethosu_inference_end(ethosu_driver*, void* calls) {
  if (calls != nullptr) *static_cast<std::string*>(calls) += "end";
}

namespace carina::sim::test {
namespace {

using testing::HasSubstr;

// The stream copies 16 constants to region 2.
class CoreDriver : public testing::Test {
 protected:
  void SetUp() override {
    stream.transfer(stream.constant(Values(16, 7), 1), 2, 0).set(kDmaStart);
    payload = stream.payload();
    addresses = {reinterpret_cast<uintptr_t>(stream.constants.data()), 0,
                 reinterpret_cast<uintptr_t>(stream.arena.data())};
    ASSERT_EQ(ethosu_init(&driver, nullptr, nullptr, 0, 0, 0), 0);
  }
  void TearDown() override { ethosu_deinit(&driver); }

  int invoke(void* calls = nullptr) {
    return ethosu_invoke_v3(&driver, payload.data(), payload.size(), addresses.data(), sizes.data(), 3,
                            calls);
  }
  std::string failure() { return invoke() == -1 ? ethosu_sim_last_error(&driver) : "none"; }

  Stream stream{"ethos-u65-256"};
  Bytes payload;
  std::array<uint64_t, 3> addresses{};
  std::array<size_t, 3> sizes{16, 0, 16};
  ethosu_driver driver{};
};

TEST_F(CoreDriver, RunsWhatIsInMemoryNow) {
  std::string calls;
  EXPECT_EQ(invoke(&calls), 0);
  EXPECT_EQ(calls, "begin end");
  EXPECT_EQ(stream.arena[15], 7);
  EXPECT_GT(ethosu_sim_cycles(&driver), 0);
  stream.constants[15] = 9;
  EXPECT_EQ(ethosu_invoke_v2(payload.data(), payload.size(), addresses.data(), sizes.data(), 3), 0);
  EXPECT_EQ(stream.arena[15], 9);
}

TEST_F(CoreDriver, FinishesJobsInWait) {
  EXPECT_EQ(ethosu_wait(&driver, true), -2);
  EXPECT_EQ(ethosu_invoke_async(&driver, payload.data(), payload.size(), addresses.data(), sizes.data(), 3,
                                nullptr),
            0);
  EXPECT_THAT(failure(), HasSubstr("still running"));
  EXPECT_EQ(stream.arena[0], 0);
  EXPECT_EQ(ethosu_wait(&driver, false), 0);
  EXPECT_EQ(stream.arena[0], 7);
}

TEST_F(CoreDriver, PutsFastMemoryInPlaceOfRegion2) {
  alignas(16) uint8_t fast[16] = {};
  ethosu_init(&driver, nullptr, fast, sizeof fast, 0, 0);
  EXPECT_EQ(invoke(), 0);
  EXPECT_EQ(std::pair(+fast[0], +stream.arena[0]), std::pair(7, 0));
  sizes[2] = 32;
  EXPECT_THAT(failure(), HasSubstr("needs 32 bytes of fast memory"));
}

TEST_F(CoreDriver, RefusesWhatABoardWould) {
  sizes[2] = 8;
  EXPECT_THAT(failure(), HasSubstr("outside region 2"));
  ASSERT_EQ(ethosu_sim_set_accelerator(&driver, "ethos-u85-1024"), 0);
  EXPECT_THAT(failure(), HasSubstr("compiled for ethos-u65-256"));
  addresses[2] += 4;
  EXPECT_THAT(failure(), HasSubstr("base address 2"));
  ethosu_hw_info info{};
  ethosu_get_hw_info(&driver, &info);
  EXPECT_EQ(std::tie(info.cfg.macs_per_cc, info.version.arch_major_rev), std::tuple(10, 2));
  ethosu_deinit(&driver);
  EXPECT_EQ(ethosu_reserve_driver(), nullptr);
  EXPECT_EQ(invoke(), -1);
}

}  // namespace
}  // namespace carina::sim::test
