#pragma once

#include <optional>
#include <string>
#include <vector>

#include "isa/accelerator.h"

namespace carina::isa {

// The memory behind one AXI port, with the defaults of vela.ini filled in. Latencies are in NPU cycles.
struct Memory {
  std::string name;  // Sram, Dram, OnChipFlash or OffChipFlash
  double clock_scale = 1;
  int ports = 1;
  int burst_bytes = 1;
  int read_latency = 0, write_latency = 0;
  int max_reads = 0, max_writes = 0;  // outstanding; 0 leaves only the NPU's own limit
  int pulse_on = 0, pulse_off = 0;
};

// An NPU in a system, with a memory mode.
struct Target {
  const Accelerator* npu = nullptr;
  std::string system_config, memory_mode;
  double core_clock = 0;  // Hz
  Memory axi[2];
  int constants_port = 1, arena_port = 0, cache_port = 0;
  std::optional<int64_t> arena_cache_size;

  // The arena lies in external memory, and region 2 is the NPU's own SRAM.
  bool has_dedicated_sram() const { return arena_port != cache_port; }
  int port_of_region(int region) const {
    return region == 0 ? constants_port : region == 2 ? cache_port : arena_port;
  }
};

// Looks the sections up in `config_files`, then among Arm's standard ones. Empty names give Vela's defaults.
Target make_target(const Accelerator& npu, const std::vector<std::string>& config_files = {},
                   const std::string& system_config = "", const std::string& memory_mode = "");

}  // namespace carina::isa
