#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include "codegen/npu/encoding/weight_coder.h"
#include "simulator/weight_stream.h"

namespace carina::npu {
namespace {

using Weights = std::vector<int16_t>;

void append_normal(Weights& weights, std::mt19937& random, int count, double deviation, double zeros = 0) {
  std::normal_distribution<double> normal(0, deviation);
  std::bernoulli_distribution is_zero(zeros);
  while (count-- > 0)
    weights.push_back(is_zero(random) ? 0 : std::clamp<int>(std::lround(normal(random)), -255, 255));
}

Bytes standard_stream(const Weights& weights) {
  Bytes bytes;
  append_standard_stream(bytes, weights);
  return bytes;
}

double entropy_bytes(const Weights& weights) {
  std::map<int, double> counts;
  for (const int weight : weights) ++counts[weight];
  double bits = 0;
  for (const auto& [weight, count] : counts) bits -= count * std::log2(count / weights.size());
  return bits / 8;
}

TEST(StandardStream, DecodesToItsWeights) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    Weights weights;
    for (int piece = random() % 12; piece >= 0; --piece) {
      const int count = 1 + random() % (round % 30 == 0 ? 20000 : 300);
      if (random() % 5 == 0) {
        weights.insert(weights.end(), count, static_cast<int>(random() % 3) * 255 - 255);
      } else {
        append_normal(weights, random, count, std::exp2(random() % 10) / 2,
                      std::array{0.0, 0.5, 0.97}[random() % 3]);
      }
    }
    const Bytes bytes = standard_stream(weights);
    ASSERT_EQ(bytes.size() % 16, 0);
    ASSERT_EQ(sim::decode_weights(bytes, weights.size()).values, weights) << "round " << round;
  }
}

TEST(StandardStream, ComesCloseToTheEntropy) {
  struct Case {
    double deviation, zeros, limit;
  };
  for (const auto [deviation, zeros, limit] :
       {Case{35, 0, 1.035}, {10, 0, 1.045}, {30, 0.5, 1.04}, {30, 0.9, 1.05}}) {
    std::mt19937 random(2);
    Weights weights;
    append_normal(weights, random, 40000, deviation, zeros);
    EXPECT_LT(standard_stream(weights).size(), limit * entropy_bytes(weights)) << deviation << " " << zeros;
  }
}

TEST(StandardStream, SpendsLittleOnPaddingAndOnFewValues) {
  std::mt19937 random(3);
  Weights real, padded, clustered;
  for (int group = 0; group < 20; ++group) {
    append_normal(real, random, 576, 35);
    padded.insert(padded.end(), real.end() - 576, real.end());
    padded.resize(padded.size() + 192);
  }
  EXPECT_LT(standard_stream(padded).size(), 1.04 * standard_stream(real).size());
  for (int i = 0; i < 8000; ++i) clustered.push_back(static_cast<int>(random() % 16) * 16 - 121);
  EXPECT_LT(standard_stream(clustered).size(), 4064);
}

TEST(FastStream, DecodesToItsWeightsInEachWidth) {
  struct Case {
    int lowest, values, bits;
  };
  for (const auto [lowest, values, bits] :
       {Case{-1, 4, 2}, {-200, 15, 4}, {-128, 256, 8}, {-250, 256, 8}, {0, 256, 8}}) {
    Weights weights;
    for (int i = 0; i < 1024; ++i) weights.push_back(lowest + i * 7 % values);
    Bytes bytes;
    append_fast_stream(bytes, weights, true);
    EXPECT_EQ(bytes.size(), 32 + 128 * bits);
    EXPECT_EQ(sim::decode_fast_weights(bytes, weights.size()).values, weights);
  }
  EXPECT_EQ(fast_stream_bits(Weights{-200, 200}, false), 0);
}

}  // namespace
}  // namespace carina::npu
