#ifndef BOARD_H
#define BOARD_H

#include <stdint.h>

void board_init(void);

// A counter that wraps.
uint32_t board_ticks(void);

#endif
