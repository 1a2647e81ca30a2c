// What Vela's streams do not reach, with results worked out from the NPU's description.
#include <gtest/gtest.h>

#include <numeric>
#include <random>
#include <thread>

#include "simulator/execute/scaler.h"
#include "tests/simulator/stream.h"

namespace carina::sim::test {
namespace {

namespace field = isa::field;
using isa::ElementwiseMode;
using isa::PoolMode;
using isa::Rounding;

constexpr int kOut = 4096, kSecond = 1024;
constexpr const char *kU55 = "ethos-u55-128", *kU65 = "ethos-u65-256", *kU85 = "ethos-u85-512";

Values counting(int count) {
  Values values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

TEST(Scale, RoundsInEachMode) {
  const auto quarters = [](Rounding rounding) {
    Values results;
    for (const int value : {-7, -6, -5, 5, 6, 7}) results.push_back(apply_scale(value, {1, 2, rounding}));
    return results;
  };
  EXPECT_EQ(quarters(Rounding::kNatural), (Values{-2, -1, -1, 1, 2, 2}));
  EXPECT_EQ(quarters(Rounding::kHalfAway), (Values{-2, -2, -1, 1, 2, 2}));
  EXPECT_EQ(quarters(Rounding::kToZero), (Values{-1, -1, -1, 1, 1, 1}));
  EXPECT_EQ(quarters(Rounding::kFloor), (Values{-2, -2, -2, 1, 1, 1}));
  // 5/4 becomes 3/2 in the first of two roundings, and so 2.
  EXPECT_EQ(apply_scale(5, {1 << 30, 32, Rounding::kDouble}), 2);
  EXPECT_EQ(apply_scale(-6, {1 << 30, 32, Rounding::kDouble}), -2);
  EXPECT_EQ(apply_scale(-6, {1 << 30, 32, Rounding::kDoubleUp}), -1);
  EXPECT_EQ(apply_scale(int64_t{1} << 46, {0xFFFFFFFF, 63, Rounding::kNatural}), 32768);
}

TEST(Kernels, AgreeWithPlainLoops) {
  std::mt19937 random(1);
  const auto some = [&](int count, int limit) {
    std::vector<int16_t> values(count);
    for (int16_t& value : values) value = static_cast<int>(random() % (2 * limit + 1)) - limit;
    return values;
  };
  constexpr int kPixels = 19, kRuns = 3, kPairs = 5, kChannels = 21;
  const auto input = some(1024, 255), weights = some(2 * kLanes * kRuns * kPairs * 2, 127);
  const std::vector<int8_t> narrow_weights(weights.begin(), weights.end());
  const std::vector<int32_t> runs = {0, 101, 300};
  std::vector<int32_t> pixels, convolved, depthwise;
  for (int pixel = 0; pixel < kPixels; ++pixel) {
    pixels.push_back(pixel * 7);
    for (int c = 0; c < kChannels; ++c) {
      convolved.push_back(0), depthwise.push_back(0);
      for (int run = 0; run < kRuns; ++run) {
        const int16_t* in = &input[pixel * 7 + runs[run]];
        depthwise.back() += in[c] * weights[run * kChannels + c];
        for (int i = 0; i < 2 * kPairs; ++i) {
          convolved.back() +=
              in[i] *
              weights[(((c / kLanes * kRuns + run) * kPairs + i / 2) * kLanes + c % kLanes) * 2 + i % 2];
        }
      }
    }
  }
  for (const Kernels* kernels : available_kernels()) {
    SCOPED_TRACE(kernels->name);
    const auto sums_of = [&](auto kernel, const auto& with) {
      std::vector<int32_t> sums(kPixels * kChannels + kLanes);
      kernel({input.data(), pixels.data(), runs.data(), kPixels, kRuns, kPairs, kChannels}, with.data(),
             sums.data());
      sums.resize(kPixels * kChannels);
      return sums;
    };
    EXPECT_EQ(sums_of(kernels->convolve, weights), convolved);
    EXPECT_EQ(sums_of(kernels->convolve_narrow, narrow_weights), convolved);
    EXPECT_EQ(sums_of(kernels->depthwise, weights), depthwise);
    for (int trial = 0; trial < 300; ++trial) {
      const Scale scale{static_cast<uint32_t>(random() >> trial % 32), trial % 64,
                        static_cast<Rounding>(trial % 6), trial % 31};
      Values values(70), expected;
      for (int64_t& value : values)
        value = int64_t{static_cast<int32_t>(random())} << trial % 5 >> trial % 29;
      for (const int64_t value : values) expected.push_back(apply_scale(value, scale));
      apply_scale(*kernels, scale, values.data(), values.size());
      for (int64_t& value : values) value = std::clamp(value, int64_t{-1} << 61, int64_t{1} << 61);
      EXPECT_EQ(values, expected);
    }
  }
}

TEST(Kernels, ScaleEachChannelExactly) {
  std::mt19937 random(2);
  const KernelOp op{.size = {1, 1, 5}};
  for (int trial = 0; trial < 200; ++trial) {
    Bytes records;
    std::vector<int32_t> sums(100);
    Values expected(sums.size());
    for (int32_t& sum : sums) sum = static_cast<int32_t>(random()) >> (2 + trial % 20);
    for (int channel = 0; channel < op.size.c; ++channel) {
      const int64_t bias = static_cast<int32_t>(random()) >> trial % 20;
      const Scale scale{static_cast<uint32_t>(random() >> (trial % 9 == 0 ? 0 : 1)), 28 + trial % 36};
      const __int128 record =
          (bias & 0xFFFFFFFFFF) | __int128{scale.multiplier} << 40 | __int128{scale.shift} << 72;
      for (int byte = 0; byte < kScaleRecordBytes; ++byte) records.push_back(record >> 8 * byte);
      for (size_t i = channel; i < sums.size(); i += op.size.c)
        expected[i] = apply_scale(sums[i] + bias, scale);
    }
    const ChannelScales scales(*isa::find_accelerator(kU55), op, std::array<ByteSpan, 2>{records});
    for (const Kernels* kernels : available_kernels()) {
      Values values(sums.begin(), sums.end());
      scales.apply(*kernels, values.data(), values.size());
      EXPECT_EQ(values, expected);
      if (!scales.is_ordinary(1 << 29)) continue;
      Bytes bytes(sums.size());
      kernels->requantise(sums.data(), sums.size(), scales.lanes(), {-100, 120, 100}, bytes.data());
      for (size_t i = 0; i < bytes.size(); ++i)
        EXPECT_EQ(bytes[i], std::clamp<int64_t>(expected[i], -100, 120) + 100);
    }
  }
}

TEST(Execute, U85ElementwiseModes) {
  using enum ElementwiseMode;
  const std::pair<ElementwiseMode, Values> cases[] = {
      {kDiv, {-3, 1, 0}},           {kLogicalShiftRight, {0x3FFFFFFC, 0, 1}},
      {kXor, {-15, 0, 10}},         {kNot, {12, -6, -10}},
      {kNotEqual, {-1, 0, -1}},     {kGreaterEqual, {0, -1, -1}},
      {kGreater, {0, 0, -1}},       {kAndNot, {-15, 0, 8}},
      {kShiftLeft, {-52, 160, 72}}, {kClz, {0, 29, 28}}};
  for (const auto& [mode, expected] : cases) {
    Stream s(kU85);
    s.put(0, {-13, 5, 9}, 4);
    s.put(kSecond, mode == kDiv ? Values{4, 5, -10} : Values{2, 5, 3}, 4);
    s.prepare({0, {1, 1, 3}, 4}, {kOut, {1, 1, 3}, 4})
        .operand(Operand::kIfm2, {kSecond, {1, 1, 3}, 4})
        .elementwise(mode)
        .run();
    EXPECT_EQ(s.get(kOut, 3, 4), expected) << name_of(s.npu.family, mode);
  }
}

TEST(Execute, ReadsFourTilesOrThreeStacked) {
  Stream four(kU55), three(kU85);
  four.put(0, counting(64));
  four.prepare({0, {3, 2, 1}}, {kOut, {3, 2, 1}})
      .set(kIfmWidth0M1, 0)
      .set(kIfmHeight0M1, 0)
      .set(kIfmHeight1M1, 1);
  four.set(kIfmBase1, 10).set(kIfmBase2, 20).set(kIfmBase3, 30).pool(PoolMode::kMax).run();
  EXPECT_EQ(four.get(kOut, 6), (Values{0, 10, 20, 12, 22, 30}));

  three.put(0, counting(64));
  three.prepare({0, {4, 1, 1}}, {kOut, {4, 1, 1}})
      .set(kIfmPrecision, 1 | field::kStorage(isa::Storage::kTiles3x1));
  three.set(kIfmHeight0M1, 0)
      .set(kIfmHeight1M1, 2)
      .set(kIfmBase1, 10)
      .set(kIfmBase2, 20)
      .pool(PoolMode::kMax)
      .run();
  EXPECT_EQ(three.get(kOut, 4), (Values{0, 10, 11, 20}));
}

TEST(Execute, U85KeepsAndLoadsAccumulators) {
  Stream s(kU85);
  s.put(0, {1, 2, 3, 4});
  s.put(kSecond, {100, 1000}, 4);
  const uint64_t format = field::kMicroBlock(3);
  s.prepare({0, {1, 1, 2}}, {kOut, {1, 1, 2}, 4}).operand(Operand::kIfm2, {kSecond, {1, 1, 2}, 4});
  s.set(kAccFormat, format | field::kAccumulatorInput(isa::AccumulatorInput::kIfm2) | field::kNoOutput(1));
  s.set(kOfmPrecision, field::kStorage(isa::Storage::kNone)).pool(PoolMode::kSum);
  s.prepare({2, {1, 1, 2}}, {kOut, {1, 1, 2}, 4});
  s.set(kAccFormat, format | field::kAccumulatorInput(isa::AccumulatorInput::kKept))
      .pool(PoolMode::kSum)
      .run();
  EXPECT_EQ(s.get(kOut, 2, 4), (Values{104, 1006}));
}

TEST(Execute, U85WideningTables) {
  Values bytes = counting(256), pairs;
  for (int64_t& entry : bytes) entry *= 100;
  for (int i = 0; i < 512; ++i) pairs.insert(pairs.end(), {i, 3});
  const auto look_up = [](const Values& table, isa::U85Function function, int in_bytes, int number) {
    Stream s(kU85);
    s.put(0, {-128, 5}, in_bytes);
    const Range range = s.constant(table, 2);
    s.transfer(range, kInternalRegion, number * range.bytes).set(kDmaStart).set(kDmaWait);
    s.prepare({0, {1, 1, 2}, in_bytes}, {kOut, {1, 1, 2}, 2 * in_bytes});
    s.set(kActivation, field::kFunction(function) | field::kTable(number)).pool(PoolMode::kSum).run();
    return s.get(kOut, 2, 2 * in_bytes);
  };
  EXPECT_EQ(look_up(bytes, isa::U85Function::kS8ToS16, 1, 3), (Values{0, 13300}));
  EXPECT_EQ(look_up(pairs, isa::U85Function::kS16ToS32, 2, 0), (Values{255 * 128, 256 * 128 + 15}));
}

TEST(Execute, TransfersWithGapsAndIndices) {
  Stream gaps(kU65), scatter(kU85);
  gaps.put(0, counting(64));
  gaps.transfer({1, 1, 2}, 1, kOut)
      .set(kDma0SrcRegion, 1 | field::kExtraDimensions(2))
      .set(kDma0Size0, 2)
      .set(kDma0Size1, 2);
  gaps.set(kDma0Skip0, 3).set(kDma0Skip1, 10).set(kDmaStart).run();
  EXPECT_EQ(gaps.get(kOut, 8), (Values{1, 2, 6, 7, 21, 22, 26, 27}));

  scatter.put(0, {1, 2, 3, 4});
  scatter.put(kSecond, {2, 0}, 4);
  scatter.transfer({1, 0, 2}, 1, kOut).set(kDma0SrcRegion, 1 | field::kExtraDimensions(1)).set(kDma0Size0, 2);
  scatter.set(kDma0DstRegion, 1 | field::kIndexed(1)).set(kDma0SrcStride0, 2).set(kDma0DstStride0, 2);
  scatter.set(kDma0IdxRegion, 1).set(kDma0Idx, kSecond).set(kDma0IdxMax, 2).set(kDmaStart).run();
  EXPECT_EQ(scatter.get(kOut, 6), (Values{3, 4, 0, 0, 1, 2}));
  scatter.put(kSecond, {3}, 4);
  EXPECT_NE(scatter.fault().find("the index 3 is outside 0 to 2"), std::string::npos);
}

// Output channel i is input channel i times `factor`.
Values diagonal(int factor) {
  Values weights(64);
  for (int i = 0; i < 8; ++i) weights[i * 9] = factor;
  return weights;
}

TEST(Execute, UsesTheWeightsThatAreInMemory) {
  Stream s(kU55), other(kU55);
  s.put(0, counting(8));
  s.prepare({0, {1, 1, 8}}, {kOut, {1, 1, 8}})
      .filters(diagonal(2))
      .set(kWeightRegion, 1)
      .set(kWeightBase, kSecond);
  const Range stream{0, 80, std::ssize(s.constants) - 80};
  other.filters(diagonal(-3));
  s.put(kSecond, {other.constants.begin() + 80, other.constants.end()});
  s.set(kConv)
      .set(kKernelWait)
      .transfer(stream, 1, kSecond)
      .set(kDmaStart)
      .set(kDmaWait)
      .set(kOfmBase0, kOut + 16)
      .set(kConv)
      .run();
  EXPECT_EQ(s.get(kOut, 3), (Values{0, -3, -6}));
  EXPECT_EQ(s.get(kOut + 16, 3), (Values{0, 2, 4}));

  const Simulator simulator(s.payload(), s.constants);
  const WeightStream& copied = std::get<KernelOp>(simulator.program().commands.back().work).weights[0];
  EXPECT_EQ(std::tie(copied.weights, copied.zeros, copied.slices), std::tuple(256, 248, 1));
}

TEST(Execute, ThreadsShareOneSimulator) {
  Stream s(kU55);
  s.prepare({0, {16, 16, 8}}, {kOut, {16, 16, 8}}).filters(diagonal(2)).set(kConv);
  const Simulator simulator(s.payload(), s.constants);
  std::vector<std::jthread> threads;
  for (int value = 1; value <= 4; ++value) {
    threads.emplace_back([&, value] {
      for (int i = 0; i < 100; ++i) {
        Bytes arena(kArenaBytes, value);
        simulator.run(std::array<Region, 2>{{{}, {arena.data(), arena.size(), true}}});
        ASSERT_EQ(std::count(arena.begin(), arena.end(), 2 * value), 16 * 16 * 8);
      }
    });
  }
}

}  // namespace
}  // namespace carina::sim::test
