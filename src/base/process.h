/* Other programs, run without a shell. This stands on the C library alone, so that the program can share it. */
#ifndef BASE_PROCESS_H
#define BASE_PROCESS_H

#include <stdbool.h>
#include <sys/types.h>

/* Blanks part the words, except within single or double quotes; nothing is expanded. `words` and `letters` are zeroed,
 * and each has room for one item more than the command has characters. False if a quote is left open. */
bool process_split_command(const char *command, const char **words, char *letters);

/* `words` end with NULL. All output goes to the file `log`. A process that leads a group can be ended with whatever it
 * has started, but is out of reach of the terminal's interrupts. Returns an errno. */
int process_start(const char *const *words, const char *log, bool leads_group, pid_t *child);

struct process_fate {
    char text[96];
};

/* What a status from waitpid means, such as "exited with code 1". */
struct process_fate process_fate(int status);

/* With all that it holds, following no links. */
void remove_folder(const char *path);

#endif
