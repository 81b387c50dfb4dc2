/* Other runtimes, as processes: `COMMAND MODEL IN_DIR OUT_DIR` reads input_N.npy and writes output_N.npy. */
#ifndef CLI_RUNNER_H
#define CLI_RUNNER_H

#include "settings.h"

/* Those that come with the program; the list ends with NULL. */
extern const char *const NAMED_RUNNERS[];

/* Whether `name` is one of them, or exec:COMMAND. */
bool is_runner(const char *name);

struct runner_request {
    const char *runner, *model;
    assay_tensor *const *inputs;
    size_t input_count, output_count;
    double seconds;   /* that it may take; 0 for the default */
    const char *task; /* for the progress line; may be NULL */
};

struct runner_reply {
    assay_tensor **outputs;            /* the caller frees each */
    const char *runtime;               /* what the runner calls itself, or else the name that it was asked by */
    struct optional_rounding rounding; /* the rule that it says it follows */
    double seconds;                    /* that it took, even if it failed */
};

double runner_time_limit(const struct runner_request *request);
assay_status ask_runner(const struct runner_request *request, struct runner_reply *reply, assay_error *error);

#endif
