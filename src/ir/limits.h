#pragma once

#include <cstdint>

// What a model may ask for. docs/limits.md lists them.
namespace carina::ir {

inline constexpr int64_t kMaxNodes = 1'000'000;  // over all subgraphs, with functions inlined
inline constexpr int64_t kMaxTensors = 4'000'000;
inline constexpr int kMaxRank = 32;
inline constexpr int kMaxNesting = 24;       // of subgraphs and functions
inline constexpr int kMaxTextNesting = 200;  // of parentheses in the text form
inline constexpr int64_t kMaxTensorBytes = (int64_t{1} << 31) - 1;
inline constexpr int kMaxExpressionSize = 1000;  // symbols and operations in one dimension
inline constexpr int kMaxProfiles = 1000;
inline constexpr int kNewestOnnxOpset = 25;

}  // namespace carina::ir
