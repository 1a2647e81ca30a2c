// Start-up for the Cortex-M55 of Arm's MPS3 board with the AN547 image, as QEMU has it.
#include <stdlib.h>

#include "board.h"

#define REGISTER(address) (*(volatile uint32_t*)(address))
#define COPROCESSOR_ACCESS REGISTER(0xE000ED88)
#define FPGAIO_COUNTER REGISTER(0x49302018)  // at 20 MHz in QEMU

extern uint32_t bss_start[], bss_end[], stack_top[];  // from the linker script
void initialise_monitor_handles(void);                // newlib's standard streams, over semihosting
int main(void);

static void reset(void) {
  COPROCESSOR_ACCESS |= 0xF << 20;  // floating point and Helium
  __asm__ volatile("dsb\nisb");
  for (uint32_t* word = bss_start; word != bss_end; ++word) *word = 0;
  exit(main());
}

static void fault(void) { _Exit(2); }

__attribute__((section(".vectors"), used)) static const struct {
  uint32_t* stack;
  void (*handlers[6])(void);
} kVectors = {stack_top, {reset, fault, fault, fault, fault, fault}};

void board_init(void) { initialise_monitor_handles(); }

uint32_t board_ticks(void) { return FPGAIO_COUNTER; }
