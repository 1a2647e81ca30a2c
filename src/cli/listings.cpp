#include "cli/commands.h"
#include "cli/console.h"
#include "driver/present/present.h"
#include "isa/config_sections.h"
#include "operators_page.h"
#include "support/file.h"
#include "support/join.h"

namespace carina::cli {

int list_configurations(const Arguments& arguments) {
  std::vector<std::string> lines{"Arm/vela.ini"};
  if (!arguments.list_configs.empty()) {
    lines.clear();
    const isa::ConfigSections sections({arguments.list_configs});
    for (const char* kind : {"System_Config", "Memory_Mode"}) {
      for (const std::string& name : sections.names(kind)) lines.push_back(fmt::format("{}.{}", kind, name));
    }
  }
  print_line(arguments.json ? driver::object_json("configs", lines) : join(lines, "\n"));
  return 0;
}

int list_operators(const Arguments& arguments) {
  const std::string path = "SUPPORTED_OPS.md";
  write_file(path, bytes_of(kOperatorsPage));
  print_line(arguments.json ? driver::object_json("files", std::vector{path}) : "Wrote " + path);
  return 0;
}

}  // namespace carina::cli
