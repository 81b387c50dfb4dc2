#include "diagnose/switches.h"

#include "backends/backends.h"

#include <string.h>

static size_t count_passes(const struct pass *const *passes) {
    size_t count = 0;
    while (passes[count])
        count++;
    return count;
}

size_t backend_pass_count(const struct backend *backend) {
    return count_passes(backend->model_passes) + count_passes(backend->plan_passes);
}

const struct pass *backend_pass(const struct backend *backend, size_t index) {
    size_t early = count_passes(backend->model_passes);
    return index < early ? backend->model_passes[index] : backend->plan_passes[index - early];
}

const struct backend *backend_without_vectors(const struct backend *backend) {
    const struct backend *scalar;
    if (cpu_backend_select("scalar", &scalar, NULL) != ASSAY_OK)
        return NULL;
    return scalar->lower == backend->lower && scalar->kernels != backend->kernels ? scalar : NULL;
}

static void note_kernel(struct switched_backend *switched, struct lowering *lowering) {
    for (size_t i = 0; i < switched->kernels.count; i++)
        if (strcmp(switched->kernels.items[i], lowering->step->kernel) == 0)
            return;
    lowering->out_of_memory |= !LIST_PUSH(switched->arena, &switched->kernels, lowering->step->kernel);
}

/* A kernel's name is known only once its step has been made. The plan then makes that step anew for the reference. */
static bool lower(struct lowering *lowering) {
    struct switched_backend *switched = (struct switched_backend *)lowering->backend;
    const struct switches *switches = &switched->switches;
    struct step *step = lowering->step;
    lowering->backend = switched->inner;
    bool is_lowered = switched->inner->lower(lowering);
    lowering->backend = &switched->backend;
    if (!is_lowered || (switches->no_kernel && strcmp(step->kernel, switches->no_kernel) == 0))
        return false;
    note_kernel(switched, lowering);
    if (switches->no_overwriting)
        step->overwritable = 0;
    if (switches->no_embedding) {
        step->strided_inputs = 0;
        step->has_strided_outputs = false;
    }
    return true;
}

static bool absorb(struct lowering *second, const struct launch *first) {
    const struct switched_backend *switched = (const struct switched_backend *)second->backend;
    second->backend = switched->inner;
    bool has_absorbed = switched->inner->absorb(second, first);
    second->backend = &switched->backend;
    return has_absorbed;
}

/* Those of the passes from `first` up to `end` that stay on. */
static const struct pass *const *list_passes(const struct switched_backend *switched, const struct backend *backend,
                                             size_t first, size_t end) {
    const struct pass **passes = ARENA_ARRAY(switched->arena, const struct pass *, end - first + 1);
    size_t kept = backend_pass_count(backend) - switched->switches.passes_dropped;
    for (size_t i = first, count = 0; passes && i < end && i < kept; i++)
        if (backend_pass(backend, i) != switched->switches.no_pass)
            passes[count++] = backend_pass(backend, i);
    return passes;
}

struct switched_backend *switched_backend_create(struct arena *arena, const struct backend *inner,
                                                 struct switches switches) {
    struct switched_backend *switched = ARENA_NEW(arena, struct switched_backend);
    if (!switched)
        return NULL;
    const struct backend *scalar = switches.no_vectors ? backend_without_vectors(inner) : NULL;
    *switched = (struct switched_backend){*inner, scalar ? scalar : inner, switches, arena, {0}};
    struct backend *backend = &switched->backend;
    size_t early = count_passes(inner->model_passes);
    backend->model_passes = list_passes(switched, inner, 0, early);
    backend->plan_passes = list_passes(switched, inner, early, backend_pass_count(inner));
    backend->lower = inner->lower && !switches.no_kernels ? lower : NULL;
    backend->absorb = inner->absorb && !switches.no_absorbing ? absorb : NULL;
    backend->measure_peak = NULL;
    return backend->model_passes && backend->plan_passes ? switched : NULL;
}
