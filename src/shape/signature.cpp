#include "shape/signature.h"

#include <algorithm>
#include <array>

#include "support/error.h"

namespace carina::shape {
namespace {

using ir::DType;

// In the order of ir::Attribute's alternatives.
constexpr std::string_view kAttributeCodes = "ifsIFStg";
constexpr std::string_view kAttributeTypes[] = {
    "an integer",        "a real number", "a string", "a list of integers", "a list of real numbers",
    "a list of strings", "a tensor",      "a graph"};
constexpr std::string_view kTypeVariables = "TUVNFGZ";

// Calls visit(name, type) on each "name:type".
template <typename Visit>
void for_each_word(std::string_view text, Visit visit) {
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find(' '));
    text.remove_prefix(std::min(text.size(), word.size() + 1));
    const size_t colon = word.find(':');
    if (!word.empty()) visit(word.substr(0, colon), colon == word.npos ? "" : word.substr(colon + 1));
  }
}

bool take_suffix(std::string_view& name, char suffix) {
  const bool found = name.ends_with(suffix);
  name.remove_suffix(found);
  return found;
}

size_t variable_of(std::string_view type) {
  return type.size() == 1 ? kTypeVariables.find(type[0]) : type.npos;
}

// What `type` asks for, if `dtype` is not that.
std::string_view unmet_need(std::string_view type, DType dtype) {
  if (type == "index") return dtype == DType::kInt32 || dtype == DType::kInt64 ? "" : "int32 or int64";
  if (type == "N") return is_integer(dtype) || is_float(dtype) ? "" : "a number";
  if (type == "F" || type == "G") return is_float(dtype) ? "" : "a float";
  if (type == "Z") return is_integer(dtype) ? "" : "an integer";
  return type.size() <= 1 || type == short_name_of(dtype) ? "" : name_of(*ir::parse_dtype(type));
}

std::string find_wrong_operand(const std::vector<Signature::Operand>& expected,
                               const std::vector<ir::TensorId>& ids, std::string_view kind) {
  const bool open_ended = !expected.empty() && expected.back().variadic;
  for (size_t i = 0; i < std::max(expected.size(), ids.size()); ++i) {
    const bool present = i < ids.size() && ids[i] != ir::kNoTensor;
    if (i >= expected.size() && !open_ended) {
      if (present)
        return fmt::format("it has {} {}s, but takes at most {}", ids.size(), kind, expected.size());
    } else if (const auto& operand = expected[std::min(i, expected.size() - 1)];
               !present && !operand.optional) {
      return fmt::format("its {} \"{}\" is missing", kind, operand.name);
    }
  }
  return "";
}

}  // namespace

Signature::Signature(std::string_view operands, std::string_view attributes) {
  std::vector<Operand>* side = &inputs_;
  for_each_word(operands, [&](std::string_view name, std::string_view type) {
    if (name == "->") {
      side = &outputs_;
      return;
    }
    if (!type.empty() && type != "index" && variable_of(type) == type.npos && !ir::parse_dtype(type)) {
      usage_error("the signature \"{}\" has the unknown type \"{}\"", operands, type);
    }
    const bool variadic = take_suffix(name, '*');
    const bool optional = take_suffix(name, '?');
    side->push_back({name, type, optional, variadic});
  });
  for_each_word(attributes, [&](std::string_view name, std::string_view type) {
    if (name == "*") {
      admits_any_attribute_ = true;
      return;
    }
    if (type.size() != 1 || kAttributeCodes.find(type[0]) == type.npos) {
      usage_error("attribute \"{}\" is declared with the unknown type \"{}\"", name, type);
    }
    const bool required = take_suffix(name, '!');
    attributes_.push_back({name, type[0], required});
  });
}

std::string Signature::find_wrong_attribute(const ir::Attributes& attributes) const {
  for (const AttributeSpec& spec : attributes_) {
    if (spec.required && !attributes.has(spec.name))
      return fmt::format("its attribute \"{}\" is missing", spec.name);
  }
  for (const auto& [name, value] : attributes.entries()) {
    const auto spec = std::ranges::find(attributes_, name, &AttributeSpec::name);
    if (spec == attributes_.end()) {
      // Tools keep their own notes under names with an underscore in front.
      if (!admits_any_attribute_ && !name.starts_with('_'))
        return fmt::format("it takes no attribute \"{}\"", name);
    } else if (const size_t type = kAttributeCodes.find(spec->type); type != value.index()) {
      return fmt::format("its attribute \"{}\" must be {}", name, kAttributeTypes[type]);
    }
  }
  return "";
}

std::string Signature::find_malformation(const ir::Node& node) const {
  std::string problem = find_wrong_operand(inputs_, node.inputs, "input");
  if (problem.empty()) problem = find_wrong_operand(outputs_, node.outputs, "output");
  return problem.empty() ? find_wrong_attribute(node.attributes) : problem;
}

std::vector<DType> Signature::check_types(const std::vector<DType>& inputs, size_t output_count) const {
  std::array<DType, kTypeVariables.size()> bound{};
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == DType::kUnknown) continue;
    const Operand& operand = inputs_[std::min(i, inputs_.size() - 1)];
    if (const std::string_view need = unmet_need(operand.type, inputs[i]); !need.empty()) {
      refuse("input \"{}\" is {}, but must be {}", operand.name, name_of(inputs[i]), need);
    }
    const size_t variable = variable_of(operand.type);
    if (variable == std::string_view::npos) continue;
    if (bound[variable] != DType::kUnknown && bound[variable] != inputs[i]) {
      refuse("element types differ: {} and {}", name_of(bound[variable]), name_of(inputs[i]));
    }
    bound[variable] = inputs[i];
  }
  std::vector<DType> outputs(output_count);
  for (size_t i = 0; i < output_count && !outputs_.empty(); ++i) {
    const std::string_view type = output(i).type;
    if (const size_t variable = variable_of(type); variable != type.npos) {
      outputs[i] = bound[variable];
    } else if (!type.empty()) {
      outputs[i] = ir::parse_dtype(type).value_or(DType::kUnknown);
    }
  }
  return outputs;
}

}  // namespace carina::shape
