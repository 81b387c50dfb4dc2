/* Judging one case of `assay probe`, in a process of its own so that a crash is a result like any other. */
#ifndef CLI_TRIAL_H
#define CLI_TRIAL_H

#include "settings.h"

enum { NAME_BYTES = 48, NODES_NAMED = 32, KERNELS_COUNTED = 256 };

/* These structs hold no pointers, as they pass between processes. */
struct outcome {
    enum { AGREES, DRIFTS, UNWRITABLE, REFUSED, DIFFERS, BREAKS } kind;
    char message[1024]; /* why it was not judged, how it broke, or what it differs from */
    char kernel[NAME_BYTES], tensor[NAME_BYTES];
    char operators[4 * NAME_BYTES]; /* of the nodes that a difference from another runtime comes down to */
    size_t node_count;              /* of the step that differs; none where only an output is known to */
    char nodes[NODES_NAMED][NAME_BYTES];
    assay_difference difference;
};

enum kernel_place { AS_INTENDED, ON_HOST, ON_REFERENCE };

struct kernel_counts {
    size_t count;
    struct kernel_count {
        char name[NAME_BYTES];
        enum kernel_place place;
        uint64_t steps;
    } items[KERNELS_COUNTED];
};

static inline bool is_fault(const struct outcome *outcome) {
    return outcome->kind == DIFFERS || outcome->kind == BREAKS;
}

/* Whether cases go to another runtime. */
bool asks_runner(const struct settings *settings);
/* The format that a case is written in. */
const char *trial_format(const struct settings *settings, const assay_probe_case *subject);
/* In this process. `counts` may be NULL. */
void judge(const struct settings *settings, const assay_probe_case *subject, struct outcome *outcome,
           struct kernel_counts *counts);
/* In another. */
struct outcome judge_apart(const struct settings *settings, const assay_probe_case *subject);

/* Zeroed memory that stays shared with the processes of run_apart. */
void *shared_memory(size_t bytes);
/* Calls the function in a child process. If that does not return, the outcome, which must be shared, says so. */
void run_apart(void (*function)(void *context), void *context, struct outcome *outcome);

#endif
