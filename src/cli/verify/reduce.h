/* --reduce: a folder for each fault, with the smallest model that shows it, its tensors and a note. */
#ifndef CLI_REDUCE_H
#define CLI_REDUCE_H

#include "document.h"
#include "job.h"
#include "piece_runner.h"

/* What a case is held against: the reference, unless it has a runner or a counterpart. */
struct fault_case {
    const assay_case *smallest; /* NULL if no piece shows the fault */
    const char *runner;
    const char *runtime;            /* what the runner calls itself */
    const assay_model *counterpart; /* the same piece of a second model */
    const char *explanation;        /* may be NULL */
};

/* Each of these does nothing without --reduce. Otherwise it writes a new folder, runs the note's command to see that
 * the case still fails, says where it lies in one line, and adds `reduced` to the fault's JSON. */

void write_fault_case(const struct job *job, const struct fault_case *found, struct json *fault);
/* For nodes on which the runner differs from the recording. Its model is the job's. */
void reduce_runner_fault(const struct job *job, const assay_recording *recording, const assay_node_info *const *nodes,
                         size_t node_count, struct piece_runner runner, const char *explanation, struct json *fault);

#endif
