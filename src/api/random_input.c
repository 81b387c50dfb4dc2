/* Inputs for a user who has none: the graph is searched for what their shapes and values must be for it to run. */
#include "api/model.h"
#include "base/arithmetic.h"
#include "base/budget.h"
#include "ops/indexing.h"
#include "ops/sampling.h"

#include <assay/list.h>
#include <math.h>
#include <string.h>

/* Open dimensions: a side for models that slide windows, a length for those that do not. */
enum { SMALL_SIDE = 64, LARGEST_SIDE = 1024, LARGEST_STRIDE = 128, SMALL_LENGTH = 16 };
/* Integers of unknown purpose start at 1, in case they divide. */
enum { SMALL_INTEGERS = 8 };

/* ---- Shapes ---- */

/* What the windows after a value ask of its spatial axes. */
struct side_need {
    int64_t smallest; /* to leave every result at least one cell */
    int64_t stride;   /* a multiple of it divides evenly all the way, so that branches which rejoin still match */
};

static void merge_need(struct side_need *need, struct side_need other) {
    need->smallest = clamp_int(other.smallest, need->smallest, LARGEST_SIDE);
    need->stride = clamp_int(other.stride, need->stride, LARGEST_STRIDE);
}

static const struct window *window_of(const struct node *node) {
    const struct attr_field *field = op_find_field(node->op, ATTR_WINDOW);
    bool shrinks = field && node->op != &op_conv_transpose;
    return shrinks ? (const struct window *)((const char *)node->attrs + field->offset) : NULL;
}

static int64_t window_size(const struct node *node, const struct window *window, int axis) {
    if (window->size[axis] > 0 || node->op != &op_conv)
        return max_int(window->size[axis], 1);
    const assay_shape *filter = &node->inputs[LINEAR_WEIGHTS]->type.shape;
    int first = ((const struct conv_attrs *)node->attrs)->filter_layout == CHANNELS_FIRST ? 2 : 1;
    return axis < filter->rank - 2 ? clamp_int(filter->dims[first + axis], 1, LARGEST_SIDE) : 1;
}

static struct side_need need_before(const struct node *node, const struct window *window, struct side_need after) {
    struct side_need before = {1, 1};
    for (int axis = 0; axis < MAX_SPATIAL; axis++) {
        int64_t span = (window_size(node, window, axis) - 1) * window->dilation[axis] + 1;
        int64_t padding =
            window->padding == PADDING_EXPLICIT ? (int64_t)window->pad_begin[axis] + window->pad_end[axis] : span - 1;
        int64_t stride = window->stride[axis];
        merge_need(&before, (struct side_need){(after.smallest - 1) * stride + span - padding, after.stride * stride});
    }
    return before;
}

/* Merges into `overall` what every window of the graph and of its subgraphs asks for. */
static assay_status gather_needs(const struct graph *graph, struct arena *arena, struct side_need *overall,
                                 assay_error *error) {
    struct side_need *needs = ARENA_ARRAY(arena, struct side_need, graph->values.count);
    if (!needs)
        return fail_no_memory(error);
    for (size_t n = graph->nodes.count; n-- > 0;) {
        const struct node *node = graph->nodes.items[n];
        struct side_need need = {1, 1};
        for (size_t i = 0; i < node->output_count; i++)
            merge_need(&need, needs[node->outputs[i]->id]);
        const struct window *window = window_of(node);
        if (window) {
            need = need_before(node, window, need);
            merge_need(overall, need);
        }
        for (size_t s = 0; s < MAX_SUBGRAPHS && node->subgraphs[s]; s++) {
            struct side_need inner = {0};
            TRY(gather_needs(node->subgraphs[s], arena, &inner, error));
            merge_need(&need, inner);
            merge_need(overall, inner);
        }
        for (size_t i = 0; i < node->input_count; i++)
            if (node->inputs[i])
                merge_need(&needs[node->inputs[i]->id], need);
    }
    return ASSAY_OK;
}

/* One size for the whole model, so that dimensions which must match across inputs do. */
static assay_status choose_open_size(const struct graph *graph, struct arena *arena, int64_t *size,
                                     assay_error *error) {
    struct side_need overall = {0};
    TRY(gather_needs(graph, arena, &overall, error));
    if (overall.stride > 0)
        *size = (int64_t)round_up((size_t)max_int(overall.smallest, SMALL_SIDE), (size_t)overall.stride);
    return ASSAY_OK;
}

/* The size that weights applied straight to the input demand of one of its axes, or ASSAY_OPEN. */
static int64_t size_from_weights(const struct graph *graph, const struct value *input, int axis, int rank) {
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const struct node *node = graph->nodes.items[n];
        if ((node->op != &op_conv && node->op != &op_matmul) || node->inputs[LINEAR_X] != input)
            continue;
        const assay_shape *weights = &node->inputs[LINEAR_WEIGHTS]->type.shape;
        if (!shape_is_known(weights) || weights->rank < 2)
            continue;
        if (node->op == &op_conv) {
            const struct conv_attrs *conv = node->attrs;
            int64_t per_group = weights->dims[conv->filter_layout == CHANNELS_FIRST ? 1 : weights->rank - 1];
            if (axis == (conv->layout == CHANNELS_FIRST ? 1 : rank - 1) && per_group <= INT32_MAX)
                return per_group * conv->groups;
        } else if (axis == rank - 1) {
            const struct matmul_attrs *matmul = node->attrs;
            return weights->dims[weights->rank - (matmul->transpose_weights ? 1 : 2)];
        }
    }
    return ASSAY_OPEN;
}

/* Beside an input that starts with an open batch, one of shape layers x ? x width is taken for a recurrent state. */
static bool is_recurrent_state(const assay_model_info *model, const assay_shape *shape) {
    if (shape->rank != 3 || shape->dims[0] == ASSAY_OPEN || shape->dims[2] == ASSAY_OPEN)
        return false;
    for (size_t i = 0; i < model->input_count; i++)
        if (model->inputs[i]->shape.rank > 1 && model->inputs[i]->shape.dims[0] == ASSAY_OPEN)
            return true;
    return false;
}

static bool is_batch_axis(const assay_model_info *model, const assay_value_info *input, int axis) {
    const char *name = input->dim_names[axis];
    for (size_t i = 0; name && i < model->input_count; i++) {
        const char *leading = model->inputs[i]->dim_names[0];
        if (leading && strcmp(leading, name) == 0)
            return true;
    }
    return axis == 0 || (name ? strcasestr(name, "batch") != NULL : is_recurrent_state(model, &input->shape));
}

static bool is_named(const char *dim_name, const char *part) {
    return dim_name && strcasestr(dim_name, part);
}

/* A decoder's mask covers its cached tokens and its new ones: "total_length", or "past_sequence_length + 1". */
static bool spans_past_and_present(const assay_model_info *model, const char *dim_name) {
    if (!is_named(dim_name, "total") && !(is_named(dim_name, "past") && is_named(dim_name, "+")))
        return false;
    for (size_t i = 0; i < model->input_count; i++)
        for (int axis = 0; axis < model->inputs[i]->shape.rank; axis++)
            if (is_named(model->inputs[i]->dim_names[axis], "past") &&
                !is_named(model->inputs[i]->dim_names[axis], "+"))
                return true;
    return false;
}

static assay_status settle_shape(const assay_model *model, size_t index, struct arena *arena, assay_shape *shape,
                                 assay_error *error) {
    const struct graph *graph = model->imported.graph;
    if (shape->rank < 0)
        return FAIL(error, ASSAY_BAD_INPUT, "the model does not declare its rank, so its shape must be given");
    int64_t open_size = SMALL_LENGTH;
    if (graph && !shape_is_known(shape))
        TRY(choose_open_size(graph, arena, &open_size, error));
    for (int axis = 0; axis < shape->rank && axis < ASSAY_MAX_RANK; axis++) {
        int64_t *dim = &shape->dims[axis];
        if (*dim == ASSAY_OPEN && graph)
            *dim = size_from_weights(graph, graph->inputs.items[index], axis, shape->rank);
        if (*dim == ASSAY_OPEN && spans_past_and_present(&model->info, model->info.inputs[index]->dim_names[axis]))
            *dim = 2 * open_size;
        if (*dim == ASSAY_OPEN)
            *dim = is_batch_axis(&model->info, model->info.inputs[index], axis) ? 1 : open_size;
    }
    return ASSAY_OK;
}

/* ---- Values ---- */

/* What becomes of an integer input. */
struct integer_use {
    int64_t index_limit; /* the shortest axis that it indexes; 0 if it indexes none */
    bool settles_shape;
};

/* The size of an axis of a node's first input; 1 if that is open, since index 0 is always there. */
static int64_t table_size(const struct node *node, int axis) {
    const assay_shape *table = &node->inputs[0]->type.shape;
    axis += axis < 0 ? table->rank : 0;
    return axis >= 0 && axis < table->rank ? max_int(table->dims[axis], 1) : 1;
}

/* What a node's input must stay below; 0 if that holds no indices. */
static int64_t index_limit(const struct node *node, size_t operand) {
    if (node->op == &op_roi_align)
        return operand == REGION_IMAGES ? table_size(node, 0) : 0;
    if (operand != 1)
        return 0;
    if (node->op == &op_gather || node->op == &op_gather_elements)
        return table_size(node, ((const struct axis_attrs *)node->attrs)->axis);
    const struct scatter_attrs *scatter = node->op == &op_scatter ? node->attrs : NULL;
    if (scatter && !scatter->by_tuples)
        return table_size(node, scatter->axis);
    if (!scatter && node->op != &op_gather_nd)
        return 0;
    int64_t shortest = table_size(node, 0);
    for (int axis = 1; axis < node->inputs[0]->type.shape.rank; axis++)
        shortest = min_int(shortest, table_size(node, axis));
    return shortest;
}

static void note_use(const struct node *node, size_t operand, struct integer_use *use) {
    int64_t limit = index_limit(node, operand);
    if (limit)
        use->index_limit = use->index_limit ? min_int(use->index_limit, limit) : limit;
    use->settles_shape |= input_set_has(node->op->shape_operands, operand);
}

static bool passes_values_on(const struct op *op, size_t operand) {
    return input_set_has(op->moved_inputs, operand) || (operand == 0 && (op->is_view || op == &op_cast)) ||
           (operand > 0 && op == &op_select);
}

/* Follows the graph's inputs that are marked in `carries` through every node that only moves their values. */
static assay_status trace_integers(const struct graph *graph, bool *carries, struct arena *arena,
                                   struct integer_use *use, assay_error *error) {
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const struct node *node = graph->nodes.items[n];
        for (size_t i = 0; i < node->input_count; i++) {
            if (!node->inputs[i] || !carries[node->inputs[i]->id])
                continue;
            note_use(node, i, use);
            for (size_t o = 0; o < node->output_count && passes_values_on(node->op, i); o++)
                carries[node->outputs[o]->id] = true;
        }
        for (size_t s = 0; s < MAX_SUBGRAPHS && node->subgraphs[s]; s++) {
            const struct graph *body = node->subgraphs[s];
            bool *inner = ARENA_ARRAY(arena, bool, body->values.count);
            if (!inner)
                return fail_no_memory(error);
            /* A node's inputs and its subgraph's line up at their ends. */
            for (size_t back = 1; back <= min_size(body->inputs.count, node->input_count); back++) {
                const struct value *argument = node->inputs[node->input_count - back];
                inner[body->inputs.items[body->inputs.count - back]->id] = argument && carries[argument->id];
            }
            TRY(trace_integers(body, inner, arena, use, error));
        }
    }
    return ASSAY_OK;
}

assay_status model_input_range(const assay_model *model, size_t index, struct arena *arena, struct value_range *range,
                               assay_error *error) {
    static const struct value_range ones = {1, 0};
    const assay_value_info *input = model->info.inputs[index];
    const struct dtype_traits *traits = dtype_traits(input->dtype);
    const struct graph *graph = model->imported.graph;
    struct integer_use use = {0};
    if (graph && traits->kind != KIND_FLOAT) {
        bool *carries = ARENA_ARRAY(arena, bool, graph->values.count);
        if (!carries)
            return fail_no_memory(error);
        carries[graph->inputs.items[index]->id] = true;
        TRY(trace_integers(graph, carries, arena, &use, error));
    }
    bool is_mask = traits->kind == KIND_BOOL || strcasestr(input->name, "mask");
    if (model->imported.input_ranges)
        *range = model->imported.input_ranges[index];
    else if ((is_mask && use.index_limit != 1) || (use.settles_shape && !use.index_limit))
        *range = ones;
    else if (use.index_limit)
        *range = (struct value_range){0, fmin((double)use.index_limit, traits->highest + 1)};
    else if (traits->kind == KIND_FLOAT)
        *range = traits->lowest < 0 ? (struct value_range){-1, 2} : (struct value_range){0.25, 4};
    else if (traits->size == 1)
        *range = (struct value_range){traits->lowest, traits->highest - traits->lowest + 1};
    else
        *range = (struct value_range){1, SMALL_INTEGERS};
    return ASSAY_OK;
}

/* SplitMix64. */
static uint64_t next_random(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static void fill_randomly(assay_tensor *tensor, struct value_range range, uint64_t state) {
    size_t size = assay_dtype_size(tensor->dtype), count = shape_count(&tensor->shape);
    bool is_float = dtype_is_float(tensor->dtype);
    for (size_t i = 0; i < count; i++) {
        double value = range.low + range.width * ((double)(next_random(&state) >> 40) * 0x1p-24);
        union cell cell = cell_from_real(tensor->dtype, is_float ? value : floor(value));
        cells_store(tensor->dtype, &cell, 1, (char *)tensor->data + i * size);
    }
}

static assay_status wrap_in_list(assay_tensor **tensor, assay_error *error) {
    assay_tensor *item = *tensor;
    assay_status status = assay_list_create(item, 1, tensor, error);
    assay_tensor_free(item);
    return status;
}

/* The tensor is the caller's and is not counted, but its size is the file's choice. */
static assay_status check_memory_limit(const assay_model *model, assay_dtype dtype, const assay_shape *shape,
                                       assay_error *error) {
    size_t limit = budget_limit(&model->allocator);
    if (!limit)
        return ASSAY_OK;
    double bytes = (double)assay_dtype_size(dtype);
    for (int32_t i = 0; i < shape->rank && i < ASSAY_MAX_RANK; i++)
        bytes *= (double)shape->dims[i];
    if (bytes > (double)limit)
        return FAIL(error, ASSAY_NO_RESOURCES, "its %.0f bytes exceed the memory limit of %zu", bytes, limit);
    return ASSAY_OK;
}

assay_status assay_model_random_input(const assay_model *model, size_t index, const assay_shape *shape, uint64_t seed,
                                      assay_tensor **tensor, assay_error *error) {
    *tensor = NULL;
    if (index >= model->info.input_count)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "the model has no input %zu", index);
    const assay_value_info *input = model->info.inputs[index];
    assay_shape settled = shape ? *shape : model_default_shape(model, index);
    struct value_range range;
    struct arena arena = {.allocator = &model->allocator};
    assay_status status = settle_shape(model, index, &arena, &settled, error);
    if (status == ASSAY_OK)
        status = model_input_range(model, index, &arena, &range, error);
    arena_release(&arena);
    if (status == ASSAY_OK)
        status = check_memory_limit(model, input->dtype, &settled, error);
    if (status == ASSAY_OK)
        status = assay_tensor_create(input->dtype, &settled, tensor, error);
    if (status != ASSAY_OK) {
        error_prefix(error, "input \"%s\"", input->name);
        return status;
    }
    fill_randomly(*tensor, range, next_random(&seed) + index); /* each input has a stream of its own */
    if (input->container == ASSAY_OPTIONAL_SEQUENCE)
        TRY(wrap_in_list(tensor, error));
    return input->container == ASSAY_PLAIN_TENSOR ? ASSAY_OK : wrap_in_list(tensor, error);
}
