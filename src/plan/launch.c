#include "plan/launch.h"

void *place_resolve(const struct place *place, const struct run_memory *memory) {
    switch (place->space) {
    case SPACE_CONSTANT:
        return (char *)place->address + place->offset;
    case SPACE_ARENA:
        return memory->arena + place->offset;
    case SPACE_INPUT:
        return (char *)memory->inputs[place->index].data + place->offset;
    case SPACE_OUTPUT:
        return (char *)memory->outputs[place->index].data + place->offset;
    default:
        return NULL;
    }
}

struct running_launch {
    const struct launch *launch;
    const struct run_memory *memory;
    struct thread_pool *watched;
    void *operands[MAX_OPERANDS];
};

static void run_task(void *context, size_t task, size_t thread) {
    const struct running_launch *running = context;
    const struct run_memory *memory = running->memory;
    if (pool_is_stopped(running->watched))
        return;
    void *scratch = memory->thread_scratch ? memory->thread_scratch + thread * memory->thread_scratch_stride : NULL;
    running->launch->kernel(running->launch->params, running->operands, task, scratch);
}

void launch_run(const struct launch *launch, const struct run_memory *memory, struct thread_pool *pool) {
    struct running_launch running = {.launch = launch, .memory = memory, .watched = memory->may_stop ? pool : NULL};
    for (size_t i = 0; i < MAX_OPERANDS; i++)
        running.operands[i] = place_resolve(&launch->operands[i], memory);
    pool_run(pool, run_task, &running, launch->tasks);
}
