#include <algorithm>
#include <set>

#include "driver/formats/formats.h"
#include "support/math.h"
#include "support/text.h"

namespace carina::driver {
namespace {

// The methods of tflite::MicroMutableOpResolver, without their "Add".
constexpr std::string_view kMethods[] = {"Abs",
                                         "Add",
                                         "AddN",
                                         "ArgMax",
                                         "ArgMin",
                                         "AssignVariable",
                                         "AveragePool2D",
                                         "BatchMatMul",
                                         "BatchToSpaceNd",
                                         "BroadcastArgs",
                                         "BroadcastTo",
                                         "CallOnce",
                                         "Cast",
                                         "Ceil",
                                         "CircularBuffer",
                                         "Concatenation",
                                         "Conv2D",
                                         "Cos",
                                         "CumSum",
                                         "Decode",
                                         "Delay",
                                         "DepthToSpace",
                                         "DepthwiseConv2D",
                                         "Dequantize",
                                         "DetectionPostprocess",
                                         "Div",
                                         "DynamicUpdateSlice",
                                         "Elu",
                                         "EmbeddingLookup",
                                         "Energy",
                                         "Equal",
                                         "EthosU",
                                         "Exp",
                                         "ExpandDims",
                                         "FftAutoScale",
                                         "Fill",
                                         "FilterBank",
                                         "FilterBankLog",
                                         "FilterBankSpectralSubtraction",
                                         "FilterBankSquareRoot",
                                         "Floor",
                                         "FloorDiv",
                                         "FloorMod",
                                         "Framer",
                                         "FullyConnected",
                                         "Gather",
                                         "GatherNd",
                                         "Greater",
                                         "GreaterEqual",
                                         "HardSwish",
                                         "If",
                                         "Irfft",
                                         "L2Normalization",
                                         "L2Pool2D",
                                         "LeakyRelu",
                                         "Less",
                                         "LessEqual",
                                         "Log",
                                         "LogSoftmax",
                                         "LogicalAnd",
                                         "LogicalNot",
                                         "LogicalOr",
                                         "Logistic",
                                         "MaxPool2D",
                                         "Maximum",
                                         "Mean",
                                         "Minimum",
                                         "MirrorPad",
                                         "Mul",
                                         "Neg",
                                         "NotEqual",
                                         "OverlapAdd",
                                         "PCAN",
                                         "Pack",
                                         "Pad",
                                         "PadV2",
                                         "Prelu",
                                         "Quantize",
                                         "ReadVariable",
                                         "ReduceAll",
                                         "ReduceMax",
                                         "ReduceMin",
                                         "Relu",
                                         "Relu6",
                                         "Reshape",
                                         "ResizeBilinear",
                                         "ResizeNearestNeighbor",
                                         "ReverseV2",
                                         "Rfft",
                                         "Round",
                                         "Rsqrt",
                                         "SelectV2",
                                         "Shape",
                                         "Sin",
                                         "Slice",
                                         "Softmax",
                                         "SpaceToBatchNd",
                                         "SpaceToDepth",
                                         "Split",
                                         "SplitV",
                                         "Sqrt",
                                         "Square",
                                         "SquaredDifference",
                                         "Squeeze",
                                         "Stacker",
                                         "StridedSlice",
                                         "Sub",
                                         "Sum",
                                         "Svdf",
                                         "Tanh",
                                         "Transpose",
                                         "TransposeConv",
                                         "UnidirectionalSequenceLSTM",
                                         "Unpack",
                                         "VarHandle",
                                         "While",
                                         "Window",
                                         "ZerosLike"};

// Upper bounds on what the interpreter allocates for itself on a 32- or 64-bit processor.
constexpr int64_t kInterpreterBytes = 512, kBytesPerOperator = 128, kBytesPerTensor = 96;

std::string method_key(std::string_view op) {
  std::string key = lower_case(op);
  std::erase_if(key, [](char letter) { return letter == '_' || letter == '-'; });
  for (const std::string_view prefix : {"tflite", "tflm", "signal"}) {
    if (key.starts_with(prefix)) key.erase(0, prefix.size());
  }
  return key;
}

std::string resolver_line(const ir::Node& node) {
  const auto* method = std::ranges::find(kMethods, method_key(node.op), lower_case);
  if (method != std::end(kMethods)) return fmt::format("resolver.Add{}();", *method);
  if (node.domain == ir::kTfliteDomain)
    return fmt::format("#error \"TFLite Micro has no kernel for {}\"", node.op);
  std::string literal;
  for (const unsigned char letter : node.op) {
    const bool plain = letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\' && letter != '?';
    literal += plain ? std::string(1, letter) : fmt::format("\\{:03o}", letter);
  }
  return fmt::format("resolver.AddCustom(\"{}\", your_registration);", literal);
}

}  // namespace

InterpreterNeeds interpreter_needs(const ir::Graph& graph, int64_t arena_bytes, int64_t fast_bytes) {
  InterpreterNeeds needs{.arena_bytes = std::max(arena_bytes, fast_bytes) + kInterpreterBytes};
  needs.arena_bytes += (std::ssize(graph.inputs) + std::ssize(graph.outputs)) * kBytesPerTensor;
  std::set<std::string> lines, variables;
  for (const ir::Graph* subgraph : frontend::tflite_subgraphs(graph)) {
    needs.arena_bytes +=
        std::ssize(subgraph->nodes) * kBytesPerOperator + std::ssize(subgraph->tensors) * kBytesPerTensor;
    for (const ir::Node& node : subgraph->nodes) {
      lines.insert(resolver_line(node));
      if (node.op == "VAR_HANDLE") variables.insert(variable_name(node));
    }
  }
  needs.arena_bytes = round_up(needs.arena_bytes, 16);
  needs.resource_variables = static_cast<int>(variables.size());
  needs.resolver_lines.push_back(fmt::format("tflite::MicroMutableOpResolver<{}> resolver;", lines.size()));
  needs.resolver_lines.insert(needs.resolver_lines.end(), lines.begin(), lines.end());
  return needs;
}

}  // namespace carina::driver
