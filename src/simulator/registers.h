#pragma once

#include <array>

#include "isa/commands.h"
#include "support/error.h"

namespace carina::sim {

// The NPU's registers while a stream is decoded. Reading one that the stream has not set is refused.
class Registers {
 public:
  explicit Registers(const isa::Accelerator& npu) : npu_(npu) { written_at_.fill(-1); }

  const isa::Accelerator& npu() const { return npu_; }
  bool is_u85() const { return npu_.family == isa::Family::kU85; }

  void write(isa::Instruction instruction, int word) {
    values_[isa::slot_of(instruction.code)] = instruction.value;
    written_at_[isa::slot_of(instruction.code)] = word;
  }

  uint64_t operator[](isa::Code code) const {
    if (written_at_[isa::slot_of(code)] < 0) refuse("register {} was never set", name(code));
    return values_[isa::slot_of(code)];
  }

  // A chain on the U85 loses what the operands' registers held before `word`.
  void forget_operands_before(int word) { operands_from_ = word; }
  uint64_t of_operand(isa::Code code) const {
    const uint64_t value = (*this)[code];
    if (written_at_[isa::slot_of(code)] < operands_from_) {
      refuse("register {} must be set again before each operation of a chain, and after it", name(code));
    }
    return value;
  }

  int at_most(isa::Code code, int limit) const {
    const uint64_t value = (*this)[code];
    if (value > static_cast<uint64_t>(limit))
      refuse("{} is {}, and at most {} fits", name(code), value, limit);
    return static_cast<int>(value);
  }

  // Of an _M1 register.
  int count(isa::Code code, int limit = 65536) const { return at_most(code, limit - 1) + 1; }
  int region(isa::Code code) const { return at_most(code, isa::kRegions - 1); }

  int64_t address(isa::Code code) const { return address_field().get((*this)[code]); }
  isa::Field address_field() const {
    return npu_.family == isa::Family::kU55 ? isa::field::kWord : isa::field::kAddress;
  }

  [[noreturn]] void reserved(isa::Code code) const {
    refuse("{} has no meaning here", isa::to_string(npu_.family, {code, (*this)[code]}));
  }

  std::string_view name(isa::Code code) const { return isa::name_of(npu_.family, code); }

 private:
  const isa::Accelerator& npu_;
  std::array<uint64_t, isa::kCodeSlots> values_{};
  std::array<int, isa::kCodeSlots> written_at_;
  int operands_from_ = 0;
};

}  // namespace carina::sim
