#pragma once

#include "runtime/carina_format.h"
#include "support/bytes.h"

namespace carina::toolchain {

// runtime/firmware/library.c, compiled for a processor.
ByteSpan runtime_bitcode(carina_host host);

}  // namespace carina::toolchain
