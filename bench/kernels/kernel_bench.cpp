// The host's tuned kernels, one at a time, on one thread.
#include <benchmark/benchmark.h>

#include "codegen/cpu/evaluate.h"
#include "package/package.h"
#include "support/error.h"
#include "tests/cpu/graphs.h"

namespace carina {
namespace {

struct Case {
  std::string name, inputs, body;  // the body defines %y
  int64_t operations_per_output = 1;
};

Case convolution(std::string_view type, int size, int inputs, int outputs, int window, int stride,
                 bool is_depthwise) {
  const int depth = is_depthwise ? 1 : inputs;
  const std::string_view stages =
      type == "f32" ? "" : ", in0_zero_point=-128, out_zero_point=-128, out_scale=[1518500250,41]";
  return {fmt::format("{}/{}/{}x{}x{}/{}x{}s{}/{}", is_depthwise ? "depthwise" : "conv", type, size, size,
                      inputs, window, window, stride, outputs),
          fmt::format("%x: {0}[1,{1},{1},{2}], %w: {0}[{3},{4},{4},{5}], %wb: {6}[{7}]", type, size, inputs,
                      is_depthwise ? 1 : outputs, window, is_depthwise ? outputs : inputs,
                      type == "f32" ? type : "i32", outputs),
          fmt::format("%y: {0}[1,{1},{1},{2}] = {3}(%x, %w, %wb) {{window=[{4},{4}], stride=[{5},{5}], "
                      "pad=[{6},{6}]{7}}}",
                      type, size / stride, outputs, is_depthwise ? "depthwise_conv2d" : "conv2d", window,
                      stride, (window - stride + 1) / 2, stages),
          int64_t{window} * window * depth};
}

std::vector<Case> cases() {
  std::vector<Case> all;
  for (const char* type : {"i8", "f32"}) {
    all.insert(all.end(),
               {convolution(type, 224, 3, 32, 3, 2, false), convolution(type, 32, 16, 16, 3, 1, false),
                convolution(type, 8, 64, 64, 3, 1, false), convolution(type, 112, 16, 96, 1, 1, false),
                convolution(type, 56, 144, 24, 1, 1, false), convolution(type, 14, 96, 576, 1, 1, false),
                convolution(type, 7, 960, 320, 1, 1, false), convolution(type, 1, 640, 128, 1, 1, false),
                convolution(type, 112, 96, 96, 3, 2, true), convolution(type, 56, 144, 144, 3, 1, true),
                convolution(type, 7, 960, 960, 3, 1, true), convolution(type, 20, 240, 240, 5, 1, true)});
  }
  all.insert(
      all.end(),
      {
          {"matmul/f32", "%a: f32[1,99,64], %b: f32[1,99,64]", "%y: f32[1,99,99] = matmul(%a, %b)", 64},
          {"max_pool/i8", "%x: i8[1,96,96,16]",
           "%y: i8[1,48,48,16] = max_pool(%x) {window=[2,2], stride=[2,2]}", 4},
          {"average_pool/i8", "%x: i8[1,20,20,96]",
           "%y: i8[1,20,20,96] = average_pool(%x) {window=[3,3], pad=[1,1]}", 9},
          {"resize/i8", "%x: i8[1,33,33,21]", "%y: i8[1,129,129,21] = resize(%x) {mode=\"bilinear\"}"},
          {"sum/i8", "%x: i8[49,1280]", "%y: i32[1,1280] = reduce(%x) {function=\"sum\", axes=[0]}", 49},
          {"sum/f32", "%x: f32[99,99]", "%y: f32[99,1] = reduce(%x) {function=\"sum\", axes=[1]}", 99},
          {"argmax/u8", "%x: u8[16641,21]", "%y: i32[16641,1] = argmax(%x) {axis=1}", 21},
          {"cumsum/f32", "%x: f32[99,64]", "%y: f32[99,64] = cumsum(%x) {axis=0}"},
          {"add/i8", "%a: i8[75264], %b: i8[75264]",
           "%y: i8[75264] = add(%a, %b) {in0_zero_point=3, in0_left_shift=20, in0_scale=[1073741824,31], "
           "in1_zero_point=9,"
           " in1_left_shift=20, in1_scale=[1400000000,32], out_scale=[1600000000,50]}"},
          {"prelu/i8", "%x: i8[2304,32], %w: i8[1,32]",
           "%y: i8[2304,32] = prelu(%x, %w) {in0_zero_point=4, out_scale=[1400000000,30], "
           "negative_scale=[1400000000,38]}"},
          {"table/i8", "%x: i8[75264], %w: i8[256]", "%y: i8[75264] = table(%x, %w)"},
          {"quantize/f32", "%x: f32[19200]", "%y: i8[19200] = quantize(%x) {scale=0.01, zero_point=5}"},
          {"sigmoid/f32", "%x: f32[19200]", "%y: f32[19200] = math(%x) {function=\"sigmoid\"}"},
          {"transpose/f32", "%x: f32[99,64]", "%y: f32[64,99] = transpose(%x) {permutation=[1,0]}"},
          {"concat/i8", "%a: i8[784,24], %b: i8[784,24]", "%y: i8[784,48] = concat(%a, %b) {axis=1}"},
          {"pad/i8", "%x: i8[1,48,48,16]", "%y: i8[1,50,50,16] = pad(%x, i8[] [3]) {before=[0,1,1,0]}"},
          {"gather/i8", "%x: i8[1,784,48,1], %w: u8[1,24]", "%y: i8[1,784,24,1] = gather(%x, %w)"},
          {"scatter/f32", "%x: f32[256,64], %i: u8[50], %u: f32[50,64]",
           "%y: f32[256,64] = scatter(%x, %i, %u)"},
      });
  return all;
}

void measure(benchmark::State& state, const Case& test) {
  std::mt19937 random(1);
  const ir::Graph graph =
      graph_with_weights(fmt::format("graph({}) {{\n{}\nreturn %y\n}}", test.inputs, test.body), random);
  package::Runner runner(package::Package(cpu::compile_graph(graph, {})));
  runner.set_inputs(random_inputs(graph, random));
  while (state.KeepRunning()) runner.invoke();
  state.SetItemsProcessed(state.iterations() * graph[graph.outputs[0]].element_count() *
                          test.operations_per_output);
}

}  // namespace
}  // namespace carina

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  for (const carina::Case& test : carina::cases()) {
    benchmark::RegisterBenchmark(test.name.c_str(), carina::measure, test)->Unit(benchmark::kMicrosecond);
  }
  benchmark::RunSpecifiedBenchmarks();
}
