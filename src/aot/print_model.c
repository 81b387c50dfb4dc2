/* The model's own source file: the layout of the arena, the steps, and the entry points around them. */
#include "aot/generator.h"

#include <stdio.h>

/* The arena holds what outlasts a plan, a mark if that includes state, a plan's tensors, and each thread's scratch. */
static size_t work_start(const struct generation_request *request) {
    return request->schedule->kept_bytes + (request->schedule->state.count ? request->target->alignment : 0);
}

size_t arena_bytes_of(const struct generation_request *request) {
    const struct schedule *schedule = request->schedule;
    return request->target->alignment - 1 + work_start(request) + schedule->work_bytes +
           request->threads * schedule->thread_scratch_bytes;
}

static void print_layout(const struct generation_request *request, struct text *text) {
    const struct schedule *schedule = request->schedule;
    text_print(text,
               "\n/* The arena, once aligned: `kept` for state and for what crosses a branch or a loop, `work` for all "
               "other\n * tensors, and scratch memory for each thread. */\n"
               "#define ALIGNMENT %zu\n#define WORK_START %zu\n#define WORK_BYTES %zu\n#define SCRATCH_BYTES %zu\n",
               request->target->alignment, work_start(request), schedule->work_bytes, schedule->thread_scratch_bytes);
    if (request->threads > 1)
        text_print(text, "#define THREADS %zu\n", request->threads);
    if (schedule->state.count)
        text_print(text,
                   "\n/* The word at this offset says whether the state is that of an earlier run. */\n"
                   "#define STATE_MARK %zu\n#define STARTED UINT64_C(0x6d65746174732e61)\n",
                   schedule->kept_bytes);
}

static void list_names(struct generator *generator, const struct text *code, struct map *names) {
    struct scanner scanner = text_scanner(code);
    for (struct token token; (token = next_token(&scanner)).kind != TOKEN_END;)
        if (token.kind == TOKEN_NAME && !map_get(names, token.start, token.length))
            generator_check(generator, map_put(names, generator->arena, token.start, token.length, generator));
}

static void excuse_if_unused(const struct map *used, const char *parameter, struct text *text) {
    if (!map_get(used, parameter, token_of(parameter).length))
        text_print(text, "\n    (void)%s;", parameter);
}

static void print_steps_function(struct generator *generator, struct text *text) {
    const struct generation_request *request = generator->request;
    size_t inputs = request->model->input_count;
    struct map used = {0};
    list_names(generator, &generator->steps, &used);
    text_print(text, "\nstatic int run_steps(");
    print_parameters(request, true, text);
    text_print(text, "char *work, char *kept, const struct threads *threads) {");
    for (size_t i = 0; i < inputs + request->model->output_count; i++) {
        char port[32];
        (void)snprintf(port, sizeof port, "%s_%zu", i < inputs ? "input" : "output", i < inputs ? i : i - inputs);
        excuse_if_unused(&used, port, text);
    }
    excuse_if_unused(&used, "work", text);
    excuse_if_unused(&used, "kept", text);
    excuse_if_unused(&used, "threads", text);
    text_join(text, &generator->steps);
    text_print(text, "\n    return 0;\n}\n");
}

static void print_run_body(const struct generation_request *request, struct text *text) {
    if (request->target->processor_test)
        text_print(text, "    if (!%s())\n        return %d;\n", request->target->processor_test, ASSAY_UNSUPPORTED);
    text_print(text, "    char *kept = align_up(arena, ALIGNMENT), *work = kept + WORK_START;\n"
                     "    struct threads threads = {NULL, work + WORK_BYTES, SCRATCH_BYTES};\n");
    if (request->threads > 1)
        text_print(text,
                   "    char room[POOL_ROOM(THREADS)];\n"
                   "    assay_allocator allocator = {take_room, leave_room, &(struct pool_room){room, sizeof room}};\n"
                   "    int status = pool_create(&allocator, THREADS, &threads.pool, NULL);\n"
                   "    if (status != 0)\n        return status;\n");
    text_print(text, "    %s run_steps(", request->threads > 1 ? "status =" : "return");
    print_parameters(request, false, text);
    text_print(text, "work, kept, &threads);\n");
    if (request->threads > 1)
        text_print(text, "    pool_destroy(threads.pool);\n    return status;\n");
}

static void keep_support(struct generator *generator, const char *path, const struct text *code) {
    excerpt_keep(&generator->support, sources_find(&generator->sources, path), text_scanner(code));
}

void print_model(struct generator *generator, struct text *text) {
    const struct generation_request *request = generator->request;
    struct text body = {.arena = generator->arena};
    print_run_body(request, &body);
    const struct text *code[] = {&generator->declarations, &generator->steps, &body};
    for (size_t i = 0; i < COUNT_OF(code); i++)
        keep_support(generator, "aot/carried/steps.h", code[i]);
    if (request->threads > 1)
        keep_support(generator, "aot/carried/own_threads.h", &body);
    if (request->target->processor_test)
        keep_support(generator, "backends/cpu/kernels/processor.h", &body);

    print_layout(request, text);
    print_weights_declaration(generator, &generator->steps, text);
    text_print(text, generator->declarations.length ? "\n" : "");
    text_join(text, &generator->declarations);
    print_steps_function(generator, text);
    text_print(text, "\nint %s_run(", request->name);
    print_parameters(request, true, text);
    text_print(text, "void *arena) {\n");
    text_join(text, &body);
    text_print(text, "}\n");
    if (request->schedule->state.count)
        text_print(
            text,
            "\nvoid %s_reset(void *arena) {\n    *(uint64_t *)(align_up(arena, ALIGNMENT) + STATE_MARK) = 0;\n}\n",
            request->name);
}
