/* One table of flags drives both the parsing and the help. */
#ifndef CLI_FLAGS_H
#define CLI_FLAGS_H

#include "command.h"

/* `arguments` are those after the command's name, and end with NULL. */
struct settings parse_arguments(const struct command *command, char **arguments);
void print_command_help(const struct command *command);

#endif
