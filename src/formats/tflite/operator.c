/* One operator: finding its importer, handing it its inputs, and holding its outputs to what the file declares. */
#include "formats/flexbuffer.h"
#include "formats/tflite/operands.h"
#include "formats/tflite/rounding.h"
#include "formats/tflite/scope.h"

#include <inttypes.h>
#include <string.h>

static const assay_custom_operator *find_custom(const struct tflite_node *node) {
    if (node->parsed->code != TFLITE_CUSTOM)
        return NULL;
    return custom_operator_find(&node->scope->import->model->custom_operators, tflite_operator_name(node->parsed));
}

static struct value *import_custom(struct tflite_node *node) {
    struct custom_node custom = {.definition = find_custom(node),
                                 .options = node->parsed->custom_options,
                                 .inputs = node->inputs,
                                 .input_count = node->input_count,
                                 .output_count = node->output_count};
    for (size_t i = 0; i < node->output_count && i < COUNT_OF(custom.output_dtypes); i++)
        custom.output_dtypes[i] = tflite_output_type(node, i)->dtype;
    if (!flexbuffer_read_map(custom.options, node->builder->arena, &custom.attributes))
        node->builder->status = fail_no_memory(node->builder->error);
    custom_build(node->builder, &custom, node->outputs);
    return node->outputs[0];
}

static const struct tflite_importer CUSTOM_IMPORTER = {
    .code = TFLITE_CUSTOM, .import = import_custom, .max_inputs = ASSAY_CUSTOM_MAX_OPERANDS};

static const struct tflite_importer *find_importer(const struct tflite_operator *op) {
    static const struct tflite_importer *const TABLES[] = {TFLITE_LAYERS,  TFLITE_ELEMENTWISE, TFLITE_MOVEMENTS,
                                                           TFLITE_CONTROL, TFLITE_RECURRENT,   TFLITE_SPECIAL};
    for (size_t i = 0; i < COUNT_OF(TABLES); i++)
        for (const struct tflite_importer *row = TABLES[i]; row->import; row++)
            if (row->code == op->code && (!row->custom_name || strcmp(row->custom_name, tflite_operator_name(op)) == 0))
                return row;
    return NULL;
}

static void check_tensors(struct tflite_node *node, struct int32_vector tensors) {
    for (size_t i = 0; i < tensors.count; i++)
        if (tensors.items[i] >= 0 && node->scope->bindings[tensors.items[i]].unsupported)
            tflite_refuse(node, "%s", node->scope->bindings[tensors.items[i]].unsupported);
}

static void resolve_inputs(struct tflite_node *node, const struct tflite_importer *row) {
    for (size_t i = 0; i < node->input_count; i++)
        if (node->parsed->inputs.items[i] >= 0)
            node->inputs[i] = tflite_scope_value(node->scope, node->parsed->inputs.items[i]);
    size_t required = row->max_inputs == ANY_COUNT ? node->input_count : 0;
    for (size_t i = 0; i < row->min_inputs || i < required; i++)
        if (!tflite_input(node, i))
            builder_fail(node->builder, ASSAY_BAD_MODEL, "input %zu is missing", i);
    if (node->input_count > row->max_inputs)
        builder_fail(node->builder, ASSAY_BAD_MODEL, "it has %zu inputs, but takes at most %" PRIu32, node->input_count,
                     row->max_inputs);
    if (node->output_count == 0)
        tflite_refuse(node, "an operator without outputs is not supported");
}

/* Every output must be a new value, which can take its name. Operators that move elements take no notice of scales, so
 * their results mean whatever the file says. */
static void finish_output(struct tflite_node *node, size_t index) {
    const struct type *declared = tflite_output_type(node, index);
    struct value *value = node->outputs[index];
    if (!value) {
        tflite_refuse(node, "output %zu is not supported", index);
        return;
    }
    if (value->type.dtype != declared->dtype)
        tflite_refuse(node, "output %zu must be %s, not %s", index, assay_dtype_name(value->type.dtype),
                      assay_dtype_name(declared->dtype));
    else if (assay_dtype_size(declared->dtype) <= 2)
        value = operand_reinterpret(node->builder, value, declared->quantization);
    if (value && value->name)
        value = BUILD(node->builder, &op_identity, NULL, value);
    tflite_scope_bind(node->scope, node->parsed->outputs.items[index], value);
}

static bool is_going_well(const struct tflite_node *node) {
    return node->builder->status == ASSAY_OK && !node->refusal;
}

static void run_importer(struct tflite_node *node) {
    const struct tflite_operator *parsed = node->parsed;
    const struct tflite_importer *row = find_custom(node) ? &CUSTOM_IMPORTER : find_importer(parsed);
    if (!row)
        tflite_refuse(node, parsed->code == TFLITE_CUSTOM ? UNKNOWN_CUSTOM_OPERATOR : UNKNOWN_OPERATOR);
    if (parsed->unsupported)
        tflite_refuse(node, "it has %s", parsed->unsupported);
    check_tensors(node, parsed->inputs);
    check_tensors(node, parsed->outputs);
    if (!row || !is_going_well(node))
        return;
    resolve_inputs(node, row);
    if (!is_going_well(node))
        return;
    node->variant = row->variant;
    node->outputs[0] = row->import(node);
    for (size_t slot = 0; slot < TFLITE_MAX_OPTIONS && is_going_well(node); slot++)
        if (!(node->options_read >> slot & 1) && !tflite_option_is_default(parsed, slot))
            tflite_refuse(node, "field %zu of its options is supported only with the default value", slot);
    for (size_t i = 0; i < node->output_count && is_going_well(node); i++)
        finish_output(node, i);
}

const char *tflite_import_operator(struct tflite_scope *scope, const struct tflite_operator *parsed) {
    struct builder *builder = &scope->builder;
    struct tflite_node node = {
        .scope = scope,
        .parsed = parsed,
        .builder = builder,
        .rounding = tflite_rounding(scope->import->model->rounding, parsed->code),
        .inputs = ARENA_ARRAY(scope->import->scratch, struct value *, parsed->inputs.count + 1),
        .input_count = parsed->inputs.count,
        .outputs = ARENA_ARRAY(scope->import->scratch, struct value *, parsed->outputs.count + 1),
        .output_count = parsed->outputs.count,
    };
    if (!node.inputs || !node.outputs) {
        builder->status = fail_no_memory(builder->error);
        return NULL;
    }
    run_importer(&node);
    if (builder->status == ASSAY_UNSUPPORTED) {
        error_unname_node(builder->error, builder->source);
        tflite_refuse(&node, "%s", builder->error->message);
    }
    if (node.refusal && builder->status != ASSAY_NO_RESOURCES)
        builder->status = ASSAY_OK;
    for (size_t i = 0; node.refusal && i < node.output_count; i++)
        tflite_scope_bind_stand_in(scope, parsed->outputs.items[i]);
    return node.refusal;
}
