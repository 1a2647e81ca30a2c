// The corners of the primitives' arithmetic, and what the compiler does around the kernels.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <numeric>

#include "codegen/cpu/cache.h"
#include "codegen/cpu/evaluate.h"
#include "codegen/cpu/kernel_call.h"
#include "codegen/cpu/temporary_folder.h"
#include "ir/primitives.h"
#include "package/package.h"
#include "support/error.h"
#include "tests/cpu/graphs.h"

namespace carina::cpu {
namespace {

using testing::ElementsAre;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::vector<ir::Tensor> run(const ir::Graph& graph, const Options& options,
                            std::span<const ir::Tensor> inputs = {}) {
  return package::Runner(package::Package(compile_graph(graph, options))).run(inputs);
}

ir::Floats value(std::string_view definition) {
  return evaluate(ir::parse(fmt::format("graph() {{\n%y: {}\nreturn %y\n}}", definition)))[0].floats();
}

TEST(Values, Integers) {
  EXPECT_THAT(value("i32[4] = div(i32[4] [-7, 7, 5, -2147483648], i32[4] [2, -2, 0, -1])"),
              ElementsAre(-3, -3, 0, INT32_MIN));
  EXPECT_THAT(value("i64[3] = mod(i64[3] [-7, 7, 5], i64[3] [2, -2, 0])"), ElementsAre(-1, 1, 0));
  EXPECT_THAT(value("i32[2] = add(i32[2] [2147483647, -2147483647], i32[2] [9, -9])"),
              ElementsAre(INT32_MAX, INT32_MIN));
  EXPECT_THAT(value("i32[4] = pow(i32[4] [3, -2, 2, -1], i32[4] [4, 3, -1, -3])"),
              ElementsAre(81, -8, 0, -1));
  EXPECT_THAT(
      value("i32[3] = shift_right(i32[3] [5, -5, 2147483647], i32[3] [1, 1, 63]) {rounding=\"half_up\"}"),
      ElementsAre(3, -2, 0));
  EXPECT_THAT(value("i32[3] = clz(i32[3] [0, 1, -1])"), ElementsAre(32, 31, 0));
  EXPECT_THAT(value("i8[1,1,2,1] = average_pool(i8[1,1,3,1] [-2, -1, 2]) {window=[1,2]}"),
              ElementsAre(-2, 1));
  EXPECT_THAT(value("i32[1] = argmax(i8[3] [4, 9, 9]) {axis=0}"), ElementsAre(1));
  EXPECT_THAT(value("i8[1,1,3,1] = gather(i8[1,1,2,1] [5, 6], i64[1,3] [-1, 1, 8589934592])"),
              ElementsAre(5, 6, 6));
}

TEST(Values, Floats) {
  EXPECT_THAT(value("i8[5] = quantize(f32[5] [0.5, -2.5, 0.49999997, 1e30, -1e30]) {scale=1.0}"),
              ElementsAre(1, -3, 0, 127, -128));
  EXPECT_THAT(value("i8[2] = quantize(f32[2] [0.5, -2.5]) {scale=1.0, round_to_even=1}"), ElementsAre(0, -2));
  EXPECT_THAT(value("f16[4] = cast(f32[4] [65520.0, 2049.0, 2051.0, -6e-8])"),
              ElementsAre(kInfinity, 2048, 2052, -0x1p-24));
  EXPECT_THAT(value("f32[3] = math(f32[3] [-200.0, 0.0, 200.0]) {function=\"exp\"}"),
              ElementsAre(0, 1, kInfinity));
  EXPECT_THAT(value("f32[3] = math(f32[3] [-200.0, 0.0, 200.0]) {function=\"sigmoid\"}"),
              ElementsAre(0, 0.5, 1));
}

TEST(Values, VectorMathsIsCloseToTheLibrarys) {
  ir::Floats points = {1e-20, -1e-6, 1e-3, kInfinity, -kInfinity, std::nan("")};
  for (int i = -2000; i <= 2000; ++i) points.push_back(i * i * (i < 0 ? -2e-5 : 2e-5));
  const ir::Tensor x = ir::Tensor::of_floats(ir::DType::kFloat32, {std::ssize(points)}, points);
  const std::pair<const char*, double (*)(double)> functions[] = {
      {"exp", std::exp}, {"tanh", std::tanh}, {"erf", std::erf}, {"sigmoid", [](double v) {
                                                                    return 1 / (1 + std::exp(-v));
                                                                  }}};
  for (const auto& [name, function] : functions) {
    const ir::Graph graph = ir::parse(fmt::format(
        "graph(%x: {0}) {{\n%y: {0} = math(%x) {{function=\"{1}\"}}\nreturn %y\n}}", x.type.str(), name));
    const ir::Floats got = run(graph, {}, std::array{x})[0].floats();
    for (size_t i = 0; i < got.size(); ++i) {
      const double wanted = function(x.elements<float>()[i]);
      const bool is_close = std::abs(got[i] - wanted) <= 6e-7 * std::abs(wanted) || got[i] == wanted;
      ASSERT_TRUE(std::isnan(wanted) ? std::isnan(got[i]) : is_close)
          << name << "(" << points[i] << ") = " << got[i];
    }
  }
}

TEST(Values, ScalesAreThoseOfTheDefinition) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    const ir::DType dtype = std::array{ir::DType::kInt16, ir::DType::kInt32, ir::DType::kInt64}[trial % 3];
    const ir::Scale scale{static_cast<int32_t>(random() >> (1 + (random() % 2) * (random() % 31))),
                          static_cast<int>(dtype == ir::DType::kInt64 ? 20 + random() % 44 : random() % 64)};
    const auto rounding = static_cast<ir::Rounding>(random() % 4);
    ir::Graph graph;
    graph.inputs = {graph.add({"x", ir::TensorType::of(dtype, {256})})};
    graph.outputs = {graph.add({"y", ir::TensorType::of(ir::DType::kInt32, {256})})};
    graph.nodes = {ir::make_node(ir::Primitive::kRescale, graph.inputs, graph.outputs)};
    ir::OutputStage{{scale}, rounding}.store(graph.nodes[0].attributes);
    const ir::Tensor x = random_like(graph[0], random, int64_t{1} << random() % 48);
    ir::Ints wanted = x.ints();
    for (int64_t& v : wanted) v = std::clamp<int64_t>(ir::apply(scale, rounding, v), INT32_MIN, INT32_MAX);
    ASSERT_EQ(run(graph, {.tune_above = trial % 2 * kTuneHeavy}, std::array{x})[0].ints(), wanted)
        << ir::print(graph);
  }
}

constexpr std::string_view kChain = R"(graph(%x: f32[1,4,4,8], %w: f32[8,1,1,8]) {
  %c: f32[1,4,4,8] = conv2d(%x, %w)
  %s: f32[1,4,4,8] = math(%c) {function="sigmoid"}
  %m: f32[1,4,4,8] = mul(%c, %s)
  %d: f32[1,4,4,8] = conv2d(%m, %w)
  %t: f32[1,4,4,8] = math(%d) {function="sigmoid"}
  %n: f32[1,4,4,8] = mul(%d, %t)
  %u: f32[1,4,4,8] = transpose(%n) {permutation=[0,2,1,3]}
  %y: f32[1,4,4,8] = add(%u, %n)
  return %y
})";

TEST(Compiler, FusesAndSharesKernels) {
  std::mt19937 random(1);
  const ir::Graph graph = graph_with_weights(kChain, random);
  std::vector<int> nodes(graph.nodes.size());
  std::iota(nodes.begin(), nodes.end(), 0);
  std::vector<std::vector<int>> groups;
  for (const KernelCall& call : fuse(graph, ir::Uses(graph), nodes)) groups.push_back(call.nodes);
  EXPECT_THAT(groups, ElementsAre(ElementsAre(0, 1, 2), ElementsAre(3, 4, 5), ElementsAre(6, 7)));
  const package::Package package(compile_graph(graph, {}));
  EXPECT_EQ(package.steps(0)[0].a, package.steps(0)[1].a);
}

class Cache : public testing::Test {
 protected:
  Cache() { setenv("CARINA_CACHE_DIR", folder_.path("cache").c_str(), 1); }
  ~Cache() override { unsetenv("CARINA_CACHE_DIR"); }

  TemporaryFolder folder_;
};

TEST_F(Cache, ChangesNoByteWhateverItsState) {
  std::mt19937 random(1);
  const ir::Graph graph = graph_with_weights(kChain, random);
  const Bytes cold = compile_graph(graph, {});
  EXPECT_EQ(compile_graph(graph, {}), cold);
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder_.path("cache"))) {
    if (entry.is_regular_file()) std::filesystem::resize_file(entry, entry.file_size() / 2);
  }
  EXPECT_EQ(compile_graph(graph, {}), cold);
  setenv("CARINA_CACHE_DIR", "/dev/null/cache", 1);
  EXPECT_EQ(compile_graph(graph, {}), cold);
}

TEST_F(Cache, MakesEachEntryOnce) {
  int made = 0;
  for (const char* description : {"a", "b", "a"})
    cached(cache_key(description), [&] { return Bytes(++made); });
  EXPECT_EQ(made, 2);
}

}  // namespace
}  // namespace carina::cpu
