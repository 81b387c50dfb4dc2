/* A launch as a call of the same kernel, with its parameters spelt out. */
#include "aot/generator.h"

#include <string.h>

enum { DEEPEST_CALL = 2 };

/* The member of the unit's table that is this kernel. */
static struct token find_member(struct kernel_unit *unit, kernel_fn *kernel) {
    for (size_t offset = 0; offset + sizeof kernel <= unit->table_bytes; offset += sizeof kernel)
        if (memcmp((const char *)unit->table + offset, (const void *)&kernel, sizeof kernel) == 0)
            return struct_member_at(&unit->reader, token_of(unit->table_tag), offset);
    return NO_TOKEN;
}

static bool names_params(struct token tag) {
    static const char SUFFIX[] = "_params";
    return tag.length > strlen(SUFFIX) && memcmp(tag.start + tag.length - strlen(SUFFIX), SUFFIX, strlen(SUFFIX)) == 0;
}

/* The first struct of parameters that a function names, or else one that it calls at that depth. */
static struct token find_params(struct kernel_unit *unit, struct token function, int depth) {
    const struct chunk_list *found = sources_look_up(unit->reader.sources, unit->reader.unit, function);
    if (!found)
        return NO_TOKEN;
    struct scanner scanner = found->items[found->count - 1]->text;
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

struct kernel_names find_kernel(struct generator *generator, kernel_fn *kernel) {
    struct kernel_names names = {generator->kernels, find_member(generator->kernels, kernel), NO_TOKEN, NO_TOKEN};
    while (names.member.kind == TOKEN_END && names.unit + 1 < generator->kernels + KERNEL_UNITS)
        names.member = find_member(++names.unit, kernel);
    const char *function = arena_format(generator->arena, "%.*s_kernel", (int)names.member.length, names.member.start);
    if (generator_check(generator, function))
        names.function = token_of(function);
    for (int depth = 0; depth <= DEEPEST_CALL && names.params.kind == TOKEN_END; depth++)
        names.params = find_params(names.unit, names.function, depth);
    return names;
}

/* A kernel is static in its file, which gets a function to pass it on. Returns the name of that. */
static const char *export_kernel(struct generator *generator, struct kernel_names names) {
    static const char PARAMETERS[] = "const void *params, void *const *operands, size_t task, void *scratch";
    struct kernel_unit *unit = names.unit;
    char *symbol = arena_format(generator->arena, "%s__%s%.*s", generator->request->name, unit->prefix,
                                (int)names.member.length, names.member.start);
    const struct chunk_list *params = sources_look_up(&generator->sources, unit->reader.unit, names.params);
    generator_check(generator, symbol && params);
    if (!symbol || !params || map_get(&generator->declared, symbol, strlen(symbol)))
        return symbol;
    generator_check(generator, map_put(&generator->declared, generator->arena, symbol, strlen(symbol), symbol));
    excerpt_keep_name(&unit->unit.excerpt, unit->reader.unit, names.function);
    excerpt_keep_tag(&generator->support, params->items[0]->file, names.params);
    text_print(&unit->unit.own, "\nvoid %s(%s) {\n    %s(params, operands, task, scratch);\n}\n", symbol, PARAMETERS,
               names.function.start);
    text_print(&generator->declarations, "kernel_fn %s;\n", symbol);
    return symbol;
}

void print_launch(struct generator *generator, const struct action *action, const struct launch *launch) {
    struct kernel_names names = find_kernel(generator, launch->kernel);
    struct kernel_unit *unit = names.unit;
    struct token params = names.params;
    if (params.kind == TOKEN_END || struct_size(&unit->reader, params) != launch->params_size)
        generator_fail_convention(generator, action->step->kernel);
    const char *symbol = generator->status == ASSAY_OK ? export_kernel(generator, names) : NULL;
    if (!symbol)
        return;

    struct text *text = &generator->steps;
    size_t number = (size_t)(launch - action->step->launches.items), operand_count = MAX_OPERANDS;
    print_line(generator, "static const struct %.*s params_%zu = ", (int)params.length, params.start, number);
    struct_print(&unit->reader, params, launch->params, 4 * generator->depth + 4, text);
    text_print(text, ";");
    print_line(generator, "LAUNCH(threads, ");
    text_print(text, "%s, params_%zu, %zu", symbol, number, launch->tasks);
    while (operand_count > 1 && launch->operands[operand_count - 1].space == SPACE_NONE)
        operand_count--;
    for (size_t i = 0; i < operand_count; i++) {
        text_separate(text, false, 4 * generator->depth + 4);
        print_place(generator, text, action_place(action, launch->operands[i]));
    }
    text_print(text, ");");
}
