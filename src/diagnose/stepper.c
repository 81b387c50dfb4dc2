#include "diagnose/stepper.h"

#include "backends/backends.h"
#include "graph/builder.h"
#include "ops/ops.h"

#include <math.h>

assay_status stepper_start(struct stepper *stepper, const struct graph *graph, const assay_allocator *allocator,
                           struct thread_pool *pool, assay_error *error) {
    *stepper = (struct stepper){.graph = graph, .arena = {.allocator = allocator}, .pool = pool, .error = error};
    size_t count = graph->values.count;
    stepper->tensors = ARENA_ARRAY(&stepper->arena, struct tensor, count);
    stepper->known = ARENA_ARRAY(&stepper->arena, struct known_value, count);
    stepper->routine.is_fixed = ARENA_ARRAY(&stepper->arena, bool, count);
    if (!stepper->tensors || !stepper->known || !stepper->routine.is_fixed ||
        !trace_start(&stepper->routine.trace, &stepper->arena, graph))
        return fail_no_memory(error);
    graph_find_fixed_values(graph, stepper->routine.is_fixed);
    for (size_t i = 0; i < count; i++) {
        stepper->tensors[i] = (struct tensor){graph->values.items[i]->type, (void *)graph->values.items[i]->data};
        stepper->known[i] = (struct known_value){.lasting.tensor = &stepper->tensors[i], .channel_axis = -1};
    }
    size_t first_variable = graph->inputs.count - graph->state.count;
    for (size_t i = 0; i < graph->state.count; i++)
        stepper->tensors[graph->inputs.items[first_variable + i]->id] = stepper->tensors[graph->state.items[i]->id];
    return ASSAY_OK;
}

void stepper_release(struct stepper *stepper) {
    arena_release(&stepper->arena);
}

void detour_start(struct stepper *stepper, struct detour *detour) {
    *detour = (struct detour){.arena = {.allocator = stepper->arena.allocator}, .outer = stepper->detour};
    stepper->detour = detour;
}

void detour_end(struct stepper *stepper) {
    struct detour *detour = stepper->detour;
    for (size_t i = detour->replaced.count; i-- > 0;)
        *detour->replaced.items[i].place = detour->replaced.items[i].tensor;
    stepper->detour = detour->outer;
    arena_release(&detour->arena);
}

struct tensor *stepper_replace(struct stepper *stepper, const struct value *value, const assay_shape *shape) {
    struct tensor *place = &stepper->tensors[value->id];
    struct detour *detour = stepper->detour;
    struct tensor tensor = {{value->type.dtype, *shape, value->type.quantization}, place->data};
    if (detour && !LIST_PUSH(&detour->arena, &detour->replaced, ((struct replaced_tensor){place, *place})))
        return NULL;
    if (detour || !place->data || !value->producer || type_bytes(&place->type) < type_bytes(&tensor.type))
        tensor.data = arena_data(detour ? &detour->arena : &stepper->arena, type_bytes(&tensor.type));
    if (!tensor.data)
        return NULL;
    *place = tensor;
    return place;
}

static int random_sign(struct shaking *shaking) {
    shaking->state = shaking->state * 6364136223846793005 + 1442695040888963407;
    return shaking->state >> 63 ? 1 : -1;
}

/* Matrices of plain bytes are the codes of a quantisation that the graph spells out. */
static bool holds_codes(const struct type *type) {
    return dtype_is_integer(type->dtype) &&
           (type->quantization || (assay_dtype_size(type->dtype) == 1 && type->shape.rank > 1));
}

/* Floats that were codes a moment ago are as coarse as those. */
static double step_behind(const struct value *value) {
    while (value->producer && (value->producer->op->is_view || value->producer->op == &op_transpose))
        value = value->producer->inputs[0];
    const struct node *maker = value_made_by(value, &op_dequantize);
    const struct quantization *quantization = maker ? maker->inputs[0]->type.quantization : NULL;
    return quantization && quantization->count == 1 ? quantization->scales[0] : 0;
}

static void shake(struct wide_tensor *wide, double step, struct shaking *shaking) {
    const struct dtype_traits *traits = dtype_traits(wide->type.dtype);
    bool moves_codes = shaking->moves_codes && holds_codes(&wide->type);
    /* In float32, a whole number is meant exactly as a rule: a count, an exponent, a mask. */
    bool spares_whole = traits->size >= sizeof(float) || wide->count == 1;
    for (size_t i = 0; i < wide->count && (moves_codes || traits->kind == KIND_FLOAT); i++) {
        union cell *cell = &wide->cells[i];
        int sign = random_sign(shaking);
        if (moves_codes)
            *cell = cell_from_real(wide->type.dtype, (double)cell->integer + sign);
        else if (step > 0)
            cell->real += step * sign;
        else if (!spares_whole || cell->real != rint(cell->real))
            cell->real *= 1 + 2 * traits->roundoff * sign;
    }
}

static assay_status replay_node(struct stepper *stepper, struct replay *replay, const struct node *node,
                                struct shaking *shaking) {
    const struct op *op = node->op;
    bool only_moves = op->moved_inputs || op->is_view || op->reads_only_type;
    for (size_t i = 0; i < node->input_count; i++) {
        const struct value *input = node->inputs[i];
        if (input)
            stepper->known[input->id].type = stepper->tensors[input->id].type;
        if (!input || !shaking || only_moves || input_set_has(op->shape_operands, i))
            continue;
        struct wide_tensor *wide;
        TRY(replay_value(replay, input, &wide));
        shake(wide, shaking->moves_codes && !stepper->routine.is_fixed[input->id] ? step_behind(input) : 0, shaking);
    }
    TRY(replay_trace(replay));
    for (size_t i = 0; i < node->output_count; i++) {
        const struct wide_tensor *wide = stepper->known[node->outputs[i]->id].wide;
        const struct tensor *tensor = stepper_replace(stepper, node->outputs[i], &wide->type.shape);
        if (!tensor)
            return fail_no_memory(stepper->error);
        cells_store(tensor->type.dtype, wide->cells, wide->count, tensor->data);
    }
    return ASSAY_OK;
}

static assay_status run_reference(struct stepper *stepper, const struct node *node, struct arena *scratch,
                                  struct shaking *shaking) {
    struct trace *trace = &stepper->routine.trace;
    struct replay replay = {.routine = &stepper->routine,
                            .values = stepper->known,
                            .arena = scratch,
                            .pool = stepper->pool,
                            .error = stepper->error};
    if (!LIST_PUSH(trace->arena, &trace->nodes, stepper->graph->nodes.items[node->id]))
        return fail_no_memory(stepper->error);
    trace->needed[node->id] = KNOW_DATA;
    assay_status status = replay_node(stepper, &replay, node, shaking);
    replay_finish(&replay);
    trace_clear(trace);
    return status;
}

static assay_status execute_alone(struct stepper *stepper, const struct node *node, struct executor *executor) {
    struct tensor *next_input = executor_inputs(executor);
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !node->inputs[i]->data)
            *next_input++ = stepper->tensors[node->inputs[i]->id];
    TRY(executor_run(executor, NULL, stepper->error));
    for (size_t i = 0; i < node->output_count; i++) {
        const struct tensor *result = &executor_output(executor, executor->program->main, i)->tensor;
        const struct tensor *tensor = stepper_replace(stepper, node->outputs[i], &result->type.shape);
        if (!tensor)
            return fail_no_memory(stepper->error);
        if (type_bytes(&tensor->type) > 0)
            memcpy(tensor->data, result->data, type_bytes(&tensor->type));
    }
    return ASSAY_OK;
}

/* Control flow, and shapes that depend on data, are the executor's business: the node becomes a program of its own. */
static assay_status run_as_program(struct stepper *stepper, const struct node *node, struct arena *scratch) {
    static const struct mapping_list no_files;
    struct builder builder = builder_start(scratch, stepper->error);
    builder.source = node->source;
    struct value **operands = builder_allocate(&builder, node->input_count, sizeof(struct value *));
    for (size_t i = 0; operands && i < node->input_count; i++) {
        const struct value *input = node->inputs[i];
        if (input)
            operands[i] = input->data ? builder_constant(&builder, &input->type, input->data)
                                      : builder_input(&builder, NULL, &stepper->tensors[input->id].type);
    }
    struct node_spec spec = node_spec_of(node, operands);
    const struct node *copy = builder_node(&builder, &spec);
    for (size_t i = 0; copy && i < copy->output_count; i++)
        builder_output(&builder, copy->outputs[i]);
    TRY(builder.status);

    struct program_cache programs;
    struct program *program;
    program_cache_start(&programs, scratch->allocator, &no_files);
    assay_status status = program_cache_get(&programs, builder.graph, &reference_backend, &builder.graph->outputs, NULL,
                                            &program, stepper->error);
    if (status == ASSAY_OK) {
        struct executor executor;
        status = executor_start(&executor, program, stepper->pool, 1, stepper->error);
        status = status == ASSAY_OK ? execute_alone(stepper, node, &executor) : status;
        executor_release(&executor);
    }
    program_cache_release(&programs);
    return status;
}

assay_status stepper_run(struct stepper *stepper, const struct node *node, struct shaking *shaking) {
    struct arena scratch = {.allocator = stepper->arena.allocator};
    assay_status status = node->op->infer_shapes ? run_reference(stepper, node, &scratch, shaking)
                                                 : run_as_program(stepper, node, &scratch);
    arena_release(&scratch);
    return status;
}
