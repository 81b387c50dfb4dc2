/* What verify does once another runtime's outputs differ. */
#ifndef CLI_DISAGREEMENT_H
#define CLI_DISAGREEMENT_H

#include "job.h"
#include "runner.h"

/* Narrows down and reports, for a job whose `outputs` differ from the reply's by more than `rule`. */
void report_disagreement(struct job *job, const struct runner_request *request, const struct runner_reply *reply,
                         const assay_step_verdict *outputs, const char *rule, struct json *json);

#endif
