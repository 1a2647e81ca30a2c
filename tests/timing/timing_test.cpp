#include <gmock/gmock.h>

#include <numeric>

#include "isa/commands.h"
#include "tests/timing/workloads.h"

// Each mechanism of the timing model alone. test_accuracy.py holds the whole to measurements.
namespace carina::npu {
namespace {

using sim::Bound;
using testing::HasSubstr;

// A U55-128 whose memories are ideal until a test says otherwise.
isa::Target ideal_target() {
  isa::Target target = isa::make_target(*isa::find_accelerator("ethos-u55-128"));
  for (isa::Memory& memory : target.axi) memory = {.name = memory.name, .clock_scale = 2};
  return target;
}

Command fetch(int64_t bytes, int64_t to = 5 << 22) {
  return {DmaCommand{{Region::kConstants, 0, bytes}, {Region::kArena, to, bytes}}};
}

// 1x1, from 64 channels to 32, on 16x16 pixels.
struct Convolution {
  Convolution() {
    Filters weights{32, 1, 1, 64};
    weights.biases.resize(32);
    weights.scales.resize(32, {1, 0});
    sample.operation = {.kind = Kind::kConv, .inputs = {{}}, .filters = std::make_shared<Filters>(weights)};
    sample.work = {.inputs = {{{{16, 16, 64}, Format::kBricks}}},
                   .output = {{16, 16, 32}, Format::kBricks},
                   .filters_region = Region::kArena};
  }
  Command command() const { return {command_of(sample, {{4, 16, 32}, {1, 2, 8}, {32, 8}}, filters)}; }

  Sample sample;
  EncodedFilters filters = filters_of_size(*ideal_target().npu, 32, 320 + 2048);
};

int64_t cycles(const isa::Target& target, const std::vector<Command>& commands) {
  return time_commands(target, commands).total.cycles;
}

TEST(Ports, LimitATransferByWidthLatencyBandwidthAndPulse) {
  constexpr int kBytes = 640000, kBeats = kBytes / 8, kBursts = kBytes / 64;
  const double own_latency = isa::calibration_of(isa::Family::kU55).port_latency;
  const std::pair<isa::Memory, double> cases[] = {
      {{}, kBeats},
      {{.read_latency = 100, .max_reads = 1}, kBursts * (100 + own_latency + 8)},
      {{.read_latency = 100, .max_reads = 2}, kBursts * (100 + own_latency + 8) / 2},
      {{.burst_bytes = 16, .read_latency = 100, .max_reads = 1}, 2 * kBursts * (100 + own_latency + 4)},
      {{.clock_scale = 0.1}, kBeats * 10},
      {{.max_reads = 1, .pulse_on = 5000, .pulse_off = 5000}, 2 * kBursts * (own_latency + 8)},
  };
  for (const auto& [flash, expected] : cases) {
    isa::Target target = ideal_target();
    target.axi[1] = flash;
    EXPECT_NEAR(cycles(target, {fetch(kBytes)}) / expected, 1, 0.03) << expected;
  }
}

TEST(Kernels, CountMacCyclesAndBeats) {
  const Convolution conv;
  const Command command = conv.command();
  const sim::Counters total = time_commands(ideal_target(), {&command, 1}).total;
  EXPECT_EQ(total.mac_active_cycles, 16 * 16 * 32 * 64 / 128);
  EXPECT_EQ(total.beats.sram_read, (16 * 16 * 64 + 4 * (320 + 2048)) / 8);  // the filters once for each block
  EXPECT_EQ(total.beats.sram_write, 16 * 16 * 32 / 8);
  EXPECT_EQ(total.bound(), Bound::kMac);
}

TEST(Kernels, HideATransferUnlessTheyWaitForItOrShareItsPort) {
  Convolution conv;
  isa::Target target = ideal_target();
  target.axi[1].clock_scale = 0.125;
  target.axi[1].pulse_on = 400;
  const int64_t alone = cycles(target, {conv.command()}), transfer = cycles(target, {fetch(2368)});
  EXPECT_LT(cycles(target, {conv.command(), fetch(2368)}), alone + transfer / 10);

  const std::vector waiting{fetch(2368, 3 << 22), conv.command()};
  const sim::Counters waited = time_commands(target, waiting).total;
  EXPECT_GT(waited.cycles, alone + transfer * 8 / 10);
  EXPECT_GT(waited.cycles_by_bound[static_cast<int>(Bound::kWeights)], transfer * 7 / 10);

  conv.sample.work.filters_region = Region::kConstants;
  EXPECT_GT(cycles(target, {conv.command(), fetch(2368)}),
            cycles(target, {conv.command()}) + transfer * 8 / 10);
}

TEST(Kernels, OverlapAsFarAsBlockdepAllows) {
  const Convolution conv;
  const isa::Target target = ideal_target();
  const std::vector commands{conv.command(), conv.command()};
  sim::Program program = sim::decode(*target.npu, encode_commands(*target.npu, commands).words);
  const auto second_with = [&](int blockdep) {
    std::get<sim::KernelOp>(program.commands.back().work).blockdep = blockdep;
    return sim::time_program(program, target).commands.back().counters;
  };
  const sim::Counters overlapped = second_with(3), drained = second_with(0);
  EXPECT_GT(drained.cycles, overlapped.cycles + 1000);  // the output of one block
  EXPECT_EQ(overlapped.cycles_by_bound[static_cast<int>(Bound::kDependency)], 0);
  EXPECT_GT(drained.cycles_by_bound[static_cast<int>(Bound::kDependency)], 0);
}

TEST(Commands, AreFetchedFromTheConstantsPort) {
  isa::Target target = ideal_target();
  target.axi[1].clock_scale = 0.1;
  std::vector<uint32_t> words;
  for (int i = 0; i < 20000; ++i) isa::append(words, isa::Code::kBlockdep, 0);
  isa::append(words, isa::Code::kKernelWait, 0);
  isa::append(words, isa::Code::kStop, 0xFFFF);
  const sim::Counters total = sim::time_program(sim::decode(*target.npu, words), target).total;
  EXPECT_EQ(total.beats.ext_read, 10001);
  EXPECT_NEAR(total.cycles, 100000, 4000);
  EXPECT_EQ(total.bound(), Bound::kCommands);
}

std::vector<uint32_t> random_stream(std::mt19937& random, const isa::Target& target) {
  std::vector<Sample> samples;
  while (samples.size() < 3) {
    Sample sample = random_sample(random, target);
    if (sample.work.output.extent.elements() < 3000) samples.push_back(std::move(sample));
  }
  std::vector<EncodedFilters> filters(samples.size());
  std::vector<Command> commands;
  for (size_t i = 0; i < samples.size(); ++i) {
    const Workload work = samples[i].workload();
    filters[i] = filters_of_size(*target.npu, work.output.extent.c, work.filter_bytes);
    commands.push_back(fetch(256 << i, 3 << 22));
    commands.push_back({command_of(samples[i], choose_blocks(target, work).config, filters[i])});
  }
  return encode_commands(*target.npu, commands).words;
}

TEST(Counters, AddUpEvenForDamagedStreams) {
  std::mt19937 random(3);
  int timed = 0;
  for (const isa::Accelerator& npu : isa::accelerators()) {
    const isa::Target target = isa::make_target(npu);
    for (int round = 0; round < 80; ++round) {
      std::vector<uint32_t> words = random_stream(random, target);
      for (int flips = round % 4; flips > 0; --flips) {
        uint32_t& word = words[random() % words.size()];
        // The parameter of a two-word command would make a transfer gigabytes long, and the test slow.
        if (!isa::has_second_word(static_cast<isa::Code>(word))) word ^= 1U << (16 + random() % 4);
      }
      try {
        const sim::Timing timing = sim::time_program(sim::decode(npu, words), target);
        for (const sim::CommandTiming& command : timing.commands) {
          const auto& parts = command.counters.cycles_by_bound;
          ASSERT_GE(std::ranges::min(parts), 0);
          ASSERT_EQ(std::reduce(parts.begin(), parts.end()), command.counters.cycles);
          ASSERT_LE(command.time.end, timing.total.cycles);
        }
        ASSERT_LE(timing.total.mac_active_cycles, timing.total.cycles);
        ++timed;
      } catch (const Error& error) {
        ASSERT_EQ(error.kind(), ErrorKind::kRefused) << error.what();
      }
    }
  }
  EXPECT_GT(timed, 300);
}

TEST(Limits, RefuseAStreamThatWouldTakeHours) {
  const Convolution conv;
  const isa::Target target = ideal_target();
  const Command command = conv.command();
  sim::Program program = sim::decode(*target.npu, encode_commands(*target.npu, {&command, 1}).words);
  std::get<sim::KernelOp>(program.commands.back().work).size = {65536, 65536, 65536};
  EXPECT_THAT([&] { sim::time_program(program, target); },
              testing::ThrowsMessage<Error>(HasSubstr("too long to time")));
}

TEST(Trace, HasATrackForEachEngineAndKeepsNamesAsText) {
  const Convolution conv;
  const isa::Target target = ideal_target();
  const std::vector commands{fetch(2368, 3 << 22), conv.command()};
  const sim::Program program = sim::decode(*target.npu, encode_commands(*target.npu, commands).words);
  const sim::Timing timing = sim::time_program(program, target);
  const sim::TracedStream stream{&program, &timing, std::vector<std::string>(3, "a\"b\xFF")};
  const std::string trace = sim::trace_json({&stream, 1}, target);
  for (int track = 1; track <= sim::kEngines; ++track) {
    EXPECT_THAT(trace, HasSubstr(R"("ph":"X","pid":1,"tid":)" + std::to_string(track)));
  }
  EXPECT_THAT(trace, HasSubstr("\"name\":\"a\\\"b\xEF\xBF\xBD\""));
}

}  // namespace
}  // namespace carina::npu
