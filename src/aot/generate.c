/* Puts the files of a compiled model together. */
#include "aot/generator.h"
#include "aot/variants.h"

#include <string.h>

static const char FOR_THREADS_AND_CONSTANTS[] = "#ifndef _GNU_SOURCE\n#define _GNU_SOURCE\n#endif\n\n";
static const char NO_CONTRACTION[] = "/* Fusing a product with a sum would change the results. */\n"
                                     "#if defined(__clang__)\n#pragma STDC FP_CONTRACT OFF\n"
                                     "#elif defined(__GNUC__)\n#pragma GCC optimize(\"fp-contract=off\")\n#endif\n\n";
static const char MAY_BE_UNUSED[] =
    "/* What is needed was found by name, and a variable may share one with a function. */\n"
    "#ifdef __GNUC__\n#pragma GCC diagnostic ignored \"-Wunused-function\"\n"
    "#pragma GCC diagnostic ignored \"-Wunused-const-variable\"\n#endif\n\n";

static struct generated_file *add_file(struct generator *generator, struct generated_code *code, const char *suffix) {
    struct generated_file file = {.name = arena_format(generator->arena, "%s%s", generator->request->name, suffix)};
    if (!generator_check(generator, file.name && LIST_PUSH(generator->arena, &code->files, file)))
        return NULL;
    return &code->files.items[code->files.count - 1];
}

static void add_text_file(struct generator *generator, struct generated_code *code, const char *suffix,
                          const struct text *text) {
    struct generated_file *file = add_file(generator, code, suffix);
    struct bytes whole = {(const uint8_t *)text->data, text->length};
    generator_check(generator, file && !text->out_of_memory && LIST_PUSH(generator->arena, &file->pieces, whole));
}

static bool needs_math(const struct text *code) {
    return text_has(code, "INFINITY") || text_has(code, "NAN");
}

static void add_header(struct generator *generator, struct generated_code *code) {
    struct text text = {.arena = generator->arena};
    print_header(generator->request, code, &text);
    add_text_file(generator, code, ".h", &text);
}

static void add_model(struct generator *generator, struct generated_code *code) {
    const struct generation_request *request = generator->request;
    struct text text = {.arena = generator->arena};
    text_print(&text, "/* The model's steps. A launch names a kernel, its parameters, its number of tasks, its result "
                      "and its operands. */\n");
    text_print(&text, "%s#include \"%s.h\"\n#include \"%s_steps.h\"\n",
               request->threads > 1 ? FOR_THREADS_AND_CONSTANTS : "", request->name, request->name);
    bool has_reals = needs_math(&generator->steps);
    bool has_copies = text_has(&generator->steps, "memmove");
    text_print(&text, "%s%s%s", has_reals || has_copies ? "\n" : "", has_reals ? "#include <math.h>\n" : "",
               has_copies ? "#include <string.h>\n" : "");
    if (request->target->family_macro)
        text_print(&text, "\n#ifndef %s\n#error \"This model was compiled for %s.\"\n#endif\n",
                   request->target->family_macro, request->target->name);
    print_model(generator, &text);
    add_text_file(generator, code, ".c", &text);
}

static void add_support(struct generator *generator, struct generated_code *code) {
    const char *name = generator->request->name;
    bool clashes = strcmp(name, "pool") == 0; /* the only name whose N_run is taken */
    struct text text = {.arena = generator->arena};
    text_print(&text, "/* What the steps in %s.c are written in. No other file includes this. */\n\n%s%s", name,
               MAY_BE_UNUSED, clashes ? "#define pool_run run_tasks\n" : "");
    excerpt_print(&generator->support, &text);
    text_print(&text, clashes ? "#undef pool_run\n" : "");
    add_text_file(generator, code, "_steps.h", &text);
}

static void add_weights(struct generator *generator, struct generated_code *code) {
    const struct weights *weights = &generator->weights;
    if (weights->pieces.count == 0)
        return;
    struct text text = {.arena = generator->arena};
    print_weights(generator, &text);
    add_text_file(generator, code, "_weights.c", &text);
    struct generated_file *file = weights_need_assembler(weights) ? add_file(generator, code, "_weights.bin") : NULL;
    if (file) {
        file->pieces.items = weights->pieces.items;
        file->pieces.count = weights->pieces.count;
    }
}

static void add_kernels(struct generator *generator, struct generated_code *code, const struct unit *unit,
                        const char *suffix) {
    if (unit->own.length == 0 && !unit->own.out_of_memory)
        return;
    struct text text = {.arena = generator->arena};
    text_print(&text, "/* The kernels that the model launches, from Assay's sources. */\n\n%s%s", NO_CONTRACTION,
               MAY_BE_UNUSED);
    print_variants(generator->request, text_scanner(&generator->steps), &text);
    excerpt_print(&unit->excerpt, &text);
    text_join(&text, &unit->own);
    add_text_file(generator, code, suffix, &text);
}

static void add_references(struct generator *generator, struct generated_code *code) {
    const struct unit *unit = &generator->references;
    if (generator->reference_steps == 0)
        return;
    struct text text = {.arena = generator->arena};
    text_print(&text,
               "/* The steps that have no kernel: their operators' references, from Assay's sources, and at the end "
               "their nodes. */\n%s%s%s",
               FOR_THREADS_AND_CONSTANTS, NO_CONTRACTION, MAY_BE_UNUSED);
    text_print(&text, "#include <stdio.h> /* first, or newlib may leave out PRId64 */\n\n");
    excerpt_print(&unit->excerpt, &text);
    text_print(&text, "\n/* ======== The nodes ======== */\n");
    text_print(&text, needs_math(&unit->own) ? "#include <math.h>\n" : "");
    print_weights_declaration(generator, &unit->own, &text);
    text_join(&text, &unit->own);
    add_text_file(generator, code, "_reference.c", &text);
}

assay_status generate_code(const struct generation_request *request, struct arena *arena, struct generated_code *code,
                           assay_error *error) {
    struct generator generator;
    TRY(generator_start(&generator, request, arena, error));
    print_actions(&generator);
    TRY(generator.status);
    *code = (struct generated_code){.arena_bytes = arena_bytes_of(request),
                                    .weight_bytes = generator.weights.bytes,
                                    .reference_steps = generator.reference_steps};
    add_header(&generator, code);
    add_model(&generator, code);
    add_support(&generator, code);
    add_weights(&generator, code);
    add_kernels(&generator, code, &generator.kernels[FLOAT_KERNELS].unit, "_kernels.c");
    add_kernels(&generator, code, &generator.kernels[INTEGER_KERNELS].unit, "_integer_kernels.c");
    add_references(&generator, code);
    return generator.status;
}
