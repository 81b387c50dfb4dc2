/* From a model to generated code, and on to files. */
#include "aot/print_library.h"
#include "aot/toolchain/output.h"
#include "api/session.h"
#include "base/arithmetic.h"

#include <assay/compile.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_NAME = 64 };

struct compilation {
    const assay_model *model;
    const char *path;
    assay_compile_options options;
    struct arena arena;
    struct target target;
    struct thread_pool *pool;
    struct schedule schedule;
    struct generation_request request;
    struct generated_code code;
};

static assay_status check_name(const char *name, assay_error *error) {
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789");
    if (length > 0 && length <= LONGEST_NAME && name[length] == '\0' && (name[0] < '0' || name[0] > '9'))
        return ASSAY_OK;
    return FAIL(error, ASSAY_BAD_ARGUMENT, "the name must be a C identifier of at most %d characters, not \"%s\"",
                LONGEST_NAME, name);
}

static assay_status settle_input(const assay_model *model, size_t index, const assay_shape *given, struct type *type,
                                 assay_error *error) {
    const assay_value_info *input = model->info.inputs[index];
    *type = model->imported.graph->inputs.items[index]->type;
    if (input->container != ASSAY_PLAIN_TENSOR)
        return FAIL(error, ASSAY_UNSUPPORTED, "input \"%s\" is a sequence or an optional value", input->name);
    type->shape = given ? *given : input->shape;
    if (!given && type->shape.rank > 0 && type->shape.dims[0] == ASSAY_OPEN)
        type->shape.dims[0] = 1;
    if (!given && !shape_is_known(&type->shape))
        return FAIL(error, ASSAY_BAD_INPUT, "input \"%s\" has the open shape %s, which compiled code needs settled",
                    input->name, shape_text(&input->shape).text);
    return input_check(input, &(assay_tensor){.dtype = input->dtype, .shape = type->shape}, error);
}

static assay_status generate(struct compilation *job, assay_error *error) {
    const assay_model *model = job->model;
    const assay_compile_options *options = &job->options;
    const char *name = options->name ? options->name : "model", *isa_cap = getenv("ASSAY_ISA");
    TRY(check_name(name, error));
    TRY(model_check_graph(model, "compiled again", error));
    TRY(target_find(options->target, isa_cap && *isa_cap ? isa_cap : NULL, &job->target, error));
    bool is_shared = output_kind_of(job->path) == OUTPUT_SHARED_LIBRARY;
    if (is_shared && !job->target.has_shared_libraries)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "the target %s has no shared libraries; write x.a or a folder",
                    job->target.name);
    if (options->threads > 1 && !job->target.has_threads)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "the target %s has no threads; compile for one", job->target.name);
    struct type *inputs = ARENA_ARRAY(&job->arena, struct type, model->info.input_count);
    if (!inputs)
        return fail_no_memory(error);
    for (size_t i = 0; i < model->info.input_count; i++)
        TRY(settle_input(model, i, options->input_shapes ? options->input_shapes[i] : NULL, &inputs[i], error));

    const struct graph *graph = model->imported.graph;
    struct value_list outputs = {graph->outputs.items, model->info.output_count, 0};
    struct program *program;
    TRY(session_create_pool(model, max_size(options->threads, 1), 0, &job->pool, error));
    TRY(program_cache_get(model->programs, graph, job->target.backend, &outputs, job->pool, &program, error));
    TRY(schedule_create(&job->schedule, program, inputs, job->pool, &job->arena, error));
    job->request = (struct generation_request){.name = name,
                                               .model = &model->info,
                                               .inputs = inputs,
                                               .schedule = &job->schedule,
                                               .target = &job->target,
                                               .threads = pool_size(job->pool),
                                               .is_shared = is_shared};
    TRY(generate_code(&job->request, &job->arena, &job->code, error));
    return is_shared ? add_library_files(&job->request, job->path, model->hints.ranges, &job->arena, &job->code, error)
                     : ASSAY_OK;
}

static assay_status write_output(struct compilation *job, assay_error *error) {
    struct tools tools;
    TRY(tools_choose(&job->request, &job->options, &job->arena, &tools, error));
    assay_status status = output_write(&job->request, &tools, &job->code, job->path, &job->arena, error);
    if (status != ASSAY_OK)
        error_prefix(error, "%s", job->path);
    return status;
}

assay_status assay_model_compile(const assay_model *model, const char *path, const assay_compile_options *options,
                                 assay_compile_summary *summary, assay_error *error) {
    if (!model || !path || !*path || (summary && summary->size < sizeof summary->size))
        return FAIL(error, ASSAY_BAD_ARGUMENT, "it needs a model, a path, and the `size` of any summary set");
    struct compilation job = {.model = model, .path = path, .arena = {.allocator = &model->allocator}};
    TRY(options_copy(&job.options, sizeof job.options, options, error));
    assay_status status = generate(&job, error);
    if (status == ASSAY_OK)
        status = write_output(&job, error);
    if (status == ASSAY_OK && summary)
        memcpy(summary,
               &(assay_compile_summary){summary->size, job.code.arena_bytes, job.code.weight_bytes,
                                        job.code.reference_steps},
               min_size(summary->size, sizeof *summary));
    schedule_release(&job.schedule);
    pool_destroy(job.pool);
    arena_release(&job.arena);
    return model_explain(model, "compiling", status, error);
}
