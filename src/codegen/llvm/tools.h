#pragma once

#include <llvm/Support/Error.h>
#include <llvm/Support/MemoryBufferRef.h>

#include "codegen/llvm/toolchain.h"
#include "support/error.h"

namespace llvm {
class Module;
}

// The inside of the module.
namespace carina::toolchain {

Bytes retarget(ByteSpan bitcode, const char* processor);
Bytes link_shared(const std::vector<Object>& objects, const std::string& folder);
Archive make_archive(const LibraryParts& parts);

// `processor` may be null.
Bytes emit_object(llvm::Module& module, const char* processor);
void select_helium_instructions(llvm::Module& module);

inline llvm::MemoryBufferRef buffer_of(ByteSpan bytes, llvm::StringRef name = "") {
  return {text_of(bytes), name};
}

template <typename T>
T take(llvm::Expected<T> result) {
  if (!result) internal_error("LLVM: {}", llvm::toString(result.takeError()));
  return std::move(*result);
}

}  // namespace carina::toolchain
