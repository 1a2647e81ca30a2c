#include <schema_generated.h>

#include <algorithm>
#include <set>

#include "frontend/packing.h"
#include "frontend/tflite.h"
#include "frontend/tflite/options.h"
#include "ir/dtype_codes.h"
#include "support/file.h"
#include "support/math.h"

namespace carina::frontend {
namespace {

using flatbuffers::Offset;

constexpr int kBufferAlignment = 16;  // what the NPU's driver asks of command streams and weights

tflite::TensorType tensor_type(ir::DType dtype) {
  for (const tflite::TensorType type : tflite::EnumValuesTensorType()) {
    if (ir::dtype_of_tflite(EnumNameTensorType(type)) == dtype) return type;
  }
  refuse("TFLite has no type {}", name_of(dtype));
}

tflite::BuiltinOperator builtin_code(const ir::Node& node) {
  if (node.domain == ir::kTfliteCustomDomain) return tflite::BuiltinOperator::CUSTOM;
  for (const tflite::BuiltinOperator code : tflite::EnumValuesBuiltinOperator()) {
    if (node.domain == ir::kTfliteDomain && node.op == EnumNameBuiltinOperator(code)) return code;
  }
  refuse("TFLite has no operator {}.{}", node.domain, node.op);
}

std::vector<const ir::Tensor*> intermediates(const ir::Node& node) {
  std::vector<const ir::Tensor*> tensors;
  while (true) {
    const std::string name = "intermediate" + std::to_string(tensors.size());
    if (!node.attributes.has(name)) return tensors;
    tensors.push_back(&node.attributes.tensor(name));
  }
}

class Exporter {
 public:
  explicit Exporter(const ir::Graph& graph) : subgraphs_(tflite_subgraphs(graph)) {
    buffers_.push_back(tflite::CreateBuffer(builder_));  // buffer 0 means "no data"
  }

  Bytes write(const TfliteInfo& info) {
    std::vector<Offset<tflite::SubGraph>> subgraphs;
    for (const ir::Graph* graph : subgraphs_) subgraphs.push_back(write_graph(*graph));
    std::vector<Offset<tflite::Metadata>> metadata;
    for (const TfliteMetadata& entry : info.metadata) {
      metadata.push_back(tflite::CreateMetadataDirect(builder_, entry.name.c_str(), add_buffer(entry.data)));
    }
    std::vector<Offset<tflite::SignatureDef>> signatures;
    for (const TfliteSignature& signature : info.signatures) {
      const auto inputs = write_names(signature.inputs, subgraphs_[0]->inputs);
      const auto outputs = write_names(signature.outputs, subgraphs_[0]->outputs);
      signatures.push_back(
          tflite::CreateSignatureDefDirect(builder_, &inputs, &outputs, signature.key.c_str()));
    }
    FinishModelBuffer(builder_, CreateModelDirect(builder_, 3, &codes_, &subgraphs, info.description.c_str(),
                                                  &buffers_, nullptr, &metadata, &signatures));
    return {builder_.GetBufferPointer(), builder_.GetBufferPointer() + builder_.GetSize()};
  }

 private:
  uint32_t add_buffer(ByteSpan data) {
    constexpr int64_t kRoomForTables = 64 << 20;
    if (builder_.GetSize() + data.size() > kMaxFileBytes - kRoomForTables)
      refuse("a .tflite file cannot hold 2 GiB");
    builder_.ForceVectorAlignment(data.size(), 1, kBufferAlignment);
    const auto vector = builder_.CreateVector(data.data(), data.size());
    buffers_.push_back(tflite::CreateBuffer(builder_, vector));
    return buffers_.size() - 1;
  }

  uint32_t buffer_of(const ir::Tensor& tensor) {
    if (!tensor.is_constant() || tensor.data->empty()) return 0;
    uint32_t& index = buffer_indices_[{tensor.data.get(), tensor.dtype()}];
    if (index == 0) {
      index = is_packed(tensor.dtype()) ? add_buffer(pack(tensor.dtype(), *tensor.data))
                                        : add_buffer(*tensor.data);
    }
    return index;
  }

  Offset<tflite::Tensor> write_tensor(const ir::Tensor& tensor) {
    std::vector<int32_t> shape, signature;
    for (const ir::Dim& dim : tensor.type.shape.value_or(ir::Shape())) {
      const int64_t placeholder =
          shape.size() < tensor.stored_dims.size() ? tensor.stored_dims[shape.size()] : 1;
      if (dim.is_constant() && dim.value() > INT32_MAX)
        refuse("tensor \"{}\" is too large for TFLite", tensor.name);
      shape.push_back(dim.is_constant() ? dim.value() : placeholder);
      signature.push_back(dim.is_constant() ? dim.value() : -1);
    }
    Offset<tflite::QuantizationParameters> quantization;
    if (const auto& source = tensor.quantization) {
      quantization = tflite::CreateQuantizationParametersDirect(builder_, nullptr, nullptr, &source->scales,
                                                                &source->zero_points, 0, 0, source->axis);
    }
    const uint32_t buffer = buffer_of(tensor);
    return CreateTensorDirect(builder_, &shape, tensor_type(tensor.dtype()), buffer, tensor.name.c_str(),
                              quantization, tensor.is_variable, 0, signature == shape ? nullptr : &signature,
                              tensor.type.shape.has_value());
  }

  uint32_t code_of(const ir::Node& node) {
    const auto [found, is_new] =
        code_indices_.try_emplace({node.domain, node.op, node.version}, codes_.size());
    if (is_new) {
      const tflite::BuiltinOperator code = builtin_code(node);
      const auto short_code = std::min(code, tflite::BuiltinOperator::PLACEHOLDER_FOR_GREATER_OP_CODES);
      const char* custom_code = code == tflite::BuiltinOperator::CUSTOM ? node.op.c_str() : nullptr;
      codes_.push_back(CreateOperatorCodeDirect(builder_, static_cast<int8_t>(short_code), custom_code,
                                                node.version, code));
    }
    return found->second;
  }

  Offset<void> write_builtin_options(const ir::Node& node) {
    ir::Attributes attributes = node.attributes;
    for (const auto& [name, value] : node.attributes.entries()) {
      if (!names_subgraph(name)) continue;
      attributes.set(name, std::ranges::find(subgraphs_, &node.attributes.graph(name)) - subgraphs_.begin());
    }
    return write_options(builder_, node.op, attributes);
  }

  // Appends the node's intermediates to `tensors`.
  Offset<tflite::Operator> write_node(const ir::Node& node, std::vector<Offset<tflite::Tensor>>& tensors) {
    const uint32_t code = code_of(node);
    const bool is_builtin = node.domain == ir::kTfliteDomain;
    const auto [which_union, member] = is_builtin ? options_type(node.op) : OptionsType{};
    const Offset<void> options = is_builtin ? write_builtin_options(node) : 0;
    Offset<flatbuffers::Vector<uint8_t>> custom_options;
    if (node.attributes.has("custom_options")) {
      custom_options = builder_.CreateVector(*node.attributes.tensor("custom_options").data);
    }
    std::vector<int32_t> intermediate_ids;
    for (const ir::Tensor* tensor : intermediates(node)) {
      intermediate_ids.push_back(tensors.size());
      tensors.push_back(write_tensor(*tensor));
    }
    const auto inputs = builder_.CreateVector(node.inputs);
    const auto outputs = builder_.CreateVector(node.outputs);
    const auto intermediate_list = intermediate_ids.empty() ? 0 : builder_.CreateVector(intermediate_ids);

    tflite::OperatorBuilder op(builder_);
    op.add_opcode_index(code);
    op.add_inputs(inputs);
    op.add_outputs(outputs);
    op.add_custom_options(custom_options);
    op.add_intermediates(intermediate_list);
    if (which_union == 0) {
      op.add_builtin_options_type(tflite::BuiltinOptions{member});
      op.add_builtin_options(options);
    } else {
      op.add_builtin_options_2_type(tflite::BuiltinOptions2{member});
      op.add_builtin_options_2(options);
    }
    return op.Finish();
  }

  Offset<tflite::SubGraph> write_graph(const ir::Graph& graph) {
    std::vector<Offset<tflite::Tensor>> tensors;
    for (const ir::Tensor& tensor : graph.tensors) tensors.push_back(write_tensor(tensor));
    std::vector<Offset<tflite::Operator>> operators;
    for (const ir::Node& node : graph.nodes) {
      operators.push_back(with_context(node.origin.str(), [&] { return write_node(node, tensors); }));
    }
    return CreateSubGraphDirect(builder_, &tensors, &graph.inputs, &graph.outputs, &operators,
                                graph.name.c_str());
  }

  std::vector<Offset<tflite::TensorMap>> write_names(const std::vector<std::string>& names,
                                                     const std::vector<ir::TensorId>& ids) {
    CARINA_ASSERT(names.size() <= ids.size());
    std::vector<Offset<tflite::TensorMap>> maps;
    for (size_t i = 0; i < names.size(); ++i) {
      if (!names[i].empty())
        maps.push_back(tflite::CreateTensorMapDirect(builder_, names[i].c_str(), ids[i]));
    }
    return maps;
  }

  flatbuffers::FlatBufferBuilder builder_;
  std::vector<const ir::Graph*> subgraphs_;
  std::vector<Offset<tflite::Buffer>> buffers_;
  std::map<std::pair<const Bytes*, ir::DType>, uint32_t> buffer_indices_;
  std::vector<Offset<tflite::OperatorCode>> codes_;
  std::map<std::tuple<std::string, std::string, int>, uint32_t> code_indices_;
};

}  // namespace

std::vector<const ir::Graph*> tflite_subgraphs(const ir::Graph& graph) {
  std::vector<const ir::Graph*> subgraphs = {&graph};
  std::set<const ir::Graph*> seen;
  for (size_t i = 0; i < subgraphs.size(); ++i) {
    for (const ir::Node& node : subgraphs[i]->nodes) {
      for (const auto& [name, value] : node.attributes.entries()) {
        if (node.domain != ir::kTfliteDomain || !names_subgraph(name)) continue;
        const ir::Graph* subgraph = &node.attributes.graph(name);
        if (seen.insert(subgraph).second) subgraphs.push_back(subgraph);
      }
    }
  }
  return subgraphs;
}

int64_t tflite_tensor_count(const ir::Graph& subgraph) {
  int64_t count = subgraph.tensors.size();
  for (const ir::Node& node : subgraph.nodes) count += intermediates(node).size();
  return count;
}

Bytes export_tflite(const ir::Graph& graph, const TfliteInfo& info) { return Exporter(graph).write(info); }

}  // namespace carina::frontend
