#pragma once

#include <map>
#include <string>
#include <vector>

namespace carina::cli {

struct Syntax {
  std::map<std::string, std::vector<std::string>> options;  // of each command
  std::map<std::string, std::vector<std::string>> choices;  // of the options that have a fixed set
};

// For "bash", "zsh" or "fish".
std::string completion_script(const Syntax& syntax, std::string_view shell);

}  // namespace carina::cli
