#pragma once

#include "codegen/npu/command.h"
#include "codegen/npu/encoding/arithmetic.h"
#include "isa/commands.h"

// Sets the NPU's registers for a command.
namespace carina::npu {

// Appends commands to a stream, and leaves out those that would change no register.
class RegisterWriter {
 public:
  explicit RegisterWriter(std::vector<uint32_t>& words) : words_(words) {}

  void run(isa::Code code, uint64_t parameter = 0) { isa::append(words_, code, parameter); }

  void set(isa::Code code, uint64_t value) {
    if (!isa::has_second_word(code)) value = isa::field::kParameter(value);
    if (known(code) != value) isa::append(words_, code, value);
    known(code) = value;
  }
  void set_address(isa::Code code, int64_t value) { set(code, isa::field::kAddress(value)); }

  // For a register whose value does not matter: it only must have one.
  void set_once(isa::Code code, uint64_t value) {
    if (!known(code)) set(code, value);
  }
  void set_at_least(isa::Code code, uint64_t value) { set(code, std::max(value, known(code).value_or(0))); }

  void forget(isa::Code code) { known(code).reset(); }

 private:
  std::optional<uint64_t>& known(isa::Code code) { return values_[isa::slot_of(code)]; }

  std::vector<uint32_t>& words_;
  std::array<std::optional<uint64_t>, isa::kCodeSlots> values_;
};

struct KernelSetup {
  const isa::Accelerator& npu;
  const KernelCommand& command;
  const Arithmetic& arithmetic;
  int table_slot = 0;
  // U85: its place in a chain, whose first command decides the blocks and the accumulators.
  int link = 0;
  BlockConfig config;
  bool wide_accumulators = false;
};

// All registers but BLOCKDEP. Returns the command that starts the operation.
isa::Instruction set_kernel_registers(RegisterWriter& out, const KernelSetup& setup);

// The U85 keeps some registers for each link of a chain, so they must be written anew around every link.
void forget_chain_registers(RegisterWriter& out);

}  // namespace carina::npu
