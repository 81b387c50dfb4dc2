#include "graph/evaluate.h"

#include "base/arithmetic.h"

#include <string.h>

size_t evaluation_input_slots(const struct node *node) {
    return node->op->max_inputs == ANY_COUNT ? node->input_count : node->op->max_inputs;
}

bool node_has_results(const struct node *node) {
    for (size_t i = 0; i < node->output_count; i++)
        if (shape_count(&node->outputs[i]->type.shape) > 0)
            return true;
    return false;
}

size_t evaluation_scratch_stride(const struct node *node) {
    size_t (*bytes)(const struct node *) = node->op->scratch_bytes;
    if (node->rounding && node->op->quantized->scratch_bytes)
        bytes = node->op->quantized->scratch_bytes;
    return bytes && node_has_results(node) ? round_up(bytes(node), CACHE_LINE) : 0;
}

/* Sends the inputs' bounds the way that their values went. */
static assay_status move_bounds(const struct evaluation *evaluation, struct arena *arena) {
    const struct node *node = evaluation->node;
    size_t slots = evaluation_input_slots(node);
    struct wide_tensor *inputs = arena_copy(arena, evaluation->inputs, slots * sizeof *inputs);
    struct wide_tensor *outputs = arena_copy(arena, evaluation->outputs, node->output_count * sizeof *outputs);
    if (!inputs || !outputs)
        return fail_no_memory(evaluation->error);
    for (size_t i = 0; i < slots; i++) {
        if (!inputs[i].cells || !input_set_has(node->op->moved_inputs, i))
            continue;
        inputs[i].cells =
            inputs[i].bounds ? (union cell *)inputs[i].bounds : ARENA_ARRAY(arena, union cell, inputs[i].count);
        if (!inputs[i].cells)
            return fail_no_memory(evaluation->error);
    }
    for (size_t i = 0; i < node->output_count; i++)
        outputs[i].cells = (union cell *)outputs[i].bounds;
    struct evaluation moving = *evaluation;
    moving.inputs = inputs;
    moving.outputs = outputs;
    return node->op->reference(&moving);
}

static assay_status run_narrowed(const struct evaluation *evaluation, struct arena *arena) {
    const struct node *node = evaluation->node;
    struct tensor *inputs = ARENA_ARRAY(arena, struct tensor, node->input_count + node->output_count);
    if (!inputs)
        return fail_no_memory(evaluation->error);
    struct tensor *outputs = inputs + node->input_count;
    for (size_t i = 0; i < node->input_count + node->output_count; i++) {
        bool is_input = i < node->input_count;
        const struct wide_tensor *wide =
            is_input ? &evaluation->inputs[i] : &evaluation->outputs[i - node->input_count];
        if (!wide->cells)
            continue;
        inputs[i] = (struct tensor){wide->type, arena_data(arena, type_bytes(&wide->type))};
        if (!inputs[i].data)
            return fail_no_memory(evaluation->error);
        if (is_input)
            cells_store(wide->type.dtype, wide->cells, wide->count, inputs[i].data);
    }
    TRY(node->op->run(node, inputs, outputs, evaluation->error));
    for (size_t i = 0; i < node->output_count; i++) {
        const struct wide_tensor *wide = &evaluation->outputs[i];
        cells_load(wide->type.dtype, outputs[i].data, wide->count, wide->cells);
        if (wide->bounds)
            memset(wide->bounds, 0, wide->count * sizeof *wide->bounds);
    }
    return ASSAY_OK;
}

/* A reference that finds the pool stopped just returns. */
static assay_status check_finished(struct thread_pool *pool, assay_error *error) {
    return pool_is_stopped(pool) ? pool_check(pool, error) : ASSAY_OK;
}

assay_status evaluate_wide(const struct evaluation *evaluation, struct arena *arena) {
    const struct node *node = evaluation->node;
    if (!node_has_results(node))
        return ASSAY_OK;
    assay_status status = node->op->run
                              ? run_narrowed(evaluation, arena)
                              : (node->rounding ? node->op->quantized->reference : node->op->reference)(evaluation);
    if (status == ASSAY_OK && node->op->moved_inputs && evaluation->outputs[0].bounds)
        status = move_bounds(evaluation, arena);
    if (status == ASSAY_OK)
        status = check_finished(evaluation->pool, evaluation->error);
    if (status != ASSAY_OK)
        error_name_node(evaluation->error, node);
    return status;
}

static size_t descriptor_bytes(const struct node *node) {
    return round_up((evaluation_input_slots(node) + node->output_count) * sizeof(struct wide_tensor), CACHE_LINE);
}

static size_t input_cells(const struct node *node, size_t index) {
    return node->inputs[index] && !node->op->reads_only_type ? shape_count(&node->inputs[index]->type.shape) : 0;
}

size_t evaluation_workspace_bytes(const struct node *node, size_t threads) {
    if (node->op->run)
        return (node->input_count + node->output_count) * sizeof(struct tensor);
    size_t cells = 0;
    for (size_t i = 0; i < node->input_count; i++)
        cells += input_cells(node, i);
    for (size_t i = 0; i < node->output_count; i++)
        cells += shape_count(&node->outputs[i]->type.shape);
    return descriptor_bytes(node) + threads * evaluation_scratch_stride(node) + cells * sizeof(union cell);
}

static assay_status run_in_place(const struct node *node, void *const *inputs, void *const *outputs,
                                 struct tensor *tensors, struct thread_pool *pool, assay_error *error) {
    if (node->op->infer_shapes && !node_has_results(node)) /* a measured result may be empty because of a failure */
        return ASSAY_OK;
    for (size_t i = 0; i < node->input_count; i++)
        tensors[i] = node->inputs[i] ? (struct tensor){node->inputs[i]->type, inputs[i]} : (struct tensor){0};
    for (size_t i = 0; i < node->output_count; i++)
        tensors[node->input_count + i] = (struct tensor){node->outputs[i]->type, outputs[i]};
    assay_status status = node->op->run(node, tensors, tensors + node->input_count, error);
    if (status == ASSAY_OK)
        status = check_finished(pool, error);
    if (status != ASSAY_OK)
        error_name_node(error, node);
    return status;
}

assay_status evaluate_by(assay_status (*reference)(const struct evaluation *), size_t scratch_stride,
                         const struct node *node, void *const *inputs, void *const *outputs, void *workspace,
                         struct thread_pool *pool, assay_error *error) {
    struct wide_tensor *wide = memset(workspace, 0, descriptor_bytes(node));
    struct evaluation evaluation = {
        .node = node,
        .inputs = wide,
        .outputs = wide + evaluation_input_slots(node),
        .scratch = (char *)workspace + descriptor_bytes(node),
        .scratch_stride = scratch_stride,
        .pool = pool,
        .error = error,
    };
    union cell *cells = (union cell *)((char *)evaluation.scratch + pool_size(pool) * evaluation.scratch_stride);
    for (size_t i = 0; i < node->input_count; i++) {
        if (!node->inputs[i])
            continue;
        const struct type *type = &node->inputs[i]->type;
        wide[i] = (struct wide_tensor){.type = *type, .count = shape_count(&type->shape), .cells = cells};
        cells_load(type->dtype, inputs[i], input_cells(node, i), cells);
        cells += input_cells(node, i);
    }
    for (size_t i = 0; i < node->output_count; i++) {
        const struct type *type = &node->outputs[i]->type;
        evaluation.outputs[i] = (struct wide_tensor){.type = *type, .count = shape_count(&type->shape), .cells = cells};
        cells += evaluation.outputs[i].count;
    }
    TRY(reference(&evaluation));
    for (size_t i = 0; i < node->output_count; i++) {
        const struct wide_tensor *result = &evaluation.outputs[i];
        cells_store(result->type.dtype, result->cells, result->count, outputs[i]);
    }
    return ASSAY_OK;
}

static assay_status evaluate_values(const struct evaluation *evaluation) {
    return evaluate_wide(evaluation, NULL);
}

assay_status evaluate_node(const struct node *node, void *const *inputs, void *const *outputs, void *workspace,
                           struct thread_pool *pool, assay_error *error) {
    if (node->op->run)
        return run_in_place(node, inputs, outputs, workspace, pool, error);
    return evaluate_by(evaluate_values, evaluation_scratch_stride(node), node, inputs, outputs, workspace, pool, error);
}
