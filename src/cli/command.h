/* The program's commands. A new one takes a file, a bit here and a row in command.c. */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

#include "document.h"
#include "settings.h"
#include "terminal.h"

enum command_bit {
    RUN = 1,
    VERIFY = 2,
    BENCH = 4,
    INSPECT = 8,
    CONVERT = 16,
    TRAIN = 32,
    COMPILE = 64,
    PROBE = 128,
    QUANTIZE = 256,
    DEVICES = 512,
    WITH_INPUTS = RUN | VERIFY | BENCH | INSPECT,
    COMPUTING = WITH_INPUTS | TRAIN | QUANTIZE,
    WITH_MODEL = COMPUTING | CONVERT | COMPILE,
    EVERY_COMMAND = WITH_MODEL | PROBE | DEVICES
};

struct command {
    const char *name;
    enum command_bit bit;
    const char *summary, *description, *examples;
    enum exit_code (*execute)(const struct settings *settings, struct json *json);
    /* A stand-in for another project's tool keeps that tool's arguments and exit codes. It has this, a name and a
     * summary alone, and prints its own help when given --help. `arguments` follow the name, and end with NULL. */
    int (*stand_in)(char **arguments);
};

extern const struct command run_command, verify_command, bench_command, inspect_command, convert_command, train_command;
extern const struct command compile_command, probe_command, quantize_command, devices_command;
extern const struct command eval_tester_command, tflite_loader_command;

/* Ends with NULL. */
extern const struct command *const COMMANDS[];
extern const char PROGRAM_SUMMARY[], EXIT_CODES_HELP[];

#endif
