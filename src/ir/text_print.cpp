#include <unordered_map>

#include "ir/text.h"
#include "ir/text_reader.h"
#include "ir/text_syntax.h"
#include "support/join.h"

namespace carina::ir {
namespace {

template <typename Range, typename Format>
std::string joined(const Range& items, Format format) {
  return join(items, ", ", format);
}

const auto kNumber = [](auto value) { return fmt::format("{}", value); };

// Always with a point, an exponent or letters, so that it reads back as a real number.
std::string real_number(double value) {
  const std::string text = kNumber(value);
  return text.find_first_not_of("-0123456789") == text.npos ? text + ".0" : text;
}

std::string word_or_quoted(std::string_view text, std::string_view also = "") {
  return is_word(text, also) ? std::string(text) : quote(text);
}

std::string description(const Tensor& tensor) {
  std::string text = tensor.type.str();
  if (tensor.type.layout != Layout::kAny) text += fmt::format(" {}", name_of(tensor.type.layout));
  if (const auto& quantization = tensor.quantization) {
    size_t index = 0;
    text += " q(" + joined(quantization->scales, [&](float scale) {
              return fmt::format("{}:{}", scale, quantization->zero_points.at(index++));
            });
    text += quantization->axis != 0 || index > 1 ? fmt::format(", axis={})", quantization->axis) : ")";
  }
  if (!tensor.stored_dims.empty()) text += " stored(" + joined(tensor.stored_dims, kNumber) + ")";
  return tensor.is_variable ? text + " variable" : text;
}

std::string operator_name(const Node& node) {
  std::string text = word_or_quoted(node.op);
  if (!is_word(node.op) || !is_word(node.domain, ".")) {
    text = quote(node.domain) + "." + quote(node.op);
  } else if (node.domain != kPrimitiveDomain || default_domain(node.op) != kPrimitiveDomain) {
    text = node.domain + "." + text;
  }
  return node.version == default_version(node.domain) ? text : fmt::format("{}@{}", text, node.version);
}

class Printer {
 public:
  Printer(const Graph& graph, const PrintOptions& options, std::string indent)
      : graph_(graph), options_(options), indent_(std::move(indent)), labels_(graph.tensors.size()) {}

  std::string print() {
    text_ = graph_.name.empty() ? "graph(" : "graph " + quote(graph_.name) + "(";
    text_ += joined(graph_.inputs, [&](TensorId id) { return definition(id); }) + ") {\n";
    for (const Node& node : graph_.nodes) print_node(node);
    for (const State& state : graph_.states) {
      const std::string read = use(state.read), written = use(state.written);
      line(fmt::format("state {} -> {}{}", read, written,
                       state.initial.empty() ? "" : " = " + bytes(state.initial)));
    }
    const std::string outputs = joined(graph_.outputs, [&](TensorId id) { return use(id); });
    line(outputs.empty() ? "return" : "return " + outputs);
    return text_ + indent_ + "}";
  }

 private:
  void line(const std::string& content) { text_ += indent_ + "  " + content + "\n"; }

  std::string bytes(const Bytes& data) const {
    return std::ssize(data) > options_.max_elements ? "[...]" : "bytes[" + joined(data, kNumber) + "]";
  }

  std::string values(const Tensor& tensor) const {
    if (!has_numbers(tensor.dtype())) return bytes(*tensor.data);
    if (tensor.element_count() > options_.max_elements) return "[...]";
    if (tensor.dtype() == DType::kFloat32) return "[" + joined(tensor.elements<float>(), kNumber) + "]";
    return "[" +
           (is_float(tensor.dtype()) ? joined(tensor.floats(), kNumber) : joined(tensor.ints(), kNumber)) +
           "]";
  }

  // Tensors that share a name are told apart by a number after it.
  std::string definition(TensorId id) {
    if (id == kNoTensor) return "_";
    const Tensor& tensor = graph_[id];
    const int earlier = name_counts_[tensor.name]++;
    labels_[id] =
        "%" + word_or_quoted(tensor.name, kNameCharacters) + (earlier > 0 ? "'" + kNumber(earlier) : "");
    const std::string described = description(tensor);
    return described == "?" ? labels_[id] : labels_[id] + ": " + described;
  }

  // What no node writes is declared just before its first use.
  std::string use(TensorId id) {
    if (id == kNoTensor) return "_";
    if (labels_[id].empty())
      line(definition(id) + (graph_[id].is_constant() ? " = " + values(graph_[id]) : ""));
    return labels_[id];
  }

  std::string format(int64_t value) const { return kNumber(value); }
  std::string format(double value) const { return real_number(value); }
  std::string format(const std::string& value) const { return quote(value); }
  std::string format(const Tensor& tensor) const {
    return description(tensor) + (tensor.is_constant() ? " " + values(tensor) : "");
  }
  std::string format(const std::shared_ptr<const Graph>& graph) const {
    return Printer(*graph, options_, indent_ + "  ").print();
  }
  template <typename T>
  std::string format(const std::vector<T>& list) const {
    if (list.empty() && !std::is_integral_v<T>)
      return std::is_floating_point_v<T> ? "no_floats" : "no_strings";
    return "[" + joined(list, [&](const T& item) { return format(item); }) + "]";
  }

  void print_node(const Node& node) {
    const std::string inputs = joined(node.inputs, [&](TensorId id) { return use(id); });
    std::string content = joined(node.outputs, [&](TensorId id) { return definition(id); });
    content += fmt::format("{}{}({})", content.empty() ? "" : " = ", operator_name(node), inputs);
    const std::string attributes = joined(node.attributes.entries(), [&](const auto& entry) {
      return word_or_quoted(entry.first, ".") + "=" +
             std::visit([&](const auto& value) { return format(value); }, entry.second);
    });
    if (!attributes.empty()) content += " {" + attributes + "}";
    if (options_.origins)
      content +=
          fmt::format(" from {} {} {}", quote(node.origin.type), quote(node.origin.name), node.origin.index);
    line(content);
  }

  const Graph& graph_;
  const PrintOptions& options_;
  std::string indent_, text_;
  std::vector<std::string> labels_;
  std::unordered_map<std::string_view, int> name_counts_;
};

}  // namespace

std::string print(const Graph& graph, const PrintOptions& options) {
  return Printer(graph, options, "").print() + "\n";
}

}  // namespace carina::ir
