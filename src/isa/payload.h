#pragma once

#include "isa/accelerator.h"
#include "support/bytes.h"

// The driver's container for a command stream: the first input of an "ethos-u" operator.
namespace carina::isa {

inline constexpr size_t kMaxStreamWords = size_t{1} << 22;

struct Payload {
  const Accelerator* npu = nullptr;
  std::vector<uint32_t> words;
};

// The commands start 32 bytes in, so they keep the payload's alignment. Refuses too long a stream.
Bytes wrap_payload(const Accelerator& npu, std::span<const uint32_t> words);

Payload parse_payload(ByteSpan payload);

}  // namespace carina::isa
