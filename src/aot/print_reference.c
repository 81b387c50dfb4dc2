/* A step without a kernel takes its operator's reference along, and its node as constant data. */
#include "aot/generator.h"

#include <inttypes.h>
#include <string.h>

static bool is_record_of(const struct chunk *chunk, const struct op *op) {
    struct scanner scanner = chunk->text;
    if (!chunk->is_exported || !skip_token(&scanner, "const") || !skip_token(&scanner, "struct") ||
        !skip_token(&scanner, "op"))
        return false;
    for (struct token token; (token = next_token(&scanner)).kind != TOKEN_END;)
        if (token_is(token, "name") && skip_token(&scanner, "=")) {
            token = next_token(&scanner);
            return token.length == strlen(op->name) + 2 && memcmp(token.start + 1, op->name, strlen(op->name)) == 0;
        }
    return false;
}

static const struct chunk *find_record(const struct sources *sources, const struct op *op) {
    for (size_t f = 0; f < sources->files.count; f++)
        for (size_t i = 0; i < sources->files.items[f]->chunks.count; i++)
            if (is_record_of(&sources->files.items[f]->chunks.items[i], op))
                return &sources->files.items[f]->chunks.items[i];
    return NULL;
}

static struct token attrs_tag(const struct chunk *record) {
    struct scanner scanner = record->text;
    struct token token;
    while ((token = next_token(&scanner)).kind != TOKEN_END)
        if (token_is(token, "attrs_size") && skip_token(&scanner, "=") && skip_token(&scanner, "sizeof") &&
            skip_token(&scanner, "(") && skip_token(&scanner, "struct"))
            return next_token(&scanner);
    return token;
}

static void print_attrs(struct generator *generator, const struct chunk *record, const struct node *node) {
    struct struct_reader reader = {.sources = &generator->sources, .unit = record->file};
    struct token tag = attrs_tag(record);
    if (struct_size(&reader, tag) != node->op->attrs_size) {
        if (generator_check(generator, !generator->sources.out_of_memory))
            generator_fail(generator, ASSAY_INTERNAL, "the attributes of %s are not as the compiler expects",
                           node->op->name);
        return;
    }
    generator_include(generator, prune_look_up(&generator->sources, record->file, tag)->items[0]->file->path);
    text_print(&generator->declarations, "\n    .attrs = &(const struct %.*s)", (int)tag.length, tag.start);
    struct_print(&reader, tag, node->attrs, 8, &generator->declarations);
    text_print(&generator->declarations, ",");
}

static void print_table(struct generator *generator, const char *type, const void *data, size_t bytes) {
    text_print(&generator->declarations, ", (const %s *)(", type);
    print_place(generator, &generator->declarations, place_of_table(data, bytes));
    text_print(&generator->declarations, ")");
}

static void print_value(struct generator *generator, const struct value *value) {
    struct text *text = &generator->declarations;
    if (!value) {
        text_print(text, "\n        NULL,");
        return;
    }
    const assay_shape *shape = &value->type.shape;
    const struct quantization *quantization = value->type.quantization;
    text_print(text, "\n        (struct value *)&(const struct value){.type = {%d, {%d, {", (int)value->type.dtype,
               shape->rank);
    for (int i = 0; i < shape->rank || i == 0; i++)
        text_print(text, "%s%" PRId64, i ? ", " : "", shape->rank ? shape->dims[i] : 0);
    text_print(text, "}}, ");
    if (quantization) {
        text_print(text, "&(const struct quantization){%zu, %" PRId32, quantization->count, quantization->axis);
        print_table(generator, "float", quantization->scales, quantization->count * sizeof(float));
        print_table(generator, "int64_t", quantization->zero_points, quantization->count * sizeof(int64_t));
    }
    text_print(text, quantization ? "}}" : "NULL}");
    if (value->data) {
        text_print(text, ", .data = ");
        print_place(generator, text, place_of_table(value->data, type_bytes(&value->type)));
    }
    text_print(text, "},");
}

static void print_node(struct generator *generator, const struct chunk *record, const struct node *node) {
    struct text *text = &generator->declarations;
    struct token symbol = record->names.items[0];
    if (generator_is_new(generator, symbol.start, symbol.length))
        text_print(text, "extern const struct op %.*s;\n", (int)symbol.length, symbol.start);
    text_print(text, "static const struct node node_%zu = {\n    .op = &%.*s,", generator->reference_steps,
               (int)symbol.length, symbol.start);
    if (node->op->attrs_size)
        print_attrs(generator, record, node);
    text_print(text, "\n    .rounding = %d, .input_count = %zu, .output_count = %zu,", (int)node->rounding,
               node->input_count, node->output_count);
    text_print(text, "\n    .inputs = (struct value **)(struct value *const[]){");
    for (size_t i = 0; i < node->input_count; i++)
        print_value(generator, node->inputs[i]);
    text_print(text, "},\n    .outputs = (struct value **)(struct value *const[]){");
    for (size_t i = 0; i < node->output_count; i++)
        print_value(generator, node->outputs[i]);
    text_print(text, "}};\n");
}

void print_reference_step(struct generator *generator, const struct action *action) {
    const struct step *step = action->step;
    const struct node *node = step->node;
    const struct chunk *record = node->op->run ? NULL : find_record(&generator->sources, node->op);
    if (!record) {
        generator_fail(generator, ASSAY_UNSUPPORTED, "custom operators and sequences cannot be compiled");
        error_name_node(generator->error, node);
        return;
    }
    generator_include(generator, "graph/evaluate.h");
    print_node(generator, record, node);
    print_line(generator, "void *const operands[] = {");
    for (size_t i = 0; i < node->input_count + node->output_count; i++) {
        text_print(&generator->steps, "%s(void *)(", i ? ", " : "");
        print_place(generator, &generator->steps, action_place(action, step->places[i]));
        text_print(&generator->steps, ")");
    }
    text_print(&generator->steps, "};");
    print_line(generator, "TRY(evaluate_node(&node_%zu, operands, operands + %zu, ", generator->reference_steps++,
               node->input_count);
    print_place(generator, &generator->steps, step->scratch);
    text_print(&generator->steps, ", threads->pool, NULL));");
}
