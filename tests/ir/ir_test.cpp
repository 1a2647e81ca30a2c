#include <gmock/gmock.h>

#include <random>

#include "ir/condition.h"
#include "ir/edit.h"
#include "ir/text.h"
#include "support/math.h"
#include "tests/refusal.h"

namespace carina::ir {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(Dim, HasOneFormForEqualExpressions) {
  constexpr std::pair<const char*, const char*> kRows[] = {
      {"1 + H - 3", "H - 2"},
      {"b + a + a", "2*a + b"},
      {"(a + 1) * (a - 1)", "a*a - 1"},
      {"3 - H", "3 - H"},
      {"-(H // 2)", "-(H // 2)"},
      {"(W - 1) // 2 + 1", "(W + 1) // 2"},
      {"((W + 1) // 2 + 1) // 2", "(W + 3) // 4"},
      {"(4*N + 2) // 8", "N // 2"},
      {"6*a*b // (b*a)", "6"},
      {"(H*W - 2*H) // (W - 2)", "H"},
      {"2*a*b // (4*a*c)", "b // (2*c)"},
      {"(6*N + 5) % 3", "2"},
      {"(N % 8) % 4", "N % 4"},
      {"(N % 8) // 8", "0"},
      {"2*(N // 2)", "2*(N // 2)"},
      {"min(N, 1)", "1"},
      {"min(_d0, 1)", "min(_d0, 1)"},
      {"max(max(b, a), a + 1, 0)", "max(a + 1, b)"},
      {"? * 0", "?"},
  };
  for (const auto& [given, canonical] : kRows) EXPECT_EQ(parse_dim(given).str(), canonical) << given;
}

// An expression over a and b, built beside its value.
struct Sample {
  Dim dim;
  int64_t value;
};

Sample random_expression(std::mt19937& random, int depth, int64_t a, int64_t b) {
  if (depth == 0) {
    const int64_t constant = static_cast<int64_t>(random() % 17) - 4;
    return std::vector<Sample>{
        {Dim::symbol("a"), a}, {Dim::symbol("b"), b}, {constant, constant}}[random() % 3];
  }
  const auto [x, u] = random_expression(random, depth - 1, a, b);
  const auto [y, v] = random_expression(random, static_cast<int>(random() % depth), a, b);
  switch (v == 0 ? random() % 5 : random() % 8) {
    case 0: return {x + y, u + v};
    case 1: return {x - y, u - v};
    case 2: return {x * y, u * v};
    case 3: return {min(x, y), std::min(u, v)};
    case 4: return {max(x, y), std::max(u, v)};
    case 5: return {floor_mod(x, y), carina::floor_mod(u, v)};
    default: return {floor_div(x, y), carina::floor_div(u, v)};
  }
}

TEST(Dim, KeepsItsValueBoundsTextAndConditions) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 20000; ++trial) {
    const int64_t a = 1 + random() % 12, b = 1 + random() % 40;
    const auto values = [&](const std::string& name) { return std::optional<Dim>(name == "a" ? a : b); };
    const auto [dim, value] = random_expression(random, 1 + trial % 4, a, b);
    const auto context = [&] { return fmt::format("{} with a={} b={}", dim.str(), a, b); };
    ASSERT_EQ(substitute(dim, values).value(), value) << context();
    ASSERT_EQ(substitute(parse_dim(dim.str()), values).value(), value) << context();
    ASSERT_TRUE(bounds(dim).low <= value && value <= bounds(dim).high) << context();
    const auto [other, limit] = random_expression(random, trial % 2, a, b);
    ASSERT_EQ(Condition::equal(dim, other).substitute(values).truth(), value == limit) << context();
    ASSERT_EQ(Condition::at_least(dim, other).substitute(values).truth(), value >= limit) << context();
  }
}

TEST(Dim, RefusesWhatHasNoValue) {
  const auto refusal = [](const std::string& text) {
    return message_of(ErrorKind::kRefused, [&] { parse_dim(text); });
  };
  EXPECT_THAT(refusal("N // (N - N)"), HasSubstr("divided by zero"));
  EXPECT_THAT(refusal("9223372036854775807 * N * 2"), HasSubstr("64 bits"));
  EXPECT_THAT(refusal(std::string(1000, '(')), HasSubstr("nests more than"));
}

TEST(Dim, MakesIdentifiersThatPythonAccepts) {
  EXPECT_EQ(to_identifier("p2o.Dynamic-0"), "p2o_Dynamic_0");
  EXPECT_EQ(to_identifier("2*s"), "n2_s");
  EXPECT_EQ(to_identifier("in"), "in_");
  EXPECT_EQ(to_identifier("_d0"), "n_d0");
}

TEST(Condition, IsAsPlainAsItCanBe) {
  const auto at_least = [](const char* a, const char* b) {
    return Condition::at_least(parse_dim(a), parse_dim(b)).str();
  };
  const auto equal = [](const char* a, const char* b) {
    return Condition::equal(parse_dim(a), parse_dim(b)).str();
  };
  EXPECT_EQ(at_least("(H + 1) // 2", "3"), "H >= 5");
  EXPECT_EQ(at_least("9", "2*H"), "H <= 4");
  EXPECT_EQ(at_least("H", "1"), "True");
  EXPECT_EQ(equal("N*H", "N*W"), "H == W");
  EXPECT_EQ(equal("2*N", "7"), "False");
  EXPECT_EQ(equal("2*(H // 32)", "H // 16"), "(H // 16) % 2 == 0");
}

TEST(Tensor, ConvertsItsValues) {
  EXPECT_THAT(Tensor::of_floats(DType::kInt8, {3}, {300, -1.9, NAN}).ints(), ElementsAre(127, -1, 0));
  EXPECT_THAT(Tensor::of_ints(DType::kBool, {2}, {0, 256}).ints(), ElementsAre(0, 1));
  EXPECT_THAT(Tensor::of_floats(DType::kFloat16, {1}, {2049}).floats(), ElementsAre(2048));
  EXPECT_THAT(Tensor::of_floats(DType::kBFloat16, {1}, {259}).floats(), ElementsAre(260));
}

TEST(Text, PrintsWhatItParses) {
  constexpr const char* kText =
      R"(graph "net"(%x: i8[N,(H + 1) // 2,min(W, 4),3] NHWC q(0.5:-128), %"a b\22": ?[?] stored(1)) {
  %w: i8[2] q(0.1:0, 0.25:1, axis=0) = [1, -2]
  %v: f32[2] variable
  %y, _, %y'1: f32 = tflite.CONV_2D@3(%x, %w, _, %v) {a=1, b=1.0, c="s", d=[], e=[0.5, -inf], f=["t"], g=no_floats, h=f32[] [0.1]} from "A" "b" 7
  "tflite.custom"."ethos-u"(%y) {body=graph(%i) {
    %o: f8e5m2[1] = bytes[7]
    return %o
  }} from "" "" -1
  %z = add(%y'1, %y) from "Add" "" 0
  %h: i8[1]
  state %h -> %z = bytes[3]
  return %y, %z
}
)";
  EXPECT_EQ(print(parse(kText), {.origins = true}), kText);
}

TEST(Text, NamesTheLineOfAMistake) {
  const auto refusal = [](const char* text) { return message_of(ErrorKind::kRefused, [&] { parse(text); }); };
  EXPECT_EQ(refusal("graph() {\r\n # a comment\r\n return %x }"), "line 3: %x is not defined");
  EXPECT_EQ(refusal("graph(%x: f33) {"), "line 1: \"f33\" is not an element type");
  EXPECT_EQ(refusal("graph() { return i8[3] [1, 2] }"), "line 1: the number of values does not fit i8[3]");
  EXPECT_EQ(refusal("graph(%x) { %y = Relu(%x"), "line 1: expected \")\", but found the end");
}

TEST(Edit, RemovesWhatIsDeadButKeepsSideEffects) {
  Graph graph = parse(R"(graph(%x, %unused) {
    %dead = ABS(%x, i8[] 0)  %a = NEG(%x)  ASSIGN_VARIABLE(%x, %a)  %v: i8[1] variable  %b = SVDF(%v)  return %x })");
  const std::vector<TensorId> new_ids = remove_dead(graph);
  EXPECT_THAT(new_ids, ElementsAre(0, 1, kNoTensor, kNoTensor, 2, 3, 4));
  EXPECT_EQ(graph.nodes.size(), 3);
}

TEST(Edit, SortsNodesAndRefusesCycles) {
  Graph graph = parse("graph(%x) { %a = ABS(%x) %b = NEG(%a) %c = EXP(%x) return %b }");
  const std::string sorted = print(graph);
  std::swap(graph.nodes[0], graph.nodes[1]);
  EXPECT_THAT(message_of(ErrorKind::kRefused, [&] { check_structure(graph); }),
              HasSubstr("reads tensor \"a\" before"));
  sort_topologically(graph);
  EXPECT_EQ(print(graph), sorted);
  graph.nodes[0].inputs = graph.nodes[1].outputs;
  EXPECT_THAT(message_of(ErrorKind::kRefused, [&] { sort_topologically(graph); }), HasSubstr("cycle"));
}

}  // namespace
}  // namespace carina::ir
