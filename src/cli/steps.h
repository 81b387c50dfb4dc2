/* How verify, bench and inspect show a step of the plan. */
#ifndef CLI_STEPS_H
#define CLI_STEPS_H

#include "document.h"
#include "table.h"

/* Four cells: the step's number, the operator, its main node and how many more it covers, and its kernel. */
void table_step(struct table *table, size_t index, const assay_step_info *step);
/* An object with `nodes`, `kernel` and the rest, added to an array. */
struct json *add_step(struct json *array, const assay_step_info *step);
/* Says how many of the steps have no fast kernel, if any. */
void note_reference_steps(size_t count);

#endif
