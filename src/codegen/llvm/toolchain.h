#pragma once

#include <string>

#include "support/bytes.h"

// All that Carina asks of LLVM and LLD. It is a module of its own, so that most commands never load them.
namespace carina::toolchain {

struct Object {
  std::string name;
  Bytes content;
};

struct Toolchain {
  // Halide's bitcode for 32-bit Arm, as an object for a Cortex-M with Helium.
  Bytes (*retarget)(ByteSpan bitcode, const char* processor);
  // A stripped shared object that exports the symbol which each object is named by. It may write in `folder`.
  Bytes (*link_shared)(const std::vector<Object>& objects, const std::string& folder);
};

extern "C" const Toolchain* carina_toolchain();

}  // namespace carina::toolchain
