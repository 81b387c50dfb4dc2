#include "process.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { OPEN_FOLDERS = 16 };

bool process_split_command(const char *command, const char **words, char *letters) {
    char quote = '\0';
    for (bool in_word = false; *command; command++) {
        bool parts = !quote && (*command == ' ' || *command == '\t');
        if (!parts && !in_word)
            *words++ = letters;
        if (parts)
            letters += in_word;
        else if (*command == quote)
            quote = '\0';
        else if (!quote && (*command == '\'' || *command == '"'))
            quote = *command;
        else
            *letters++ = *command;
        in_word = !parts;
    }
    return !quote;
}

int process_start(const char *const *words, const char *log, bool leads_group, pid_t *child) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    bool ready = !posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0) &&
                 !posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log, O_WRONLY | O_CREAT | O_TRUNC, 0600) &&
                 !posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO) &&
                 !posix_spawnattr_setflags(&attributes, leads_group ? POSIX_SPAWN_SETPGROUP : 0);
    int cause = ready ? posix_spawnp(child, words[0], &actions, &attributes, (char *const *)words, environ) : ENOMEM;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

struct process_fate process_fate(int status) {
    struct process_fate fate;
    if (WIFSIGNALED(status))
        (void)snprintf(fate.text, sizeof fate.text, "was ended by signal %d (%s)", WTERMSIG(status),
                       strsignal(WTERMSIG(status)));
    else
        (void)snprintf(fate.text, sizeof fate.text, "exited with code %d", WEXITSTATUS(status));
    return fate;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)info, (void)kind, (void)place;
    (void)remove(path);
    return 0;
}

void remove_folder(const char *path) {
    nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
