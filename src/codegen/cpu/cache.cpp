#include "codegen/cpu/cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <optional>

#include "support/error.h"
#include "support/file.h"

namespace carina::cpu {
namespace {

namespace fs = std::filesystem;

// Entries are spread over 256 folders by their keys, so trimming each to this keeps the whole under 1 GiB.
constexpr uintmax_t kFolderBytes = 4 << 20;

std::optional<fs::path> cache_folder() {
  for (const auto& [variable, below] :
       {std::pair{"CARINA_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "carina"}, {"HOME", ".cache/carina"}}) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && *folder != '\0') return fs::path(folder) / below;
  }
  return std::nullopt;
}

// An entry ends with a hash of its content.
std::optional<Bytes> load(const fs::path& path) {
  if (utimensat(AT_FDCWD, path.c_str(), nullptr, 0) != 0 && errno == ENOENT) return std::nullopt;
  try {
    Bytes content = read_file(path);
    XXH64_hash_t hash = 0;
    if (content.size() < sizeof hash) return std::nullopt;
    std::memcpy(&hash, &content[content.size() - sizeof hash], sizeof hash);
    content.resize(content.size() - sizeof hash);
    if (hash == XXH3_64bits(content.data(), content.size())) return content;
  } catch (const Error&) {
    return std::nullopt;
  }
  return std::nullopt;
}

void drop_least_recently_used(const fs::path& folder) {
  std::error_code ignored;
  std::vector<std::pair<fs::file_time_type, fs::path>> entries;
  for (fs::directory_iterator entry(folder, ignored), end; entry != end; entry.increment(ignored)) {
    if (entry->path().extension() == ".kernel") entries.emplace_back(entry->last_write_time(ignored), *entry);
  }
  std::ranges::sort(entries, std::greater{});
  uintmax_t newer_bytes = 0;
  for (const auto& [time, path] : entries) {
    if (newer_bytes > kFolderBytes) fs::remove(path, ignored);
    if (const uintmax_t bytes = fs::file_size(path, ignored); !ignored) newer_bytes += bytes;
  }
}

void store(const fs::path& path, Bytes content) {
  const std::array hash{XXH3_64bits(content.data(), content.size())};
  content.insert(content.end(), bytes_of(hash).begin(), bytes_of(hash).end());
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  try {
    write_file(path, content);
  } catch (const Error&) {
    return;
  }
  drop_least_recently_used(path.parent_path());
}

}  // namespace

std::string cache_key(std::string_view description) {
  const std::string text = CARINA_GENERATOR_HASH + std::string(description);
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

Bytes cached(const std::string& key, const std::function<Bytes()>& make) {
  const std::optional<fs::path> folder = cache_folder();
  if (!folder) return make();
  const fs::path path = *folder / key.substr(0, 2) / (key + ".kernel");
  if (std::optional<Bytes> content = load(path)) return std::move(*content);
  Bytes content = make();
  store(path, content);
  return content;
}

}  // namespace carina::cpu
