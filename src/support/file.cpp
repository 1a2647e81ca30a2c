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

void write_file(const std::string& path, ByteSpan content) {
  std::error_code ignored;
  int cause = 0;
  if (fs::is_other(path, ignored)) {
    cause = write_all(path, "wb", content);  // renaming would replace the device or pipe
  } else {
    static std::atomic<int> count = 0;
    const std::string target =
        fs::is_symlink(path, ignored) ? fs::weakly_canonical(path, ignored).string() : path;
    const std::string temporary = fmt::format("{}.{}-{}.tmp", target, getpid(), count++);
    cause = write_all(temporary, "wb", content);
    if (cause == 0 && std::rename(temporary.c_str(), target.c_str()) != 0) cause = errno;
    if (cause != 0) fs::remove(temporary, ignored);
  }
  if (cause != 0) refuse("{}: cannot write: {}", path, std::strerror(cause));
}

}  // namespace carina
