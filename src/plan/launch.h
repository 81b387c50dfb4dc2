/* Running a launch, once it is known where its operands lie. */
#ifndef PLAN_LAUNCH_H
#define PLAN_LAUNCH_H

#include "plan/step.h"

struct run_memory {
    char *arena;
    char *thread_scratch;
    size_t thread_scratch_stride;
    const struct tensor *inputs, *outputs; /* of the plan */
    bool may_stop;                         /* tasks are left out once the pool is stopped */
};

void *place_resolve(const struct place *place, const struct run_memory *memory);
void launch_run(const struct launch *launch, const struct run_memory *memory, struct thread_pool *pool);

#endif
