/* What users do with a file, through the public API. A call that meets the refusal is made again, so a job shows both
 * that the call fails cleanly and that it has spoilt nothing. Files are written to the working directory. */
#ifndef SWEEP_JOBS_H
#define SWEEP_JOBS_H

#include <assay/assay.h>

struct outcome {
    assay_status status;
    assay_error error;
    uint64_t digest;       /* of all results */
    bool reported_refusal; /* a call gave ASSAY_NO_RESOURCES for it */
};

struct job;

/* NULL if there is none of that name. */
const struct job *job_find(const char *name);
/* Releases all that it has made. */
struct outcome job_do(const struct job *job, const char *path);

#endif
