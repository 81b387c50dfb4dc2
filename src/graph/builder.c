#include "graph/builder.h"

#include <string.h>

struct builder builder_start(struct arena *arena, assay_error *error) {
    struct builder builder = {.arena = arena, .error = error};
    builder.graph = builder_allocate(&builder, 1, sizeof *builder.graph);
    return builder;
}

void builder_fail(struct builder *builder, assay_status status, const char *format, ...) {
    if (builder->status != ASSAY_OK)
        return;
    builder->status = status;
    va_list arguments;
    va_start(arguments, format);
    error_set_v(builder->error, status, format, arguments);
    va_end(arguments);
}

static bool allocated(struct builder *builder, bool succeeded) {
    if (!succeeded && builder->status == ASSAY_OK)
        builder->status = fail_no_memory(builder->error);
    return succeeded;
}

void *builder_allocate(struct builder *builder, size_t count, size_t item_size) {
    if (builder->status != ASSAY_OK)
        return NULL;
    void *memory = arena_array(builder->arena, count, item_size);
    allocated(builder, memory != NULL);
    return memory;
}

static struct value *new_value(struct builder *builder, const struct type *type) {
    struct value *value = builder_allocate(builder, 1, sizeof *value);
    if (!value)
        return NULL;
    *value = (struct value){.id = builder->graph->values.count, .type = *type, .source = builder->source};
    return allocated(builder, LIST_PUSH(builder->arena, &builder->graph->values, value)) ? value : NULL;
}

static bool accept_type(struct builder *builder, const struct type *type, bool may_be_open) {
    if (dtype_traits(type->dtype)->kind == KIND_NONE)
        builder_fail(builder, ASSAY_UNSUPPORTED, "element type %d is not supported", (int)type->dtype);
    if (builder->status == ASSAY_OK && (!may_be_open || shape_is_known(&type->shape)))
        builder->status = shape_check(&type->shape, ASSAY_BAD_MODEL, builder->error);
    return builder->status == ASSAY_OK;
}

struct value *builder_input(struct builder *builder, const char *name, const struct type *type) {
    struct value *value = accept_type(builder, type, true) ? new_value(builder, type) : NULL;
    if (!value)
        return NULL;
    value->name = name;
    value->source = NULL;
    return allocated(builder, LIST_PUSH(builder->arena, &builder->graph->inputs, value)) ? value : NULL;
}

void builder_output(struct builder *builder, struct value *value) {
    if (!value)
        builder_fail(builder, ASSAY_BAD_MODEL, "an output of the graph is missing");
    if (builder->status == ASSAY_OK)
        allocated(builder, LIST_PUSH(builder->arena, &builder->graph->outputs, value));
}

struct value *builder_variable(struct builder *builder, const char *name, struct value *initial) {
    if (!initial || !initial->data) {
        builder_fail(builder, ASSAY_BAD_MODEL, "a variable must start as a constant");
        return NULL;
    }
    struct value *value = builder_input(builder, name, &initial->type);
    return value && allocated(builder, LIST_PUSH(builder->arena, &builder->graph->state, initial)) ? value : NULL;
}

struct value *builder_constant(struct builder *builder, const struct type *type, const void *data) {
    static const union cell no_elements; /* an empty constant too must have an address, to count as one */
    struct value *value = accept_type(builder, type, false) ? new_value(builder, type) : NULL;
    if (value) {
        value->data = shape_count(&type->shape) ? data : &no_elements;
        value->data_is_shared = builder->shares_data;
    }
    return value;
}

struct value *builder_new_constant(struct builder *builder, const struct type *type, void **data) {
    *data = accept_type(builder, type, false) ? builder_allocate(builder, type_bytes(type), 1) : NULL;
    return builder_constant(builder, type, *data);
}

struct value *builder_scalar(struct builder *builder, assay_dtype dtype, double value) {
    void *data;
    struct value *constant = builder_new_constant(builder, &(struct type){.dtype = dtype}, &data);
    if (constant) {
        union cell cell = cell_from_real(dtype, value);
        cells_store(dtype, &cell, 1, data);
    }
    return constant;
}

struct value *builder_integers(struct builder *builder, const int64_t *values, size_t count) {
    void *data;
    struct type type = {.dtype = ASSAY_INT64, .shape = {1, {(int64_t)count}}};
    struct value *constant = builder_new_constant(builder, &type, &data);
    if (constant && data && count)
        memcpy(data, values, count * sizeof *values);
    return constant;
}

void builder_align(struct builder *builder, struct value *value) {
    if (!value || !value_is_misaligned(value))
        return;
    void *copy = arena_copy(builder->arena, value->data, type_bytes(&value->type));
    if (allocated(builder, copy != NULL)) {
        value->data = copy;
        value->data_is_shared = builder->shares_data;
    }
}

static struct node *new_node(struct builder *builder, const struct node_spec *spec) {
    size_t output_count = spec->output_count ? spec->output_count : 1;
    struct node *node = builder_allocate(builder, 1, sizeof *node);
    void *attrs = builder_allocate(builder, 1, spec->op->attrs_size);
    struct value **values = builder_allocate(builder, spec->input_count + output_count, sizeof(struct value *));
    if (!node || !attrs || !values)
        return NULL;
    *node = (struct node){
        .id = builder->graph->nodes.count,
        .op = spec->op,
        .attrs = spec->attrs ? memcpy(attrs, spec->attrs, spec->op->attrs_size) : attrs,
        .rounding = spec->rounding,
        .input_count = spec->input_count,
        .output_count = output_count,
        .inputs = values,
        .outputs = values + spec->input_count,
        .source = builder->source,
    };
    memcpy(node->subgraphs, spec->subgraphs, sizeof node->subgraphs);
    for (size_t i = 0; i < spec->input_count; i++)
        node->inputs[i] = spec->inputs[i];

    const struct value *first = node_input(node, 0);
    struct type type = first ? first->type : (struct type){0};
    type.shape = OPEN_SHAPE;
    for (size_t i = 0; i < output_count; i++) {
        node->outputs[i] = new_value(builder, &type);
        if (!node->outputs[i])
            return NULL;
        node->outputs[i]->producer = node;
    }
    if (spec->result)
        node->outputs[0]->type = (struct type){spec->result->dtype, OPEN_SHAPE, spec->result->quantization};
    return node;
}

static assay_status infer(const struct node *node, assay_error *error) {
    TRY(node_check_arity(node, error));
    if (node->rounding && !node->op->quantized)
        return FAIL(error, ASSAY_UNSUPPORTED, "%s has no quantised form", node->op->name);
    if (node->rounding)
        TRY(node->op->quantized->check_types(node, error));
    else if (node->op->infer_types)
        TRY(node->op->infer_types(node, error));
    return node_infer_shapes(node, error);
}

struct node_spec node_spec_of(const struct node *node, struct value *const *inputs) {
    return (struct node_spec){.op = node->op,
                              .attrs = node->attrs,
                              .inputs = inputs,
                              .input_count = node->input_count,
                              .output_count = node->output_count,
                              .subgraphs = {node->subgraphs[0], node->subgraphs[1]},
                              .rounding = node->rounding,
                              .result = &node->outputs[0]->type};
}

struct node *builder_node(struct builder *builder, const struct node_spec *spec) {
    struct node *node = new_node(builder, spec);
    if (!node)
        return NULL;
    builder->status = infer(node, builder->error);
    if (builder->status != ASSAY_OK) {
        error_name_node(builder->error, node);
        return NULL;
    }
    return allocated(builder, LIST_PUSH(builder->arena, &builder->graph->nodes, node)) ? node : NULL;
}

struct value *builder_apply(struct builder *builder, const struct op *op, const void *attrs,
                            struct value *const *inputs, size_t input_count) {
    struct node_spec spec = {.op = op, .attrs = attrs, .inputs = inputs, .input_count = input_count};
    struct node *node = builder_node(builder, &spec);
    return node ? node->outputs[0] : NULL;
}
