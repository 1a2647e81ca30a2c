#pragma once

#include "ir/tensor.h"

namespace carina::ir {

inline std::string_view name_of(Layout layout) {
  constexpr std::string_view kNames[] = {"any", "NCHW", "NHWC", "NHCWB16"};
  return kNames[static_cast<int>(layout)];
}

}  // namespace carina::ir
