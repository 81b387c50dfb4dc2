#include "ops/custom.h"

#include "ops/rules.h"

#include <string.h>

static assay_status copy_operator(const assay_custom_operator *given, struct arena *arena,
                                  struct custom_operators *operators, assay_error *error) {
    assay_custom_operator copy;
    TRY(options_copy(&copy, sizeof copy, given, error));
    if (!copy.name || !copy.infer_shapes || !copy.run)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "a custom operator needs a name, a shape rule and a function");
    if (custom_operator_find(operators, copy.name))
        return FAIL(error, ASSAY_BAD_ARGUMENT, "there are two custom operators named \"%s\"", copy.name);
    copy.name = arena_string(arena, copy.name, strlen(copy.name));
    return copy.name && LIST_PUSH(arena, operators, copy) ? ASSAY_OK : fail_no_memory(error);
}

assay_status custom_operators_copy(const assay_custom_operator *const *given, size_t count, struct arena *arena,
                                   struct custom_operators *operators, assay_error *error) {
    for (size_t i = 0; i < count; i++)
        TRY(copy_operator(given ? given[i] : NULL, arena, operators, error));
    return ASSAY_OK;
}

const assay_custom_operator *custom_operator_find(const struct custom_operators *operators, const char *name) {
    for (size_t i = 0; i < operators->count; i++)
        if (strcmp(operators->items[i].name, name) == 0)
            return &operators->items[i];
    return NULL;
}

const assay_tensor *assay_custom_attribute(const assay_custom_call *call, const char *name) {
    for (size_t i = 0; call && name && i < call->attribute_count; i++)
        if (strcmp(call->attributes[i].name, name) == 0)
            return &call->attributes[i].value;
    return NULL;
}

double assay_custom_number(const assay_custom_call *call, const char *name, double fallback) {
    const assay_tensor *value = assay_custom_attribute(call, name);
    return value && value->shape.rank == 0 ? assay_tensor_get(value, 0) : fallback;
}

struct custom_op {
    struct op op; /* first, so that a node's operator leads here */
    struct custom_node described;
};

static const struct custom_node *description_of(const struct node *node) {
    return &((const struct custom_op *)node->op)->described;
}

struct operands {
    assay_tensor inputs[ASSAY_CUSTOM_MAX_OPERANDS], outputs[ASSAY_CUSTOM_MAX_OPERANDS];
};

static assay_status call_user(const struct custom_node *node, assay_custom_fn *function, struct operands *operands,
                              assay_error *error) {
    const assay_custom_call call = {
        .user = node->definition->user,
        .input_count = node->input_count,
        .inputs = operands->inputs,
        .output_count = node->output_count,
        .outputs = operands->outputs,
        .attribute_count = node->attributes.count,
        .attributes = node->attributes.items,
        .options = node->options.data,
        .options_length = node->options.length,
    };
    assay_error theirs;
    theirs.message[0] = '\0';
    assay_status status = function(&call, &theirs);
    if (status == ASSAY_OK)
        return status;
    return FAIL(error, status, "%.*s", (int)sizeof theirs.message - 1,
                theirs.message[0] ? theirs.message : "the custom operator failed");
}

static assay_status custom_types(const struct node *node, assay_error *error) {
    (void)error;
    for (size_t i = 0; i < node->output_count; i++)
        set_output_dtype(node, i, description_of(node)->output_dtypes[i]);
    return ASSAY_OK;
}

static assay_status custom_shapes(const struct node *node, assay_error *error) {
    struct operands operands = {0};
    for (size_t i = 0; i < node->input_count; i++) {
        const struct value *input = node->inputs[i];
        if (input)
            operands.inputs[i] =
                (assay_tensor){input->type.dtype, input->type.shape,
                               input_set_has(node->op->shape_operands, i) ? (void *)input->data : NULL};
    }
    for (size_t i = 0; i < node->output_count; i++)
        operands.outputs[i] = (assay_tensor){node->outputs[i]->type.dtype, OPEN_SHAPE, NULL};
    TRY(call_user(description_of(node), description_of(node)->definition->infer_shapes, &operands, error));
    for (size_t i = 0; i < node->output_count; i++) {
        if (shape_check(&operands.outputs[i].shape, ASSAY_BAD_ARGUMENT, NULL) != ASSAY_OK)
            return FAIL(error, ASSAY_BAD_ARGUMENT, "the custom operator gave output %zu no valid shape", i);
        *output_shape(node, i) = operands.outputs[i].shape;
    }
    return ASSAY_OK;
}

static assay_status custom_run(const struct node *node, const struct tensor *inputs, const struct tensor *outputs,
                               assay_error *error) {
    struct operands operands;
    for (size_t i = 0; i < node->input_count; i++)
        operands.inputs[i] = (assay_tensor){inputs[i].type.dtype, inputs[i].type.shape, inputs[i].data};
    for (size_t i = 0; i < node->output_count; i++)
        operands.outputs[i] = (assay_tensor){outputs[i].type.dtype, outputs[i].type.shape, outputs[i].data};
    return call_user(description_of(node), description_of(node)->definition->run, &operands, error);
}

static assay_status settle_dtypes(struct custom_node *node, assay_error *error) {
    if (node->input_count > ASSAY_CUSTOM_MAX_OPERANDS || node->output_count > ASSAY_CUSTOM_MAX_OPERANDS)
        return FAIL(error, ASSAY_UNSUPPORTED, "a custom operator has at most %d inputs and as many outputs",
                    ASSAY_CUSTOM_MAX_OPERANDS);
    if (node->output_count == 0)
        return FAIL(error, ASSAY_BAD_MODEL, "it has no output");
    struct operands operands = {0};
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            operands.inputs[i] = (assay_tensor){node->inputs[i]->type.dtype, OPEN_SHAPE, NULL};
    for (size_t i = 0; i < node->output_count; i++)
        operands.outputs[i] = (assay_tensor){node->output_dtypes[i] ? node->output_dtypes[i] : operands.inputs[0].dtype,
                                             OPEN_SHAPE, NULL};
    if (node->definition->infer_dtypes)
        TRY(call_user(node, node->definition->infer_dtypes, &operands, error));
    for (size_t i = 0; i < node->output_count; i++) {
        node->output_dtypes[i] = operands.outputs[i].dtype;
        if (assay_dtype_size(node->output_dtypes[i]) == 0 || node->output_dtypes[i] == ASSAY_LIST)
            return FAIL(error, ASSAY_BAD_ARGUMENT, "the custom operator gave output %zu no element type", i);
    }
    return ASSAY_OK;
}

void custom_build(struct builder *builder, const struct custom_node *node, struct value **outputs) {
    struct custom_op *custom = builder_allocate(builder, 1, sizeof *custom);
    if (!custom)
        return;
    custom->op = (struct op){
        .name = node->definition->name,
        .max_inputs = ANY_COUNT,
        .max_outputs = ANY_COUNT,
        .shape_operands = node->definition->shape_inputs,
        .infer_types = custom_types,
        .infer_shapes = custom_shapes,
        .run = custom_run,
    };
    custom->described = *node;
    builder->status = settle_dtypes(&custom->described, builder->error);
    custom->described.inputs = NULL; /* they belong to the importer */
    struct node_spec spec = {.op = &custom->op,
                             .inputs = node->inputs,
                             .input_count = node->input_count,
                             .output_count = node->output_count};
    const struct node *built = builder_node(builder, &spec);
    for (size_t i = 0; built && i < built->output_count; i++)
        outputs[i] = built->outputs[i];
}
