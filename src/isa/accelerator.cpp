#include "isa/accelerator.h"

#include <algorithm>

namespace carina::isa {
namespace {

constexpr MicroBlock k1x1x4[] = {{1, 1, 4}}, k1x1x8[] = {{1, 1, 8}}, k1x2x8[] = {{1, 2, 8}};
constexpr MicroBlock k2x2x8[] = {{2, 2, 8}};
constexpr MicroBlock kU85Of128[] = {{1, 2, 8}, {1, 1, 16}};
constexpr MicroBlock kU85Of256[] = {{2, 2, 8}, {1, 4, 8}, {1, 2, 16}};
constexpr MicroBlock kU85Of512[] = {{2, 2, 16}, {1, 4, 16}};
constexpr MicroBlock kU85Of1024[] = {{2, 2, 32}, {1, 4, 32}, {2, 4, 16}};
constexpr MicroBlock kU85Of2048[] = {{2, 2, 64}, {1, 4, 64}, {4, 4, 16}};

constexpr uint32_t kU55Id = 0x10066001, kU85Id = 0x20007000;
using enum Family;

// clang-format off
constexpr Accelerator kAccelerators[] = {
    {"ethos-u55-32",   kU55,   32, 1, 1, 0x00001005, kU55Id, k1x1x4,     1, 3,  8, 16, {2, 2, 4},  {4, 4}},
    {"ethos-u55-64",   kU55,   64, 1, 1, 0x00001006, kU55Id, k1x1x8,     1, 3,  8, 16, {2, 2, 4},  {4, 8}},
    {"ethos-u55-128",  kU55,  128, 1, 1, 0x00001807, kU55Id, k1x2x8,     1, 3,  8, 24, {4, 4, 8},  {8, 12}},
    {"ethos-u55-256",  kU55,  256, 1, 1, 0x00003008, kU55Id, k2x2x8,     1, 3,  8, 48, {8, 8, 16}, {16, 20}},
    {"ethos-u65-256",  kU65,  256, 1, 1, 0x10003008, kU55Id, k2x2x8,     2, 3, 16, 48, {8, 8, 16}, {16, 20}},
    {"ethos-u65-512",  kU65,  512, 2, 2, 0x10006009, kU55Id, k2x2x8,     2, 3, 16, 48, {8, 8, 16}, {16, 20}},
    {"ethos-u85-128",  kU85,  128, 1, 1, 0x20000117, kU85Id, kU85Of128,  4, 7, 16, 0, {}, {},  8192,   8192},
    {"ethos-u85-256",  kU85,  256, 1, 1, 0x20000118, kU85Id, kU85Of256,  4, 7, 16, 0, {}, {}, 16384,  16384},
    {"ethos-u85-512",  kU85,  512, 1, 2, 0x20001119, kU85Id, kU85Of512,  4, 7, 16, 0, {}, {}, 16384,  32768},
    {"ethos-u85-1024", kU85, 1024, 1, 4, 0x2000251A, kU85Id, kU85Of1024, 4, 7, 16, 0, {}, {}, 16384,  65536},
    {"ethos-u85-2048", kU85, 2048, 1, 4, 0x2000261B, kU85Id, kU85Of2048, 4, 7, 16, 0, {}, {}, 32768, 131072},
};
// clang-format on

template <typename Key>
const Accelerator* find_by(Key Accelerator::* member, Key key) {
  const auto* found = std::ranges::find(kAccelerators, key, member);
  return found == std::end(kAccelerators) ? nullptr : found;
}

}  // namespace

std::span<const Accelerator> accelerators() { return kAccelerators; }

const Accelerator* find_accelerator(std::string_view name) { return find_by(&Accelerator::name, name); }

const Accelerator* find_accelerator(uint32_t config_word) {
  return find_by(&Accelerator::config_word, config_word);
}

}  // namespace carina::isa
