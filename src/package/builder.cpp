#include "package/builder.h"

#include <algorithm>
#include <cstring>

#include "package/package.h"
#include "support/file.h"
#include "support/math.h"

namespace carina::package {
namespace {

// Vector loads of weights then never straddle a cache line, where the package is mapped.
constexpr size_t kCacheLine = 64;

}  // namespace

uint32_t to_word(int64_t size) {
  if (size > kMaxFileBytes)
    refuse("a package and its arena hold less than 2 GiB each; this needs {} bytes", size);
  CARINA_ASSERT(size >= 0);
  return static_cast<uint32_t>(size);
}

uint32_t Builder::add_once(carina_section_id id, ByteSpan piece, size_t alignment) {
  Bytes& section = sections_[id];
  const size_t hash = std::hash<std::string_view>{}(text_of(piece));
  for (auto [entry, end] = offsets_by_hash_[id].equal_range(hash); entry != end; ++entry) {
    if (text_of(section).substr(entry->second).starts_with(text_of(piece))) return entry->second;
  }
  const uint32_t offset = to_word(round_up(section.size(), alignment));
  section.resize(offset);
  section.insert(section.end(), piece.begin(), piece.end());
  offsets_by_hash_[id].emplace(hash, offset);
  return offset;
}

template <typename Record>
carina_range Builder::append(carina_section_id id, std::span<const Record> records) {
  const carina_range range{to_word(sections_[id].size() / sizeof(Record)), to_word(records.size())};
  const ByteSpan bytes = bytes_of(records);
  sections_[id].insert(sections_[id].end(), bytes.begin(), bytes.end());
  return range;
}

uint32_t Builder::add_string(std::string_view text) {
  return add_once(CARINA_SECTION_STRINGS, bytes_of(std::string(text) + '\0'), 1);
}

uint32_t Builder::add_weights(ByteSpan weights) {
  return add_once(CARINA_SECTION_WEIGHTS, weights, weights.size() >= 256 ? kCacheLine : CARINA_ALIGNMENT);
}

uint32_t Builder::add_payload(ByteSpan payload) {
  return add_once(CARINA_SECTION_STREAMS, payload, CARINA_ALIGNMENT);
}

uint32_t Builder::add_arguments(std::span<const uint32_t> words) {
  return append(CARINA_SECTION_ARGUMENTS, words).first;
}

uint32_t Builder::add_kernel(const std::string& symbol) {
  const std::array name{add_string(symbol)};
  return add_once(CARINA_SECTION_KERNELS, bytes_of(name), sizeof name) / sizeof name;
}

void Builder::set_section(carina_section_id id, ByteSpan content) {
  sections_[id].assign(content.begin(), content.end());
}

carina_range Builder::add_ports(const std::vector<Port>& ports, bool are_states) {
  std::vector<carina_tensor> records;
  for (const auto& [tensor, offset, used_at] : ports) {
    if (tensor.rank() > CARINA_MAX_RANK) {
      refuse("\"{}\" has {} axes; a package allows {}", tensor.name, tensor.rank(), CARINA_MAX_RANK);
    }
    std::vector<carina_dim> dims;
    for (const int64_t size : tensor.dims()) dims.push_back({to_word(size), CARINA_NONE});
    for (const auto [axis, at] : used_at) dims.at(axis).used_at = to_word(at);
    std::vector<carina_scale> scales;
    const ir::Quantization quantization = tensor.quantization.value_or(ir::Quantization{});
    for (size_t i = 0; i < quantization.scales.size(); ++i) {
      const int64_t zero_point = quantization.zero_points.at(quantization.zero_points.size() == 1 ? 0 : i);
      scales.push_back({quantization.scales[i], static_cast<int32_t>(zero_point)});
    }
    const bool has_initial = are_states && tensor.data &&
                             std::ranges::any_of(*tensor.data, [](uint8_t byte) { return byte != 0; });
    records.push_back({
        .name = add_string(tensor.name),
        .type = with_context('"' + tensor.name + '"', [&] { return stored_type(tensor.dtype()); }),
        .offset = to_word(offset),
        .bytes = to_word(tensor.byte_size()),
        .dims = append<carina_dim>(CARINA_SECTION_DIMS, dims),
        .scales = append<carina_scale>(CARINA_SECTION_SCALES, scales),
        .scale_axis = static_cast<uint32_t>(scales.size() > 1 ? quantization.axis : 0),
        .initial = has_initial ? add_weights(*tensor.data) : CARINA_NONE,
    });
  }
  return append<carina_tensor>(CARINA_SECTION_TENSORS, records);
}

void Builder::add_profile(const Profile& profile) {
  const carina_profile record{
      .inputs = add_ports(profile.inputs, false),
      .outputs = add_ports(profile.outputs, false),
      .states = add_ports(profile.states, true),
      .steps = append<carina_step>(CARINA_SECTION_STEPS, profile.steps),
      .arena_bytes = to_word(profile.arena_bytes),
      .fast_bytes = to_word(profile.fast_bytes),
  };
  append(CARINA_SECTION_PROFILES, std::span(&record, 1));
  arena_bytes_ = std::max(arena_bytes_, record.arena_bytes);
  fast_bytes_ = std::max(fast_bytes_, record.fast_bytes);
}

Bytes Builder::finish(carina_host host) const {
  std::array<carina_section, CARINA_SECTION_COUNT> table{};
  size_t end = sizeof(carina_header) + sizeof table;
  for (uint32_t id = 0; id < table.size(); ++id) {
    const size_t offset = round_up(end, id == CARINA_SECTION_WEIGHTS ? kCacheLine : CARINA_ALIGNMENT);
    table[id] = {.id = id, .offset = to_word(offset), .bytes = to_word(sections_[id].size())};
    end = offset + sections_[id].size();
  }
  Bytes file(to_word(round_up(end, CARINA_ALIGNMENT)));
  auto* header = new (file.data()) carina_header{
      .version = CARINA_FORMAT_VERSION,
      .bytes = to_word(file.size()),
      .host = sections_[CARINA_SECTION_KERNELS].empty() ? CARINA_HOST_NONE : host,
      .arena_bytes = arena_bytes_,
      .fast_bytes = fast_bytes_,
      .section_count = CARINA_SECTION_COUNT,
  };
  std::memcpy(header->magic, CARINA_MAGIC, sizeof header->magic);
  std::ranges::copy(bytes_of(table), file.begin() + sizeof *header);
  for (const carina_section& section : table) {
    std::ranges::copy(sections_[section.id], file.begin() + section.offset);
  }
  header->checksum = carina_checksum(header);
  return file;
}

}  // namespace carina::package
