// Streams from several versions of Vela: accepted as they are, refused when mutated, and harmless when
// damaged.
#include <flatbuffers/flatbuffers.h>
#include <gmock/gmock.h>

#include <random>

#include "isa/payload.h"
#include "simulator/timing/timing.h"
#include "simulator/weight_stream.h"
#include "support/file.h"
#include "tests/simulator/stream.h"
#include "tests/test_data.h"

namespace carina::sim::test {
namespace {

using testing::HasSubstr;

// The first "ethos-u" operator of a compiled model.
struct Compiled {
  explicit Compiled(const std::filesystem::path& path) {
    using flatbuffers::Table;
    using Tables = flatbuffers::Vector<flatbuffers::Offset<Table>>;
    using Ints = flatbuffers::Vector<int32_t>;
    const auto tables = [](const Table* table, int field) {
      return table->GetPointer<const Tables*>(4 + 2 * field);
    };
    const Bytes file = read_file(path);
    const Table *model = flatbuffers::GetRoot<Table>(file.data()), *graph = tables(model, 2)->Get(0);
    for (const Table* op : *tables(graph, 3)) {
      const auto* inputs = op->GetPointer<const Ints*>(6);
      if (op->GetPointer<const void*>(14) == nullptr) continue;  // only custom operators have these options
      const auto tensor = [&](int input) { return tables(graph, 0)->Get(inputs->Get(input)); };
      const auto data = [&](int input) {
        const auto* bytes = tables(model, 4)
                                ->Get(tensor(input)->GetField<uint32_t>(8, 0))
                                ->GetPointer<const flatbuffers::Vector<uint8_t>*>(4);
        return bytes == nullptr ? Bytes{} : Bytes(bytes->begin(), bytes->end());
      };
      stream = isa::parse_payload(data(0));
      constants = data(1);
      arena.resize(tensor(2)->GetPointer<const Ints*>(4)->Get(0));
      fast.resize(tensor(3)->GetPointer<const Ints*>(4)->Get(0));
      return;
    }
  }

  std::string fault(std::span<const uint32_t> words, Options options = {}) {
    const Region regions[] = {{}, {arena.data(), arena.size(), true}, {fast.data(), fast.size()}};
    return message_of([&] {
      const Simulator simulator(isa::wrap_payload(*stream.npu, words), constants, options);
      simulator.run(regions);
      time_program(simulator.program(), isa::make_target(*stream.npu));
    });
  }

  std::vector<std::pair<int, isa::Instruction>> instructions() const {
    std::vector<std::pair<int, isa::Instruction>> all;
    for (int at = 0; at < std::ssize(stream.words); at += all.back().second.words()) {
      all.emplace_back(at, isa::read_instruction(stream.npu->family, stream.words, at));
    }
    return all;
  }

  isa::Payload stream;
  Bytes constants, arena, fast;
};

class VelaStreams : public testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(test_data() / "timing/streams")) GTEST_SKIP() << "no test data";
  }

  static std::vector<std::filesystem::path> files(uintmax_t most_bytes) {
    std::vector<std::filesystem::path> paths;
    for (const auto& entry : std::filesystem::directory_iterator(test_data() / "timing/streams")) {
      if (entry.file_size() <= most_bytes) paths.push_back(entry.path());
    }
    std::ranges::sort(paths);
    return paths;
  }
};

TEST_F(VelaStreams, AreAccepted) {
  for (const auto& path : files(1 << 20)) {
    Compiled model(path);
    EXPECT_EQ(model.fault(model.stream.words), "") << path;
  }
}

// Vela is more careful than it has to be, so only some mutations make a stream wrong.
TEST_F(VelaStreams, AreRefusedWhenMutated) {
  struct Mutation {
    isa::Code code;
    uint32_t word;
    const char* message;
  };
  const auto with = [](isa::Code code, int parameter) {
    return static_cast<uint32_t>(code) | parameter << 16;
  };
  const Mutation mutations[] = {{kDmaWait, with(kIrq, 0), "missing DMA_WAIT"},
                                {kKernelWait, with(kIrq, 0), "missing KERNEL_WAIT"},
                                {kBlockdep, with(kBlockdep, 3), "BLOCKDEP 3 is too high"},
                                {kOfmRegion, with(kOfmRegion, 5), "outside region 5"},
                                {kDmaStart, with(kIrq, 0), "never"},
                                {kOfmZeroPoint, with(kIrq, 0), "OFM_ZERO_POINT was never set"},
                                {kOfmBlkWidthM1, with(kOfmBlkWidthM1, 63), "too large"}};
  for (const char* npu : {"u55-128", "u65-512", "u85-256"}) {
    Compiled model(test_data() / fmt::format("timing/streams/kws_micronet_m__{}.tflite", npu));
    for (const Mutation& mutation : mutations) {
      std::vector<uint32_t> words = model.stream.words;
      for (const auto& [at, instruction] : model.instructions()) {
        if (instruction.code == mutation.code) words[at] = mutation.word;
      }
      EXPECT_THAT(model.fault(words), HasSubstr(mutation.message)) << npu;
    }
  }
}

// For a long run under the sanitizers, set CARINA_FUZZ_RUNS and CARINA_FUZZ_SEED.
class Fuzzer {
 public:
  static int setting(const char* name, int otherwise) {
    const char* text = std::getenv(name);
    return text == nullptr ? otherwise : std::stoi(text);
  }
  const int runs = setting("CARINA_FUZZ_RUNS", 1500);

  size_t below(size_t limit) { return random_() % limit; }

  void damage(std::vector<uint32_t>& words) {
    uint32_t& word = words[below(words.size())];
    switch (below(7)) {
      case 0: word ^= 1U << below(32); break;
      case 1: word ^= 1U << (16 + below(16)); break;
      case 2: word = (word & 0xFFFF) | below(4) << 16; break;
      case 3: word = (word & 0xFFFF) | below(65536) << 16; break;
      case 4: word = below(2) == 0 ? ~0U << below(32) : below(64); break;
      case 5: word = (2 + below(6)) | below(below(2) == 0 ? 8 : 43) << 16; break;  // some operation
      default: word = words[below(words.size())];
    }
  }

  void damage(std::span<uint8_t> bytes) {
    if (!bytes.empty())
      bytes[below(below(2) == 0 ? bytes.size() : std::min<size_t>(bytes.size(), 8))] = below(256);
  }

 private:
  std::mt19937_64 random_{static_cast<uint64_t>(setting("CARINA_FUZZ_SEED", 1))};
};

TEST_F(VelaStreams, DamageIsRefusedOrHarmless) {
  Fuzzer fuzzer;
  std::vector<Compiled> models;
  for (const auto& path : files(150000)) models.emplace_back(path);
  int ran = 0;
  for (int run = 0; run < fuzzer.runs; ++run) {
    Compiled model = models[fuzzer.below(models.size())];
    std::vector<uint32_t>& words = model.stream.words;
    for (size_t i = fuzzer.below(4); i > 0; --i) fuzzer.damage(words);
    if (fuzzer.below(4) == 0) fuzzer.damage(model.constants);
    for (uint8_t& byte : std::span(model.arena).first(std::min<size_t>(model.arena.size(), 4096)))
      byte = fuzzer.below(256);
    isa::disassemble(model.stream.npu->family, words);
    ran += model.fault(words, {.check = run % 2 == 0, .max_work = 1 << 28}).empty() ? 1 : 0;
  }
  EXPECT_GT(ran, fuzzer.runs / 10);
  EXPECT_LT(ran, fuzzer.runs);
}

TEST(WeightDecoders, SurviveRandomBytes) {
  Fuzzer fuzzer;
  for (int run = 0; run < 10 * fuzzer.runs; ++run) {
    Bytes bytes(fuzzer.below(200));
    const size_t sparsity = 1 + fuzzer.below(8);
    for (uint8_t& byte : bytes) byte = fuzzer.below(sparsity) == 0 ? fuzzer.below(256) : run % 2 * 255;
    if (bytes.size() > 2)
      bytes[1] = 0, bytes[2] = (bytes[2] & 0xFC) | 0x40;  // a short first slice, with a palette
    const int64_t count = fuzzer.below(400);
    for (const auto decode : {decode_weights, decode_fast_weights}) {
      message_of([&] { EXPECT_EQ(std::ssize(decode(bytes, count).values), count); });
    }
  }
}

}  // namespace
}  // namespace carina::sim::test
