# Builds a model into a program, and runs that under QEMU.
#   make cortex-m55    bare metal, on the CPU alone
#   make split         bare metal, between the CPU and a simulated NPU
#   make aarch64       Linux, on the CPU alone
HERE := $(dir $(abspath $(lastword $(MAKEFILE_LIST))))
ROOT := $(HERE)../..
MODEL ?= $(ROOT)/examples/digits/digits.tflite
OPTIONS ?=
CORTEX_M ?= cortex-m55
AARCH64 ?= aarch64
NPU ?= ethos-u55-128
AARCH64_CPU ?= cortex-a76
BUILD ?= $(ROOT)/build
OUT ?= $(BUILD)/firmware/$@

COMPILE = mkdir -p $(OUT) && $(BUILD)/bin/carina compile $(MODEL) -o $(OUT)/model.a --self-test $(OPTIONS)
CFLAGS = -O2 -Wall -Wextra -Werror -I$(OUT) -I$(ROOT)/src/ethosu_driver $(HERE)main.c
BARE_METAL = arm-none-eabi-gcc -mcpu=cortex-m55 -mfloat-abi=hard $(CFLAGS) $(HERE)mps3_an547.c \
  -T $(HERE)mps3_an547.ld -nostartfiles --specs=rdimon.specs -Wl,--gc-sections,--fatal-warnings,-z,noexecstack \
  -o $(OUT)/firmware.elf
# With -icount, an instruction takes 32 ns: 0.64 ticks of the board's counter.
QEMU = qemu-system-arm -M mps3-an547 -display none -semihosting -icount shift=5 -kernel $(OUT)/firmware.elf

.PHONY: cortex-m55 split aarch64

cortex-m55:
	$(COMPILE) --accelerator-config none --host $(CORTEX_M)
	$(BARE_METAL) $(OUT)/model.a -lm
	$(QEMU)

split:
	$(COMPILE) --accelerator-config $(NPU) --host $(CORTEX_M)
	$(BARE_METAL) $(HERE)remote_npu_client.c $(OUT)/model.a -lm
	cd $(OUT) && rm -f npu.requests npu.replies && mkfifo npu.requests npu.replies
	cd $(OUT) && { $(BUILD)/bin/remote_npu_server & trap "kill $$! 2>/dev/null" EXIT; $(QEMU); }

aarch64:
	$(COMPILE) --accelerator-config none --host $(AARCH64)
	aarch64-linux-gnu-gcc -static $(CFLAGS) $(HERE)linux.c $(OUT)/model.a -lm -o $(OUT)/program
	qemu-aarch64 -cpu $(AARCH64_CPU) $(OUT)/program
