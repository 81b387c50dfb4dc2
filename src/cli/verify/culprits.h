/* For steps that differ from the reference: the pass or kernel that is to blame, and their cases for --reduce. */
#ifndef CLI_CULPRITS_H
#define CLI_CULPRITS_H

#include "document.h"
#include "job.h"

/* `json` has the report's `faults` already, to which this adds. With a data set, `samples` has the worst of each step.
 */
void report_culprits(struct job *job, const assay_report *report, const size_t *samples,
                     const assay_verify_options *rule, struct json *json);

#endif
