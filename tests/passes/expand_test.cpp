#include "passes/expand.h"

#include <gmock/gmock.h>

#include <cstdlib>

#include "ir/edit.h"
#include "ir/text.h"
#include "support/file.h"

namespace carina::passes {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

ir::Graph parsed(std::string_view body) {
  ir::Graph graph = ir::parse("graph(%x: i8[1,4] q(0.5:1)) {\n" + std::string(body) + "\nreturn %y\n}");
  for (int index = 0; ir::Node& node : graph.nodes)
    node.origin = {index++, node.op, graph[node.outputs[0]].name};
  return graph;
}

std::string expanded(std::string_view body, const ExpandOptions& options = {}) {
  ir::Graph graph = parsed(body);
  expand(graph, options);
  fold_constants(graph);
  ir::remove_dead(graph);
  ir::check_structure(graph);
  return ir::print(graph, {.origins = true});
}

TEST(Expand, KeepsNamesQuantisationAndOrigins) {
  EXPECT_THAT(expanded("%y: i8[1,4] q(0.25:-3) = RELU(%x)"),
              AllOf(HasSubstr("%y: i8[1,4] q(0.25:-3) = rescale(%x)"), HasSubstr("min=-3.0"),
                    HasSubstr("from \"RELU\" \"y\" 0")));
}

TEST(Expand, LeavesWhatItIsAskedToKeep) {
  const char* body = "%a: i8[1,4] q(0.5:1) = ABS(%x)\n%y: i8[1,4] q(0.5:1) = RELU(%a)";
  EXPECT_THAT(expanded(body, {.keep = {1}}), AllOf(HasSubstr("= abs(%x)"), HasSubstr("RELU(%a)")));
}

TEST(Expand, RefusesOrKeepsWhatItCannotExpand) {
  const char* body = "%y: i8[1,4] q(0.5:1) = SIN(%x)";
  EXPECT_THAT([&] { expanded(body); },
              ThrowsMessage<Error>(AllOf(HasSubstr("SIN \"y\""), HasSubstr("only floats"))));
  ir::Graph graph = parsed(body);
  const std::vector<KeptOperator> kept = expand(graph, {.keep_unsupported = true});
  ASSERT_EQ(kept.size(), 1);
  EXPECT_THAT(kept[0].reason, HasSubstr("only floats"));
  EXPECT_EQ(graph.nodes.at(0).op, "SIN");
}

TEST(Expand, RefusesUnusableQuantisation) {
  for (const auto& test : {std::pair{"%y: i8[1,4] q(0.0:0) = RELU(%x)", "has the scale 0"},
                           std::pair{"%y: i8[1,4] q(0.5:200) = RELU(%x)", "zero point 200"},
                           std::pair{"%y: i8[1,4] = ADD(%x, %x)", "without quantisation"}}) {
    EXPECT_THAT([&] { expanded(test.first); }, ThrowsMessage<Error>(HasSubstr(test.second)));
  }
}

TEST(Expand, CustomOperatorsCallBuiltins) {
  const char* body = "%y: i8[1,4] q(1.0:0) = tflite.custom.Twice(%x)";
  EXPECT_THAT(expanded(body), HasSubstr("Twice(%x)"));
  register_expansion({"tflite.custom", "Twice", [](const Op& op) -> Results {
                        return op.call(ir::kTfliteDomain, "ADD", {op.input(0), op.input(0)}, {op.output()});
                      }});
  EXPECT_THAT(expanded(body),
              AllOf(HasSubstr("%y: i8[1,4] q(1:0) = add(%x, %x)"), HasSubstr("from \"Twice\"")));
}

TEST(Expand, StopsAnEndlessExpansion) {
  register_expansion({"tflite.custom", "Self", [](const Op& op) -> Results {
                        return op.call(op.node.domain, op.node.op, op.inputs(), {op.output()});
                      }});
  EXPECT_THAT([] { expanded("%y: i8[1,4] = tflite.custom.Self(%x)"); },
              ThrowsMessage<Error>(HasSubstr("nested")));
}

TEST(Fold, SendsAllFloatArithmeticToTheEvaluatorAtOnce) {
  ir::Graph graph = parsed(R"(%a: f32[2] = math(f32[2] [4.0, 9.0]) {function="sqrt"}
    %b: f32[2] = mul(%a, %a)
    %y: f32[2] = slice(%b) {begin=[1], step=[-1]})");
  std::vector<size_t> calls;
  fold_constants(graph, [&](const ir::Graph& part) {
    calls.push_back(part.nodes.size());
    return std::vector<Bytes>{*ir::Tensor::of_floats(DType::kFloat32, {2}, {9, 4}).data};
  });
  ir::remove_dead(graph);
  EXPECT_EQ(calls, std::vector<size_t>{3});
  ASSERT_EQ(graph.nodes.size(), 1);
  EXPECT_EQ(graph[graph.nodes[0].inputs[0]].floats(), (ir::Floats{9, 4}));
}

TEST(Docs, ListTheOperatorsThatAreExpanded) {
  const std::string path = "docs/operators.md", start = "<!-- Generated from the expansion tables. -->\n";
  const std::string page(text_of(read_file(path)));
  const std::string current = page.substr(0, page.find(start)) + start + "\n" + operator_tables();
  if (std::getenv("CARINA_UPDATE_DOCS") != nullptr) return write_file(path, bytes_of(current));
  EXPECT_TRUE(page == current) << "Run this test with CARINA_UPDATE_DOCS=1";
}

}  // namespace
}  // namespace carina::passes
