/* QEMU loads every section at its address, so .data needs no copying. */
MEMORY {
  ITCM (rx) : ORIGIN = 0x00000000, LENGTH = 512K
  DTCM (rw) : ORIGIN = 0x20000000, LENGTH = 512K
  SRAM (rw) : ORIGIN = 0x21000000, LENGTH = 4M
  DDR (r) : ORIGIN = 0x60000000, LENGTH = 256M
}

SECTIONS {
  /* The NPU reaches neither of the tightly coupled memories. */
  .model : { *(.rodata.carina_constants .rodata.carina_self_test) } > DDR
  .arena (NOLOAD) : { *(.bss.carina_arena .bss.carina_fast) } > SRAM

  .text : { KEEP(*(.vectors)) *(.text* .rodata*) } > ITCM
  .ARM.exidx : { *(.ARM.exidx*) } > ITCM
  .data : { *(.data*) } > DTCM
  .bss (NOLOAD) : ALIGN(4) { bss_start = .; *(.bss* COMMON) . = ALIGN(8); bss_end = .; } > DTCM
  end = .; /* of static memory: printf's heap starts here */
  stack_top = ORIGIN(DTCM) + LENGTH(DTCM);
}
