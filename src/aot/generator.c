#include "aot/generator.h"

#include "backends/cpu/lower.h"

void generator_fail(struct generator *generator, assay_status status, const char *format, ...) {
    if (generator->status != ASSAY_OK)
        return;
    generator->status = status;
    va_list arguments;
    va_start(arguments, format);
    error_set_v(generator->error, status, format, arguments);
    va_end(arguments);
}

void generator_fail_convention(struct generator *generator, const char *name) {
    if (generator_check(generator, !generator->sources.out_of_memory))
        generator_fail(generator, ASSAY_INTERNAL, "the source of %s is not as the compiler expects", name);
}

bool generator_check(struct generator *generator, bool allocated) {
    if (!allocated)
        generator_fail(generator, ASSAY_NO_RESOURCES, "out of memory");
    return allocated;
}

assay_status generator_start(struct generator *generator, const struct generation_request *request, struct arena *arena,
                             assay_error *error) {
    const char *substitutes[] = {"aot/carried/no_messages.c", "aot/carried/never_stopped.c",
                                 request->threads > 1 ? NULL : "aot/carried/one_thread.c", NULL};
    *generator = (struct generator){
        .request = request, .arena = arena, .error = error, .declarations.arena = arena, .steps.arena = arena};
    struct sources *sources = &generator->sources;
    TRY(sources_read(sources, arena, substitutes, error));
    const struct kernel_set *set = request->target->backend->kernels;
    generator->kernels[FLOAT_KERNELS] =
        (struct kernel_unit){.table_tag = "cpu_kernels",
                             .prefix = "",
                             .table = set->floats,
                             .table_bytes = sizeof *set->floats,
                             .reader = {.sources = sources, .unit = sources_find(sources, set->floats->source)}};
    generator->kernels[INTEGER_KERNELS] =
        (struct kernel_unit){.table_tag = "integer_kernels",
                             .prefix = "integer_",
                             .table = set->integers,
                             .table_bytes = sizeof *set->integers,
                             .reader = {.sources = sources, .unit = sources_find(sources, set->integers->source)}};
    struct unit *units[] = {&generator->kernels[FLOAT_KERNELS].unit, &generator->kernels[INTEGER_KERNELS].unit,
                            &generator->references};
    for (size_t i = 0; i < COUNT_OF(units); i++)
        *units[i] = (struct unit){.excerpt = {.sources = sources, .bit = 1U << i}, .own.arena = arena};
    generator->support = (struct excerpt){.sources = sources, .bit = 1U << COUNT_OF(units)};
    return ASSAY_OK;
}
