#pragma once

#include <string>

#include "support/bytes.h"

namespace carina {

// FlatBuffers and Protobuf both end here.
inline constexpr int64_t kMaxFileBytes = (int64_t{1} << 31) - 1;

Bytes read_file(const std::string& path);

// Refuses an output that is one of the inputs, under any name, or has no folder. Empty paths are skipped.
void prepare_output(const std::string& output, const std::vector<std::string>& inputs);

void make_folder(const std::string& path);  // with its parents, unless it exists

// Writes under a temporary name and renames, so `path` holds either its old content or all of the new.
void write_file(const std::string& path, ByteSpan content);

// The same for files that belong together: none is renamed before all are written.
void write_files(const std::vector<std::pair<std::string, ByteSpan>>& files);

}  // namespace carina
