/* What main.c needs of a Cortex-M: a clock, a gauge on the stack, and a debugger's files and console. */
#ifndef BOARD_H
#define BOARD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Of the processor's clock, since the reset. */
uint64_t clock_ticks(void);

/* Fills the unused stack with a pattern, and returns the stack pointer. */
const uint32_t *stack_mark(void);
/* The most bytes below that pointer that have been used since. */
size_t stack_used(const uint32_t *mark);

/* By semihosting, which stops a board that has no debugger attached. */
bool host_read(const char *path, void *data, size_t bytes);
bool host_write(const char *path, const void *data, size_t bytes);
void host_print(const char *text);
_Noreturn void host_exit(bool succeeded);

#endif
