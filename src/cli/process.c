#include "process.h"

#include "clock.h"
#include "files.h"
#include "terminal.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { POLL_NANOSECONDS = 2000000 };

static const int INTERRUPTS[] = {SIGINT, SIGTERM, SIGHUP};
static struct sigaction usual_actions[COUNT_OF(INTERRUPTS)];
static _Atomic int held_interrupt;
static unsigned holds;

const char **split_command(const char *command, unsigned room) {
    size_t length = strlen(command);
    const char **words = keep(length + room + 1, sizeof *words);
    return process_split_command(command, words, keep(length + 1, 1)) ? words : NULL;
}

static void hold_interrupt(int number) {
    held_interrupt = number;
}

void hold_interrupts(void) {
    if (holds++ > 0)
        return;
    const struct sigaction holding = {.sa_handler = hold_interrupt, .sa_flags = SA_RESTART};
    for (size_t i = 0; i < COUNT_OF(INTERRUPTS); i++) {
        sigaction(INTERRUPTS[i], NULL, &usual_actions[i]);
        if (usual_actions[i].sa_handler != SIG_IGN)
            sigaction(INTERRUPTS[i], &holding, NULL);
    }
}

void release_interrupts(void) {
    if (--holds > 0)
        return;
    for (size_t i = 0; i < COUNT_OF(INTERRUPTS); i++)
        sigaction(INTERRUPTS[i], &usual_actions[i], NULL);
    if (held_interrupt)
        raise(held_interrupt);
}

const char *try_temporary_folder(void) {
    const char *parent = getenv("TMPDIR");
    const char *path = mkdtemp(text("%s", path_join(parent && *parent ? as_operand(parent) : "/tmp", "assay-XXXXXX")));
    if (path)
        hold_interrupts();
    return path;
}

const char *create_temporary_folder(void) {
    const char *path = try_temporary_folder();
    if (!path)
        quit(EXIT_TROUBLE, "cannot create a temporary folder: %s", strerror(errno));
    return path;
}

void remove_temporary_folder(const char *path) {
    remove_folder(path);
    release_interrupts();
}

/* NULL once the process has ended of its own accord, with that status from waitpid. */
static const char *await_process(const char *const *words, const char *log, double seconds, int *status) {
    signal(SIGCHLD, SIG_DFL); /* if it was inherited as ignored, there would be no exit code to wait for */
    pid_t child = 0;
    int cause = process_start(words, log, true, &child);
    if (cause)
        return text("could not be started: %s: %s", words[0], strerror(cause));
    double deadline = seconds_now() + seconds;
    while (waitpid(child, status, WNOHANG) == 0) {
        if (held_interrupt || seconds_now() > deadline) {
            kill(-child, SIGKILL);
            waitpid(child, status, 0);
            return held_interrupt ? "was interrupted" : text("did not finish in %g s, and was ended", seconds);
        }
        nanosleep(&(struct timespec){.tv_nsec = POLL_NANOSECONDS}, NULL);
    }
    return NULL;
}

const char *run_process(const char *const *words, const char *log, double seconds) {
    int status = 0;
    const char *mishap = await_process(words, log, seconds, &status);
    return mishap || !status ? mishap : text("%s", process_fate(status).text);
}

bool process_exits_with(const char *const *words, const char *log, double seconds, int code) {
    int status = 0;
    return !await_process(words, log, seconds, &status) && WIFEXITED(status) && WEXITSTATUS(status) == code;
}
