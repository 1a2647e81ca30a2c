#pragma once

#include "simulator/program.h"
#include "simulator/registers.h"

namespace carina::sim {

enum class Operand : uint8_t { kIfm, kIfm2, kOfm };

// Only the registers that matter for a feature map of this extent need to be set.
FeatureMap decode_operand(const Registers& registers, Operand operand, Extent extent, bool scalar = false);

// A 16-bit register as a value of a signed or an unsigned type.
inline int32_t extend16(uint64_t value, bool is_signed) {
  return is_signed ? isa::field::kParameter.get_signed(value) : isa::field::kParameter.get(value);
}

}  // namespace carina::sim
