#pragma once

#include "ir/graph.h"

// Builds a model in C++. The names follow Ascend's graph engine, whose programs it can stand in for.
namespace carina {

struct TensorDesc {
  ir::Ints shape;  // -1: a dynamic dimension
  ir::Layout layout = ir::Layout::kAny;
  ir::DType dtype = ir::DType::kFloat32;
  std::optional<ir::Quantization> quantization;
};

// A placeholder is passed to each run; a dataset input is pulled from the session's feeder.
enum class InputKind : uint8_t { kDataset, kPlaceholder };

// A tensor of the GraphBuilder that made it. The default one is an operand left out.
struct Tensor {
  ir::TensorId id = ir::kNoTensor;
};

class GraphBuilder {
 public:
  explicit GraphBuilder(std::string name = "graph") { graph_.name = std::move(name); }
  explicit GraphBuilder(ir::Graph model) : graph_(std::move(model)) {}  // such as frontend::import_model's

  Tensor Data(std::string name, const TensorDesc& desc, InputKind kind = InputKind::kPlaceholder);
  Tensor Const(ir::Tensor value);

  // `type` is an operator as the text form names it: "Conv", "CONV_2D" or "my.domain.Pow". ONNX's are those
  // of the newest opset.
  Tensor Op(std::string_view type, const std::vector<Tensor>& inputs, ir::Attributes attributes = {});
  std::vector<Tensor> Op(std::string_view type, const std::vector<Tensor>& inputs, ir::Attributes attributes,
                         int output_count);

  // Declares what inference cannot tell, such as a result's quantisation.
  void Describe(Tensor tensor, const TensorDesc& desc);
  void Output(std::string name, Tensor tensor);
  Tensor Find(std::string_view name) const;

  void SetInputKind(Tensor input, InputKind kind);
  // The caller passes this input, or receives this output, in `layout` in place of its own. NHCWB16, the
  // NPU's, has the shape [N, H, ceil(C / 16), W, 16].
  void SetStorageLayout(Tensor input_or_output, ir::Layout layout);

  const ir::Graph& graph() const { return graph_; }
  InputKind kind_of(ir::TensorId input) const;
  const std::map<ir::TensorId, ir::Layout>& storage_layouts() const { return storage_layouts_; }

 private:
  ir::Tensor& at(Tensor tensor);

  ir::Graph graph_;
  std::map<ir::TensorId, InputKind> kinds_;
  std::map<ir::TensorId, ir::Layout> storage_layouts_;
};

}  // namespace carina
