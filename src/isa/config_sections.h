#pragma once

#include <map>
#include <string>
#include <vector>

// The sections of vela.ini files, before their values are interpreted.
namespace carina::isa {

struct ConfigValue {
  std::string text;
  std::string origin;  // "board.ini:12: Sram_clock_scale"
};

// By key, in lower case.
using ConfigSection = std::map<std::string, ConfigValue>;

class ConfigSections {
 public:
  // Later files override the keys of earlier ones.
  explicit ConfigSections(const std::vector<std::string>& files);

  // The section `kind`.`name` with all that it inherits. A file's section hides a standard one of that name.
  ConfigSection find(const std::string& kind, const std::string& name) const;

  // Of the files' sections and the standard ones, sorted.
  std::vector<std::string> names(const std::string& kind) const;

 private:
  const ConfigSection* lookup(const std::string& title) const;

  std::map<std::string, ConfigSection> sections_;
};

}  // namespace carina::isa
