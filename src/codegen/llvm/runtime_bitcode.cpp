#include "codegen/llvm/runtime_bitcode.h"

#define EMBED(name)                                                                           \
  asm(".pushsection .rodata\n.balign 8\n" #name "_begin: .incbin \"" BITCODE_FOLDER "/" #name \
      ".bc\"\n" #name "_end:\n.popsection");                                                  \
  extern "C" [[gnu::visibility("hidden")]] const uint8_t name##_begin[], name##_end[]

EMBED(x86_64);
EMBED(aarch64);
EMBED(cortex_m);

namespace carina::toolchain {

ByteSpan runtime_bitcode(carina_host host) {
  if (host >= CARINA_HOST_CORTEX_M55) return {cortex_m_begin, cortex_m_end};
  if (host >= CARINA_HOST_AARCH64_NEON) return {aarch64_begin, aarch64_end};
  return {x86_64_begin, x86_64_end};
}

}  // namespace carina::toolchain
