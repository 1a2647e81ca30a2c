// A package's metadata. Records are JSON arrays and each text is stored once, since profiles repeat long
// names.
#include <nlohmann/json.hpp>

#include "driver/formats/formats.h"

namespace carina::driver {
namespace {

using Json = nlohmann::json;

// Each record's fields, for writing and reading alike. New fields go at the end.
// clang-format off
auto fields(ir::Origin& r) { return std::tie(r.index, r.type, r.name); }
auto fields(isa::Memory& r) {
  return std::tie(r.name, r.clock_scale, r.ports, r.burst_bytes, r.read_latency, r.write_latency, r.max_reads,
                  r.max_writes, r.pulse_on, r.pulse_off);
}
auto fields(isa::Target& r) {
  return std::tie(r.system_config, r.memory_mode, r.core_clock, r.axi[0], r.axi[1], r.constants_port,
                  r.arena_port, r.cache_port);
}
auto fields(npu::Range& r) { return std::tie(r.offset, r.bytes); }
auto fields(npu::CommandStream::Mark& r) { return std::tie(r.end_word, r.layer); }
auto fields(Stream& r) { return std::tie(r.marks, r.inputs); }
auto fields(LayerInfo& r) { return std::tie(r.origin, r.kind, r.cascade, r.stripes, r.macs, r.weight_bytes); }
auto fields(Allocation& r) { return std::tie(r.name, r.region, r.offset, r.bytes, r.first_layer, r.last_layer); }
auto fields(CpuOperator& r) { return std::tie(r.origin, r.reason); }
auto fields(ProfileDescription& r) { return std::tie(r.streams, r.layers, r.allocations, r.cpu_operators); }
auto fields(Operator& r) { return std::tie(r.origin, r.result, r.producers); }
auto fields(Tradeoff& r) { return std::tie(r.sram_bytes, r.cycles, r.options); }
auto fields(Description& r) {
  return std::tie(r.name, r.producer, r.host, r.constant_bytes, r.calibrated, r.sram_limited, r.profiles,
                  r.operators, r.tradeoffs);
}
// clang-format on

template <typename T>
concept Record = requires(T& value) { fields(value); };
template <typename T>
concept List = requires(T& value) { value.emplace_back(); };

class Writer {
 public:
  template <typename T>
  Json write(T& value) {
    Json list = Json::array();
    if constexpr (Record<T>) {
      std::apply([&](auto&... field) { (list.push_back(write(field)), ...); }, fields(value));
    } else if constexpr (List<T>) {
      for (auto& item : value) list.push_back(write(item));
    } else {
      return value;
    }
    return list;
  }

  Json write(std::string& text) {
    const auto [entry, is_new] = indices_.try_emplace(text, texts.size());
    if (is_new) texts.push_back(text);
    return entry->second;
  }

  std::vector<std::string> texts;

 private:
  std::unordered_map<std::string, size_t> indices_;
};

struct Reader {
  template <typename T>
  void read(const Json& json, T& value) const {
    size_t at = 0;
    if constexpr (Record<T>) {
      std::apply([&](auto&... field) { (read(json.at(at++), field), ...); }, fields(value));
    } else if constexpr (List<T>) {
      value.resize(std::max(value.size(), json.size()));
      for (auto& item : value) read(json.at(at++), item);
    } else {
      json.get_to(value);
    }
  }

  void read(const Json& json, std::string& text) const { texts.at(json.get<size_t>()).get_to(text); }

  const Json& texts;
};

void require(bool holds) {
  if (!holds) refuse("the package's metadata does not agree with its content");
}

bool within(double value, double least, double most) { return value >= least && value <= most; }

void check(const isa::Target& target) {
  require(target.npu != nullptr && within(target.core_clock, 1, 1e12));
  for (const int port : {target.constants_port, target.arena_port, target.cache_port})
    require(within(port, 0, 1));
  for (const isa::Memory& memory : target.axi) {
    require(within(memory.clock_scale, 1e-4, 1e3) && within(memory.ports, 1, 8) &&
            within(memory.burst_bytes, 1, 4096));
    for (const int count : {memory.max_reads, memory.max_writes}) require(within(count, 0, 4096));
    for (const int cycles : {memory.read_latency, memory.write_latency, memory.pulse_on, memory.pulse_off}) {
      require(within(cycles, 0, 1e6));
    }
  }
}

void check(const Description& description) {
  if (description.target) check(*description.target);
  for (const ProfileDescription& profile : description.profiles) {
    for (const LayerInfo& layer : profile.layers)
      require(within(layer.macs, 0, 1e14) && within(layer.weight_bytes, 0, 1e14));
    for (const Stream& stream : profile.streams) {
      require(description.target && stream.constants != nullptr);
      for (const npu::CommandStream::Mark& mark : stream.marks)
        require(mark.layer < std::ssize(profile.layers));
      for (const npu::Range& input : stream.inputs) {
        require(within(input.offset, 0, profile.arena_bytes) &&
                within(input.bytes, 0, profile.arena_bytes - input.offset));
      }
    }
  }
}

}  // namespace

std::string encode_metadata(Description description) {
  Writer writer;
  Json json{{"model", writer.write(description)}};
  if (description.target) {
    json["accelerator"] = description.target->npu->name;
    json["target"] = writer.write(*description.target);
  }
  json["texts"] = writer.texts;
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void decode_metadata(std::string_view metadata, Description& description) {
  const size_t profiles = description.profiles.size();
  try {
    if (!metadata.empty()) {
      const Json json = Json::parse(metadata);
      const Reader reader{json.at("texts")};
      reader.read(json.at("model"), description);
      if (json.contains("accelerator")) {
        description.target.emplace().npu = isa::find_accelerator(json["accelerator"].get<std::string>());
        reader.read(json.at("target"), *description.target);
      }
    }
  } catch (const Json::exception& error) {
    refuse("the package's metadata is damaged: {}", error.what());
  }
  require(description.profiles.size() == profiles);
  check(description);
}

}  // namespace carina::driver
