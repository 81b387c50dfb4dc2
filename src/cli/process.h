/* Another program, run without a shell and with a temporary folder to work in. */
#ifndef CLI_PROCESS_H
#define CLI_PROCESS_H

#include "../base/process.h"

#include <stdbool.h>

/* The words of a command, ending with NULL and followed by `room` more NULLs. Blanks part them, except within single
 * or double quotes; nothing is expanded. NULL if a quote is left open. */
const char **split_command(const char *command, unsigned room);

/* An interrupt that comes between the two takes effect at the second. They nest. */
void hold_interrupts(void);
void release_interrupts(void);

/* NULL, with errno set, on failure. Until the folder is removed, an interrupt is held back, and ends only the process
 * that is being waited for. */
const char *try_temporary_folder(void);
/* Likewise, but a failure ends the program. */
const char *create_temporary_folder(void);
/* With all that it holds. An interrupt that was held back takes effect now. */
void remove_temporary_folder(const char *path);

/* Runs the command with its output going to `log`. NULL if it exits 0 in time; otherwise what became of it, such as
 * "exited with code 1". */
const char *run_process(const char *const *words, const char *log, double seconds);
/* Likewise; whether it exits with that code, which is not 0. */
bool process_exits_with(const char *const *words, const char *log, double seconds, int code);

#endif
