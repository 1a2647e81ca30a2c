#pragma once

#include <span>
#include <string>

#include "codegen/npu/command.h"
#include "isa/accelerator.h"

// From operations and commands to the NPU's bytes. All differences between the NPUs' encodings end here.
namespace carina::npu {

// Why the NPU cannot compute this operation exactly, in a user's words; none if it can. `inputs` and `output`
// are the whole operation's extents.
std::optional<std::string> why_illegal(const isa::Accelerator& npu, const Operation& operation,
                                       std::span<const Extent> inputs, Extent output);

// Whether each of these U85 operations can hand its output to the next on chip, given equal extents.
bool can_chain(const isa::Accelerator& npu, std::span<const Operation* const> operations);

// The streams for output channels first .. first + count - 1.
EncodedFilters encode_filters(const isa::Accelerator& npu, const Operation& operation,
                              const WeightOrder& order, int first, int count);

Bytes encode_table(const isa::Accelerator& npu, const Operation& operation);

struct CommandStream {
  // The words before `end_word`, back to the mark before, belong to `layer`.
  struct Mark {
    int end_word = 0, layer = -1;
  };
  std::vector<uint32_t> words;
  std::vector<Mark> marks;
};

// Runs the commands as if one after another: adds the table loads, the fewest waits and the largest safe
// BLOCKDEP, writes only the registers that change, and ends with STOP.
CommandStream encode_commands(const isa::Accelerator& npu, std::span<const Command> commands);

}  // namespace carina::npu
