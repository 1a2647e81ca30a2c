#pragma once

#include <cstdlib>
#include <filesystem>

namespace carina {

// The folder of real models and measurements. Tests that need it skip when it does not exist.
inline std::filesystem::path test_data() {
  const char* folder = std::getenv("CARINA_TEST_DATA");
  return folder != nullptr ? folder : "../shared";
}

}  // namespace carina
