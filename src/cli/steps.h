/* How verify, bench and inspect show a step of the plan. */
#ifndef CLI_STEPS_H
#define CLI_STEPS_H

#include "document.h"
#include "job.h"
#include "table.h"

/* Four cells: the step's number, the operator, its main node and how many more it covers, and its kernel. */
void table_step(struct table *table, size_t index, const assay_step_info *step);
/* An object with `nodes`, `kernel` and the rest, added to an array. */
struct json *add_step(struct json *array, const assay_step_info *step);

/* How many steps have no fast kernel, and how many none on the device. */
struct fallbacks {
    size_t on_reference, on_host;
    bool is_partial; /* later steps depend on the data, and are not counted */
};

struct fallbacks fallbacks_of(const assay_profile *plan);
struct fallbacks fallbacks_in(const assay_report *report);
/* A sentence for each kind that there is; and if `device` names one, a sentence if there is none. */
void note_fallbacks(struct fallbacks fallbacks, const char *device, struct json *json);
/* That for the job's session, if it has a device. Where the steps depend on the data, it runs the model again. */
void note_device_fallbacks(struct job *job, struct json *json);

#endif
