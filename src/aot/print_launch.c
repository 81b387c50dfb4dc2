/* A launch as a call of the same kernel, with its parameters spelt out. */
#include "aot/generator.h"

#include <string.h>

enum { DEEPEST_CALL = 2 };

static struct token token_of(const char *spelling) {
    return (struct token){TOKEN_NAME, spelling ? spelling : "", spelling ? strlen(spelling) : 0};
}

/* The member of the unit's table that is this kernel. */
static struct token find_member(struct kernel_unit *unit, kernel_fn *kernel) {
    for (size_t offset = 0; offset + sizeof kernel <= unit->table_bytes; offset += sizeof kernel)
        if (memcmp((const char *)unit->table + offset, (const void *)&kernel, sizeof kernel) == 0)
            return struct_member_at(&unit->reader, token_of(unit->table_tag), offset);
    return (struct token){TOKEN_END, "", 0};
}

static bool names_params(struct token tag) {
    static const char SUFFIX[] = "_params";
    return tag.length > strlen(SUFFIX) && memcmp(tag.start + tag.length - strlen(SUFFIX), SUFFIX, strlen(SUFFIX)) == 0;
}

/* The first struct of parameters that a function names, or else one that it calls at that depth. */
static struct token find_params(struct kernel_unit *unit, struct token function, int depth) {
    const struct chunk_list *found = prune_look_up(unit->reader.sources, unit->reader.unit, function);
    struct scanner scanner = found ? found->items[found->count - 1]->text : (struct scanner){0};
    struct token token;
    while ((token = next_token(&scanner)).kind != TOKEN_END) {
        struct scanner ahead = scanner;
        struct token tag = depth == 0 ? next_token(&ahead) : token;
        if (depth == 0 && token_is(token, "struct") && names_params(tag))
            return tag;
        if (depth > 0 && skip_token(&ahead, "(") && (tag = find_params(unit, token, depth - 1)).kind == TOKEN_NAME)
            return tag;
    }
    return token;
}

/* A kernel is static in its file, which gets a function to pass it on. */
static void export_kernel(struct generator *generator, struct kernel_unit *unit, const char *symbol,
                          const char *function, struct token params) {
    static const char PARAMETERS[] = "const void *params, void *const *operands, size_t task, void *scratch";
    if (!generator_is_new(generator, symbol, strlen(symbol)))
        return;
    const char *name = generator->request->name;
    text_print(&unit->exports, "\nvoid %s__%s(%s) {\n    %s(params, operands, task, scratch);\n}\n", name, symbol,
               PARAMETERS, function);
    text_print(&generator->declarations, "kernel_fn %s__%s;\n", name, symbol);
    generator_include(generator, prune_look_up(&generator->sources, unit->reader.unit, params)->items[0]->file->path);
}

void print_launch(struct generator *generator, const struct action *action, const struct launch *launch) {
    struct kernel_unit *unit = generator->units;
    struct token member = find_member(unit, launch->kernel), params = {TOKEN_END, "", 0};
    while (member.kind == TOKEN_END && unit + 1 < generator->units + KERNEL_UNITS)
        member = find_member(++unit, launch->kernel);
    const char *function = arena_format(generator->arena, "%.*s_kernel", (int)member.length, member.start);
    const char *symbol =
        arena_format(generator->arena, "%s%.*s", unit->symbol_prefix, (int)member.length, member.start);
    if (!generator_check(generator, function && symbol))
        return;
    for (int depth = 0; depth <= DEEPEST_CALL && params.kind == TOKEN_END; depth++)
        params = find_params(unit, token_of(function), depth);
    if (params.kind == TOKEN_END || struct_size(&unit->reader, params) != launch->params_size) {
        if (generator_check(generator, !generator->sources.out_of_memory))
            generator_fail(generator, ASSAY_INTERNAL, "the source of a kernel of %s is not as the compiler expects",
                           action->step->kernel);
        return;
    }
    export_kernel(generator, unit, symbol, function, params);

    struct text *text = &generator->steps;
    size_t number = (size_t)(launch - action->step->launches.items), operand_count = MAX_OPERANDS;
    print_line(generator, "static const struct %.*s params_%zu = ", (int)params.length, params.start, number);
    struct_print(&unit->reader, params, launch->params, 4 * generator->depth + 4, text);
    text_print(text, ";");
    print_line(generator, "LAUNCH(");
    text_print(text, "%s__%s, params_%zu, %zu", generator->request->name, symbol, number, launch->tasks);
    while (operand_count > 1 && launch->operands[operand_count - 1].space == SPACE_NONE)
        operand_count--;
    for (size_t i = 0; i < operand_count; i++) {
        text_print(text, ", ");
        print_place(generator, text, action_place(action, launch->operands[i]));
    }
    text_print(text, ");");
}
