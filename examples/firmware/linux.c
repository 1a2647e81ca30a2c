// A Linux process as the board. With WITH_SIMULATOR, Carina's simulator is its NPU.
#include <stdlib.h>
#include <time.h>

#include "board.h"

#ifdef WITH_SIMULATOR
#include "ethosu_driver.h"
#endif

void board_init(void) {
#ifdef WITH_SIMULATOR
  static struct ethosu_driver driver;
  if (ethosu_init(&driver, NULL, NULL, 0, 0, 0) != 0) exit(1);
#endif
}

uint32_t board_ticks(void) { return (uint32_t)clock(); }
