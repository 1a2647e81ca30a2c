#pragma once

#include <array>
#include <map>
#include <unordered_map>

#include "ir/tensor.h"
#include "runtime/carina_format.h"

namespace carina::package {

// A tensor that the caller sees.
struct Port {
  ir::Tensor tensor;  // a state's data is its first value
  int64_t offset = 0;
  std::map<int, int64_t> used_at;  // by axis; see carina_dim
};

struct Profile {
  std::vector<Port> inputs, outputs, states;
  std::vector<carina_step> steps;
  int64_t arena_bytes = 0, fast_bytes = 0;
};

// A package's sizes and offsets have 31 bits; more is refused.
uint32_t to_word(int64_t size);

// Collects the sections of a package. Equal strings, weights and payloads are stored once.
class Builder {
 public:
  uint32_t add_string(std::string_view text);
  uint32_t add_weights(ByteSpan weights);
  uint32_t add_payload(ByteSpan payload);
  uint32_t add_arguments(std::span<const uint32_t> words);  // gives the index of the first
  uint32_t add_kernel(const std::string& symbol);           // gives its index
  void add_profile(const Profile& profile);
  void set_section(carina_section_id id, ByteSpan content);

  Bytes finish(carina_host host) const;

 private:
  uint32_t add_once(carina_section_id id, ByteSpan piece, size_t alignment);
  template <typename Record>
  carina_range append(carina_section_id id, std::span<const Record> records);
  carina_range add_ports(const std::vector<Port>& ports, bool are_states);

  std::array<Bytes, CARINA_SECTION_COUNT> sections_;
  std::array<std::unordered_multimap<size_t, uint32_t>, CARINA_SECTION_COUNT> offsets_by_hash_;
  uint32_t arena_bytes_ = 0, fast_bytes_ = 0;
};

}  // namespace carina::package
