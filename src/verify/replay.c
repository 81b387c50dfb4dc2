#include "verify/replay.h"

#include "graph/builder.h"
#include "graph/evaluate.h"
#include "ops/rules.h"
#include "ops/window.h"

static struct wide_tensor *new_wide(struct arena *arena, const struct type *type, bool with_bounds) {
    struct wide_tensor *wide = ARENA_NEW(arena, struct wide_tensor);
    if (!wide)
        return NULL;
    *wide = (struct wide_tensor){.type = *type, .count = shape_count(&type->shape)};
    wide->cells = arena_data(arena, wide->count * sizeof *wide->cells);
    wide->bounds = with_bounds ? ARENA_ARRAY(arena, double, wide->count) : NULL;
    return wide->cells && (wide->bounds || !with_bounds) ? wide : NULL;
}

/* The verifier's own transposition, so that it trusts neither a kernel's nor the operator's. */
static struct wide_tensor *permuted(struct arena *arena, struct wide_tensor *from, const struct permutation *by) {
    if (!from || permutation_is_identity(by))
        return from;
    struct type type = from->type;
    type.shape = shape_permute(&from->type.shape, by);
    struct wide_tensor *to = new_wide(arena, &type, false);
    if (!to || to->count == 0)
        return to;
    int64_t from_strides[ASSAY_MAX_RANK], strides[ASSAY_MAX_RANK], index[ASSAY_MAX_RANK] = {0};
    shape_strides(&from->type.shape, from_strides);
    for (int i = 0; i < by->rank; i++)
        strides[i] = from_strides[by->axes[i]];
    assay_shape rows = type.shape;
    int last = --rows.rank;
    union cell *next = to->cells;
    do {
        const union cell *row = from->cells + index_offset(last, index, strides);
        for (int64_t i = 0; i < type.shape.dims[last]; i++)
            *next++ = row[i * strides[last]];
    } while (shape_next_index(&rows, index));
    return to;
}

struct wide_tensor *widen_binding(struct arena *arena, struct binding binding) {
    struct wide_tensor *wide = new_wide(arena, &binding.tensor->type, false);
    if (wide)
        cells_load(wide->type.dtype, binding.tensor->data, wide->count, wide->cells);
    struct permutation back = permutation_inverse(&binding.layout);
    return permuted(arena, wide, &back);
}

bool narrow_into_binding(struct arena *arena, const struct wide_tensor *wide, struct binding binding) {
    struct wide_tensor copy = *wide;
    const struct wide_tensor *laid_out = permuted(arena, &copy, &binding.layout);
    if (laid_out)
        cells_store(laid_out->type.dtype, laid_out->cells, laid_out->count, binding.tensor->data);
    return laid_out != NULL;
}

static assay_status touch(struct replay *replay, struct known_value *known) {
    return LIST_PUSH(replay->arena, &replay->touched, known) ? ASSAY_OK : fail_no_memory(replay->error);
}

assay_status replay_bind(struct replay *replay, const struct value *source, struct binding binding) {
    replay->values[source->id].passing = binding;
    return touch(replay, &replay->values[source->id]);
}

assay_status replay_mark_folded(struct replay *replay, const struct value *source) {
    replay->values[source->id].is_folded = true;
    return touch(replay, &replay->values[source->id]);
}

void replay_finish(struct replay *replay) {
    for (size_t i = 0; i < replay->touched.count; i++) {
        replay->touched.items[i]->passing.tensor = NULL;
        replay->touched.items[i]->wide = NULL;
        replay->touched.items[i]->is_folded = false;
    }
    replay->touched.items = NULL;
    replay->touched.count = replay->touched.capacity = 0;
}

assay_status replay_value(struct replay *replay, const struct value *source, struct wide_tensor **wide) {
    struct known_value *known = &replay->values[source->id];
    if (!known->wide) {
        struct tensor constant = {source->type, (void *)source->data};
        struct binding binding = known->passing.tensor ? known->passing : known->lasting;
        if (source->data)
            binding = (struct binding){.tensor = &constant};
        if (!binding.tensor)
            return FAIL(replay->error, ASSAY_INTERNAL, "the step does not account for \"%s\"",
                        source_value_name(source));
        if (!(known->wide = widen_binding(replay->arena, binding)))
            return fail_no_memory(replay->error);
        TRY(touch(replay, known));
    }
    *wide = known->wide;
    return ASSAY_OK;
}

static void *narrowed(struct arena *arena, const struct wide_tensor *wide) {
    void *data = arena_data(arena, type_bytes(&wide->type));
    if (data)
        cells_store(wide->type.dtype, wide->cells, wide->count, data);
    return data;
}

/* Builds a copy of the node that has the shapes of this run, and collects the inputs that it needs. */
static assay_status settle_node(struct replay *replay, const struct node *node, struct wide_tensor *inputs,
                                const struct node **settled) {
    static union cell unread;
    struct builder builder = builder_start(replay->arena, replay->error);
    builder.source = node->source;
    struct value **operands = builder_allocate(&builder, node->input_count, sizeof(struct value *));
    for (size_t i = 0; operands && i < node->input_count; i++) {
        const struct value *input = node->inputs[i];
        if (!input)
            continue;
        struct wide_tensor *wide = &inputs[i];
        if (trace_input_need(&replay->routine->trace, node, i) == KNOW_DATA) {
            TRY(replay_value(replay, input, &wide));
        } else {
            wide->type = input->data ? input->type : replay->values[input->id].type;
            wide->count = shape_count(&wide->type.shape);
            wide->cells = &unread;
        }
        inputs[i] = *wide;
        inputs[i].type.quantization = input->type.quantization;
        operands[i] = builder_input(&builder, NULL, &inputs[i].type);
        if (operands[i] && input_set_has(node->op->shape_operands, i) &&
            !(operands[i]->data = narrowed(replay->arena, wide)))
            return fail_no_memory(replay->error);
    }
    struct node_spec spec = node_spec_of(node, operands);
    *settled = builder_node(&builder, &spec);
    return builder.status;
}

/* For describing where a fault lies. */
static int find_channel_axis(const struct replay *replay, const struct node *node, const struct node *settled) {
    int rank = output_shape(settled, 0)->rank;
    const enum layout *layout = node_attr(node, ATTR_LAYOUT);
    if (layout)
        return channel_axis(*layout, rank);
    if (node->op == &op_batch_norm)
        return resolve_axis(((const struct batch_norm_attrs *)node->attrs)->axis, rank);
    if (node->op == &op_matmul && rank == 2)
        return 1;
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !node->inputs[i]->data && input_set_has(node->op->aligned_inputs, i) &&
            input_shape(settled, i)->rank == rank && replay->values[node->inputs[i]->id].channel_axis >= 0)
            return replay->values[node->inputs[i]->id].channel_axis;
    return -1;
}

static assay_status round_to_type(struct replay *replay, struct wide_tensor *wide) {
    const void *data = narrowed(replay->arena, wide);
    if (!data)
        return fail_no_memory(replay->error);
    cells_load(wide->type.dtype, data, wide->count, wide->cells);
    return ASSAY_OK;
}

/* Integers are exact, but for those that were quantised from inexact floats: near a tie they may land a step away. */
static bool may_be_inexact(const struct node *node, size_t output, const struct wide_tensor *inputs) {
    if (dtype_is_float(node->outputs[output]->type.dtype))
        return true;
    return (node->op == &op_quantize || node->op == &op_reinterpret) && !node->rounding && inputs[0].bounds;
}

static assay_status evaluate(struct replay *replay, const struct node *node, const struct node *settled,
                             const struct wide_tensor *inputs) {
    /* What is folded at planning time may decide a shape, so it must come out just as it did then. */
    size_t id = node->outputs[0]->id;
    bool was_folded = replay->step_is_fixed ? replay->values[id].is_folded : replay->routine->is_fixed[id];
    bool with_bounds = replay->with_bounds && !was_folded;
    struct evaluation evaluation = {
        .node = settled,
        .inputs = inputs,
        .outputs = ARENA_ARRAY(replay->arena, struct wide_tensor, node->output_count),
        .scratch_stride = evaluation_scratch_stride(settled),
        .pool = replay->pool,
        .rounding = replay->rounding,
        .error = replay->error,
    };
    evaluation.scratch = arena_data(replay->arena, evaluation.scratch_stride * pool_size(replay->pool));
    if (!evaluation.outputs || !evaluation.scratch)
        return fail_no_memory(replay->error);
    for (size_t i = 0; i < node->output_count; i++) {
        const struct wide_tensor *output =
            new_wide(replay->arena, &settled->outputs[i]->type, with_bounds && may_be_inexact(settled, i, inputs));
        if (!output)
            return fail_no_memory(replay->error);
        evaluation.outputs[i] = *output;
    }
    TRY(evaluate_wide(&evaluation, replay->arena));
    for (size_t i = 0; i < node->output_count; i++) {
        /* Integers wrap to their width here. */
        if (!evaluation.outputs[i].bounds)
            TRY(round_to_type(replay, &evaluation.outputs[i]));
        replay->values[node->outputs[i]->id].wide = &evaluation.outputs[i];
        TRY(touch(replay, &replay->values[node->outputs[i]->id]));
    }
    return ASSAY_OK;
}

static assay_status mark_folded_sources(struct replay *replay) {
    const struct node_list *nodes = &replay->routine->trace.nodes;
    for (size_t n = nodes->count; n-- > 0;) {
        const struct node *node = nodes->items[n];
        for (size_t i = 0; i < node->input_count && replay->values[node->outputs[0]->id].is_folded; i++)
            if (node->inputs[i])
                TRY(replay_mark_folded(replay, node->inputs[i]));
    }
    return ASSAY_OK;
}

assay_status replay_trace(struct replay *replay) {
    const struct trace *trace = &replay->routine->trace;
    TRY(mark_folded_sources(replay));
    for (size_t n = 0; n < trace->nodes.count; n++) {
        const struct node *node = trace->nodes.items[n], *settled = NULL;
        if (!node->op->infer_shapes)
            return FAIL(replay->error, ASSAY_INTERNAL, "a step reaches across the end of its plan");
        struct wide_tensor *inputs = ARENA_ARRAY(replay->arena, struct wide_tensor, evaluation_input_slots(node));
        if (!inputs)
            return fail_no_memory(replay->error);
        TRY(settle_node(replay, node, inputs, &settled));
        int axis = find_channel_axis(replay, node, settled);
        for (size_t i = 0; i < node->output_count; i++) {
            replay->values[node->outputs[i]->id].type = settled->outputs[i]->type;
            replay->values[node->outputs[i]->id].channel_axis = axis;
        }
        if (trace->needed[node->id] == KNOW_DATA)
            TRY(evaluate(replay, node, settled, inputs));
    }
    return ASSAY_OK;
}
