#pragma once

#include <functional>
#include <string>
#include <vector>

namespace carina::cli {

struct ProcessOptions {
  std::string input;                                // its standard input
  bool quiet = false;                               // drop its standard error
  std::function<void(const std::string&)> on_line;  // of its standard output
};

// Runs a program, found on the PATH, to its end. Returns its exit status, or 128 plus the signal that ended
// it.
int run_process(const std::vector<std::string>& command, const ProcessOptions& options);

std::string own_executable();

}  // namespace carina::cli
