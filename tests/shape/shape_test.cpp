#include <gmock/gmock.h>

#include <sstream>

#include "ir/edit.h"
#include "ir/text.h"
#include "shape/infer.h"
#include "shape/profile.h"
#include "shape/registry.h"
#include "support/file.h"
#include "support/text.h"
#include "tests/refusal.h"
#include "tests/shape/graph_rows.h"
#include "tests/shape/rule_rows.h"

namespace carina::shape {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

struct Inferred {
  explicit Inferred(const std::string& text, const Options& options = {})
      : graph(ir::parse(text)), result(infer(graph, options)) {}

  std::string outputs() const {
    return join(graph.outputs, "; ", [&](ir::TensorId id) { return graph[id].type.str(); });
  }
  std::string conditions() const {
    return join(result.conditions, "; ", [](const Requirement& needed) { return needed.condition.str(); });
  }
  std::string names(const std::vector<ir::TensorId>& ids) const {
    return join(ids, " ", [&](ir::TensorId id) { return graph[id].name; });
  }
  std::string messages() const { return join(result.diagnostics, "\n", &Diagnostic::message); }

  ir::Graph graph;
  Result result;
};

TEST(Rules, InferAndVerify) {
  for (const rows::Row& row : rows::all_rows()) {
    SCOPED_TRACE(row.node);
    if (row.expected.starts_with("error: ")) {
      const bool malformed = row.expected.find("malformed") != std::string::npos;
      EXPECT_THAT(message_of(malformed ? ErrorKind::kUsage : ErrorKind::kRefused,
                             [&] { Inferred(graph_text(row)).result.check(); }),
                  HasSubstr(row.expected.substr(7)));
      continue;
    }
    const Inferred inferred(graph_text(row));
    EXPECT_TRUE(inferred.result.ok()) << inferred.messages();
    EXPECT_EQ(inferred.outputs(), row.expected);
    EXPECT_EQ(inferred.conditions(), row.conditions);
  }
}

TEST(Rules, CoverEveryTfliteBuiltin) {
  const std::string schema(text_of(read_file("src/frontend/tflite/schema.fbs")));
  const size_t start = schema.find('{', schema.find("enum BuiltinOperator")) + 1;
  std::istringstream entries(schema.substr(start, schema.rfind(',', schema.find('}', start)) - start));
  const std::vector<std::string> covered = builtin_operators();
  std::vector<std::string> others;
  for (std::string entry; std::getline(entries, entry, ',');) {
    const std::string name(trim(entry.substr(0, entry.find('='))));
    if (std::ranges::count(covered, "tflite." + name) == 0) others.push_back(name);
  }
  EXPECT_THAT(others, ElementsAre("CUSTOM", "PLACEHOLDER_FOR_GREATER_OP_CODES"));
}

TEST(Rules, CarryLayouts) {
  const Inferred inferred(R"(graph(%x: f32[1,3,8,8]) {
    %a = Conv(%x, f32[4,3,1,1] 0)  %b = Relu(%a)  %c = Transpose(%b) {perm=[0, 2, 3, 1]}  %d = Flatten(%c)
    return %b, %c, %d })");
  const auto layout = [&](int i) { return inferred.graph[inferred.graph.outputs[i]].type.layout; };
  EXPECT_THAT((std::vector{layout(0), layout(1), layout(2)}),
              ElementsAre(ir::Layout::kNCHW, ir::Layout::kNHWC, ir::Layout::kAny));
}

TEST(Engine, ResolvesWholeGraphs) {
  for (const rows::GraphRow& row : rows::kGraphs) {
    SCOPED_TRACE(row.name);
    const Inferred inferred(row.text, {.strict = true});
    EXPECT_EQ(inferred.messages(), "");
    EXPECT_EQ(inferred.outputs(), row.outputs);
    EXPECT_EQ(inferred.conditions(), row.conditions);
    EXPECT_EQ(Inferred(ir::print(inferred.graph)).outputs(), row.outputs) << "on a second run";
  }
}

constexpr const char* kWithUnknownOperator = R"(graph(%x: f32[N,3]) {
  %changed = Relu(%x)
  %confirmed: f32[N,3] = Relu(%x)
  %evaluated = Shape(%x)
  %fixed: f32[2,2] = other.Mystery(%x)
  %after = Relu(%fixed)
  %open: f32[K,3] = other.Mystery(%x)
  %deferred: f32[5,4] = Relu(%open)
  %blind = other.Mystery(%x)
  %blocked = Relu(%blind)
  return %changed })";

TEST(Engine, ListsWhatItDid) {
  const Inferred inferred(kWithUnknownOperator);
  EXPECT_TRUE(inferred.result.ok());
  EXPECT_EQ(inferred.names(inferred.result.changed), "changed evaluated after");
  EXPECT_EQ(inferred.names(inferred.result.confirmed), "confirmed");
  EXPECT_EQ(inferred.names(inferred.result.evaluated), "evaluated");
  EXPECT_EQ(inferred.names(inferred.result.unresolved), "open blind blocked");
  EXPECT_EQ(inferred.names(inferred.result.deferred_conflicts), "deferred");
  EXPECT_EQ(inferred.graph[find_tensor(inferred.graph, "deferred")].type.str(), "f32[5,4]");
  const std::vector<Answer>& answers = inferred.result.answers;
  EXPECT_THAT((std::vector{answers[0], answers[1], answers[3], answers[8]}),
              ElementsAre(Answer::kUpdated, Answer::kNoUpdate, Answer::kNotApplicable, Answer::kBlocked));
}

TEST(Engine, ReportsUnresolvedTensorsAsAsked) {
  EXPECT_THAT(Inferred(kWithUnknownOperator).messages(),
              HasSubstr("\"open\" is unresolved: no shape rule applies to other.Mystery"));
  EXPECT_THAT(Inferred(kWithUnknownOperator).messages(), Not(HasSubstr("skipped")));
  EXPECT_THAT(Inferred(kWithUnknownOperator, {.debug = true}).messages(),
              HasSubstr("skipped: the rank of \"X\" is unknown"));
  EXPECT_THAT(Inferred(kWithUnknownOperator, {.warn_unresolved = false}).messages(), IsEmpty());
  EXPECT_FALSE(Inferred(kWithUnknownOperator, {.strict = true}).result.ok());
}

TEST(Engine, ReportsAllErrorsTogether) {
  const Inferred inferred(R"(graph(%x: f32[2,3]) {
    %a = Softmax(%x) {axis=5}  %follows = Relu(%a)  %b: f32[3,2] = Relu(%x)  return %a })");
  EXPECT_EQ(
      inferred.messages(),
      "Softmax \"a\" (node 0): axis 5 is out of range for rank 2\n  \"x\" f32[2,3]\n"
      "Relu \"b\" (node 2): its result \"b\" is f32[2,3], but the model declares f32[3,2]\n  \"x\" f32[2,3]");
}

TEST(Engine, TriesTheNextRuleWhenOneDeclines) {
  custom_rule(ir::kOnnxDomain, "Softsign").infer = [](Op& op) {
    op.rank(0) == 1 ? op.set(0, {42}) : op.decline();
  };
  EXPECT_EQ(Inferred("graph(%a: f32[2], %b: f32[2,2]) { %c = Softsign(%a) %d = Softsign(%b) return %c, %d }")
                .outputs(),
            "f32[42]; f32[2,2]");
}

TEST(Engine, LeavesFoldingToItsOwnPass) {
  Inferred inferred("graph(%x: f32[N,3]) { %s = Shape(%x) %c = Gather(%s, i64[] 1) return %s, %c }");
  EXPECT_EQ(inferred.graph.nodes.size(), 2);
  fold_values(inferred.graph, inferred.result);
  EXPECT_EQ(inferred.graph.nodes.size(), 1);
  EXPECT_THAT(inferred.graph[inferred.graph.outputs[1]].ints(), ElementsAre(3));
}

TEST(Engine, RefusesExpressionsPastTheLimit) {
  std::string text = "graph(%v0: f32[a], %w: f32[b]) {";
  for (int i = 0; i < 40; ++i) {
    text += fmt::format(
        "%c{0} = Concat(%v{0}, %w) {{axis=0}} %s{0} = Shape(%c{0}) %v{1} = Tile(%c{0}, %s{0})\n", i, i + 1);
  }
  EXPECT_THAT(Inferred(text + "return %v40 }").messages(), HasSubstr("expression has more than 1000 parts"));
}

constexpr const char* kThreeInputs =
    "graph(%data: f32[1,1,40,?], %label: f32[1,?], %\"m:0\": f32[?,?]) { return %data }";
constexpr const char* kImages = "graph(%x: f32[N,3,H,W], %y: f32[N]) { return %x }";

std::string profiles(const char* text, const ShapeOptions& options) {
  const ir::Graph graph = ir::parse(text);
  const Profiles made = make_profiles(graph, options);
  return join(made.profiles, " ", [&](const Profile& profile) { return profile.str(graph); }) +
         join(made.notes, "");
}

TEST(Profiles, FillTheHolesFromLeftToRight) {
  EXPECT_EQ(profiles(kThreeInputs, {"data:1,1,40,-1;label:1,-1;m:0:-1,-1", "20,20,1,1;80,60,4,5"}),
            "data:1,1,40,20;label:1,20;m:0:1,1 data:1,1,40,80;label:1,60;m:0:4,5");
  EXPECT_EQ(profiles(kThreeInputs, {" m:0 : -1, 2 ; label:1,-1; data:1,1,40,9;\r\n", " 3, 4 ;"}),
            "data:1,1,40,9;label:1,4;m:0:3,2");
  EXPECT_EQ(profiles(kImages, {.input_shape = "x:-1,3,8,8", .dynamic_batch_size = "1,4"}),
            "x:1,3,8,8;y:1 x:4,3,8,8;y:4");
  EXPECT_EQ(profiles(kImages, {.input_shape = "x:2,3,-1,-1", .dynamic_image_size = "4,5;6,7"}),
            "x:2,3,4,5;y:2 x:2,3,6,7;y:2");
  EXPECT_EQ(profiles("graph(%x: f32[?,3]) { return %x }", {.dynamic_batch_size = "2"}), "x:2,3");
  EXPECT_EQ(profiles("graph(%x: f32) { return %x }", {"x:"}), "x:");
  EXPECT_EQ(profiles("graph(%x: i8[?,3] stored(1, 3)) { return %x }", {}),
            "x:1,3input \"x\" has a dynamic batch size; using the model's default of 1");
}

TEST(Profiles, RefuseMistakes) {
  const auto usage = [](const ShapeOptions& options) {
    return message_of(ErrorKind::kUsage, [&] { profiles(kImages, options); });
  };
  const auto refusal = [](const ShapeOptions& options) {
    return message_of(ErrorKind::kRefused, [&] { profiles(kImages, options); });
  };
  EXPECT_THAT(usage({"z:1"}), HasSubstr("no input \"z\"; it has \"x\", \"y\""));
  EXPECT_THAT(usage({"1,3,8,8"}), HasSubstr("not of the form"));
  EXPECT_THAT(usage({"x:1,3,0,8"}), HasSubstr("\"0\" is not a size"));
  EXPECT_THAT(usage({"x:1,3,8,8;x:1,3,8,8"}), HasSubstr("names \"x\" twice"));
  EXPECT_THAT(usage({"x:1,3,-1,-1", "8;9"}), HasSubstr("profile 0 has 1 values, but there are 2"));
  EXPECT_THAT(usage({"x:1,3,-1,8", "8;8"}), HasSubstr("gives the profile x:1,3,8,8;y:1 twice"));
  EXPECT_THAT(usage({"x:1,3,-1,8", "8;-1"}), HasSubstr("\"-1\" is not a size"));
  EXPECT_THAT(usage({"x:1,3,8,8", "8"}), HasSubstr("needs a dynamic dimension"));
  EXPECT_THAT(usage({"x:-1,3,8,8", "8", "8"}), HasSubstr("cannot be used together"));
  EXPECT_THAT(usage({.input_shape = "x:1,3,-1,8", .dynamic_batch_size = "2"}),
              HasSubstr("only first dimensions"));
  EXPECT_THAT(refusal({"x:1,3,8"}), HasSubstr("gives \"x\" 3 dimensions, but it is f32[N,3,H,W]"));
  EXPECT_THAT(refusal({"x:1,3,8,8;y:2"}), HasSubstr("N cannot be both 1 and 2"));
  EXPECT_THAT(refusal({"y:1"}),
              HasSubstr("input \"x\" is f32[1,3,H,W]: give each dynamic dimension a value"));
}

std::string specialized(const char* text, const Ints& dims) {
  return ir::print(specialize(ir::parse(text), {{dims}}));
}

TEST(Specialize, FoldsShapesAndTakesBranches) {
  EXPECT_EQ(specialized(R"(graph(%x: f32[N,6]) {
    %s = Shape(%x) {end=1}  %c = Equal(%s, i64[1] 2)
    %y = If(%c, %x, %s) {captures=2, else_branch=graph(%x, %s) { return %x }, then_branch=graph(%x, %s) {
      %t = Concat(i64[1] -1, %s) {axis=0}  %r = Reshape(%x, %t)  return %r }}
    return %y })",
                        {2, 6}),
            "graph(%x: f32[2,6]) {\n  %t: i64[2] = [-1, 2]\n  %r: f32[6,2] = ai.onnx.Reshape(%x, %t)\n"
            "  %y: f32[6,2] = ai.onnx.Identity(%r)\n  return %y\n}\n");
}

TEST(Specialize, ForgetsDeclaredShapesWhenAFixedSizeChanges) {
  EXPECT_THAT(specialized("graph(%x: f32[1,6]) { %y: f32[1,6] = Relu(%x) return %y }", {4, 6}),
              HasSubstr("%y: f32[4,6]"));
}

TEST(Specialize, RefusesWhatCannotBeCompiled) {
  const auto refusal = [](const char* text, const Ints& dims) {
    return message_of(ErrorKind::kRefused, [&] { specialized(text, dims); });
  };
  EXPECT_EQ(refusal("graph(%x: f32[1,1,H]) { %y = Conv(%x, f32[1,1,3] 0) return %y }", {1, 1, 2}),
            "the input shape x:1,1,2 breaks the condition H >= 3, which Conv \"y\" (node 0) needs: H is 2");
  EXPECT_THAT(refusal("graph(%x: i64[1]) { %y = ConstantOfShape(%x) return %y }", {1}),
              HasSubstr("f32[_d0]: its shape depends on the data"));
  EXPECT_THAT(refusal("graph(%x: f32[4]) { %y = other.Op(%x) return %y }", {4}), HasSubstr("no shape rule"));
  EXPECT_THAT(refusal("graph(%x: f32[N,N]) { return %x }", {1 << 20, 1 << 20}),
              HasSubstr("larger than the limit"));
  EXPECT_THAT(refusal("graph(%x: f32[4]) { %y = Add(%x) return %y }", {4}), HasSubstr("is malformed"));
}

}  // namespace
}  // namespace carina::shape
