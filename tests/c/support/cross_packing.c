#include "support/cross_packing.h"

#include "backends/cpu/cross.h"
#include "plan/plan.h"

#include <string.h>

static struct plan *plan_for(const struct network *network, struct program_cache *cache, const struct backend *backend,
                             struct thread_pool *pool) {
    const struct graph *graph = network->model->imported.graph;
    struct program *program;
    ASSERT_OK(program_cache_get(cache, graph, backend, &graph->outputs, NULL, &program, &test_error));
    assert_int_equal(program->main->stages.count, 1);
    const struct stage *stage = program->main->stages.items;
    struct tensor inputs[MAX_NETWORK_INPUTS];
    for (size_t i = 0; i < stage->inputs.count; i++)
        inputs[i] = (struct tensor){.type = stage->inputs.items[i].value->type};
    struct plan *plan;
    ASSERT_OK(plan_create(program, program->main, stage, inputs, pool, &plan, &test_error));
    return plan;
}

static bool launches_match(const struct launch *a, const struct launch *b) {
    bool match = a->tasks == b->tasks && a->thread_scratch_bytes == b->thread_scratch_bytes;
    for (size_t i = 0; match && i < MAX_OPERANDS; i++) {
        const struct place *x = &a->operands[i], *y = &b->operands[i];
        match = x->space == y->space && x->offset == y->offset && x->length == y->length &&
                (x->space != SPACE_CONSTANT || x->length == 0 || memcmp(x->address, y->address, x->length) == 0);
    }
    return match;
}

static bool plans_match(const struct plan *a, const struct plan *b) {
    bool match = a->graph->nodes.count == b->graph->nodes.count;
    for (size_t i = 0; match && i < a->graph->nodes.count; i++) {
        match = a->steps[i].launches.count == b->steps[i].launches.count;
        for (size_t j = 0; match && j < a->steps[i].launches.count; j++)
            match = launches_match(&a->steps[i].launches.items[j], &b->steps[i].launches.items[j]);
    }
    return match;
}

bool packs_alike_across(const struct network *network, const struct backend *native) {
    struct cross_backend cross;
    cross_backend_init(&cross, native->isa, *(const struct kernel_set *)native->kernels);
    struct program_cache cache;
    program_cache_start(&cache, &network->model->allocator, &network->model->imported.mappings);
    struct thread_pool *pool;
    ASSERT_OK(session_create_pool(network->model, 1, 0, &pool, &test_error));
    struct plan *own = plan_for(network, &cache, native, pool),
                *other = plan_for(network, &cache, &cross.backend, pool);
    bool match = plans_match(own, other);
    plan_destroy(own);
    plan_destroy(other);
    pool_destroy(pool);
    program_cache_release(&cache);
    return match;
}
