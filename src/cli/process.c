#include "process.h"

#include "clock.h"
#include "files.h"
#include "text.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { OPEN_FOLDERS = 16, POLL_NANOSECONDS = 2000000 };

static const int INTERRUPTS[] = {SIGINT, SIGTERM, SIGHUP};
static struct sigaction usual_actions[COUNT_OF(INTERRUPTS)];
static _Atomic int held_interrupt;

const char **split_command(const char *command, unsigned room) {
    size_t length = strlen(command), count = 0;
    const char **words = keep(length + room + 1, sizeof *words);
    char *next = keep(length + 1, 1), quote = '\0';
    bool in_word = false;
    for (; *command; command++) {
        bool parts = !quote && (*command == ' ' || *command == '\t');
        if (!parts && !in_word)
            words[count++] = next;
        if (parts)
            next += in_word;
        else if (*command == quote)
            quote = '\0';
        else if (!quote && (*command == '\'' || *command == '"'))
            quote = *command;
        else
            *next++ = *command;
        in_word = !parts;
    }
    return quote ? NULL : words;
}

static void hold_interrupt(int number) {
    held_interrupt = number;
}

const char *create_temporary_folder(void) {
    const char *parent = getenv("TMPDIR");
    const char *path = mkdtemp(text("%s", path_join(parent && *parent ? parent : "/tmp", "assay-XXXXXX")));
    const struct sigaction holding = {.sa_handler = hold_interrupt, .sa_flags = SA_RESTART};
    for (size_t i = 0; path && i < COUNT_OF(INTERRUPTS); i++) {
        sigaction(INTERRUPTS[i], NULL, &usual_actions[i]);
        if (usual_actions[i].sa_handler != SIG_IGN)
            sigaction(INTERRUPTS[i], &holding, NULL);
    }
    return path;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)info, (void)kind, (void)place;
    remove(path);
    return 0;
}

void remove_temporary_folder(const char *path) {
    nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    for (size_t i = 0; i < COUNT_OF(INTERRUPTS); i++)
        sigaction(INTERRUPTS[i], &usual_actions[i], NULL);
    if (held_interrupt)
        raise(held_interrupt);
}

/* In a process group of its own, so that whatever it starts can be ended with it. Returns an errno. */
static int spawn(const char *const *words, const char *log, pid_t *child) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    bool ready = !posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0) &&
                 !posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log, O_WRONLY | O_CREAT, 0600) &&
                 !posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO) &&
                 !posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    int cause = ready ? posix_spawnp(child, words[0], &actions, &attributes, (char *const *)words, environ) : ENOMEM;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

const char *run_process(const char *const *words, const char *log, double seconds) {
    signal(SIGCHLD, SIG_DFL); /* if it was inherited as ignored, there would be no exit code to wait for */
    pid_t child = 0;
    int status = 0, cause = spawn(words, log, &child);
    if (cause)
        return text("could not be started: %s: %s", words[0], strerror(cause));
    double deadline = seconds_now() + seconds;
    while (waitpid(child, &status, WNOHANG) == 0) {
        if (held_interrupt || seconds_now() > deadline) {
            kill(-child, SIGKILL);
            waitpid(child, &status, 0);
            return held_interrupt ? "was interrupted" : text("did not finish in %g s, and was ended", seconds);
        }
        nanosleep(&(struct timespec){.tv_nsec = POLL_NANOSECONDS}, NULL);
    }
    if (WIFSIGNALED(status))
        return text("was ended by signal %d (%s)", WTERMSIG(status), strsignal(WTERMSIG(status)));
    return WEXITSTATUS(status) ? text("exited with code %d", WEXITSTATUS(status)) : NULL;
}
