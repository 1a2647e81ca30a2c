#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace carina::isa {

enum class Family : uint8_t { kU55, kU65, kU85 };

struct MicroBlock {
  int h = 1, w = 1, c = 1;
};

// One of the eleven configurations.
struct Accelerator {
  std::string_view name;  // "ethos-u55-128"
  Family family;
  int macs;             // per cycle, over all cores
  int cores;            // 2 on the U65-512
  int weight_decoders;  // U85; otherwise one for each core
  uint32_t config_word, id_word;
  std::span<const MicroBlock> micro_blocks;  // one on the U55 and U65
  int dma_in_flight, max_blockdep;
  int bus_bytes;  // of one AXI beat

  // U55 and U65: 1 KiB banks for each core, and the multiples in which they are allocated.
  int shram_banks;
  int ifm_granules[3];          // 8, 16 and 32 bits
  int accumulator_granules[2];  // 32 and 40 bits

  // U85
  int input_ram_bytes, accumulator_ram_bytes;
};

std::span<const Accelerator> accelerators();
const Accelerator* find_accelerator(std::string_view name);
const Accelerator* find_accelerator(uint32_t config_word);

}  // namespace carina::isa
