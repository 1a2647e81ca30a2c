#include "support/file.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>

#include "support/error.h"

namespace carina {
namespace {

namespace fs = std::filesystem;

// Returns errno, or 0.
int write_all(const std::string& path, const char* mode, ByteSpan content) {
  std::FILE* file = std::fopen(path.c_str(), mode);
  if (file == nullptr) return errno;
  const bool written = content.empty() || std::fwrite(content.data(), content.size(), 1, file) == 1;
  const int cause = written ? 0 : errno;
  return std::fclose(file) != 0 ? errno : cause;
}

}  // namespace

Bytes read_file(const std::string& path) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  if (error) refuse("{}: cannot read: {}", path, error.message());
  if (size > kMaxFileBytes) refuse("{}: {} bytes is past the limit of 2 GiB", path, size);
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file) refuse("{}: cannot read: {}", path, std::strerror(errno));
  Bytes content(size);
  if (size != 0 && std::fread(content.data(), size, 1, file.get()) != 1) {
    refuse("{}: cannot read all of its {} bytes", path, size);
  }
  return content;
}

void prepare_output(const std::string& output, const std::vector<std::string>& inputs) {
  std::error_code error;
  for (const std::string& input : inputs) {
    if (fs::equivalent(output, input, error))
      usage_error("{} is an input; writing to it would destroy it", output);
  }
  const fs::path folder = fs::path(output).parent_path();
  if (!folder.empty() && !fs::is_directory(folder, error))
    refuse("{}: cannot write: there is no such folder", output);
}

void make_folder(const std::string& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) refuse("{}: cannot make the folder: {}", path, error.message());
}

void write_file(const std::string& path, ByteSpan content) { write_files({{path, content}}); }

void write_files(const std::vector<std::pair<std::string, ByteSpan>>& files) {
  static std::atomic<int> count = 0;
  std::error_code ignored;
  std::vector<std::pair<std::string, std::string>> renames;
  const auto check = [&](const std::string& path, int cause) {
    if (cause == 0) return;
    for (const auto& [temporary, target] : renames) fs::remove(temporary, ignored);
    refuse("{}: cannot write: {}", path, std::strerror(cause));
  };
  for (const auto& [path, content] : files) {
    if (fs::is_other(path, ignored) || fs::is_directory(path, ignored)) {
      check(path, write_all(path, "wb", content));  // renaming would replace a device or pipe
      continue;
    }
    const std::string target =
        fs::is_symlink(path, ignored) ? fs::weakly_canonical(path, ignored).string() : path;
    renames.emplace_back(fmt::format("{}.{}-{}.tmp", target, getpid(), count++), target);
    check(path, write_all(renames.back().first, "wb", content));
  }
  for (const auto& [temporary, target] : renames) {
    check(target, std::rename(temporary.c_str(), target.c_str()) == 0 ? 0 : errno);
  }
}

}  // namespace carina
