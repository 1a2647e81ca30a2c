#include <gmock/gmock.h>
#include <xxhash.h>

#include <cstring>
#include <random>

#include "package/builder.h"
#include "package/c_header.h"
#include "support/error.h"
#include "support/file.h"

namespace carina::package {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

ir::Tensor bytes(const ir::Ints& values, std::string name = "") {
  ir::Tensor tensor = ir::Tensor::of_ints(ir::DType::kInt8, {std::ssize(values)}, values);
  tensor.name = std::move(name);
  return tensor;
}

// For 2 or 3 elements: gives the input of the run before, at first all 7, after the NPU has had the arena.
Bytes delay_package() {
  Builder builder;
  const uint32_t label = builder.add_string("delay"), payload = builder.add_payload(Bytes{1, 2, 3, 4});
  for (const uint32_t size : {2, 3}) {
    ir::Tensor tensor = bytes(ir::Ints(size, 7), "x\"*/?");
    tensor.quantization = ir::Quantization{{0.5F}, {-3}};
    builder.add_profile({.inputs = {{tensor, 0}},
                         .outputs = {{tensor, 16}},
                         .states = {{tensor, 32}},
                         .steps = {{CARINA_STEP_COPY, label, 0, 16, 32, size},
                                   {CARINA_STEP_JUMP, label, 0, 3},
                                   {CARINA_STEP_LOAD, label, 0, 16, 0, 1},
                                   {CARINA_STEP_COPY, label, 0, 32, 0, size},
                                   {CARINA_STEP_NPU, label, 0, payload, 4}},
                         .arena_bytes = 48});
  }
  builder.set_section(CARINA_SECTION_METADATA, bytes_of(std::string_view("{}")));
  return builder.finish(CARINA_HOST_NONE);
}

carina_header& header_of(Bytes& file) { return *reinterpret_cast<carina_header*>(file.data()); }

carina_status open(const Bytes& file) {
  carina_package package;
  return carina_package_open(&package, file.data(), file.size());
}

TEST(Runtime, KeepsStatesUntilResetOrAnotherProfile) {
  Runner runner(Package(delay_package()), {.npu = [](const NpuJob&) {}});
  const auto run = [&](const ir::Ints& values) { return runner.run(std::array{bytes(values)})[0].ints(); };
  EXPECT_THAT(run({1, 2}), ElementsAre(7, 7));
  EXPECT_THAT(run({3, 4}), ElementsAre(1, 2));
  EXPECT_THAT(run({4, 5, 6}), ElementsAre(7, 7, 7));
  runner.reset();
  EXPECT_THAT(run({0, 0, 0}), ElementsAre(7, 7, 7));
  EXPECT_THAT([&] { run({1}); }, ThrowsMessage<Error>(HasSubstr("profile 1: \"x\"*/?\" [3]")));
}

TEST(Runtime, CallsTheDriverAndTheHook) {
  std::vector<uint32_t> kinds;
  Runner runner(Package(delay_package()), {.npu =
                                               [](const NpuJob& job) {
                                                 EXPECT_THAT(job.payload, ElementsAre(1, 2, 3, 4));
                                                 refuse("an arena of {}", job.regions[1].size());
                                               },
                                           .hook =
                                               [&](const carina_step& step, bool done) {
                                                 if (done) kinds.push_back(step.kind);
                                               }});
  EXPECT_THAT([&] { runner.invoke(); }, ThrowsMessage<Error>("an arena of 48"));
  EXPECT_THAT(kinds, ElementsAre(CARINA_STEP_COPY, CARINA_STEP_JUMP, CARINA_STEP_COPY));
  EXPECT_THAT([] { Runner(Package(delay_package())).invoke(); },
              ThrowsMessage<Error>(HasSubstr("needs an NPU driver")));
}

TEST(Runtime, ChecksTheCallersMemory) {
  const Package package(delay_package());
  alignas(16) uint8_t arena[64];
  const carina_platform platform{};
  carina_model model;
  EXPECT_EQ(carina_init(&model, package.get(), &platform, arena, 47, nullptr, 0), CARINA_ARENA_TOO_SMALL);
  EXPECT_EQ(carina_init(&model, package.get(), &platform, arena + 8, 48, nullptr, 0), CARINA_MISALIGNED);
  EXPECT_EQ(carina_init(&model, package.get(), &platform, arena, 48, nullptr, 0), CARINA_OK);
  EXPECT_EQ(carina_select(&model, 2), CARINA_NO_SUCH_PROFILE);
}

TEST(Reader, ChecksumIsXxh32) {
  Bytes file = delay_package();
  EXPECT_EQ(header_of(file).checksum, XXH32(&file[16], file.size() - 16, 0));
}

TEST(Reader, NoticesEveryCutAndEveryChangedByte) {
  const Bytes file = delay_package();
  for (size_t at = 0; at < file.size(); ++at) {
    EXPECT_EQ(open({file.begin(), file.begin() + at}), at < 8 ? CARINA_NOT_A_PACKAGE : CARINA_TRUNCATED);
    Bytes changed = file;
    changed[at] ^= 1 << at % 8;
    EXPECT_NE(open(changed), CARINA_OK) << at;
  }
}

TEST(Reader, SkipsOnlyTheUnknownSectionsThatAreOptional) {
  for (const uint32_t flags : {0U, CARINA_SECTION_OPTIONAL}) {
    Bytes file = delay_package();
    carina_section& last = reinterpret_cast<carina_section*>(&header_of(file) + 1)[CARINA_SECTION_METADATA];
    last.id = 99;
    last.flags = flags;
    header_of(file).checksum = carina_checksum(&header_of(file));
    EXPECT_EQ(open(file), flags != 0 ? CARINA_OK : CARINA_TOO_NEW);
  }
}

TEST(Header, KeepsNamesAsText) {
  const std::string header = c_header(Package(delay_package()), {.prefix = symbol_prefix("2 net")});
  EXPECT_THAT(header, HasSubstr(R"(#define MODEL_2_NET_INPUT0_NAME "x\042\052/\077")"));
  EXPECT_THAT(header, HasSubstr("#define MODEL_2_NET_PROFILE1_OUTPUT0_SHAPE {3}"));
  EXPECT_THAT(header, HasSubstr("#define MODEL_2_NET_ARENA_BYTES 64"));
}

// Reads and writes all that the runtime hands out, with stand-ins for the kernels and the driver.
void use_everything(const Bytes& file) {
  const Package checked(file);
  carina_package package;
  ASSERT_EQ(carina_package_open(&package, file.data(), file.size()), CARINA_OK);
  if (std::max(package.header->arena_bytes, package.header->fast_bytes) > 1 << 20) return;
  Bytes arena(package.header->arena_bytes), fast(package.header->fast_bytes);
  const std::vector<carina_kernel> kernels(
      CARINA_COUNT(&package, KERNELS, uint32_t),
      [](uint8_t*, const uint8_t*, const uint32_t*, int32_t, int32_t) { return 0; });
  struct Walk {
    const carina_package* package;
    size_t steps = 0;
  } walk{&package};
  const carina_platform platform{
      .npu =
          [](void*, const void* payload, size_t size, const uint64_t* addresses, const size_t* sizes,
             int count) {
            Bytes copy(static_cast<const uint8_t*>(payload), static_cast<const uint8_t*>(payload) + size);
            for (int i = 0; i < count; ++i) {
              const auto* region = reinterpret_cast<const uint8_t*>(addresses[i]);
              copy.assign(region, region + sizes[i]);
            }
            return 0;
          },
      .kernels = kernels.data(),
      .hook =
          [](void* context, const carina_step* step, int) {
            auto& walk = *static_cast<Walk*>(context);
            walk.steps += 1 + std::strlen(carina_string(walk.package, step->label));
            return static_cast<int>(walk.steps > 10'000);
          },
      .hook_context = &walk};
  carina_model model;
  ASSERT_EQ(carina_init(&model, &package, &platform, arena.data(), arena.size(), fast.data(), fast.size()),
            CARINA_OK);
  for (int profile = 0; profile < checked.profile_count(); ++profile) {
    carina_select(&model, profile);
    for (uint32_t i = 0; i < model.profile->outputs.count; ++i) {
      const carina_tensor* output = carina_output(&package, model.profile, i);
      std::memset(carina_data(&model, output), 1, output->bytes);
      for (const carina_dim& dim : std::span(carina_dims(&package, output), output->dims.count)) {
        EXPECT_LE(carina_used(&model, &dim), dim.size);
      }
    }
    carina_run(&model);
    EXPECT_EQ(checked.inputs(profile).size() + checked.states(profile).size(),
              model.profile->inputs.count + model.profile->states.count);
  }
}

// CARINA_FUZZ_RUNS asks for a longer run.
TEST(Reader, SurvivesChangesThatKeepTheChecksum) {
  const char* asked = std::getenv("CARINA_FUZZ_RUNS");
  const int64_t runs = asked != nullptr ? std::stoll(asked) : 20'000;
  const Bytes seeds[] = {delay_package(), read_file("tests/runtime/format1.carina")};
  std::mt19937 random(1);
  int64_t accepted = 0;
  for (int64_t run = 0; run < runs; ++run) {
    Bytes file = seeds[run % 8 == 0];
    const std::span words(reinterpret_cast<uint32_t*>(file.data()), std::min<size_t>(file.size() / 4, 400));
    for (int changes = 1 + random() % 3; changes > 0; --changes) {
      uint32_t& word = words[random() % words.size()];
      const uint32_t small = random() % 64, any = random();
      const uint32_t choices[] = {
          0, small, word + small, word - small, ~small, 1U << small % 32, any, words[any % words.size()]};
      word = choices[random() % std::size(choices)];
    }
    carina_header& header = header_of(file);
    if (header.bytes <= file.size() && header.bytes >= sizeof header && header.bytes % 16 == 0) {
      header.checksum = carina_checksum(&header);
    }
    if (open(file) != CARINA_OK) continue;
    ++accepted;
    use_everything(file);
  }
  EXPECT_GT(accepted, runs / 20);
  EXPECT_LT(accepted, runs * 9 / 10);
}

}  // namespace
}  // namespace carina::package
