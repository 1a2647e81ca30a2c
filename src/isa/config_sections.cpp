#include "isa/config_sections.h"

#include <ini.h>

#include <algorithm>
#include <set>

#include "support/error.h"
#include "support/file.h"
#include "support/text.h"

namespace carina::isa {
namespace {

using Sections = std::map<std::string, ConfigSection>;

// Arm's standard systems. The keys that are left out have the defaults of the NPU's family.
struct StandardSystem {
  const char* name;
  int megahertz;
  int sram_ports, sram_burst, sram_latency, sram_outstanding;
  const char* external;
  double clock_scale;
  int ports, read_latency, write_latency, max_reads, max_writes;
};

constexpr StandardSystem kStandardSystems[] = {
    {"Ethos_U55_Deep_Embedded", 200, 1, 32, 32, 8, "OffChipFlash", 0.0625, 1, 64, 0, 2, 0},
    {"Ethos_U55_High_End_Embedded", 500, 1, 32, 32, 8, "OffChipFlash", 0.125, 1, 64, 0, 2, 0},
    {"Ethos_U65_Embedded", 500, 1, 32, 32, 8, "OffChipFlash", 0.0625, 1, 64, 0, 2, 0},
    {"Ethos_U65_Mid_End", 500, 1, 32, 32, 8, "Dram", 0.46875, 1, 500, 250, 12, 6},
    {"Ethos_U65_High_End", 1000, 1, 32, 32, 16, "Dram", 0.234375, 1, 500, 250, 24, 12},
    {"Ethos_U65_Client_Server", 1000, 1, 32, 32, 16, "Dram", 0.75, 1, 500, 250, 24, 12},
    {"Ethos_U85_SYS_Flash_Low", 200, 2, 64, 8, 8, "OffChipFlash", 0.0625, 1, 32, 0, 2, 0},
    {"Ethos_U85_SYS_Flash_High", 500, 2, 64, 32, 8, "OffChipFlash", 0.0625, 1, 64, 0, 2, 0},
    {"Ethos_U85_SYS_DRAM_Low", 500, 2, 64, 16, 8, "Dram", 0.46875, 1, 500, 250, 24, 12},
    {"Ethos_U85_SYS_DRAM_Mid", 1000, 2, 64, 32, 8, "Dram", 0.75, 1, 500, 250, 64, 32},
    {"Ethos_U85_SYS_DRAM_Mid_512", 1000, 2, 64, 32, 8, "Dram", 0.75, 1, 500, 250, 64, 32},
    {"Ethos_U85_SYS_DRAM_Mid_1024", 1000, 2, 64, 32, 8, "Dram", 0.75, 2, 500, 250, 64, 32},
    {"Ethos_U85_SYS_DRAM_High", 1000, 4, 64, 32, 8, "Dram", 0.75, 2, 500, 250, 64, 32},
    {"Ethos_U85_SYS_DRAM_High_2048", 1000, 4, 64, 32, 8, "Dram", 0.75, 2, 500, 250, 64, 32},
};

struct StandardMode {
  const char* name;
  int constants_port, arena_port, cache_kib;
};

constexpr StandardMode kStandardModes[] = {
    {"Sram_Only", 0, 0, 0},
    {"Shared_Sram", 1, 0, 0},
    {"Dedicated_Sram", 1, 1, 384},
    {"Dedicated_Sram_256KB", 1, 1, 256},
    {"Dedicated_Sram_384KB", 1, 1, 384},
    {"Dedicated_Sram_512KB", 1, 1, 512},
};

template <typename Value>
void set(ConfigSection& section, const std::string& key, const Value& value) {
  section[lower_case(key)] = {fmt::format("{}", value), key};
}

ConfigSection section_of(const StandardSystem& system) {
  ConfigSection section;
  const std::string external = system.external;
  set(section, "core_clock", system.megahertz * 1e6);
  set(section, "axi0_port", "Sram");
  set(section, "axi1_port", external);
  set(section, "Sram_ports_used", system.sram_ports);
  set(section, "Sram_burst_length", system.sram_burst);
  set(section, "Sram_read_latency", system.sram_latency);
  set(section, "Sram_write_latency", system.sram_latency);
  set(section, "Sram_max_reads", system.sram_outstanding);
  set(section, "Sram_max_writes", system.sram_outstanding);
  set(section, external + "_clock_scale", system.clock_scale);
  set(section, external + "_ports_used", system.ports);
  set(section, external + "_burst_length", 128);
  set(section, external + "_read_latency", system.read_latency);
  set(section, external + "_write_latency", system.write_latency);
  set(section, external + "_max_reads", system.max_reads);
  set(section, external + "_max_writes", system.max_writes);
  return section;
}

ConfigSection section_of(const StandardMode& mode) {
  ConfigSection section;
  set(section, "const_mem_area", fmt::format("Axi{}", mode.constants_port));
  set(section, "arena_mem_area", fmt::format("Axi{}", mode.arena_port));
  set(section, "cache_mem_area", "Axi0");
  if (mode.cache_kib != 0) set(section, "arena_cache_size", mode.cache_kib * 1024);
  return section;
}

const Sections& standard_sections() {
  static const Sections kSections = [] {
    Sections all;
    for (const auto& system : kStandardSystems) {
      all[std::string("System_Config.") + system.name] = section_of(system);
    }
    for (const auto& mode : kStandardModes) all[std::string("Memory_Mode.") + mode.name] = section_of(mode);
    return all;
  }();
  return kSections;
}

// inih cuts lines at 200 characters and titles at 50, and takes an indented line as a continuation. So it
// gets one trimmed line at a time, and titles are read here.
void parse_file(const std::string& path, Sections& sections) {
  const Bytes content = read_file(path);
  std::string_view rest = text_of(content);
  if (rest.starts_with("\xEF\xBB\xBF")) rest.remove_prefix(3);
  if (rest.find('\0') != std::string_view::npos) refuse("{}: not UTF-8 text; save it as UTF-8", path);

  struct Place {
    ConfigSection* section = nullptr;
    std::string origin;
  } place;
  const auto store = [](void* user, const char*, const char* key, const char* value) {
    const auto& at = *static_cast<Place*>(user);
    (*at.section)[lower_case(key)] = {value, at.origin + ": " + key};
    return 1;
  };
  for (int number = 1; !rest.empty(); ++number) {
    const size_t length = std::min(rest.find_first_of("\r\n"), rest.size());
    const std::string line(
        trim(rest.substr(0, std::min(length, rest.substr(0, length).find_first_of(";#")))));
    rest.remove_prefix(std::min(rest.size(), length + (rest.substr(length).starts_with("\r\n") ? 2 : 1)));
    if (line.empty()) continue;
    place.origin = fmt::format("{}:{}", path, number);
    if (line.starts_with('[') && line.ends_with(']')) {
      place.section = &sections[std::string(trim(std::string_view(line).substr(1, line.size() - 2)))];
    } else if (place.section == nullptr || ini_parse_string(line.c_str(), store, &place) != 0) {
      refuse("{}: expected a [section], or a key=value line below one", place.origin);
    }
  }
}

}  // namespace

ConfigSections::ConfigSections(const std::vector<std::string>& files) {
  for (const std::string& path : files) {
    if (path == "Arm/vela.ini") continue;  // Vela's name for its bundled file: the standard sections
    parse_file(path, sections_);
  }
}

const ConfigSection* ConfigSections::lookup(const std::string& title) const {
  for (const Sections* sections : {&sections_, &standard_sections()}) {
    if (const auto exact = sections->find(title); exact != sections->end()) return &exact->second;
    for (const auto& [other, section] : *sections) {
      if (lower_case(other) == lower_case(title)) return &section;
    }
  }
  return nullptr;
}

std::vector<std::string> ConfigSections::names(const std::string& kind) const {
  std::set<std::string> names;
  for (const Sections* sections : {&sections_, &standard_sections()}) {
    for (const auto& [title, section] : *sections) {
      if (title.starts_with(kind + ".")) names.insert(title.substr(kind.size() + 1));
    }
  }
  return {names.begin(), names.end()};
}

ConfigSection ConfigSections::find(const std::string& kind, const std::string& name) const {
  const ConfigSection* section = lookup(kind + "." + name);
  if (section == nullptr) {
    std::string known;
    for (const std::string& other : names(kind)) known += (known.empty() ? "" : ", ") + other;
    refuse("there is no section [{}.{}]; the choices are {}", kind, name, known);
  }
  constexpr int kMaxAncestors = 64;
  ConfigSection merged;
  for (int ancestors = 0;; ++ancestors) {
    merged.insert(section->begin(), section->end());
    const auto inherit = section->find("inherit");
    if (inherit == section->end()) return merged;
    const ConfigValue& parent = inherit->second;
    if (ancestors == kMaxAncestors) {
      refuse("{}: sections inherit in a circle, or more than {} deep", parent.origin, kMaxAncestors);
    }
    section = lookup(parent.text);
    if (section == nullptr) refuse("{}: there is no section [{}]", parent.origin, parent.text);
  }
}

}  // namespace carina::isa
