#include "frontend/tflite.h"

#include <gmock/gmock.h>

#include "frontend/frontend.h"
#include "ir/text.h"
#include "tests/refusal.h"
#include "tests/test_data.h"

namespace carina::frontend {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr const char* kModel = R"(graph "main"(%x: i8[?,4] q(0.5:-3) stored(1, 4)) {
  tflite.CALL_ONCE() {init_subgraph_index=graph() {
    %v: resource[] = tflite.VAR_HANDLE() {container="", shared_name="v"}
    return
  }}
  %w: i4[3,1] q(0.25:0, 0.5:0, 1:0, axis=0) = [-8, 7, -1]
  %state: i16[2] variable
  %a: i8[1] = tflite.SVDF@4(%x, %w, _, %state) {asymmetric_quantize_inputs=1, fused_activation_function="RELU6", intermediate0=i16[0] q(0.125:0), rank=2}
  %b: i8 = tflite.STABLEHLO_TRANSPOSE(%a) {permutation=[4294967296, 0]}
  %c: i8[1] = tflite.BUCKETIZE(%b) {boundaries=[0.5, 2.0]}
  %y: i8[] = "tflite.custom"."ethos-u"(%c) {custom_options=u8[3] [1, 4, 1]}
  return %y
}
)";

TEST(Tflite, ReadsBackWhatItWrites) {
  TfliteInfo info;
  const Bytes file =
      export_tflite(ir::parse(kModel), {"about", {{"plan", {1, 2}}}, {{"serve", {"in"}, {""}}}});
  EXPECT_EQ(ir::print(import_tflite(file, &info)), kModel);
  EXPECT_EQ(info.description, "about");
  EXPECT_THAT(info.metadata.at(0).data, ElementsAre(1, 2));
  EXPECT_THAT(info.signatures.at(0).inputs, ElementsAre("in"));
}

TEST(Tflite, AlignsAndSharesBuffers) {
  ir::Graph graph = ir::parse("graph() { %a: u8[3] = [201, 202, 203] %b: u8[5] = 204 return %a, %b }");
  graph.add(graph[0]);
  const Bytes file = export_tflite(graph);
  for (const ir::Tensor& tensor : graph.tensors) {
    EXPECT_EQ(text_of(file).find(text_of(*tensor.data)) % 16, 0);
    EXPECT_EQ(text_of(file).find(text_of(*tensor.data)), text_of(file).rfind(text_of(*tensor.data)));
  }
}

TEST(Tflite, RefusesATruncatedFile) {
  const Bytes file = export_tflite(ir::parse(kModel));
  for (size_t size = 0; size + 8 < file.size(); size += 7) {
    EXPECT_THAT(message_of(ErrorKind::kRefused,
                           [&] { import_model(Bytes(file.begin(), file.begin() + size), "m.tflite"); }),
                testing::ContainsRegex("^m.tflite: .*(empty|identifier|truncated)"));
  }
}

TEST(Tflite, NamesWhatIsWrongWithAModel) {
  const auto refusal = [](void (*damage)(ir::Graph&)) {
    ir::Graph graph =
        ir::parse("graph(%x: i8[2] q(1:0)) { %w: i8[2] = 1 %y: i8[2] = ADD(%x, %w) return %y }");
    damage(graph);
    return message_of(ErrorKind::kRefused, [&] { import_tflite(export_tflite(graph)); });
  };
  EXPECT_THAT(refusal([](ir::Graph& g) { g.nodes[0].inputs[1] = 9; }),
              HasSubstr("ADD (node 0): it refers to tensor 9"));
  EXPECT_THAT(refusal([](ir::Graph& g) { g[1].type.shape = {{5}}; }),
              HasSubstr("\"w\": its buffer has 2 bytes, but i8[5] needs 5"));
  EXPECT_THAT(refusal([](ir::Graph& g) { g[1].data = nullptr; }),
              HasSubstr("reads tensor \"w\" before anything writes it"));
  EXPECT_THAT(refusal([](ir::Graph& g) { g[0].quantization->scales = {NAN}; }), HasSubstr("scale is nan"));
  EXPECT_THAT(refusal([](ir::Graph& g) { g[0].quantization->zero_points = {128}; }),
              HasSubstr("zero point 128 is outside int8"));
  EXPECT_THAT(refusal([](ir::Graph& g) { g[0].quantization->scales = {1, 1, 1}; }),
              HasSubstr("3 scales do not match"));
  EXPECT_THAT(refusal([](ir::Graph& g) { g[0].type.shape = ir::Shape(33, 1); }),
              HasSubstr("the limit is 32"));
  EXPECT_THAT(refusal([](ir::Graph& g) { g.nodes.push_back(g.nodes[0]); }),
              HasSubstr("\"y\" is given a value twice"));
}

TEST(Tflite, CountsASubgraphWhereverItIsUsed) {
  const auto nested = [](int levels, int calls) {
    ir::Graph graph;
    for (int level = 0; level < levels; ++level) {
      const ir::Node call{.domain = "tflite",
                          .op = "CALL",
                          .attributes = {{"subgraph", std::make_shared<const ir::Graph>(graph)}}};
      graph.nodes.assign(calls, call);
    }
    return message_of(ErrorKind::kRefused, [&] { import_tflite(export_tflite(graph)); });
  };
  EXPECT_EQ(nested(24, 1), "(no error)");
  EXPECT_THAT(nested(25, 1), HasSubstr("nest more than 24 deep"));
  EXPECT_THAT(nested(21, 2), HasSubstr("more than 1000000 nodes"));
}

TEST(Tflite, KeepsEveryRealModelThroughExport) {
  if (!exists(test_data())) GTEST_SKIP();
  for (const auto& entry : std::filesystem::directory_iterator(test_data() / "models/tflite")) {
    const ir::Graph graph = import_model(entry.path()), again = import_tflite(export_tflite(graph));
    EXPECT_EQ(ir::print(again, {.max_elements = 0}), ir::print(graph, {.max_elements = 0})) << entry;
    for (size_t i = 0; i < graph.tensors.size(); ++i) {
      EXPECT_TRUE(!graph[i].is_constant() || *graph[i].data == *again[i].data) << entry;
    }
  }
}

}  // namespace
}  // namespace carina::frontend
