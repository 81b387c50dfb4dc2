/* Calls of a tool, several at a time. */
#ifndef AOT_TOOLCHAIN_JOBS_H
#define AOT_TOOLCHAIN_JOBS_H

#include "base/memory.h"

#include <sys/types.h>

/* A command in the making, which remembers its failures until it is run. */
struct job {
    const char *role, *variable; /* for messages: "the C compiler", "CC" */
    struct arena *arena;
    struct LIST_OF(const char *) words;
    const char *open_quote; /* words that could not be parted */
    bool out_of_memory;

    const char *log;
    pid_t child; /* while it runs */
};

/* NULL stands for an allocation that has failed. */
void job_add_word(struct job *job, const char *word);
/* As process_split_command parts them. */
void job_add_words(struct job *job, const char *words);

/* Runs them on all processors, with their logs in `folder`. After a failure no more are started, and the error quotes
 * the tool. Either way, none is running on return. */
MUST_USE assay_status jobs_run(struct job *jobs, size_t count, const char *folder, assay_error *error);

#endif
