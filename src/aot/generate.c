/* Puts the files of a compiled model together. */
#include "aot/generator.h"
#include "aot/variants.h"
#include "backends/cpu/lower.h"

#include <inttypes.h>
#include <string.h>

/* Above this, weights go to the assembler as a file of bytes, and do not pass through the C parser. */
enum { LARGEST_ARRAY_BYTES = 1 << 19, WORDS_PER_LINE = 6 };

void generator_fail(struct generator *generator, assay_status status, const char *format, ...) {
    if (generator->status != ASSAY_OK)
        return;
    generator->status = status;
    va_list arguments;
    va_start(arguments, format);
    error_set_v(generator->error, status, format, arguments);
    va_end(arguments);
}

bool generator_check(struct generator *generator, bool allocated) {
    if (!allocated)
        generator_fail(generator, ASSAY_NO_RESOURCES, "out of memory");
    return allocated;
}

bool generator_is_new(struct generator *generator, const void *key, size_t length) {
    return !map_get(&generator->declared, key, length) &&
           generator_check(generator, map_put(&generator->declared, generator->arena, key, length, generator));
}

void generator_include(struct generator *generator, const char *path) {
    if (generator_is_new(generator, path, strlen(path)))
        text_print(&generator->includes, "#include \"%s\"\n", path);
}

static struct text new_text(const struct generator *generator) {
    return (struct text){.arena = generator->arena};
}

static void append_text(struct text *text, const struct text *more) {
    text->out_of_memory |= more->out_of_memory;
    text_append(text, more->data, more->length);
}

static struct generated_file *add_file(struct generator *generator, struct generated_code *code, const char *name) {
    for (size_t i = 0; name && i < code->files.count; i++)
        if (strcmp(code->files.items[i].name, name) == 0)
            generator_fail(generator, ASSAY_BAD_ARGUMENT, "the name \"%s\" is taken by a file that the model needs",
                           generator->request->name);
    if (!generator_check(generator,
                         name && LIST_PUSH(generator->arena, &code->files, ((struct generated_file){name, {0}}))))
        return NULL;
    return &code->files.items[code->files.count - 1];
}

static void add_text_file(struct generator *generator, struct generated_code *code, const char *name,
                          const struct text *text) {
    struct generated_file *file = add_file(generator, code, name);
    struct bytes whole = {(const uint8_t *)text->data, text->length};
    generator_check(generator, file && !text->out_of_memory && LIST_PUSH(generator->arena, &file->pieces, whole));
}

static const char *own_name(const struct generator *generator, const char *suffix) {
    return arena_format(generator->arena, "%s%s", generator->request->name, suffix);
}

/* ---- The model's own source ---- */

static void print_steps_function(struct generator *generator, struct text *text) {
    const struct generation_request *request = generator->request;
    text_print(text, "\nstatic int run_steps(");
    print_parameters(request, true, text);
    text_print(text, "char *work, char *kept, const struct threads *threads) {\n    ");
    for (size_t i = 0; i < request->model->input_count; i++)
        text_print(text, "(void)input_%zu, ", i);
    for (size_t i = 0; i < request->model->output_count; i++)
        text_print(text, "(void)output_%zu, ", i);
    text_print(text, "(void)work, (void)kept, (void)threads;");
    append_text(text, &generator->steps);
    text_print(text, "\n    return 0;\n}\n");
}

static void print_entry_points(const struct generation_request *request, struct text *text) {
    text_print(text, "\nint %s_run(", request->name);
    print_parameters(request, true, text);
    text_print(text, "void *arena) {\n"
                     "    char *kept = align_up(arena, ALIGNMENT), *work = kept + WORK_START;\n"
                     "    struct threads threads = {NULL, work + WORK_BYTES, SCRATCH_BYTES};\n");
    if (request->target->processor_test)
        text_print(text, "    if (!%s())\n        return %d;\n", request->target->processor_test, ASSAY_UNSUPPORTED);
    if (request->threads > 1)
        text_print(text,
                   "    char room[POOL_ROOM(THREADS)];\n"
                   "    assay_allocator allocator = {take_room, leave_room, &(struct pool_room){room, sizeof room}};\n"
                   "    TRY(pool_create(&allocator, THREADS, &threads.pool, NULL));\n");
    text_print(text, "    int status = run_steps(");
    print_parameters(request, false, text);
    text_print(text, "work, kept, &threads);\n%s    return status;\n}\n",
               request->threads > 1 ? "    pool_destroy(threads.pool);\n" : "");
    if (request->schedule->state.count)
        text_print(
            text,
            "\nvoid %s_reset(void *arena) {\n    *(uint64_t *)(align_up(arena, ALIGNMENT) + KEPT_BYTES) = 0;\n}\n",
            request->name);
}

/* The arena holds what outlasts a plan, a mark if that includes state, a plan's tensors, and each thread's scratch. */
static struct source_file *add_model_source(struct generator *generator, struct generated_code *code) {
    const struct generation_request *request = generator->request;
    const struct schedule *schedule = request->schedule;
    size_t alignment = request->target->alignment;
    size_t work_start = schedule->kept_bytes + (schedule->state.count ? alignment : 0);
    code->arena_bytes =
        alignment - 1 + work_start + schedule->work_bytes + request->threads * schedule->thread_scratch_bytes;

    struct text text = new_text(generator);
    text_print(&text, "\n#include \"%s.h\"\n\n", request->name);
    append_text(&text, &generator->includes);
    text_print(&text,
               "\n#include <math.h>\n#include <string.h>\n\n"
               "#define ALIGNMENT %zu\n#define KEPT_BYTES %zu\n#define WORK_START %zu\n#define WORK_BYTES %zu\n"
               "#define SCRATCH_BYTES %zu\n#define THREADS %zu\n#define STARTED UINT64_C(0x6d65746174732e61)\n\n"
               "extern const uint64_t %s__weights[];\n#define WEIGHTS (const char *)%s__weights\n\n",
               alignment, schedule->kept_bytes, work_start, schedule->work_bytes, schedule->thread_scratch_bytes,
               request->threads, request->name, request->name);
    append_text(&text, &generator->declarations);
    print_steps_function(generator, &text);
    size_t entry_points = text.length;
    print_entry_points(request, &text);
    const char *path = own_name(generator, ".c");
    if (!generator_check(generator, path && !text.out_of_memory))
        return NULL;
    const char *end = text.data + text.length;
    struct source_file *file = sources_add(&generator->sources, path, (struct scanner){text.data + 1, end});
    if (file)
        prune_keep_uses(&generator->sources, file, (struct scanner){text.data + entry_points, end});
    return file;
}

/* ---- Weights ---- */

static void print_weight_array(const struct generator *generator, struct text *text) {
    uint64_t word = 0;
    size_t bytes = 0;
    for (size_t i = 0; i < generator->weights.count; i++)
        for (size_t j = 0; j < generator->weights.items[i].length; j++) {
            word |= (uint64_t)generator->weights.items[i].data[j] << 8 * (bytes++ % 8);
            if (bytes % 8 == 0) {
                text_print(text, "0x%" PRIx64 ",%s", word, bytes / 8 % WORDS_PER_LINE ? " " : "\n    ");
                word = 0;
            }
        }
    text_print(text, "0x%" PRIx64, word);
}

static void add_weights(struct generator *generator, struct generated_code *code) {
    const char *name = generator->request->name;
    size_t alignment = generator->request->target->alignment;
    struct text text = new_text(generator);
    if (code->weight_bytes <= LARGEST_ARRAY_BYTES) {
        text_print(&text,
                   "#include <stdint.h>\n\n#ifdef __GNUC__\n__attribute__((aligned(%zu)))\n#endif\n"
                   "const uint64_t %s__weights[] = {\n    ",
                   alignment, name);
        print_weight_array(generator, &text);
        text_print(&text, "\n};\n");
    } else {
        text_print(&text,
                   "/* The assembler looks for the file in the working directory, and in those given with -I. */\n"
                   "#ifndef WEIGHTS_FILE\n#define WEIGHTS_FILE \"%s_weights.bin\"\n#endif\n"
                   "__asm__(\".pushsection .rodata.%s__weights, \\\"a\\\"\\n.balign %zu\\n\"\n"
                   "        \".globl %s__weights\\n.hidden %s__weights\\n%s__weights:\\n\"\n"
                   "        \".incbin \\\"\" WEIGHTS_FILE \"\\\"\\n.popsection\\n\");\n",
                   name, name, alignment, name, name, name);
        struct generated_file *file = add_file(generator, code, own_name(generator, "_weights.bin"));
        if (file) {
            file->pieces.items = generator->weights.items;
            file->pieces.count = generator->weights.count;
        }
    }
    add_text_file(generator, code, own_name(generator, "_weights.c"), &text);
}

/* ---- What is carried ---- */

static void add_prelude(struct generator *generator, struct generated_code *code) {
    struct text text = new_text(generator);
    text_print(&text, "/* Comes first in each source file. */\n"
                      "#ifndef _GNU_SOURCE\n#define _GNU_SOURCE\n#endif\n\n"
                      "/* Fusing a product with a sum would change the results. */\n"
                      "#if defined(__clang__)\n#pragma STDC FP_CONTRACT OFF\n"
                      "#elif defined(__GNUC__)\n#pragma GCC optimize(\"fp-contract=off\")\n#endif\n\n"
                      "/* What is needed was found by name, and a variable may share one with a function. */\n"
                      "#ifdef __GNUC__\n#pragma GCC diagnostic ignored \"-Wunused-function\"\n"
                      "#pragma GCC diagnostic ignored \"-Wunused-const-variable\"\n#endif\n\n"
                      "/* So that several models link into one program. */\n");
    prune_print_renames(&generator->sources, generator->request->name, &text);
    const struct text *steps = &generator->steps;
    print_variants(generator->request, (struct scanner){steps->data, steps->data + steps->length}, &text);
    add_text_file(generator, code, own_name(generator, "_prelude.h"), &text);
}

static void add_pruned(struct generator *generator, struct generated_code *code, const struct source_file *file) {
    struct text name = new_text(generator), text = new_text(generator);
    print_flat_name(&name, file->path);
    if (strcmp(file->path + strlen(file->path) - 2, ".c") == 0)
        text_print(&text, "#include \"%s_prelude.h\"\n\n", generator->request->name);
    prune_print(file, &text);
    for (size_t i = 0; i < KERNEL_UNITS; i++)
        if (generator->units[i].reader.unit == file)
            append_text(&text, &generator->units[i].exports);
    add_text_file(generator, code, name.out_of_memory ? NULL : name.data, &text);
}

static void start_units(struct generator *generator) {
    const struct kernel_set *set = generator->request->target->backend->kernels;
    struct sources *sources = &generator->sources;
    generator->units[FLOAT_KERNELS] =
        (struct kernel_unit){"cpu_kernels",
                             "",
                             set->floats,
                             sizeof *set->floats,
                             {sources, sources_find(sources, set->floats->source), {0}, 0},
                             new_text(generator)};
    generator->units[INTEGER_KERNELS] =
        (struct kernel_unit){"integer_kernels",
                             "integer_",
                             set->integers,
                             sizeof *set->integers,
                             {sources, sources_find(sources, set->integers->source), {0}, 0},
                             new_text(generator)};
}

assay_status generate_code(const struct generation_request *request, struct arena *arena, struct generated_code *code,
                           assay_error *error) {
    struct generator generator = {.request = request, .arena = arena, .error = error};
    generator.includes = generator.declarations = generator.steps = new_text(&generator);
    *code = (struct generated_code){0};
    TRY(sources_read(&generator.sources, arena, request->threads > 1 ? NULL : "one_thread.c", error));
    start_units(&generator);
    if (request->target->family_macro)
        text_print(&generator.includes, "#ifndef %s\n#error \"This model was compiled for %s.\"\n#endif\n\n",
                   request->target->family_macro, request->target->name);
    if (request->target->processor_test)
        generator_include(&generator, "backends/cpu/kernels/processor.h");
    generator_include(&generator, "aot/carried/steps.h");
    if (request->threads > 1)
        generator_include(&generator, "aot/carried/own_threads.h");
    print_actions(&generator);
    TRY(generator.status);

    const struct source_file *model = add_model_source(&generator, code);
    for (size_t i = 0; i < KERNEL_UNITS; i++) {
        const struct text *exports = &generator.units[i].exports;
        if (exports->length)
            prune_keep_uses(&generator.sources, generator.units[i].reader.unit,
                            (struct scanner){exports->data, exports->data + exports->length});
    }
    if (!generator_check(&generator, model && !generator.sources.out_of_memory))
        return generator.status;
    struct text header = new_text(&generator);
    code->weight_bytes = generator.weight_bytes;
    code->reference_steps = generator.reference_steps;
    print_header(request, code, &header);
    add_text_file(&generator, code, own_name(&generator, ".h"), &header);
    add_pruned(&generator, code, model);
    add_weights(&generator, code);
    add_prelude(&generator, code);
    for (size_t i = 0; i < generator.sources.files.count; i++)
        if (prune_leaves_something(generator.sources.files.items[i]))
            add_pruned(&generator, code, generator.sources.files.items[i]);
    return generator.status;
}
