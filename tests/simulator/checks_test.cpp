// Each check is proved on a good stream, which runs, and on the same with one change, which is refused.
#include <gmock/gmock.h>

#include "tests/simulator/stream.h"

namespace carina::sim::test {
namespace {

namespace field = isa::field;
using isa::PoolMode;
using testing::AllOf;
using testing::HasSubstr;

constexpr const char *kSmall = "ethos-u55-64", *kU55 = "ethos-u55-128", *kU65 = "ethos-u65-256",
                     *kU85 = "ethos-u85-512";
constexpr Extent kSize{4, 4, 8};
constexpr Map kIn{0, kSize}, kMiddle{4096, kSize}, kOut{8192, kSize};

// `write(stream, bad)` ends with the command that the change makes wrong.
void expect_caught(const char* npu, const std::string& message,
                   const std::function<void(Stream&, bool)>& write) {
  SCOPED_TRACE(message);
  Stream good(npu), bad(npu);
  write(good, false);
  write(bad, true);
  EXPECT_EQ(good.fault(), "");
  EXPECT_THAT(bad.fault(), AllOf(HasSubstr(fmt::format("command at {:#08x}", (bad.words.size() - 1) * 4)),
                                 HasSubstr(message)));
}

Stream& copy(Stream& s, const Map& from, const Map& to) { return s.prepare(from, to).pool(PoolMode::kMax); }

Stream& load_table(Stream& s) {
  return s.transfer(s.constant(Values(256), 1), kInternalRegion, isa::table_address(s.npu))
      .set(kDmaStart)
      .set(kDmaWait);
}

Stream& look_up(Stream& s, const Map& to) {
  return s.prepare(kIn, to)
      .set(kActivation, field::kFunction(isa::U55Function::kTable0))
      .pool(PoolMode::kMax);
}

TEST(Checks, Waits) {
  expect_caught(kU55, "missing DMA_WAIT 0: this reads byte 4096 of region 1", [](Stream& s, bool bad) {
    copy(s.transfer({1, 0, 128}, 1, kMiddle.base).set(kDmaStart).set(kDmaWait, bad ? 1 : 0), kMiddle, kOut);
  });
  expect_caught(kU65, "missing DMA_WAIT 1: this writes byte 0", [](Stream& s, bool bad) {
    s.transfer({1, 0, 128}, 1, 4096).set(kDmaStart).transfer({1, 512, 128}, 1, 8192).set(kDmaStart);
    copy(s.set(kDmaWait, bad ? 2 : 1), {1024, kSize}, kIn);
  });
  expect_caught(kU85, "missing DMA_WAIT 0", [](Stream& s, bool bad) {
    s.transfer({1, 0, 128}, 1, 4096)
        .set(kDmaStart)
        .set(kDmaWait, bad ? 1 : 0)
        .transfer({1, 4096, 16}, 1, 8192)
        .set(kDmaStart);
  });
  expect_caught(kU55, "missing KERNEL_WAIT 1: this writes byte 112", [](Stream& s, bool bad) {
    copy(copy(s, kIn, kMiddle), kMiddle, kOut)
        .set(kKernelWait, bad ? 2 : 1)
        .transfer({1, 512, 16}, 1, 112)
        .set(kDmaStart);
  });
  expect_caught(kU55, "missing KERNEL_WAIT 0: the weights or scales", [](Stream& s, bool bad) {
    copy(s, kIn, kMiddle).set(kKernelWait, bad ? 1 : 0);
    s.prepare(kIn, kOut).filters(Values(64)).set(kScaleRegion, 1).set(kScaleBase, kMiddle.base).set(kConv);
  });
}

TEST(Checks, Blockdep) {
  // Four blocks, each of which reads only its own place: job 0 needs the first.
  expect_caught(kU85, "BLOCKDEP 4 is too high", [](Stream& s, bool bad) {
    copy(s, kIn, kMiddle).prepare(kMiddle, kOut).set(kBlockdep, bad ? 4 : 3).pool(PoolMode::kMax);
  });
  // With a 1x3 kernel, job 1 reaches into the last.
  expect_caught(kU55, "BLOCKDEP 2 is too high: job 1 reads byte 4176", [](Stream& s, bool bad) {
    copy(s, kIn, kMiddle)
        .prepare(kMiddle, {kOut.base, {4, 2, 8}})
        .kernel(1, 3)
        .set(kBlockdep, bad ? 2 : 1)
        .pool(PoolMode::kMax);
  });
  expect_caught(kU55, "BLOCKDEP 1 is too high", [](Stream& s, bool bad) {
    copy(s, kIn, kMiddle).prepare(kIn, kOut).operand(Operand::kIfm2, {kMiddle.base + 120, {1, 1, 8}});
    s.set(kIfm2Broadcast, 3).set(kBlockdep, bad ? 1 : 0).elementwise(isa::ElementwiseMode::kMin);
  });
}

TEST(Checks, Regions) {
  expect_caught(kU55, "the OFM covers bytes 16257 to 16385, outside region 1 of 16384 bytes",
                [](Stream& s, bool bad) { copy(s, kIn, {kArenaBytes - (bad ? 127 : 128), kSize}); });
  expect_caught(kU65, "the IFM covers bytes -1 to", [](Stream& s, bool bad) {
    s.prepare({bad ? 95 : 96, kSize}, kOut).set(kIfmStrideY, -32).pool(PoolMode::kMax);
  });
  expect_caught(kU55, "region 0, which holds the constants", [](Stream& s, bool bad) {
    s.transfer({1, 1024, s.constant(Values(16), 1).bytes}, bad ? 0 : 1, 0).set(kDmaStart);
  });
  expect_caught(kU55, "outside the tables", [](Stream& s, bool bad) {
    s.transfer({1, 0, 256}, kInternalRegion, isa::table_address(s.npu) - (bad ? 256 : 0)).set(kDmaStart);
  });
}

TEST(Checks, UnwrittenMemory) {
  expect_caught(kU55, "byte 2048 of region 1, in the IFM, was never written",
                [](Stream& s, bool bad) { copy(s, {kInputBytes - (bad ? 127 : 128), kSize}, kOut); });
  expect_caught(kU55, "in the source, was never written",
                [](Stream& s, bool bad) { s.transfer({1, bad ? 4096 : 0, 16}, 1, 8192).set(kDmaStart); });
  // The spare lanes of a brick hold nothing afterwards, and nor does their copy.
  expect_caught(kU55, "byte 4104 of region 1, in the IFM, was never written", [](Stream& s, bool bad) {
    copy(s, kIn, {1024, kSize, 1, true})
        .set(kKernelWait)
        .transfer({1, 1024, 256}, 1, 4096)
        .set(kDmaStart)
        .set(kDmaWait);
    const Extent extent{4, 4, bad ? 9 : 8};
    copy(s, {4096, extent, 1, true}, {kOut.base, extent});
  });
}

TEST(Checks, Tables) {
  expect_caught(kU55, "the table was never loaded",
                [](Stream& s, bool bad) { look_up(bad ? s : load_table(s), kOut); });
  expect_caught(kSmall, "an operation without a table has destroyed it", [](Stream& s, bool bad) {
    look_up(bad ? copy(load_table(s), kIn, kMiddle) : load_table(copy(s, kIn, kMiddle).set(kKernelWait)),
            kOut);
  });
  expect_caught(kSmall, "destroys the table", [](Stream& s, bool bad) {
    look_up(load_table(s), kMiddle).prepare(kIn, kOut).set(kBlockdep, bad ? 1 : 0).pool(PoolMode::kMax);
  });
}

TEST(Checks, Overlap) {
  expect_caught(kU55, "the OFM overlaps the IFM",
                [](Stream& s, bool bad) { copy(s, kIn, {bad ? 8 : 0, kSize}); });
  expect_caught(kU55, "the OFM overlaps the IFM",
                [](Stream& s, bool bad) { s.prepare(kIn, bad ? kIn : kOut).filters(Values(64)).set(kConv); });
  expect_caught(kU55, "the OFM overlaps IFM2", [](Stream& s, bool bad) {
    s.prepare({512, kSize}, kIn)
        .operand(Operand::kIfm2, kIn)
        .set(kIfm2Broadcast, bad ? 1 : 0)
        .elementwise(isa::ElementwiseMode::kMax);
  });
  expect_caught(kU65, "the source and the destination overlap",
                [](Stream& s, bool bad) { s.transfer({1, 0, 32}, 1, bad ? 31 : 32).set(kDmaStart); });
}

TEST(Checks, UnsetRegister) {
  expect_caught(kU55, "register IFM_BASE2 was never set", [](Stream& s, bool bad) {
    s.prepare(kIn, kOut).set(kIfmHeight0M1, 1).set(bad ? kIfmBase1 : kIfmBase2, 64).pool(PoolMode::kMax);
  });
}

TEST(Checks, Chains) {
  const auto chain = [](Stream& s, int links) {
    const uint64_t chained = 1 | field::kStorage(isa::Storage::kChained);
    for (int link = 0; link < links; ++link) {
      if (link > 0) s.elementwise(isa::ElementwiseMode::kAbs);
      s.prepare(kIn, kOut);
      if (link > 0) s.set(kIfmPrecision, chained).set(kIfmRegion, link % 2);
      if (link < links - 1)
        s.set(kOfmPrecision, chained | field::kGlobalScale(1)).set(kOfmRegion, (link + 1) % 2);
    }
    return std::ref(s);
  };
  const auto finish = [](Stream& s) { s.elementwise(isa::ElementwiseMode::kAbs); };
  expect_caught(kU85, "at most 4 operations", [&](Stream& s, bool bad) { finish(chain(s, bad ? 5 : 4)); });
  expect_caught(kU85, "one block shape",
                [&](Stream& s, bool bad) { finish(chain(s, 2).get().set(kOfmBlkWidthM1, bad ? 3 : 1)); });
  expect_caught(kU85, "chain buffer 2 was never written",
                [&](Stream& s, bool bad) { finish(chain(s, 2).get().set(kIfmRegion, bad ? 2 : 1)); });
  expect_caught(kU85, "must be set again", [&](Stream& s, bool bad) {
    finish(chain(s, 2));
    finish(bad ? s.operand(Operand::kOfm, kMiddle) : s.prepare(kIn, kMiddle));
  });
}

// Registers that make a good operation wrong.
TEST(Checks, Limits) {
  struct Case {
    const char* npu;
    isa::Code operation;
    std::vector<isa::Instruction> changes;
    const char* message;
  };
  const Case cases[] = {
      {kU55,
       kPool,
       {{kOfmBlkHeightM1, 31}, {kOfmBlkWidthM1, 15}},
       "too large: it needs 16 banks for the IFM, and has 10"},
      {kU55, kPool, {{kOfmBlkHeightM1, 7}, {kOfmBlkWidthM1, 9}}, "it needs 16 banks for the accumulators"},
      {kU55, kElementwise, {{kIfm2IbStart, 9}}, "banks for IFM2"},
      {kU55, kPool, {{kAbStart, 11}}, "overlap"},
      {kU85,
       kPool,
       {{kOfmBlkHeightM1, 31}, {kOfmBlkWidthM1, 17}},
       "it needs 36864 bytes for the accumulators"},
      {kU55, kPool, {{kOfmBlkWidthM1, 2}}, "not made of micro-blocks"},
      {kU55, kPool, {{kOfmBlkHeightM1, 32}}, "OFM_BLK_HEIGHT_M1 is 32"},
      {kU55, kPool, {{kOfmPrecision, 1 | field::kBricks(1)}, {kOfmBase0, 4100}}, "not a multiple of 16"},
      {kU55, kPool, {{kIfmPrecision, 1 | field::kIfmSize(1)}, {kIfmStrideY, 65}}, "not a multiple of 2"},
      {kU55, kConv, {{kScaleBase, 8}}, "the address of the scale stream is 8"},
      {kU55, kConv, {{kScaleLength, 64}}, "the scale stream has 64 bytes"},
      {kU55, kConv, {{kIfmDepthM1, 8}}, "holds 256 weights, but the operation needs 512"},
      {kU55, kConv, {{kWeightLength, 16}}, "ends within a slice"},
      {kU55, kConv, {{kKernelHeightM1, 64}, {kIfmHeight0M1, 99}}, "a kernel of 65x1 is too large"},
      {kU55,
       kPool,
       {{kKernelStride, field::kStrideXLow(1) | field::kStrideXHigh(1)}, {kIfmWidth0M1, 99}},
       "a stride is at most 3"},
      {kU55, kPool, {{kIfmUpscale, 2}}, "cannot upscale"},
      {kU55, kPool, {{kIfmDepthM1, 3}}, "the IFM has 4 channels"},
      {kU55, kPool, {{kOfmStrideY, 16}}, "the OFM covers byte 8208 of region 1 twice"},
      {kU55, kElementwise, {{kIfm2Precision, field::kIfmSize(1)}}, "differ in width"},
      {kU85,
       kPool,
       {{kIfmPrecision, 1 | field::kIfmSize(1)}, {kIfmZeroPoint, 1}},
       "cannot have the zero point 1"},
      {kU55,
       kPool,
       {{kOfmWidthM1, 65535},
        {kOfmHeightM1, 65535},
        {kOfmWidth0M1, 65535},
        {kOfmHeight0M1, 65535},
        {kIfmWidth0M1, 65535},
        {kIfmHeight0M1, 65535}},
       "elements in one operand"},
      {kU55, kDmaStart, {{kDma0Len, 24}}, "the length of the source is 24"},
  };
  for (const Case& test : cases) {
    expect_caught(test.npu, test.message, [&](Stream& s, bool bad) {
      s.prepare(kIn, kOut).operand(Operand::kIfm2, kIn).transfer({1, 0, 32}, 1, 4096);
      if (test.operation == kConv) s.filters(Values(64));
      for (const auto& [code, value] : bad ? test.changes : std::vector<isa::Instruction>{})
        s.set(code, value);
      s.set(test.operation);
    });
  }
}

TEST(Checks, CanBeTurnedOffButNotTheBounds) {
  Stream unwritten(kU55), outside(kU55);
  EXPECT_NO_THROW(copy(unwritten, kMiddle, kOut).run({.check = false}));
  EXPECT_THROW(copy(outside, kIn, {kArenaBytes, kSize}).run({.check = false}), Error);
}

TEST(Checks, SeeThroughRegionsThatOverlap) {
  Stream s(kU55);
  s.transfer({1, 0, 128}, 2, 0).set(kDmaStart);
  const Simulator simulator(copy(s, {1024, kSize}, kOut).payload(), {});
  const auto with_region_2_at = [&](int offset) {
    const Region regions[] = {{}, {s.arena.data(), kArenaBytes, true}, {s.arena.data() + offset, 128}};
    return message_of([&] { simulator.run(regions); });
  };
  EXPECT_EQ(with_region_2_at(896), "");
  EXPECT_THAT(with_region_2_at(912), HasSubstr("missing DMA_WAIT"));
}

}  // namespace
}  // namespace carina::sim::test
