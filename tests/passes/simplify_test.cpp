#include "passes/simplify.h"

#include <gmock/gmock.h>

#include "ir/edit.h"
#include "ir/primitives.h"
#include "ir/text.h"

namespace carina::passes {
namespace {

using ::testing::HasSubstr;

ir::Graph simplified(std::string_view text) {
  ir::Graph graph = ir::parse(text);
  simplify(graph);
  ir::check_structure(graph);
  for (const ir::Node& node : graph.nodes) {
    if (ir::primitive_of(node)) ir::verify_primitive(graph, node);
  }
  return graph;
}

// How a tensor is computed, with each constant as its type.
std::string expression(const ir::Graph& graph, ir::TensorId id) {
  if (graph[id].is_constant()) return graph[id].type.str();
  const int producer = ir::Uses(graph).producer[id];
  if (producer < 0) return graph[id].name;
  std::string operands;
  for (ir::TensorId input : graph.nodes[producer].inputs) {
    if (input != ir::kNoTensor) operands += (operands.empty() ? "" : ", ") + expression(graph, input);
  }
  return graph.nodes[producer].op + "(" + operands + ")";
}

struct Case {
  const char* name;
  const char* body;    // computes %y from %x: i8[1,4,4,4]
  const char* after;   // the expression of %y
  const char* detail;  // part of the graph's text
};

constexpr Case kCases[] = {
    {"ReshapesMerge", R"(%a: i8[64] = reshape(%x)
      %y: i8[8,8] = reshape(%a))",
     "reshape(x)", ""},
    {"TransposesCancel", R"(%a: i8[1,4,4,4] = transpose(%x) {permutation=[0,2,3,1]}
      %b: i8[1,4,4,4] = transpose(%a) {permutation=[0,3,1,2]}
      %y: i8[1,4,4,4] = abs(%b))",
     "abs(x)", ""},
    {"TransposesCompose", R"(%a: i8[1,4,4,4] = transpose(%x) {permutation=[0,2,1,3]}
      %y: i8[1,4,4,4] = transpose(%a) {permutation=[0,1,3,2]})",
     "transpose(x)", "permutation=[0, 2, 3, 1]"},
    {"MovingAnAxisOfOneIsAReshape", "%y: i8[4,1,4,4] = transpose(%x) {permutation=[1,0,2,3]}", "reshape(x)",
     ""},
    {"ReductionPassesATranspose", R"(%a: i8[1,4,4,4] = transpose(%x) {permutation=[0,3,1,2]}
      %y: i8[1,4,1,1] = reduce(%a) {function="max", axes=[2,3]})",
     "reshape(reduce(x))", "axes=[1, 2]"},
    {"SlicesMerge", R"(%a: i8[1,4,4,4] = slice(%x) {begin=[0,3,0,0], step=[1,-1,1,1]}
      %y: i8[1,2,4,4] = slice(%a) {begin=[0,1,0,0], step=[1,2,1,1]})",
     "slice(x)", "begin=[0, 2, 0, 0], step=[1, -2, 1, 1]"},
    {"ReversalStays", "%y: i8[1,4,4,4] = slice(%x) {begin=[0,3,0,0], step=[1,-1,1,1]}", "slice(x)", ""},
    {"SliceFindsItsPart", R"(%a: i8[1,4,4,4] = abs(%x)
      %b: i8[1,8,4,4] = concat(%a, %x) {axis=1}
      %y: i8[1,2,4,4] = slice(%b) {begin=[0,5,0,0], step=[1,1,1,1]})",
     "slice(x)", "begin=[0, 1, 0, 0]"},
    {"ConcatIsCutToWhatIsNeeded", R"(%a: i8[1,4,4,4] = abs(%x)
      %b: i8[1,12,4,4] = concat(%a, %x, %a) {axis=1}
      %y: i8[1,5,4,4] = slice(%b) {begin=[0,3,0,0], step=[1,1,1,1]})",
     "concat(slice(abs(x)), x)", "begin=[0, 3, 0, 0]"},
    {"SplitAndConcatCancel", R"(%a: i8[1,1,4,4] = slice(%x) {begin=[0,0,0,0], step=[1,1,1,1]}
      %b: i8[1,3,4,4] = slice(%x) {begin=[0,1,0,0], step=[1,1,1,1]}
      %y: i8[1,4,4,4] = concat(%a, %b) {axis=1})",
     "reshape(x)", ""},
    {"EvenGatherIsASlice", "%y: i8[1,4,2,4] = gather(%x, i32[1,2] [3,1])", "slice(x)", "step=[1, 1, -2, 1]"},
    {"PaddingJoinsTheWindow", R"(%a: i8[1,6,6,4] = pad(%x, i8[] [3]) {before=[0,1,1,0]}
      %y: i8[1,4,4,1] = conv2d(%a, i8[1,3,3,4] [1]) {window=[3,3], in0_zero_point=3})",
     "conv2d(x, i8[1,3,3,4])", "pad=[1, 1]"},
    {"PaddingPassesAnAxisOfOne", R"(%a: i8[16,4] = reshape(%x)
      %b: i8[18,4] = pad(%a, i8[] [0]) {before=[2,0]}
      %c: i8[1,1,18,4] = reshape(%b)
      %y: i8[1,1,16,1] = conv2d(%c, i8[1,1,3,4] [1]) {window=[1,3]})",
     "conv2d(reshape(x), i8[1,1,3,4])", "pad=[0, 2]"},
    {"OtherPaddingStays", R"(%a: i8[1,6,6,4] = pad(%x, i8[] [3]) {before=[0,1,1,0]}
      %y: i8[1,4,4,4] = max_pool(%a) {window=[3,3]})",
     "max_pool(pad(x, i8[]))", ""},
    {"PaddingBelowAClampJoinsAMaximum", R"(%a: i8[1,4,4,4] = abs(%x) {min=3.0}
      %b: i8[1,6,6,4] = pad(%a, i8[] [3]) {before=[0,1,1,0]}
      %y: i8[1,4,4,4] = max_pool(%b) {window=[3,3]})",
     "max_pool(abs(x))", "pad=[1, 1]"},
    {"PaddedChannelsLoseTheirWeights", R"(%a: i8[1,4,4,6] = pad(%x, i8[] [0]) {before=[0,0,0,1]}
      %y: i8[1,4,4,1] = conv2d(%a, i8[1,1,1,6] [1,2,3,4,5,6]))",
     "conv2d(x, i8[1,1,1,4])", "[2, 3, 4, 5]"},
    {"IdentityRescaleGoes", R"(%a: i8[1,4,4,4] = rescale(%x) {in0_zero_point=5, out_zero_point=5}
      %y: i8[1,2,2,4] = max_pool(%a) {window=[2,2], stride=[2,2]})",
     "max_pool(x)", ""},
    {"ClampAndSignChangeJoinTheProducer", R"(%a: i8[1,4,4,1] = conv2d(%x, i8[1,1,1,4] [1]) {max=100.0}
      %y: u8[1,4,4,1] = rescale(%a) {out_zero_point=128, min=7.0})",
     "conv2d(x, i8[1,1,1,4])", "max=228.0, min=7.0, out_zero_point=128"},
    {"SignChangeJoinsTheConvolution", R"(%a: u8[1,4,4,4] = rescale(%x) {out_zero_point=128}
      %y: u8[1,4,4,1] = conv2d(%a, i8[1,1,1,4] [1]) {in0_zero_point=130})",
     "conv2d(x, i8[1,1,1,4])", "in0_zero_point=2}"},
    {"SaturatingOffsetStays", R"(%a: u8[1,4,4,4] = rescale(%x) {out_zero_point=127}
      %y: u8[1,4,4,1] = conv2d(%a, i8[1,1,1,4] [1]))",
     "conv2d(rescale(x), i8[1,1,1,4])", ""},
    {"DiamondBecomesOneTable", R"(%a: i8[1,4,4,4] = abs(%x)
      %b: i16[1,4,4,4] = mul(%a, i8[1,1,1,1] [3])
      %c: i16[1,4,4,4] = rescale(%a)
      %y: i8[1,4,4,4] = sub(%c, %b) {out_scale=[1,2]})",
     "table(x, i8[256])", "[-63, -63, -63, -62, -62,"},
    {"SharedResultIsNotMerged", R"(%a: i8[1,4,4,4] = abs(%x)
      %b: i8[1,4,4,4] = rescale(%a) {out_scale=[1,2]}
      %y: i8[1,8,4,4] = concat(%a, %b) {axis=1})",
     "concat(abs(x), rescale(abs(x)))", ""},
    {"PerChannelConstantIsNoTable", R"(%a: i8[1,4,4,4] = abs(%x)
      %y: i8[1,4,4,4] = mul(%a, i8[1,1,1,4] [1,2,3,4]))",
     "mul(abs(x), i8[1,1,1,4])", ""},
    {"RepeatedNodeGoes", R"(%a: i8[1,4,4,1] = conv2d(%x, i8[1,1,1,4] [1])
      %b: i8[1,4,4,1] = conv2d(%x, i8[1,1,1,4] [1])
      %y: i8[1,8,4,1] = concat(%a, %b) {axis=1})",
     "concat(conv2d(x, i8[1,1,1,4]), conv2d(x, i8[1,1,1,4]))", "concat(%a, %a)"},
    {"SliceTakesOnlyItsFilters", R"(%a: i8[1,4,4,3] = conv2d(%x, i8[3,1,1,4] [1], i32[3] [7,8,9])
      %y: i8[1,4,4,2] = slice(%a) {begin=[0,0,0,1], step=[1,1,1,1]})",
     "conv2d(x, i8[2,1,1,4], i32[2])", "[8, 9]"},
    {"ShuffleJoinsTheWeights", R"(%a: i8[16,2,2] = reshape(%x)
      %b: i8[16,2,2] = transpose(%a) {permutation=[0,2,1]}
      %c: i8[1,4,4,4] = reshape(%b)
      %d: i8[1,4,4,4] = depthwise_conv2d(%c, i8[1,1,1,4] [5,6,7,8])
      %y: i8[1,4,4,1] = conv2d(%d, i8[1,1,1,4] [1,2,3,4]))",
     "conv2d(depthwise_conv2d(x, i8[1,1,1,4]), i8[1,1,1,4])", "[1, 3, 2, 4]"},
    {"DeadFilterJoinsTheNextBias", R"(%a: i8[1,4,4,2] = conv2d(%x, i8[2,1,1,4] [1], i32[2] [0,-999]) {min=5.0}
      %y: i8[1,4,4,1] = conv2d(%a, i8[1,1,1,2] [2,3], i32[1] [100]))",
     "conv2d(conv2d(x, i8[1,1,1,4], i32[1]), i8[1,1,1,1], i32[1])", "[115]"},
    {"PaddingKeepsAConstantChannel",
     R"(%a: i8[1,4,4,2] = conv2d(%x, i8[2,1,1,4] [1], i32[2] [0,-999]) {min=5.0}
      %y: i8[1,4,4,1] = conv2d(%a, i8[1,1,3,2] [2]) {window=[1,3], pad=[0,1]})",
     "conv2d(conv2d(x, i8[2,1,1,4], i32[2]), i8[1,1,3,2])", "[1, 1, 1, 1, 0, 0, 0, 0]"},
    {"OpaqueOperandKeepsItsQuantisation", R"(%a: i8[1,4,4,4] q(0.5:1) = reshape(%x)
      %y: i8[1,4,4,4] = TANH(%a))",
     "TANH(reshape(x))", "%a: i8[1,4,4,4] q(0.5:1)"},
};

TEST(Simplify, RewritesAsExpected) {
  for (const Case& test : kCases) {
    SCOPED_TRACE(test.name);
    const ir::Graph graph =
        simplified("graph(%x: i8[1,4,4,4]) {\n" + std::string(test.body) + "\nreturn %y\n}");
    EXPECT_EQ(expression(graph, graph.outputs[0]), test.after);
    EXPECT_EQ(graph[graph.outputs[0]].name, "y");
    EXPECT_THAT(ir::print(graph), HasSubstr(test.detail));
  }
}

}  // namespace
}  // namespace carina::passes
