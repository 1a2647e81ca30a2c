#pragma once

#include <string>

#include "runtime/carina_format.h"
#include "support/bytes.h"

// All that Carina asks of LLVM and LLD. It is a module of its own, so that most commands never load them.
namespace carina::toolchain {

// What bitcode calls to get Helium's instructions. Vectors are passed as 128-bit integers.
inline constexpr const char* kHeliumDotProduct8 = "carina_vmladava_s8";
inline constexpr const char* kHeliumDotProduct16 = "carina_vmladava_s16";
inline constexpr const char* kHeliumDoublingHighProduct = "carina_vqrdmulh";
inline constexpr const char* kHeliumRoundingShiftLeft = "carina_vrshl";

struct Object {
  std::string name;
  Bytes content;
};

struct LibraryParts {
  carina_host host = CARINA_HOST_NONE;
  const char* processor = nullptr;  // LLVM's name; null for the architecture's baseline
  std::string prefix;
  ByteSpan package;
  std::vector<Object> kernels;  // in the package's order
  bool uses_npu = false;
  Bytes test_data;  // none: no self-test
};

struct Archive {
  Bytes content;
  int64_t kernel_stack_bytes = 0;  // the largest frame; known for a Cortex-M
};

struct Toolchain {
  // Halide's bitcode as an object for another processor. 32-bit Arm becomes a Cortex-M with Helium.
  Bytes (*retarget)(ByteSpan bitcode, const char* processor);
  // A stripped shared object that exports the symbol which each object is named by. It may write in `folder`.
  Bytes (*link_shared)(const std::vector<Object>& objects, const std::string& folder);
  // A static library of the package, its kernels and the runtime. All of its symbols start with the prefix.
  Archive (*make_archive)(const LibraryParts& parts);
};

extern "C" const Toolchain* carina_toolchain();

}  // namespace carina::toolchain
