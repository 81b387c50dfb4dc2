/* A model with other weights: a copy of the graph's structure, which borrows all else from the original. */
#include "api/model.h"
#include "base/map.h"

#include <string.h>

static bool copy_list(struct arena *arena, struct value_list *list, struct value *values) {
    struct value **items = ARENA_ARRAY(arena, struct value *, list->count);
    for (size_t i = 0; items && i < list->count; i++)
        items[i] = &values[list->items[i]->id];
    *list = (struct value_list){items, list->count, list->count};
    return items != NULL;
}

static bool copy_operands(struct arena *arena, struct node *node, struct value *values) {
    struct value **operands = ARENA_ARRAY(arena, struct value *, node->input_count + node->output_count);
    if (!operands)
        return false;
    for (size_t i = 0; i < node->input_count; i++)
        operands[i] = node->inputs[i] ? &values[node->inputs[i]->id] : NULL;
    for (size_t i = 0; i < node->output_count; i++) {
        operands[node->input_count + i] = &values[node->outputs[i]->id];
        values[node->outputs[i]->id].producer = node;
    }
    node->inputs = operands;
    node->outputs = operands + node->input_count;
    return true;
}

/* With the same ids, attributes, data and subgraphs. NULL if memory has run out. */
static struct graph *copy_structure(struct arena *arena, const struct graph *source) {
    size_t node_count = source->nodes.count;
    struct graph *graph = arena_copy(arena, source, sizeof *source);
    struct value *values = ARENA_ARRAY(arena, struct value, source->values.count);
    struct node **nodes = ARENA_ARRAY(arena, struct node *, node_count);
    if (!graph || !values || !nodes)
        return NULL;
    for (size_t i = 0; i < source->values.count; i++)
        values[i] = *source->values.items[i];
    for (size_t i = 0; i < node_count; i++) {
        nodes[i] = arena_copy(arena, source->nodes.items[i], sizeof(struct node));
        if (!nodes[i] || !copy_operands(arena, nodes[i], values))
            return NULL;
    }
    graph->nodes = (struct node_list){nodes, node_count, node_count};
    bool is_whole = copy_list(arena, &graph->values, values) && copy_list(arena, &graph->inputs, values) &&
                    copy_list(arena, &graph->outputs, values) && copy_list(arena, &graph->state, values);
    return is_whole ? graph : NULL;
}

/* What a subgraph captures has the outer constant's data, and its name too unless a function has renamed it. */
static const struct value *find_captured(const struct graph *outer, const struct value *inner) {
    const struct value *found = NULL;
    for (size_t i = 0; inner->data && inner->name && i < outer->values.count; i++) {
        const struct value *value = outer->values.items[i];
        if (value->data == inner->data && value->name && type_equal(&value->type, &inner->type) &&
            (!found || strcmp(value->name, inner->name) == 0))
            found = value;
    }
    return found;
}

/* Gives the subgraphs of `graph`, at any depth, the new values of the constants that they capture. */
static bool renew_captures(assay_model *model, const struct graph *graph) {
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const struct graph **subgraphs = graph->nodes.items[n]->subgraphs;
        for (size_t k = 0; k < MAX_SUBGRAPHS && subgraphs[k]; k++) {
            const struct graph *inner = subgraphs[k] = copy_structure(&model->arena, subgraphs[k]);
            if (!inner || !renew_captures(model, inner))
                return false;
            for (size_t i = 0; i < inner->values.count; i++) {
                const struct value *outer = find_captured(model->parent->imported.graph, inner->values.items[i]);
                if (outer)
                    inner->values.items[i]->data = model->imported.graph->values.items[outer->id]->data;
            }
        }
    }
    return true;
}

/* What the original has already is shared with it. */
static assay_status assign(assay_model *model, struct value *constant, const void *data, assay_error *error) {
    size_t bytes = type_bytes(&constant->type);
    if (data == constant->data || memcmp(data, constant->data, bytes) == 0)
        return ASSAY_OK;
    void *own = arena_data(&model->arena, bytes);
    if (!own)
        return fail_no_memory(error);
    constant->data = memcpy(own, data, bytes);
    return ASSAY_OK;
}

static assay_status check_fit(const struct value *constant, const assay_tensor *tensor, assay_error *error) {
    if (constant->type.dtype == tensor->dtype && shape_equal(&constant->type.shape, &tensor->shape))
        return ASSAY_OK;
    return FAIL(error, ASSAY_BAD_INPUT, "weight \"%s\" is %s %s, but the model's constant of that name is %s %s",
                constant->name, assay_dtype_name(tensor->dtype), shape_text(&tensor->shape).text,
                assay_dtype_name(constant->type.dtype), shape_text(&constant->type.shape).text);
}

/* The constants that `weights` lacks are as in `earlier`. */
static assay_status fill_model(assay_model *model, const struct graph *earlier, const struct map *weights,
                               assay_error *error) {
    struct imported_model *imported = &model->imported;
    *imported = model->parent->imported;
    imported->arena = &model->arena;
    imported->mappings.count = 0;
    imported->graph = copy_structure(&model->arena, imported->graph);
    if (!imported->graph)
        return fail_no_memory(error);
    bool has_any = false;
    for (size_t i = 0; i < imported->graph->values.count; i++) {
        struct value *value = imported->graph->values.items[i];
        if (!value->data || !value->name)
            continue;
        const assay_weight *weight = map_get(weights, value->name, strlen(value->name));
        has_any |= weight != NULL;
        if (weight)
            TRY(check_fit(value, &weight->tensor, error));
        TRY(assign(model, value, weight ? weight->tensor.data : earlier->values.items[i]->data, error));
    }
    if (!has_any)
        return FAIL(error, ASSAY_BAD_INPUT, "the model has no constant with the name of any of the weights");
    if (imported->onnx.data && !renew_captures(model, imported->graph))
        return fail_no_memory(error);
    return model_finish(model, error);
}

assay_status model_with_weights(const assay_model *model, const assay_weight *const *weights, size_t count,
                                assay_model **changed, assay_error *error) {
    TRY(model_check_supported(model, error));
    assay_model *copy;
    TRY(model_create(&model->allocator, &copy, error));
    copy->parent = model_retain(model->parent ? model->parent : model); /* so that no chain grows */
    struct map by_name = {0};
    assay_status status = ASSAY_OK;
    for (size_t i = 0; i < count && status == ASSAY_OK; i++)
        if (!map_put(&by_name, &copy->arena, weights[i]->name, strlen(weights[i]->name), (void *)weights[i]))
            status = fail_no_memory(error);
    if (status == ASSAY_OK)
        status = fill_model(copy, model->imported.graph, &by_name, error);
    if (status == ASSAY_OK)
        *changed = copy;
    else
        assay_model_close(copy);
    return status;
}

assay_status model_new_weights(const assay_model *model, struct arena *arena, struct value_list *weights,
                               assay_error *error) {
    *weights = (struct value_list){0};
    for (size_t i = 0; model->parent && i < model->imported.graph->values.count; i++) {
        struct value *value = model->imported.graph->values.items[i];
        if (value->data != model->parent->imported.graph->values.items[i]->data && !LIST_PUSH(arena, weights, value))
            return fail_no_memory(error);
    }
    return ASSAY_OK;
}
