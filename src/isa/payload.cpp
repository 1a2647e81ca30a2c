#include "isa/payload.h"

#include <cstring>
#include <optional>

#include "support/error.h"

namespace carina::isa {
namespace {

constexpr uint32_t kMagic = 0x31504F43;  // "COP1"
constexpr uint32_t kConfigRelease = 0x00100000;
constexpr int kArchitectureShift = 20;  // in the ID word

// The low byte of a word that tells the driver what to do.
enum Action : uint8_t { kCheckConfig = 1, kRunStream = 2, kNothing = 5 };

const Accelerator& accelerator_of(uint32_t config, uint32_t id) {
  const Accelerator* npu = find_accelerator(config);
  if (npu == nullptr) refuse("the payload is for an unknown NPU (configuration word {:#010x})", config);
  if (id >> kArchitectureShift > npu->id_word >> kArchitectureShift || id >> 28 != npu->id_word >> 28) {
    refuse("the payload is for another architecture version of {} (ID word {:#010x})", npu->name, id);
  }
  return *npu;
}

void check_length(size_t words) {
  if (words > kMaxStreamWords) {
    refuse("the command stream has {} words, and the driver takes at most {}", words, kMaxStreamWords);
  }
}

}  // namespace

Bytes wrap_payload(const Accelerator& npu, std::span<const uint32_t> words) {
  check_length(words.size());
  const auto count = static_cast<uint32_t>(words.size());
  std::vector<uint32_t> all = {kMagic,          kConfigRelease | kCheckConfig,
                               npu.config_word, npu.id_word,
                               kNothing,        kNothing,
                               kNothing,        kRunStream | (count >> 16) << 8 | (count & 0xFFFF) << 16};
  all.insert(all.end(), words.begin(), words.end());
  const ByteSpan bytes = bytes_of(all);
  return {bytes.begin(), bytes.end()};
}

Payload parse_payload(ByteSpan payload) {
  if (payload.size() < 4 || payload.size() % 4 != 0) {
    refuse("a driver payload is a whole number of 32-bit words, but this one has {} bytes", payload.size());
  }
  std::vector<uint32_t> all(payload.size() / 4);
  std::memcpy(all.data(), payload.data(), payload.size());
  if (all[0] != kMagic) refuse("the driver payload does not start with \"COP1\"");

  std::span<const uint32_t> rest = std::span(all).subspan(1);
  const auto take = [&](size_t count) {
    if (count > rest.size()) refuse("the driver payload is cut short by {} bytes", (count - rest.size()) * 4);
    const auto taken = rest.first(count);
    rest = rest.subspan(count);
    return taken;
  };
  const Accelerator* npu = nullptr;
  std::optional<std::span<const uint32_t>> stream;
  while (!rest.empty()) {
    const uint32_t word = take(1)[0];
    if ((word & 0xFF) == kCheckConfig) {
      const auto config = take(2);
      npu = &accelerator_of(config[0], config[1]);
    } else if ((word & 0xFF) == kRunStream) {
      if (stream) refuse("the driver payload has more than one command stream");
      stream = take((word >> 8 & 0xFF) << 16 | word >> 16);
      check_length(stream->size());
    } else if ((word & 0xFF) != kNothing) {
      refuse("the driver payload has the unknown action {}", word & 0xFF);
    }
  }
  if (npu == nullptr) refuse("the driver payload does not name its NPU");
  if (!stream) refuse("the driver payload has no command stream");
  return {npu, {stream->begin(), stream->end()}};
}

}  // namespace carina::isa
