/* Running a plan on a device. Its arena lies there at the plan's offsets, with the inputs and outputs after it. The
 * host's arena has the same layout, and holds only what a step on the host or an observer has needed. */
#ifndef PLAN_DEVICE_RUN_H
#define PLAN_DEVICE_RUN_H

#include "plan/launch.h"
#include "plan/mirror.h"
#include "plan/plan.h"

/* One executor's memory on its device, shared by all its plans. */
struct device_run {
    struct device *device; /* NULL if all runs on the host */
    struct device_buffer *arena;
    size_t capacity;
    struct buffer edges; /* the device_address of each input of the running plan, then of each output */

    /* For the run in progress. */
    const struct plan *plan;
    const struct run_memory *host;
    struct mirror *mirrors; /* an input or output within one of these is used there, and neither sent nor fetched */
    double queued_work;     /* since the host last waited */
};

/* Makes room for the plan, and sends its inputs. */
MUST_USE assay_status device_run_begin(struct device_run *run, const struct plan *plan, const struct run_memory *host,
                                       assay_error *error);
/* Waits for the device, and fetches the outputs. */
MUST_USE assay_status device_run_end(struct device_run *run, assay_error *error);
void device_run_release(struct device_run *run, const assay_allocator *allocator);

/* Gives the device a step that is not on the host, and waits only if much work has piled up there. */
MUST_USE assay_status device_run_step(struct device_run *run, const struct step *step, assay_error *error);

/* These copy the step's operands from `first` up to `end`, counted as in its `places`, to or from the host's memory. */
MUST_USE assay_status device_run_fetch(struct device_run *run, const struct step *step, size_t first, size_t end,
                                       assay_error *error);
MUST_USE assay_status device_run_send(struct device_run *run, const struct step *step, size_t first, size_t end,
                                      assay_error *error);

#endif
