// Runs a model's self-test, and then times each of its steps. Compile the model to model.a with --self-test.
#include <stdio.h>

#include "board.h"
#include "model.h"

static uint8_t arena[MODEL_ARENA_BYTES] MODEL_ARENA_ATTRIBUTES;
#if MODEL_FAST_BYTES > 0
static uint8_t fast[MODEL_FAST_BYTES] MODEL_FAST_ATTRIBUTES;
#else
static uint8_t* const fast = NULL;
#endif
static model_context context;

static int time_step(void* user, const char* label, int done) {
  uint32_t* start = user;
  if (done) printf("%10lu ticks  %s\n", (unsigned long)(board_ticks() - *start), label);
  *start = board_ticks();
  return 0;
}

int main(void) {
  board_init();
  int status = model_init(&context, arena, sizeof arena, fast, MODEL_FAST_BYTES);
  if (status == 0) status = model_self_test(&context);
  if (status != 0) {
    printf("failed: %s\n", model_status_text(status));
    return 1;
  }
  printf("self-test passed\n");

  uint32_t start = 0;
  model_set_hook(&context, time_step, &start);
  MODEL_INPUT0_TYPE* input = model_input(&context, 0);
  input[0] = 0;  // an application fills in all of it here
  return model_run(&context);
}
