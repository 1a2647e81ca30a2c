#pragma once

#include "simulator/program.h"
#include "support/error.h"

namespace carina::sim {

// Offsets are in bytes from the first command, as the disassembler shows them.
inline Error fault_at(int word, std::string_view name, const Error& cause) {
  return {cause.kind(), fmt::format("command at {:#08x} ({}): {}", word * 4, name, cause.what())};
}

// "the CONV at 0x000120"
inline std::string mention(const Command& command) {
  return fmt::format("the {} at {:#08x}", name_of(command), command.word * 4);
}

// Calls visit(index, work) for each command, and puts the command's offset before any error.
template <typename Visit>
void for_each_command(const Program& program, Visit&& visit) {
  for (size_t i = 0; i < program.commands.size(); ++i) {
    const Command& command = program.commands[i];
    try {
      std::visit([&](const auto& work) { visit(i, work); }, command.work);
    } catch (const Error& error) {
      throw fault_at(command.word, name_of(command), error);
    }
  }
}

}  // namespace carina::sim
