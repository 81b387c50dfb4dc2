/* A step without a kernel takes its operator's reference along, and its node as constant data. */
#include "aot/generator.h"
#include "aot/records.h"
#include "graph/evaluate.h"

#include <inttypes.h>

static const char PARAMETERS[] = "const void *const *operands, void *workspace, struct thread_pool *pool";

static void print_attrs(struct generator *generator, const struct chunk *record, const struct node *node,
                        struct text *text) {
    struct struct_reader reader = {.sources = &generator->sources, .unit = record->file};
    struct token tag = record_attrs_tag(record);
    if (struct_size(&reader, tag) != node->op->attrs_size) {
        generator_fail_convention(generator, node->op->name);
        return;
    }
    excerpt_keep_tag(&generator->references.excerpt, record->file, tag);
    text_print(text, "\n    .attrs = &(const struct ");
    print_name_in(&generator->sources, record->file, tag, true, text);
    text_print(text, ")");
    struct_print(&reader, tag, node->attrs, 8, text);
    text_print(text, ",");
}

static void print_quantization(struct generator *generator, const struct quantization *quantization,
                               struct text *text) {
    size_t count = quantization->count;
    text_print(text, ",\n            .type.quantization = &(const struct quantization){%zu, %" PRId32, count,
               quantization->axis);
    if (count == 1) {
        text_print(text, ", (const float[]){");
        text_print_real(text, quantization->scales[0], true);
        text_print(text, "}, (const int64_t[]){");
        text_print_integer(text, quantization->zero_points[0]);
        text_print(text, "}}");
        return;
    }
    text_print(text, ", (const float *)(");
    print_place(generator, text, place_of_table(quantization->scales, count * sizeof(float)));
    text_print(text, "), (const int64_t *)(");
    print_place(generator, text, place_of_table(quantization->zero_points, count * sizeof(int64_t)));
    text_print(text, ")}");
}

static void print_value(struct generator *generator, const struct value *value, struct text *text) {
    const assay_shape *shape = &value->type.shape;
    text_print(text, "(struct value *)&(const struct value){.type.dtype = %d /* %s */, .type.shape = {%d, {",
               (int)value->type.dtype, assay_dtype_name(value->type.dtype), shape->rank);
    for (int i = 0; i < shape->rank || i == 0; i++)
        text_print(text, "%s%" PRId64, i ? ", " : "", shape->rank ? shape->dims[i] : 0);
    text_print(text, "}}");
    if (value->type.quantization)
        print_quantization(generator, value->type.quantization, text);
    if (value->data) {
        text_print(text, ", .data = ");
        print_place(generator, text, place_of_table(value->data, type_bytes(&value->type)));
    }
    text_print(text, "}");
}

static void print_values(struct generator *generator, const char *role, struct value *const *values, size_t count,
                         struct text *text) {
    if (count == 0)
        return;
    text_print(text, "\n    .%s_count = %zu,\n    .%ss = (struct value **)(struct value *const[]){", role, count, role);
    for (size_t i = 0; i < count; i++) {
        text_print(text, "%s\n        %s", i ? "," : "", values[i] ? "" : "NULL");
        if (values[i])
            print_value(generator, values[i], text);
    }
    text_print(text, "},");
}

static void print_node(struct generator *generator, const struct chunk *record, const struct node *node,
                       struct text *text) {
    struct token symbol = record->names.items[0];
    excerpt_keep_name(&generator->references.excerpt, record->file, symbol);
    text_print(text, "{\n    .op = &%.*s,", (int)symbol.length, symbol.start);
    if (node->op->attrs_size)
        print_attrs(generator, record, node, text);
    if (node->rounding)
        text_print(text, "\n    .rounding = %d,", (int)node->rounding);
    print_values(generator, "input", node->inputs, node->input_count, text);
    print_values(generator, "output", node->outputs, node->output_count, text);
    text_print(text, "\n}");
}

/* The name of a function that runs the node. Nodes that are alike share one. */
static const char *define_runner(struct generator *generator, const struct chunk *record, const struct node *node) {
    struct unit *unit = &generator->references;
    struct function_name reference = record_reference(&generator->sources, record, node->rounding != ROUNDING_NONE);
    if (reference.name.kind != TOKEN_NAME)
        generator_fail_convention(generator, node->op->name);
    struct text data = {.arena = generator->arena};
    print_node(generator, record, node, &data);
    if (!generator_check(generator, !data.out_of_memory) || generator->status != ASSAY_OK)
        return NULL;
    size_t number = generator->runners.count;
    char *name = map_get(&generator->runners, data.data, data.length);
    if (name)
        return name;
    name = arena_format(generator->arena, "%s__%s_%zu", generator->request->name, node->op->name, number);
    if (!generator_check(generator,
                         name && map_put(&generator->runners, generator->arena, data.data, data.length, name)))
        return NULL;
    excerpt_keep_name(&unit->excerpt, sources_find(&generator->sources, "graph/evaluate.h"), token_of("evaluate_by"));
    excerpt_keep_name(&unit->excerpt, reference.file, reference.name);
    text_print(&generator->declarations, "int %s(%s);\n", name, PARAMETERS);
    text_print(&unit->own, "\nstatic const struct node node_%zu = %s;\n\nint %s(%s) {\n", number, data.data, name,
               PARAMETERS);
    text_print(&unit->own, "    void *const *data = (void *const *)operands;\n    return evaluate_by(");
    print_name_in(&generator->sources, reference.file, reference.name, false, &unit->own);
    text_print(&unit->own, ", %zu, &node_%zu, data, data + %zu, workspace, pool, NULL);\n}\n",
               evaluation_scratch_stride(node), number, node->input_count);
    return name;
}

void print_reference_step(struct generator *generator, const struct action *action) {
    const struct step *step = action->step;
    const struct node *node = step->node;
    const struct chunk *record = node->op->run ? NULL : record_find(&generator->sources, node->op->name);
    if (!record) {
        generator_fail(generator, ASSAY_UNSUPPORTED, "custom operators and sequences cannot be compiled");
        error_name_node(generator->error, node);
        return;
    }
    const char *runner = define_runner(generator, record, node);
    if (!runner)
        return;
    generator->reference_steps++;
    print_line(generator, "const void *operands[] = {");
    for (size_t i = 0; i < node->input_count + node->output_count; i++) {
        text_separate(&generator->steps, i == 0, 4 * generator->depth + 4);
        print_place(generator, &generator->steps, action_place(action, step->places[i]));
    }
    text_print(&generator->steps, "};");
    print_line(generator, "int status = %s(operands, ", runner);
    print_place(generator, &generator->steps, step->scratch);
    text_print(&generator->steps, ", threads->pool);");
    print_line(generator, "if (status != 0)");
    print_line(generator, "    return status;");
}
