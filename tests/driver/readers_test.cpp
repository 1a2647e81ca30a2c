// The driver's own parsers, on good and on damaged input. CARINA_ROUNDS lengthens the damage.
#include <gmock/gmock.h>
#include <zlib.h>

#include <cstring>
#include <random>

#include "driver/formats/formats.h"
#include "driver/npz.h"
#include "driver/present/present.h"
#include "support/file.h"

namespace carina::driver {
namespace {

using ir::DType;
using ir::Tensor;
using testing::HasSubstr;
using testing::ThrowsMessage;

// Calls `read` on damaged copies of bytes [first, last) of `good`. It may refuse them, but has to take some.
template <typename Read>
void damage(const Bytes& good, size_t first, size_t last, int rounds, const Read& read) {
  constexpr std::string_view kTokens = "0123456789-,()[]{}'\": <>|\xFF\x7F\x80";
  const char* factor = std::getenv("CARINA_ROUNDS");
  rounds *= factor != nullptr ? std::stoi(factor) : 1;
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < rounds; ++round) {
    Bytes bytes = good;
    for (int changes = 1 + random() % 3; changes > 0; --changes) {
      bytes[first + random() % (last - first)] = random() % 2 ? random() : kTokens[random() % kTokens.size()];
    }
    try {
      read(bytes);
    } catch (const Error& error) {
      ASSERT_EQ(error.kind(), ErrorKind::kRefused) << "round " << round << ": " << error.what();
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
  EXPECT_LT(refused, rounds);
}

Tensor named(std::string name, Tensor tensor) {
  tensor.name = std::move(name);
  return tensor;
}

void show_everything(const Artifact& artifact) {
  summary_text(artifact);
  signature_text(artifact);
  const ReportedFile file{"damaged", &artifact};
  report_html({&file, 1}, artifact.description().tradeoffs);
}

Compilation compile_digits(Format format) {
  return compile(read_model("examples/digits/digits.tflite"), {.format = format});
}

TEST(Npz, ReadsWhatItWrites) {
  const std::vector<Tensor> arrays{named("a/b:0", Tensor::of_ints(DType::kInt16, {2, 1, 2}, {1, -2, 3, 4})),
                                   named("scalar", Tensor::of_floats(DType::kFloat32, {}, {0.5})),
                                   named("scalar", Tensor::of_ints(DType::kBool, {3, 0}, {}))};
  const std::vector<Tensor> read = parse_npz(serialize_npz(arrays));
  ASSERT_THAT(read, testing::SizeIs(3));
  for (size_t i = 0; i < read.size(); ++i) {
    EXPECT_EQ(read[i].name, i == 2 ? "arr_2" : arrays[i].name);
    EXPECT_EQ(read[i].type, arrays[i].type);
    EXPECT_EQ(*read[i].data, *arrays[i].data);
  }
}

TEST(Npz, RefusesAShapeThatItsDataDoesNotFill) {
  const auto parse = [](ir::Ints dims) {
    return [=] { parse_npz(serialize_npz(std::vector<NpyFile>{{"x", "<i4", dims, Bytes(8)}})); };
  };
  EXPECT_THAT(parse({3}), ThrowsMessage<Error>(HasSubstr("it has 8 bytes of data, but its shape needs 12")));
  EXPECT_THAT(parse({-2, -1}), ThrowsMessage<Error>(HasSubstr("malformed")));
  EXPECT_THAT(parse({1LL << 40, 1LL << 40}), ThrowsMessage<Error>(HasSubstr("64 bits")));
}

TEST(Npz, SurvivesDamage) {
  const Bytes good =
      serialize_npz(std::vector{named("x", Tensor::of_ints(DType::kInt16, {2, 3}, ir::Ints(6)))});
  damage(good, 0, good.size(), 3000, parse_npz);

  // The array itself, in column-major order and with the archive's checksums made to agree.
  Bytes columns = good;
  std::memcpy(&columns[text_of(good).find("False")], "True ", 5);
  const size_t first = text_of(good).find("\x93NUMPY"), directory = text_of(good).find("PK\1\2");
  damage(columns, first, text_of(good).find('}') + 1, 3000, [&](Bytes& bytes) {
    const uint32_t checksum = crc32(0, &bytes[first], directory - first);
    for (const size_t at : {size_t{14}, directory + 16}) std::memcpy(&bytes[at], &checksum, 4);
    const Tensor array = parse_npz(bytes).at(0);
    if (array.is_constant()) EXPECT_EQ(array.byte_size(), array.data->size());
  });
}

TEST(Metadata, SurvivesDamage) {
  Description bare = describe(compile_digits(Format::kPackage));
  const std::string text = encode_metadata(bare);
  bare.profiles[0].layers.clear();
  bare.profiles[0].streams[0].marks.clear();
  damage({text.begin(), text.end()}, 0, text.size(), 1500, [&](const Bytes& bytes) {
    Description description = bare;
    decode_metadata(text_of(bytes), description);
    show_everything(Artifact(description));
  });
}

TEST(CompiledTflite, SurvivesDamage) {
  const Compilation compilation = compile_digits(Format::kTflite);
  const Bytes good = serialize(compilation);
  // The simulator's own tests damage the weights.
  const size_t weights = text_of(good).find(text_of(compilation.constants.bytes()));
  const size_t after = weights + compilation.constants.bytes().size();
  const auto run_it = [](const Bytes& bytes) {
    const std::unique_ptr<Program> program = load_program(bytes);
    show_everything(*program);
    if (program->profiles()[0].arena_bytes < 1 << 20) run(*program, {});
  };
  damage(good, 0, weights, 200, run_it);
  if (good.size() > after + 64) damage(good, after, good.size(), 200, run_it);
}

}  // namespace
}  // namespace carina::driver
