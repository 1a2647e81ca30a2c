#include "driver/session.h"

#include <gmock/gmock.h>

#include <numeric>

#include "ir/text.h"
#include "shape/infer.h"
#include "support/join.h"
#include "tests/refusal.h"

namespace carina {
namespace {

using ir::DType;
using ir::Layout;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pointwise;

const Session::Options kOnCpu = {{"accelerator-config", "none"}};

ir::Tensor counting(const ir::Ints& dims, DType dtype = DType::kFloat32) {
  ir::Floats values(ir::element_count(dims));
  std::iota(values.begin(), values.end(), 0);
  return ir::Tensor::of_floats(dtype, dims, values);
}

template <typename Work>
std::string usage(Work work) {
  return message_of(ErrorKind::kUsage, work);
}

// "data" comes from the feeder and "offset" from the caller.
GraphBuilder fed_graph() {
  GraphBuilder graph;
  const Tensor offset = graph.Data("offset", {{1}});
  graph.Output("sum", graph.Op("Add", {graph.Data("data", {{-1}}, InputKind::kDataset), offset}));
  return graph;
}

TEST(Session, PullsDatasetInputsAndSelectsTheirProfile) {
  Session session({{"accelerator-config", "none"}, {"ge.inputShape", "data:-1"}, {"ge.dynamicDims", "9"}});
  session.AddGraph(7, fed_graph(), {{"ge.dynamicDims", "2;3"}, {"ge.dynamicNodeType", "0"}});
  const Session::Tensors ten = {ir::Tensor::of_floats(DType::kFloat32, {1}, {10})};
  EXPECT_THAT(usage([&] { session.RunGraph(7, ten); }), HasSubstr("needs a feeder"));
  session.AttachFeeder(7, [size = int64_t{2}]() mutable { return Session::Tensors{counting({size++})}; });
  EXPECT_THAT(session.RunGraph(7, ten)[0].floats(), ElementsAre(10, 11));
  EXPECT_THAT(session.RunGraph(7, ten)[0].floats(), ElementsAre(10, 11, 12));
  EXPECT_THAT(message_of(ErrorKind::kRefused, [&] { session.RunGraph(7, ten); }),
              testing::ContainsRegex("\\[4\\](.|\n)*\\[2\\](.|\n)*\\[3\\]"));
  EXPECT_THAT(usage([&] { session.RunGraph(7); }), HasSubstr("has 1 placeholder inputs, but is given 0"));
}

TEST(Session, RefusesWhatAscendsKeysForbid) {
  const auto adding = [](const Session::Options& options) {
    return usage([&] { Session().AddGraph(0, fed_graph(), options); });
  };
  EXPECT_THAT(adding({{"ge.dynamicDims", "2"}}), HasSubstr("needs ge.inputShape"));
  EXPECT_THAT(adding({{"ge.inputShape", "offset:1;data:-1"}, {"ge.dynamicDims", "2"}}),
              HasSubstr("alphabetical order"));
  EXPECT_THAT(adding({{"ge.inputShape", "data:-1"}, {"ge.dynamicDims", "2"}, {"ge.dynamicNodeType", "1"}}),
              HasSubstr("only the placeholder inputs may be dynamic"));
  EXPECT_THAT(adding({{"ge.inputShape", "data:-1;offset:-1"}, {"ge.dynamicDims", "2,2"}}),
              HasSubstr("may be dynamic"));
  EXPECT_THAT(adding({{"ge.dynamicNodeType", "2"}}), HasSubstr("takes 0 or 1"));
  EXPECT_THAT(adding({{"ge.inputshape", ""}}), HasSubstr("did you mean ge.inputShape"));
}

TEST(Session, VerifiesAGraphWhenItIsAdded) {
  GraphBuilder graph;
  graph.Output("y", graph.Op("Add", {graph.Data("x", {{2}})}));
  EXPECT_THAT(usage([&] { Session().AddGraph(0, graph); }), HasSubstr("Add (node 0) is malformed"));
  EXPECT_THAT(usage([&] { Session().BuildGraph(3); }), HasSubstr("no graph 3"));
}

TEST(Session, ConvertsToStorageLayouts) {
  GraphBuilder graph;
  const Tensor planar = graph.Data("planar", {{1, 2, 1, 2}, Layout::kNCHW});
  const Tensor bricks = graph.Data("bricks", {{1, 1, 2, 17}, Layout::kNHWC});
  const Tensor dynamic = graph.Data("dynamic", {{1, 2, 1, -1}, Layout::kNCHW});
  for (const auto& [name, input] : {std::pair("a", planar), {"b", bricks}, {"c", dynamic}})
    graph.Output(name, graph.Op("Relu", {input}));
  graph.SetStorageLayout(planar, Layout::kNHWC);
  graph.SetStorageLayout(bricks, Layout::kNHCWB16);
  graph.SetStorageLayout(graph.Find("c"), Layout::kNHCWB16);
  const Session::Options profiles = {{"ge.inputShape", "dynamic:1,2,1,-1"}, {"ge.dynamicDims", "1;2"}};
  Session session(kOnCpu);
  session.AddGraph(0, graph, profiles);

  const auto outputs =
      session.RunGraph(0, {counting({1, 1, 2, 2}), counting({1, 1, 2, 2, 16}), counting({1, 2, 1, 2})});
  EXPECT_THAT(outputs[0].floats(), ElementsAre(0, 2, 1, 3));
  const ir::Floats b = outputs[1].floats(), c = outputs[2].floats();
  EXPECT_THAT((ir::Floats{b[15], b[16], b[17], b[33]}), ElementsAre(15, 32, 16, 48));
  EXPECT_EQ(outputs[2].name + outputs[2].type.str(), "cf32[1,1,1,2,16]");
  EXPECT_THAT((ir::Floats{c[1], c[2], c[16], c[17]}), ElementsAre(2, 0, 1, 3));

  graph.SetStorageLayout(dynamic, Layout::kNHWC);
  EXPECT_THAT(usage([&] { session.AddGraph(1, graph, profiles); }), HasSubstr("\"dynamic\" has profiles"));
}

TEST(Session, RunsAQuantisedGraphOnTheNpu) {
  const TensorDesc desc{{-1, 4}, Layout::kAny, DType::kInt8, ir::Quantization{{0.5F}, {0}}};
  GraphBuilder graph;
  const Tensor x = graph.Data("x", desc),
               twice = graph.Op("ADD", {x, x}, {{"fused_activation_function", "NONE"}});
  graph.Describe(twice, desc);
  graph.Output("y", twice);
  Session session(
      {{"accelerator-config", "ethos-u55-128"}, {"ge.inputShape", "x:-1,4"}, {"ge.dynamicDims", "1;2"}});
  session.AddGraph(0, graph);
  EXPECT_THAT(session.RunGraph(0, {counting({1, 4}, DType::kInt8)})[0].ints(), ElementsAre(0, 2, 4, 6));
}

// The operators of examples/custom_operators, linked in.

std::string inferred(const char* text) {
  ir::Graph graph = ir::parse(text);
  shape::infer(graph).check();
  return join(graph.outputs, "; ", [&](ir::TensorId id) { return graph[id].type.str(); });
}

TEST(CustomOperators, InferAndVerify) {
  EXPECT_EQ(inferred("graph(%x: f32[N,4]) { %y = com.example.Softmax(%x) return %y }"), "f32[N,4]");
  EXPECT_EQ(inferred("graph(%a: i8[N,1], %b: i8[4]) { %y = tflite.custom.NotEqual(%a, %b) return %y }"),
            "bool[N,4]");
  EXPECT_EQ(
      inferred(
          "graph(%a: f32[2,5], %b: i8) { %p, %q, %r, %s = com.example.Batch(%a, %b) return %p, %q, %r, %s }"),
      "f32[?,5]; i8; i64[?,3]; i64[]");
  const auto failure = [](ErrorKind kind, const char* text) {
    return message_of(kind, [&] { inferred(text); });
  };
  EXPECT_THAT(failure(ErrorKind::kRefused,
                      "graph(%a: f32[2], %b: i32[2]) { %y = com.example.Pow(%a, %b) return %y }"),
              HasSubstr("Pow \"y\" (node 0): x1 is float32 and x2 is int32"));
  EXPECT_THAT(
      failure(ErrorKind::kRefused, "graph(%x: f32[4]) { %y = com.example.Softmax(%x) {axis=1} return %y }"),
      HasSubstr("axis 1"));
  EXPECT_THAT(failure(ErrorKind::kUsage, "graph(%x: f32[4]) { %y = com.example.Batch(%x) return %y }"),
              HasSubstr("two more outputs"));
}

TEST(CustomOperators, Run) {
  GraphBuilder graph;
  const Tensor x = graph.Data("x", {{3}}),
               two = graph.Const(ir::Tensor::of_floats(DType::kFloat32, {1}, {2}));
  graph.Output("softmax", graph.Op("com.example.Softmax", {x}));
  graph.Output("differs", graph.Op("com.example.NotEqual", {x, two}));
  graph.Output("square", graph.Op("com.example.Pow", {x, two}));
  Session session(kOnCpu);
  session.AddGraph(0, graph);
  const Session::Tensors outputs = session.RunGraph(0, {counting({3})});
  EXPECT_THAT(outputs[0].floats(), Pointwise(DoubleNear(1e-6), {0.09003057, 0.24472847, 0.66524096}));
  EXPECT_THAT(outputs[1].ints(), ElementsAre(1, 1, 0));
  EXPECT_THAT(outputs[2].floats(), Pointwise(DoubleNear(1e-5), {0.0, 1.0, 4.0}));
}

}  // namespace
}  // namespace carina
