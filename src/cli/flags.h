/* One table of flags drives the parsing, the help, the man page and the shells' completion. */
#ifndef CLI_FLAGS_H
#define CLI_FLAGS_H

#include "command.h"
#include "values.h"

struct flag {
    const char *name, *short_name;
    const char *value_name; /* NULL for a switch */
    unsigned commands;
    parse_fn *parse;
    size_t offset;
    const char *help;
};

/* Each list of flags, like the list of groups, ends with a row of zeros. */
extern const struct flag_group {
    const char *title;
    const struct flag *flags;
} FLAG_GROUPS[];

/* `arguments` are those after the command's name, and end with NULL. */
struct settings parse_arguments(const struct command *command, char **arguments);
const char *command_usage(const struct command *command);
void print_command_help(const struct command *command);

#endif
