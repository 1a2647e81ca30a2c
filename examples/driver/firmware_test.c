// Tests firmware that calls Arm's core driver, with no board: link with -lethosu_driver and run it.
#include <ethosu_driver.h>
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

// The firmware, as it would be on the board.

static _Alignas(16) int8_t arena[ARENA_BYTES];

// The digit in a drawing of 8x8 characters, or -1 if the NPU fails.
static int classify(const char* drawing, size_t arena_bytes) {
  for (int i = 0; i < 64; ++i) arena[INPUT_OFFSET + i] = drawing[i] == '#' ? 127 : -128;
  const uint64_t addresses[] = {(uintptr_t)kConstants, (uintptr_t)arena, (uintptr_t)arena};
  const size_t sizes[] = {sizeof kConstants, arena_bytes, arena_bytes};

  struct ethosu_driver* driver = ethosu_reserve_driver();
  const int status = ethosu_invoke_v3(driver, kPayload, sizeof kPayload, addresses, sizes, 3, NULL);
  ethosu_release_driver(driver);
  if (status != 0) return -1;

  const int8_t* scores = arena + OUTPUT_OFFSET;
  int best = 0;
  for (int digit = 1; digit < 10; ++digit) best = scores[digit] > scores[best] ? digit : best;
  return best;
}

// Its test.

static const char kZero[] =
    "   ##   "
    "  ####  "
    "  #  ## "
    "  #  ## "
    "  #  ## "
    "  #  #  "
    "  ####  "
    "   ##   ";

static void expect(bool holds, const char* what) {
  printf("%s: %s\n", holds ? "ok" : "FAILED", what);
  if (!holds) exit(1);
}

int main(void) {
  static struct ethosu_driver npu;
  expect(ethosu_init(&npu, NULL, NULL, 0, 0, 0) == 0, "the driver starts");
  ethosu_sim_set_accelerator(&npu, "ethos-u55-128");

  expect(classify(kZero, sizeof arena) == 0, "a zero is recognised");
  expect(ethosu_sim_cycles(&npu) < 500000, "within a millisecond at 500 MHz");
  // A board would overwrite whatever follows the arena.
  expect(classify(kZero, sizeof arena / 2) == -1, "too small an arena is caught");
  ethosu_sim_set_accelerator(&npu, "ethos-u55-256");
  expect(classify(kZero, sizeof arena) == -1, "a model for another NPU is refused");

  ethosu_deinit(&npu);
  return 0;
}
