/* The program's commands. A new one takes a file, a bit here and a row in main.c. */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

#include "document.h"
#include "settings.h"
#include "terminal.h"

enum command_bit { RUN = 1, VERIFY = 2, BENCH = 4, INSPECT = 8, EVERY_COMMAND = RUN | VERIFY | BENCH | INSPECT };

struct command {
    const char *name;
    enum command_bit bit;
    const char *summary, *description, *examples;
    enum exit_code (*execute)(const struct settings *settings, struct json *json);
};

extern const struct command run_command, verify_command, bench_command, inspect_command;

#endif
