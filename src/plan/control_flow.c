/* The nodes that stand between plans: branches, loops, and operators whose shapes depend on data. */
#include "plan/control_flow.h"

#include "base/arithmetic.h"
#include "graph/evaluate.h"
#include "ops/ops.h"
#include "plan/appending.h"

#include <string.h>

assay_status read_single(const struct tensor *tensor, const char *role, int64_t *number, assay_error *error) {
    if (shape_count(&tensor->type.shape) != 1)
        return FAIL(error, ASSAY_BAD_MODEL, "the %s must be a single value, but has shape %s", role,
                    shape_text(&tensor->type.shape).text);
    *number = constant_integer(&(struct value){.type = tensor->type, .data = tensor->data}, 0);
    return ASSAY_OK;
}

static struct slot *result_slot(const struct frame *frame, const struct node *node, size_t index) {
    return frame->slots[node->outputs[index]->id];
}

static assay_status run_if(struct executor *executor, const struct frame *frame, const struct stage *stage,
                           const struct tensor *inputs, assay_error *error) {
    const struct node *node = stage->dynamic.node;
    int64_t condition;
    TRY(read_single(&inputs[0], "condition", &condition, error));
    const struct routine *branch = stage->bodies[condition ? 0 : 1];
    for (size_t i = 1; i < node->input_count; i++)
        executor->frames[branch->index].inputs[i - 1] = inputs[i];
    TRY(executor_call(executor, branch, error));
    for (size_t i = 0; i < node->output_count; i++)
        TRY(slot_assign(executor, result_slot(frame, node, i), &executor_output(executor, branch, i)->tensor, error));
    return ASSAY_OK;
}

assay_status stacked_type(const struct type *row, int64_t rows, struct type *stacked, assay_error *error) {
    if (row->shape.rank == ASSAY_MAX_RANK)
        return FAIL(error, ASSAY_UNSUPPORTED, "a scanned value would have more than %d axes", ASSAY_MAX_RANK);
    *stacked = *row;
    stacked->shape.rank++;
    memcpy(stacked->shape.dims + 1, row->shape.dims, (size_t)row->shape.rank * sizeof *row->shape.dims);
    stacked->shape.dims[0] = rows;
    return ASSAY_OK;
}

/* Makes the slot hold `rows` tensors of the given type, of which it has all but the last already. */
static assay_status stack_reserve(struct executor *executor, struct slot *slot, const struct type *row, int64_t rows,
                                  assay_error *error) {
    struct type stacked;
    TRY(stacked_type(row, rows - 1, &stacked, error));
    if (rows > 1 && !shape_equal(&stacked.shape, &slot->tensor.type.shape))
        return FAIL(error, ASSAY_BAD_MODEL, "a scanned value changes its shape to %s", shape_text(&row->shape).text);
    stacked.shape.dims[0] = rows;
    return slot_reserve(executor, slot, &stacked, rows > 1 ? type_bytes(&slot->tensor.type) : 0, error);
}

static assay_status collect_iteration(struct executor *executor, const struct frame *frame, const struct stage *stage,
                                      int64_t iteration, assay_error *error) {
    const struct node *node = stage->dynamic.node;
    size_t carried = (size_t)((const struct loop_attrs *)node->attrs)->carried_count;
    for (size_t i = 0; i < node->output_count; i++) {
        const struct tensor *result = &executor_output(executor, stage->bodies[0], 1 + i)->tensor;
        struct slot *slot = result_slot(frame, node, i);
        if (i < carried) {
            TRY(only_appends(stage->bodies[0], i) ? pieces_add(executor, slot, result, false, error)
                                                  : slot_assign(executor, slot, result, error));
        } else {
            TRY(stack_reserve(executor, slot, &result->type, iteration + 1, error));
            size_t bytes = type_bytes(&result->type);
            memcpy((char *)slot->tensor.data + (size_t)iteration * bytes, result->data, bytes);
        }
    }
    return ASSAY_OK;
}

struct type unseen_row(const struct routine *body, size_t output) {
    struct type row = body->graph->outputs.items[output]->type;
    if (shape_is_known(&row.shape))
        return row;
    row.shape = body->source->declared_shapes ? body->source->declared_shapes[output] : OPEN_SHAPE;
    row.shape.rank = row.shape.rank < 0 ? 0 : row.shape.rank;
    for (int axis = 0; axis < row.shape.rank; axis++)
        row.shape.dims[axis] = max_int(row.shape.dims[axis], 0);
    return row;
}

static assay_status start_loop(struct executor *executor, const struct frame *frame, const struct stage *stage,
                               const struct tensor *inputs, assay_error *error) {
    const struct node *node = stage->dynamic.node;
    size_t carried = (size_t)((const struct loop_attrs *)node->attrs)->carried_count;
    for (size_t i = 0; i < carried; i++) {
        struct slot *slot = result_slot(frame, node, i);
        const struct tensor *first = &inputs[LOOP_CARRIED + i];
        TRY(only_appends(stage->bodies[0], i) ? pieces_add(executor, slot, first, true, error)
                                              : slot_assign(executor, slot, first, error));
    }
    for (size_t i = carried; i < node->output_count; i++) {
        struct type row = unseen_row(stage->bodies[0], 1 + i);
        TRY(stack_reserve(executor, result_slot(frame, node, i), &row, 0, error));
    }
    return ASSAY_OK;
}

struct tensor loop_argument(const struct routine *body, size_t index, void *data) {
    struct type type = body->graph->inputs.items[index]->type;
    if (!shape_is_known(&type.shape) || shape_count(&type.shape) != 1)
        type.shape.rank = 0;
    return (struct tensor){type, data};
}

assay_status limit_to_rows(const struct tensor *sliced, size_t count, int64_t *trip_count, assay_error *error) {
    for (size_t i = 0; i < count; i++) {
        const assay_shape *shape = &sliced[i].type.shape;
        if (shape->rank == 0)
            return FAIL(error, ASSAY_BAD_INPUT, "a scalar cannot be scanned");
        if (shape->dims[0] != sliced[0].type.shape.dims[0])
            return FAIL(error, ASSAY_BAD_INPUT, "the scanned inputs differ in length: %s and %s",
                        shape_text(&sliced[0].type.shape).text, shape_text(shape).text);
        *trip_count = min_int(*trip_count, shape->dims[0]);
    }
    return ASSAY_OK;
}

struct type row_type(const struct type *stacked) {
    struct type row = *stacked;
    row.shape.rank--;
    memcpy(row.shape.dims, stacked->shape.dims + 1, (size_t)row.shape.rank * sizeof(int64_t));
    return row;
}

static struct tensor row_of(const struct tensor *sliced, int64_t index) {
    struct type row = row_type(&sliced->type);
    return (struct tensor){row, (char *)sliced->data + (size_t)index * type_bytes(&row)};
}

static assay_status run_loop(struct executor *executor, const struct frame *frame, const struct stage *stage,
                             const struct tensor *inputs, assay_error *error) {
    const struct node *node = stage->dynamic.node;
    const struct routine *body = stage->bodies[0];
    const struct loop_attrs *attrs = node->attrs;
    size_t carried = (size_t)attrs->carried_count, sliced = (size_t)attrs->sliced_count;
    int64_t trip_count = INT64_MAX, goes_on = 1;
    if (node_input(node, LOOP_TRIP_COUNT))
        TRY(read_single(&inputs[LOOP_TRIP_COUNT], "trip count", &trip_count, error));
    if (node_input(node, LOOP_CONDITION))
        TRY(read_single(&inputs[LOOP_CONDITION], "condition", &goes_on, error));
    TRY(limit_to_rows(inputs + LOOP_CARRIED + carried, sliced, &trip_count, error));
    TRY(start_loop(executor, frame, stage, inputs, error));

    struct tensor *arguments = executor->frames[body->index].inputs;
    for (int64_t iteration = 0; iteration < trip_count && (goes_on || !node_input(node, LOOP_CONDITION)); iteration++) {
        uint8_t condition = goes_on != 0;
        arguments[0] = loop_argument(body, 0, &iteration);
        arguments[1] = loop_argument(body, 1, &condition);
        for (size_t i = 0; i < carried; i++)
            arguments[LOOP_CARRIED + i] =
                only_appends(body, i) ? empty_sequence() : result_slot(frame, node, i)->tensor;
        for (size_t i = LOOP_CARRIED + carried + sliced; i < node->input_count; i++)
            arguments[i] = inputs[i];
        for (size_t i = LOOP_CARRIED + carried; i < LOOP_CARRIED + carried + sliced; i++)
            arguments[i] = row_of(&inputs[i], iteration);
        TRY(executor_call(executor, body, error));
        TRY(read_single(&executor_output(executor, body, 0)->tensor, "condition", &goes_on, error));
        TRY(collect_iteration(executor, frame, stage, iteration, error));
    }
    for (size_t i = 0; i < carried; i++)
        if (only_appends(body, i))
            TRY(pieces_join(executor, result_slot(frame, node, i), error));
    return ASSAY_OK;
}

/* Evaluates a stand-in for the node, which has the shapes that only now are known. */
static assay_status run_measured(struct executor *executor, const struct frame *frame, const struct node *node,
                                 const struct tensor *inputs, assay_error *error) {
    size_t count = node->input_count + node->output_count;
    size_t operand_bytes = sizeof(struct value) + sizeof(assay_shape) + sizeof(struct value *) + sizeof(void *);
    if (!buffer_reserve(&executor->step_operands, executor->arena.allocator, count * operand_bytes, 0))
        return fail_no_memory(error);
    struct value *values = executor->step_operands.data;
    assay_shape *shapes = (assay_shape *)(values + count);
    struct value **operands = (struct value **)(shapes + count);
    void **data = (void **)(operands + count);
    node->op->measure(node, inputs, shapes);
    for (size_t i = 0; i < node->input_count; i++) {
        values[i] = (struct value){.type = inputs[i].type, .data = inputs[i].data};
        operands[i] = node->inputs[i] ? &values[i] : NULL;
        data[i] = inputs[i].data;
    }
    for (size_t i = 0, at = node->input_count; i < node->output_count; i++, at++) {
        values[at] = (struct value){.type = node->outputs[i]->type};
        values[at].type.shape = shapes[i];
        TRY(slot_reserve(executor, result_slot(frame, node, i), &values[at].type, 0, error));
        operands[at] = &values[at];
        data[at] = result_slot(frame, node, i)->tensor.data;
    }
    struct node settled = *node;
    settled.inputs = operands;
    settled.outputs = operands + node->input_count;
    size_t workspace_bytes = evaluation_workspace_bytes(&settled, pool_size(executor->pool));
    if (!buffer_reserve(&executor->plan_arena, executor->arena.allocator, workspace_bytes, 0))
        return fail_no_memory(error);
    assay_status status =
        evaluate_node(&settled, data, data + node->input_count, executor->plan_arena.data, executor->pool, error);
    if (status != ASSAY_OK && error && node->source)
        error_unname_node(error, node->source); /* the caller names it */
    return status;
}

assay_status run_dynamic_stage(struct executor *executor, const struct frame *frame, const struct stage *stage,
                               const struct tensor *inputs, assay_error *error) {
    const struct node *node = stage->dynamic.node;
    if (node->op == &op_if)
        return run_if(executor, frame, stage, inputs, error);
    if (node->op == &op_loop)
        return run_loop(executor, frame, stage, inputs, error);
    return run_measured(executor, frame, node, inputs, error);
}
