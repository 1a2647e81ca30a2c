// Every processor's tuned schedule gives what the plain loops give. All are run as this machine's code.
#include <gtest/gtest.h>

#include <algorithm>

#include "codegen/cpu/evaluate.h"
#include "package/package.h"
#include "support/error.h"
#include "tests/cpu/graphs.h"

namespace carina::cpu {
namespace {

struct Case {
  const char *inputs, *body;  // the body defines %y
  bool differs_by_processor = false;
};

std::ostream& operator<<(std::ostream& out, const Case& c) { return out << c.inputs << " " << c.body; }

#define REQUANTISE "out_scale=[1518500250,40], out_zero_point=-3, in0_zero_point=7"
const Case kCases[] = {
    // Convolutions
    {"%x: i8[1,7,9,24], %w: i8[40,1,1,24], %wb: i32[40]",
     "%y: i8[1,7,9,40] = conv2d(%x, %w, %wb) {" REQUANTISE "}", true},
    {"%x: i8[2,11,13,3], %w: i8[5,3,3,3], %wb: i32[5]",
     "%y: i8[2,6,7,5] = conv2d(%x, %w, %wb) {window=[3,3], stride=[2,2], pad=[1,1], in0_zero_point=-128, "
     "min=-100.0,"
     " out_scale=[1518500250,40, 1100000000,41, 0,0, 2000000000,39, 1073741824,62], out_zero_point=-100}",
     true},
    {"%x: u8[1,9,8,16], %w: u8[12,2,3,8]",
     "%y: u8[1,9,8,12] = conv2d(%x, %w) {window=[2,3], dilation=[2,2], pad=[1,2], groups=2, "
     "in0_zero_point=130,"
     " in1_zero_point=128, out_scale=[1518500250,41], out_zero_point=120}",
     true},
    {"%x: u8[1,5,5,7], %w: u8[9,1,1,7]",
     "%y: u8[1,5,5,9] = conv2d(%x, %w) {in1_zero_point=100, " REQUANTISE "}", true},
    {"%x: i16[1,6,5,9], %w: i8[8,3,1,9], %wb: i64[8]",
     "%y: i16[1,4,5,8] = conv2d(%x, %w, %wb) {window=[3,1], out_scale=[23170,24], rounding=\"half_up\"}",
     true},
    {"%x: i16[1,1,2,1100], %w: i8[3,1,1,1100]",
     "%y: i16[1,1,2,3] = conv2d(%x, %w) {out_scale=[1518500251,43]}"},
    {"%x: i8[1,1,1,640], %w: i8[128,1,1,640], %wb: i32[128]",
     "%y: i8[1,1,1,128] = conv2d(%x, %w, %wb) {out_scale=[1518500250,42]}"},
    {"%x: i8[1,40,30,16], %w: i8[320,1,1,16], %z: i8[1,40,30,320]",
     "%c: i8[1,40,30,320] = conv2d(%x, %w) {" REQUANTISE "}\n"
     "%y: i8[1,40,30,320] = add(%c, %z) {in0_zero_point=-3, in0_left_shift=20, in0_scale=[1073741824,31],"
     " in1_zero_point=9, in1_left_shift=20, in1_scale=[1400000000,32], out_scale=[1600000000,50]}",
     true},
    {"%x: f32[1,10,70,5], %w: f32[19,3,3,5], %wb: f32[19]",
     "%y: f32[1,10,70,19] = conv2d(%x, %w, %wb) {window=[3,3], pad=[1,1], min=0.0, max=6.0}", true},
    {"%x: f32[1,5,5,4], %k: f32[6,3,3,2], %b: f32[6]",
     "%y: f32[1,3,3,6] = conv2d(%x, %k, %b) {window=[3,3], groups=2}"},
    {"%a: f32[3,13,10], %b: f32[3,21,10]", "%y: f32[3,13,21] = matmul(%a, %b)"},
    {"%a: i8[2,5,7], %b: i8[1,9,7]", "%y: i8[2,5,9] = matmul(%a, %b) {in1_zero_point=3, " REQUANTISE "}",
     true},
    // Depthwise
    {"%x: i8[2,17,35,58], %w: i8[1,3,3,58], %wb: i32[58]",
     "%y: i8[2,9,18,58] = depthwise_conv2d(%x, %w, %wb) {window=[3,3], stride=[2,2], pad=[1,1], " REQUANTISE
     "}",
     true},
    {"%x: i16[1,9,3,5], %w: i8[1,5,1,5], %wb: i64[5]",
     "%y: i16[1,9,3,5] = depthwise_conv2d(%x, %w, %wb) {window=[5,1], dilation=[2,1], pad=[4,0], "
     "out_scale=[23170,23]}"},
    {"%x: f32[1,8,8,24], %w: f32[1,5,5,24]",
     "%y: f32[1,8,8,24] = depthwise_conv2d(%x, %w) {window=[5,5], pad=[2,2]}"},
    {"%x: i8[1,12,9,1], %w: i8[1,4,3,8]",
     "%y: i8[1,6,5,8] = depthwise_conv2d(%x, %w) {window=[4,3], stride=[2,2], pad=[1,1], " REQUANTISE "}",
     true},
    {"%x: i8[1,6,6,3], %w: i8[1,3,3,6]",
     "%y: i8[1,4,4,6] = depthwise_conv2d(%x, %w) {window=[3,3], " REQUANTISE "}"},
    // Pools and resizes
    {"%x: i8[1,9,9,20]", "%y: i8[1,5,5,20] = max_pool(%x) {window=[3,3], stride=[2,2], pad=[1,1]}"},
    {"%x: f32[1,8,40,1]", "%y: f32[1,4,20,1] = max_pool(%x) {window=[2,2], stride=[2,2]}"},
    {"%x: i8[1,9,9,20]", "%y: i8[1,9,9,20] = average_pool(%x) {window=[4,3], pad=[1,1]}"},
    {"%x: f32[1,7,7,33]", "%y: f32[1,1,1,33] = average_pool(%x) {window=[7,7]}"},
    {"%x: i8[1,5,4,21]", "%y: i8[1,9,11,21] = resize(%x) {mode=\"bilinear\", half_pixel_centers=1}"},
    {"%x: u8[1,5,4,3]", "%y: u8[1,9,31,3] = resize(%x) {mode=\"bilinear\", align_corners=1}"},
    {"%x: f32[1,5,4,9]", "%y: f32[1,10,8,9] = resize(%x) {mode=\"nearest\"}"},
    // Along axes
    {"%x: i8[2,7,7,19]", "%y: i8[2,1,1,19] = reduce(%x) {function=\"sum\", axes=[1,2], " REQUANTISE "}"},
    {"%x: f32[3,5,4,21]", "%y: f32[3,1,4,1] = reduce(%x) {function=\"sum\", axes=[1,3]}"},
    {"%x: f32[1,64]", "%y: f32[1,1] = reduce(%x) {function=\"max\", axes=[1]}"},
    {"%x: i32[30,3]", "%y: i32[30,1] = reduce(%x) {function=\"min\", axes=[1]}"},
    {"%x: u8[5,9,21]", "%y: i64[5,9,1] = argmax(%x) {axis=2}"},
    {"%x: i32[3,9,10]", "%y: i32[3,9,10] = cumsum(%x) {axis=1}"},
    // Elementwise, with views fused in
    {"%x: i8[1,9,7,12], %w: i8[1,1,1,12]",
     "%y: i8[1,9,7,12] = prelu(%x, %w) {in0_zero_point=4, in1_zero_point=-9, out_scale=[1400000000,30], "
     "negative_scale=[1400000000,38]}"},
    {"%x: i16[300], %z: i16[1]", "%y: i16[300] = mul(%x, %z) {out_scale=[1400000000,46]}"},
    {"%x: u8[100]", "%y: i8[100] = rescale(%x) {in0_zero_point=128, out_scale=[1073741825,30], max=90.0}"},
    {"%x: i8[100], %w: i8[256]", "%y: i8[100] = table(%x, %w)"},
    {"%x: f32[1,3,10,11]",
     "%t: f32[1,10,11,3] = transpose(%x) {permutation=[0,2,3,1]}\n"
     "%y: i8[1,10,11,3] = quantize(%t) {scale=0.01, zero_point=5}"},
    {"%x: f32[4,60], %w: f32[1,5,1]",
     "%a: f32[4,30] = slice(%x) {begin=[3,1], step=[-1,2]}\n %s: f32[4,30] = math(%a) "
     "{function=\"sigmoid\"}\n"
     "%m: f32[4,30] = mul(%a, %s)\n %r: f32[3,5,8] = reshape(%m)\n %y: f32[3,5,8] = sub(%w, %r)"},
    {"%x: i16[2,3,5]", "%y: i16[4,3,20] = tile(%x)"},
    // Moving
    {"%a: i8[5,3,7], %b: i8[5,1,7], %w: i8[5,9,7]", "%y: i8[5,13,7] = concat(%a, %b, %w) {axis=1}"},
    {"%x: f32[2,5,6,3]", "%y: f32[2,8,7,5] = pad(%x, f32[] [1.5]) {before=[0,1,0,2]}"},
    {"%x: i8[2,3,20,1], %i: i8[1,17]", "%y: i8[2,3,17,1] = gather(%x, %i)"},
    {"%x: f32[200,16], %i: u8[50], %u: f32[50,16]",
     "%y: f32[200,16] = scatter(%x, %i, %u) {function=\"sum\"}"},
};

void expect_same(const ir::Tensor& actual, const ir::Tensor& expected) {
  const ir::Floats got = actual.floats(), wanted = expected.floats();
  ASSERT_NE(std::ranges::min(wanted), std::ranges::max(wanted) + (wanted.size() == 1))
      << "a constant result tests nothing";
  for (size_t i = 0; i < wanted.size(); ++i) {
    ASSERT_NEAR(got[i], wanted[i], ir::is_float(expected.dtype()) ? 1e-4 : 0) << "element " << i;
  }
}

class Schedules : public testing::TestWithParam<Case> {};

TEST_P(Schedules, AgreeWithPlainLoops) {
  std::mt19937 random(1);
  const Case& test = GetParam();
  const ir::Graph graph =
      graph_with_weights(fmt::format("graph({}) {{\n{}\nreturn %y\n}}", test.inputs, test.body), random);
  const std::vector<ir::Tensor> inputs = random_inputs(graph, random);
  const ir::Tensor expected = evaluate(graph, inputs)[0];
  for (uint32_t host = CARINA_HOST_X86_SSE4; host <= CARINA_HOST_CORTEX_M55; ++host) {
    if (host != carina_native_host() && !test.differs_by_processor) continue;
    SCOPED_TRACE(package::host_name(host));
    const Options options{.tune_above = 0, .schedules_of = static_cast<carina_host>(host)};
    package::Runner runner(package::Package(compile_graph(graph, options)), {.threads = 2});
    expect_same(runner.run(inputs)[0], expected);
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, Schedules, testing::ValuesIn(kCases));

}  // namespace
}  // namespace carina::cpu
