#include "passes/layout/layout.h"

#include <gmock/gmock.h>

#include "codegen/cpu/evaluate.h"
#include "ir/edit.h"
#include "passes/builder.h"
#include "passes/indexing.h"
#include "tests/cpu/graphs.h"

namespace carina::passes {
namespace {

using Random = std::mt19937;
constexpr DType kFloat = DType::kFloat32;

struct Network {
  ir::Graph graph;
  Builder builder{graph};
  Random random{1};

  Value input(const Ints& dims) {
    const Value x = builder.add({.type = ir::TensorType::of(kFloat, dims)});
    graph.inputs.push_back(x.id);
    return x;
  }
  Value weights(const Ints& dims) {
    return builder.add(random_like({.type = ir::TensorType::of(kFloat, dims)}, random));
  }
  // Channels first, as an ONNX convolution expands.
  Value conv(Value x, int64_t channels) {
    const Value y =
        conv2d(transpose(x, {0, 2, 3, 1}), weights({channels, 1, 1, x.dim(1)}), {}, {}, x.dim(2), x.dim(3));
    return transpose(y, {0, 3, 1, 2});
  }

  // Rewrites the graph, checks that its result stays, and counts the nodes of one kind.
  int count_after(void (*rewrite)(ir::Graph&), Value result, std::string_view op) {
    graph.outputs = {result.id};
    ir::remove_dead(graph);
    const std::vector<ir::Tensor> inputs = random_inputs(graph, random);
    const ir::Floats expected = cpu::evaluate(graph, inputs)[0].floats();
    rewrite(graph);
    ir::check_structure(graph);
    ir::remove_dead(graph);
    for (const ir::Node& node : graph.nodes) ir::verify_primitive(graph, node);
    EXPECT_THAT(cpu::evaluate(graph, inputs)[0].floats(),
                testing::Pointwise(testing::DoubleNear(1e-3), expected));
    return std::ranges::count(graph.nodes, op, &ir::Node::op);
  }
};

struct Case {
  const char* name;
  Value (*between)(Network&, Value);
};

const Case kCases[] = {
    {"bias", [](Network& n, Value x) { return clamp(x + n.weights({4, 1, 1}), 0, 6); }},
    {"residual", [](Network& n, Value x) { return x + n.conv(x, 4); }},
    {"concat", [](Network& n, Value x) { return concat({x, n.conv(x, 3)}, 1); }},
    {"slice", [](Network&, Value x) { return slice(x, {0, 1, 1, 0}, {1, 2, 2, 3}, {1, 2, 1, 2}); }},
    {"pad", [](Network&, Value x) { return pad(x, {0, 1, 0, 2}, {0, 0, 1, 0}); }},
    {"excite", [](Network& n, Value x) { return x * n.conv(reduce("sum", x, {2, 3}) / 30, 4); }},
    {"softmax", [](Network&, Value x) { return softmax(x, 1); }},
    {"gather",
     [](Network& n, Value x) { return gather(x, n.builder.constant(DType::kInt32, {3}, {2, 0, 3}), 1); }},
    {"groups", [](Network&, Value x) { return reshape(softmax(reshape(x, {1, 2, 2, 30}), 3), x.dims()); }},
    {"shuffle",
     [](Network&, Value x) {
       return reshape(transpose(reshape(x, {1, 2, 2, 5, 6}), {0, 2, 1, 3, 4}), x.dims());
     }},
};

TEST(Layout, LeavesNoTranspositionBetweenConvolutions) {
  for (const Case& c : kCases) {
    SCOPED_TRACE(c.name);
    Network n;
    const Value y = n.conv(c.between(n, n.conv(n.input({1, 3, 5, 6}), 4)), 2);
    EXPECT_EQ(n.count_after(choose_layouts, y, "transpose"), 2);  // the input's and the output's
  }
}

TEST(Layout, FoldsAFlatteningIntoTheWeights) {
  Network n;
  const Value flat = clamp(reshape(n.conv(n.input({2, 3, 5, 6}), 4), {2, -1}), 0, 1) * 0.5;
  EXPECT_EQ(n.count_after(choose_layouts, dense(flat, n.weights({7, 120}), {}), "transpose"), 1);
}

TEST(Layout, KeepsTheValuesOfRandomMovements) {
  const std::vector<Ints> shapes = {{2, 3, 4, 2}, {6, 8}, {4, 1, 12}, {3, 2, 2, 4}, {48}, {1, 16, 3, 1}};
  for (int seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Network n;
    n.random.seed(seed);
    Value x = n.input(shapes[0]), earlier = x;
    for (int step = 0; step < 9; ++step) {
      Ints order = range(0, x.rank());
      std::shuffle(order.begin(), order.end(), n.random);
      switch (n.random() % 7) {
        case 0: x = reshape(x, shapes[n.random() % shapes.size()]); break;
        case 1: x = x + reshape(std::exchange(earlier, x), x.dims()); break;
        case 2: x = reverse(x, order[0]); break;
        case 3: x = x * 0.5 - reduce("max", x, {order[0]}); break;
        default: x = transpose(x, order);
      }
    }
    const int before = std::ranges::count(n.graph.nodes, "transpose", &ir::Node::op);
    EXPECT_LE(n.count_after(choose_layouts, x * 2, "transpose"), before);
  }
}

TEST(Affine, FoldsIntoTheWeightsUpToAClamp) {
  Network n;
  const Value x = dense(n.input({2, 5}), n.weights({3, 5}), n.weights({3}));
  const Value y = clamp((n.weights({3}) - x * n.weights({3})) / 4, -1, 1) * 2;
  EXPECT_EQ(n.count_after(fold_affine, y, "mul"), 1);
}

TEST(Affine, LeavesAScaleAlongAnotherAxis) {
  Network n;
  const Value y = dense(n.input({3, 5}), n.weights({3, 5}), {}) * n.weights({3, 1});
  EXPECT_EQ(n.count_after(fold_affine, y, "mul"), 1);
}

}  // namespace
}  // namespace carina::passes
