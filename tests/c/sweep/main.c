/* Refuses a job's first request for memory, a mapping or a thread, then its second, and so on. Each time a call must
 * give ASSAY_NO_RESOURCES, and the job must then come to its usual results and leave nothing behind.
 *
 *     allocation_sweep every|first|DEPTH JOB[,JOB]... PATH...
 *
 * With a DEPTH, a request is refused only if no earlier one came through the same so many calls. A line of the output
 * has the job, the path, the refusals, and the message if the job fails even without one.
 *
 * What a process makes only once, such as a device and its kernels, escapes that. So `first` refuses each request of a
 * job's first turn in a process of its own, and asks only that the job still succeeds. */
#include "base/map.h"
#include "sweep/jobs.h"
#include "sweep/shortage.h"

#include <execinfo.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_DEPTH = 64, CHAIN_SLOTS = 1 << 21, MOST_REFUSALS = 1 << 20 };

static int depth; /* 0 for every request */
static size_t refusals[MOST_REFUSALS], refusal_count;

static bool is_new_chain(void) {
    static uint64_t seen[CHAIN_SLOTS];
    static size_t seen_count;
    void *chain[MOST_DEPTH];
    uint64_t hash = hash_bytes(chain, (size_t)backtrace(chain, depth) * sizeof chain[0]) | 1;
    size_t slot = (hash >> 1) % CHAIN_SLOTS;
    while (seen[slot] && seen[slot] != hash)
        slot = (slot + 1) % CHAIN_SLOTS;
    if (seen[slot])
        return false;
    if (seen_count++ < CHAIN_SLOTS / 2)
        seen[slot] = hash;
    return true;
}

static void choose_request(size_t number) {
    if (refusal_count < MOST_REFUSALS && (depth == 0 || is_new_chain()))
        refusals[refusal_count++] = number;
}

static int first_free_descriptor(void) {
    int descriptor = open("/", O_PATH);
    close(descriptor);
    return descriptor;
}

/* NULL if all is well. */
static const char *judge(const struct outcome *outcome, const struct outcome *usual) {
    if (!shortage_has_refused())
        return "the job made fewer requests than before";
    if (outcome->status != usual->status)
        return outcome->status == ASSAY_OK ? "a job that fails has succeeded" : outcome->error.message;
    if (outcome->digest != usual->digest)
        return "the results differ";
    if (usual->status != ASSAY_OK) /* a job that is bound to fail may as well say why */
        return strcmp(outcome->error.message, usual->error.message) == 0 ? NULL : outcome->error.message;
    return outcome->reported_refusal ? NULL : "no call reported it";
}

static size_t sweep(const char *name, const struct job *job, const char *path) {
    refusal_count = 0;
    shortage_start(0, NULL);
    if (strstr(name, "opencl")) /* which opens the device, and builds the kernels */
        (void)job_do(job, path);
    shortage_start(0, choose_request);
    const struct outcome usual = job_do(job, path);
    size_t faults = 0;
    for (size_t i = 0; i < refusal_count; i++) {
        long holdings = shortage_holdings();
        int descriptor = first_free_descriptor();
        shortage_start(refusals[i], NULL);
        const struct outcome outcome = job_do(job, path);
        bool leaks = shortage_holdings() != holdings || first_free_descriptor() != descriptor;
        const char *fault = leaks ? "something has leaked" : judge(&outcome, &usual);
        if (!fault)
            continue;
        faults++;
        (void)fprintf(stderr, "FAULT %s %s, request %zu: %s\n", name, path, refusals[i], fault);
        shortage_print_origin();
    }
    const char *message = usual.status == ASSAY_OK ? "" : usual.error.message;
    printf("%s\t%s\t%zu\t%.*s\n", name, path, refusal_count, (int)strcspn(message, "\n"), message);
    (void)fflush(stdout);
    return faults;
}

enum { SURVIVED, FAILED, NONE_LEFT };

static int take_first_turn(const struct job *job, const char *path, size_t refused) {
    shortage_start(refused, NULL);
    const struct outcome outcome = job_do(job, path);
    if (outcome.status == ASSAY_OK)
        return shortage_has_refused() ? SURVIVED : NONE_LEFT;
    (void)fprintf(stderr, "FAULT %s, request %zu: %s\n", path, refused, outcome.error.message);
    shortage_print_origin();
    return FAILED;
}

static size_t sweep_first_turn(const char *name, const struct job *job, const char *path) {
    for (size_t refused = 1;; refused++) {
        pid_t child = fork();
        if (child == 0)
            _exit(take_first_turn(job, path, refused));
        int status = 0;
        if (child < 0 || waitpid(child, &status, 0) < 0 || !WIFEXITED(status) || WEXITSTATUS(status) == FAILED)
            return 1;
        if (WEXITSTATUS(status) == NONE_LEFT) {
            printf("%s\t%s\t%zu\t\n", name, path, refused - 1);
            return 0;
        }
    }
}

int main(int argc, char **argv) {
    depth = argc < 4 ? 0 : (int)strtol(argv[1], NULL, 10);
    bool is_first = argc >= 4 && strcmp(argv[1], "first") == 0;
    if (argc < 4 || (!is_first && strcmp(argv[1], "every") != 0 && (depth < 1 || depth > MOST_DEPTH))) {
        (void)fputs("usage: allocation_sweep every|first|DEPTH JOB[,JOB]... PATH...\n", stderr);
        return 2;
    }
    size_t faults = 0;
    char *rest = NULL;
    for (const char *name = strtok_r(argv[2], ",", &rest); name; name = strtok_r(NULL, ",", &rest)) {
        const struct job *job = job_find(name);
        if (!job) {
            (void)fprintf(stderr, "there is no job \"%s\"\n", name);
            return 2;
        }
        for (int i = 3; i < argc; i++)
            faults += (is_first ? sweep_first_turn : sweep)(name, job, argv[i]);
    }
    return faults > 0;
}
