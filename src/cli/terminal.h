/* All that the program prints goes through here, and loses its control characters on the way. */
#ifndef CLI_TERMINAL_H
#define CLI_TERMINAL_H

#include "text.h"

enum exit_code { EXIT_DONE = 0, EXIT_DIFFERENT = 1, EXIT_BAD_INPUT = 2, EXIT_TROUBLE = 3 };

enum { SCREEN_WIDTH = 118 };

enum style { PLAIN, BOLD, DIM, GREEN, RED, YELLOW };

/* Turns a write past the limit on a file's size into an error, and keeps files from taking a closed stream's number. */
void prepare_streams(void);

/* Keeps standard output free for JSON: from now on, results are not printed. */
void silence_results(void);
/* Nor are warnings and progress. */
void silence_all_but_errors(void);

/* Results. */
PRINTF_LIKE(2) void say(enum style style, const char *format, ...);
PRINTF_LIKE(1) void say_line(const char *format, ...);
void end_line(void);
/* A blank line, then the title. */
PRINTF_LIKE(1) void say_heading(const char *format, ...);
/* One paragraph, broken at spaces to fit the screen. */
void say_wrapped(const char *indent, const char *sentences);
/* Text that brings its own line breaks. */
void say_block(const char *block);

/* A line that the next one replaces, on standard error and only if that is a terminal. */
PRINTF_LIKE(1) void show_progress(const char *format, ...);
/* The same, as the library calls it. */
assay_progress_fn show_task;
PRINTF_LIKE(1) void warn(const char *format, ...);
PRINTF_LIKE(1) void report_error(const char *format, ...);

/* The program has nothing to undo, so a failure ends it on the spot. */
PRINTF_LIKE(2) _Noreturn void quit(enum exit_code code, const char *format, ...);
/* A handler, unless NULL, gets the message of any later quit, and may end the program in its own way. */
typedef void failure_fn(enum exit_code code, const char *message);
void divert_failures(failure_fn *handler);
_Noreturn void quit_out_of_memory(void);
/* With the cause and the exit code that errno calls for. */
_Noreturn void quit_on_file(const char *path, const char *action);
/* Quits unless the library's call succeeded. */
void check(assay_status status, const assay_error *error);
enum exit_code exit_code_of(assay_status failure);
/* Quits if any result could not be written. */
void flush_results(void);

#endif
