#pragma once

#include <span>

#include "codegen/npu/command.h"
#include "isa/accelerator.h"

// Keeps the operations' tables in the NPU's table RAM.
namespace carina::npu {

inline constexpr int kTableSlotBytes = 256;

int table_bytes(const Operation& operation);

// With 16 banks the tables share their RAM with the accumulators.
constexpr bool destroys_tables(const isa::Accelerator& npu, const Operation& operation) {
  return npu.shram_banks == 16 && !operation.table;
}

struct TablePlan {
  struct Load {
    size_t before = 0, user = 0;  // commands
  };
  std::vector<Load> loads;    // in order
  std::vector<int8_t> slots;  // for each command with a table, the first slot of it
};

TablePlan plan_tables(const isa::Accelerator& npu, std::span<const Command> commands);

}  // namespace carina::npu
