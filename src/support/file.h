#pragma once

#include <string>

#include "support/bytes.h"

namespace carina {

// FlatBuffers and Protobuf both end here.
inline constexpr int64_t kMaxFileBytes = (int64_t{1} << 31) - 1;

Bytes read_file(const std::string& path);

// Writes under a temporary name and renames, so `path` holds either its old content or all of the new.
void write_file(const std::string& path, ByteSpan content);

}  // namespace carina
