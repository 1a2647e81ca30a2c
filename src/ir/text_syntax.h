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

// Constants of other types are written as their bytes.
inline bool has_numbers(DType dtype) {
  return is_integer(dtype) || (dtype >= DType::kBool && dtype <= DType::kFloat64);
}

}  // namespace carina::ir
