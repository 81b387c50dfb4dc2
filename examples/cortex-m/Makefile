# make MODEL=kws.tflite [INPUT=sample.bin] run
# Builds firmware around a model, and runs it under QEMU from the raw bytes of INPUT, or from zeros, to BUILD/output.bin.
ASSAY = $(firstword $(wildcard ../../build/assay) assay)
ASSAY_FLAGS = --target cortex-m
BUILD = build
INPUT = /dev/zero
CC = arm-none-eabi-gcc
AR = arm-none-eabi-ar
CORE = -mcpu=cortex-m4 -mthumb
BOARD = mps2-an386
CFLAGS = -Wall -Wextra
SOURCES = main.c startup.c semihosting.c

.PHONY: run always
.DELETE_ON_ERROR:

$(BUILD)/firmware.elf: $(SOURCES) board.h mps2.ld $(BUILD)/model.a
	$(CC) -O2 $(CORE) $(CFLAGS) -I$(BUILD) -nostartfiles --specs=nano.specs -T mps2.ld -Wl,--gc-sections \
	    $(SOURCES) $(BUILD)/model.a -lm -o $@

# Dates do not show that another model or core is meant.
$(BUILD)/settings: $(MODEL) always
	$(if $(MODEL),,$(error Name a model: make MODEL=FILE))
	@mkdir -p $(BUILD)
	@{ cksum <$(MODEL) && echo $(ASSAY) $(ASSAY_FLAGS) $(CC) $(CORE) $(CFLAGS); } >$@.new
	@if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

$(BUILD)/model.a: $(BUILD)/settings
	CC='$(CC)' AR='$(AR)' CFLAGS='-fno-pic $(CORE) $(CFLAGS)' $(ASSAY) compile $(MODEL) $(ASSAY_FLAGS) -o $@

# With -icount an instruction takes 1 ns, so that a tick of the board's 25 MHz clock is 40 instructions.
run: $(BUILD)/firmware.elf
	ln -sf $(abspath $(INPUT)) $(BUILD)/input.bin
	cd $(BUILD) && qemu-system-arm -machine $(BOARD) -nodefaults -display none -icount shift=0 -semihosting \
	    -kernel firmware.elf
