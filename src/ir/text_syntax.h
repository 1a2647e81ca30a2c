#pragma once

#include <algorithm>

#include "ir/graph.h"
#include "ir/layout.h"
#include "ir/limits.h"

// What the printer and the parser of the text form agree on.
namespace carina::ir {

inline constexpr std::string_view kNameCharacters = "./";  // beside those of a word

inline std::string_view default_domain(std::string_view op) {
  const auto is_lower = [](char c) { return c >= 'a' && c <= 'z'; };
  if (std::ranges::none_of(op, is_lower))
    return op == "GRU" || op == "DFT" || op == "STFT" || op == "LRN" ? kOnnxDomain : kTfliteDomain;
  return is_lower(op[0]) ? kPrimitiveDomain : kOnnxDomain;
}

inline int default_version(std::string_view domain) { return domain == kOnnxDomain ? kNewestOnnxOpset : 1; }

// Sets the domain, the operator and its default version from "domain.name", or from a name alone.
inline void set_operator(Node& node, std::string_view name) {
  const size_t dot = name.rfind('.');
  node.op = name.substr(dot + 1);
  node.domain = dot == name.npos ? default_domain(name) : name.substr(0, dot);
  node.version = default_version(node.domain);
}

// Constants of other types are written as their bytes.
inline bool has_numbers(DType dtype) {
  return is_integer(dtype) || (dtype >= DType::kBool && dtype <= DType::kFloat64);
}

}  // namespace carina::ir
