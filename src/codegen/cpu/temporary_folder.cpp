#include "codegen/cpu/temporary_folder.h"

#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "support/error.h"

namespace carina::cpu {

TemporaryFolder::TemporaryFolder() {
  const char* named = std::getenv("TMPDIR");
  const std::string parent = named != nullptr && *named != '\0' ? named : "/tmp";
  folder_ = parent + "/carina-XXXXXX";
  if (mkdtemp(folder_.data()) == nullptr)
    refuse("cannot make a folder in {}: {}", parent, std::strerror(errno));
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

}  // namespace carina::cpu
