/* From the reset to main, on any Cortex-M. */
#include "board.h"

#include <string.h>

#define SYSTICK_CONTROL (*(volatile uint32_t *)0xe000e010)
#define SYSTICK_RELOAD (*(volatile uint32_t *)0xe000e014)
#define SYSTICK_VALUE (*(volatile uint32_t *)0xe000e018)
#define COPROCESSOR_ACCESS (*(volatile uint32_t *)0xe000ed88)

enum { SYSTICK_PERIOD = 1 << 24, SYSTICK_RUNS_AND_INTERRUPTS = 7, FPU_ACCESS = 0xf << 20, STACK_PATTERN = 0x5a17c3e9 };

/* From the linker script. */
extern uint32_t data_start[], data_end[], data_image[], bss_start[], bss_end[], stack_start[], stack_end[];

int main(void);

static volatile uint32_t systick_periods;

static void count_period(void) {
    systick_periods++;
}

uint64_t clock_ticks(void) {
    uint32_t periods, left;
    do {
        periods = systick_periods;
        left = SYSTICK_VALUE;
    } while (periods != systick_periods);
    return (uint64_t)periods * SYSTICK_PERIOD + -left % SYSTICK_PERIOD;
}

const uint32_t *stack_mark(void) {
    const uint32_t *pointer;
    __asm__ volatile("mov %0, sp" : "=r"(pointer));
    for (volatile uint32_t *word = stack_start; word < pointer; word++)
        *word = STACK_PATTERN;
    return pointer;
}

size_t stack_used(const uint32_t *mark) {
    const uint32_t *word = stack_start;
    while (word < mark && *word == STACK_PATTERN)
        word++;
    return (size_t)(mark - word) * sizeof *word;
}

static void fault(void) {
    host_print("the processor has faulted\n");
    host_exit(false);
}

void reset(void) {
#ifdef __ARM_FP
    COPROCESSOR_ACCESS |= FPU_ACCESS;
    __asm__ volatile("dsb\n\tisb" ::: "memory");
#endif
    memcpy(data_start, data_image, (uintptr_t)data_end - (uintptr_t)data_start);
    memset(bss_start, 0, (uintptr_t)bss_end - (uintptr_t)bss_start);
    SYSTICK_RELOAD = SYSTICK_PERIOD - 1;
    SYSTICK_VALUE = 0;
    SYSTICK_CONTROL = SYSTICK_RUNS_AND_INTERRUPTS;
    host_exit(main() == 0);
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[15])(void);
} VECTORS = {stack_end, {reset, fault, fault, fault, fault, fault, [14] = count_period}};
