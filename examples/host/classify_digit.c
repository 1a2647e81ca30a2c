// Classifies a drawn digit with a model that carina_add_model compiled.
#include <ethosu_driver.h>
#include <stdio.h>

#include "digits.h"

static const char kDrawing[] =
    "  ####  "
    "  ##### "
    "     ## "
    "    ##  "
    " ###### "
    "   ##   "
    "   ##   "
    "  ##    ";

static uint8_t arena[DIGITS_ARENA_BYTES] DIGITS_ARENA_ATTRIBUTES;

static int fail(int status) {
  fprintf(stderr, "%s\n", digits_status_text(status));
  return 1;
}

int main(void) {
  struct ethosu_driver npu;
  if (ethosu_init(&npu, NULL, NULL, 0, 0, 0) != 0) return 1;

  digits_context model;
  int status = digits_init(&model, arena, sizeof arena, NULL, 0);
  if (status == 0) status = digits_self_test(&model);
  if (status != 0) return fail(status);

  int8_t* image = digits_input(&model, 0);
  for (int i = 0; i < DIGITS_INPUT0_ELEMENTS; ++i) image[i] = kDrawing[i] == '#' ? 127 : -128;
  status = digits_run(&model);
  if (status != 0) return fail(status);

  const int8_t* scores = digits_output(&model, 0);
  int best = 0;
  for (int digit = 1; digit < DIGITS_OUTPUT0_ELEMENTS; ++digit)
    best = scores[digit] > scores[best] ? digit : best;
  printf("It is a %d, found in %llu NPU cycles.\n", best, (unsigned long long)ethosu_sim_cycles(&npu));
  ethosu_deinit(&npu);
  return 0;
}
