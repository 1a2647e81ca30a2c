#pragma once

#include "package/package.h"

namespace carina::package {

// A C identifier made from a file's stem, for the symbols of its library.
std::string symbol_prefix(std::string_view stem);

struct HeaderOptions {
  std::string prefix;
  carina_host host = CARINA_HOST_NONE;
  std::string_view npu;     // its name, if the model uses one
  int64_t stack_bytes = 0;  // 0: not known
  bool has_self_test = false;
};

// The header of a model's static library. It declares runtime/firmware/library.c.
std::string c_header(const Package& package, const HeaderOptions& options);

}  // namespace carina::package
