#include "api/input_hints.h"

#include "base/arithmetic.h"
#include "ops/indexing.h"
#include "ops/sampling.h"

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

static const struct window *shrinking_window(const struct node *node) {
    return node->op == &op_conv_transpose ? NULL : node_attr(node, ATTR_WINDOW);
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

/* What weights that are applied straight to a value demand of two of its axes; 0 for nothing. */
struct weighted_sizes {
    int64_t second, last;
};

static void note_weights(const struct node *node, struct weighted_sizes *sizes) {
    const assay_shape *weights = &node->inputs[LINEAR_WEIGHTS]->type.shape;
    if (!shape_is_known(weights) || weights->rank < 2)
        return;
    if (node->op == &op_matmul) {
        const struct matmul_attrs *matmul = node->attrs;
        sizes->last = weights->dims[weights->rank - (matmul->transpose_weights ? 1 : 2)];
        return;
    }
    const struct conv_attrs *conv = node->attrs;
    int64_t per_group = weights->dims[conv->filter_layout == CHANNELS_FIRST ? 1 : weights->rank - 1];
    if (per_group <= INT32_MAX)
        *(conv->layout == CHANNELS_FIRST ? &sizes->second : &sizes->last) = per_group * conv->groups;
}

static bool is_named(const char *dim_name, const char *part) {
    return dim_name && strcasestr(dim_name, part);
}

static bool is_batch_axis(const struct input_hints *hints, const assay_value_info *input, int axis) {
    const char *name = input->dim_names[axis];
    if (axis == 0 || name)
        return axis == 0 || is_named(name, "batch") || map_get(&hints->leading_names, name, strlen(name));
    /* Beside an input that starts with an open batch, one of shape layers x ? x width is taken for a recurrent state.
     */
    const assay_shape *shape = &input->shape;
    return hints->has_open_batch && shape->rank == 3 && shape->dims[0] != ASSAY_OPEN && shape->dims[2] != ASSAY_OPEN;
}

/* A decoder's mask covers its cached tokens and its new ones: "total_length", or "past_sequence_length + 1". */
static bool spans_past_and_present(const struct input_hints *hints, const char *dim_name) {
    return hints->has_past && (is_named(dim_name, "total") || (is_named(dim_name, "past") && is_named(dim_name, "+")));
}

static bool note_dimensions(const assay_value_info *input, struct arena *arena, struct input_hints *hints) {
    hints->has_open_batch |= input->shape.rank > 1 && input->shape.dims[0] == ASSAY_OPEN;
    for (int axis = 0; axis < input->shape.rank; axis++)
        hints->has_past |= is_named(input->dim_names[axis], "past") && !is_named(input->dim_names[axis], "+");
    const char *leading = input->dim_names[0];
    return !leading || map_put(&hints->leading_names, arena, leading, strlen(leading), (void *)input);
}

void input_hints_settle(const struct input_hints *hints, const assay_value_info *input, size_t index,
                        assay_shape *shape) {
    const struct weighted_sizes *sizes = &hints->sizes[index];
    for (int axis = 0; axis < shape->rank && axis < ASSAY_MAX_RANK; axis++) {
        int64_t *dim = &shape->dims[axis];
        if (*dim != ASSAY_OPEN)
            continue;
        if (axis == shape->rank - 1 && sizes->last > 0)
            *dim = sizes->last;
        else if (axis == 1 && sizes->second > 0)
            *dim = sizes->second;
        else if (spans_past_and_present(hints, input->dim_names[axis]))
            *dim = 2 * hints->open_size;
        else
            *dim = is_batch_axis(hints, input, axis) ? 1 : hints->open_size;
    }
}

/* ---- Values ---- */

/* What becomes of an integer value, through every node that only moves it. */
struct integer_use {
    int64_t index_limit; /* the shortest axis that it indexes; 0 if it indexes none */
    bool settles_shape;
};

/* The size of an axis of a node's first input; 1 if that is open, since index 0 is always there. */
static int64_t table_size(const struct node *node, int axis) {
    const assay_shape *table = &node->inputs[0]->type.shape;
    axis += axis < 0 && table->rank != ASSAY_OPEN ? table->rank : 0;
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

static void merge_use(struct integer_use *use, struct integer_use other) {
    if (other.index_limit)
        use->index_limit = use->index_limit ? min_int(use->index_limit, other.index_limit) : other.index_limit;
    use->settles_shape |= other.settles_shape;
}

static bool tests_sign(const struct node *node) {
    const struct binary_attrs *attrs = node->op == &op_binary ? node->attrs : NULL;
    if (!attrs || (attrs->kind != BINARY_MIN && attrs->kind != BINARY_LESS))
        return false;
    const struct value *bound = node->inputs[1];
    return bound->data && shape_count(&bound->type.shape) == 1 && constant_real(bound, 0) == 0;
}

/* Converters make an index count from the start by adding to it a short function of its own sign. */
static bool wraps_index(const struct node *node) {
    enum { LONGEST_FUNCTION = 4 };
    const struct binary_attrs *attrs = node->op == &op_binary ? node->attrs : NULL;
    if (!attrs || (attrs->kind != BINARY_ADD && attrs->kind != BINARY_SUB))
        return false;
    const struct node *maker = node->inputs[1]->producer;
    for (int i = 0; i < LONGEST_FUNCTION && maker && (maker->op == &op_binary || maker->op == &op_cast); i++) {
        if (maker->inputs[0] == node->inputs[0])
            return tests_sign(maker);
        maker = maker->inputs[0]->producer;
    }
    return false;
}

static bool passes_values_on(const struct node *node, size_t operand) {
    const struct op *op = node->op;
    if (input_set_has(op->moved_inputs, operand))
        return true;
    return operand == 0 ? op->is_view || op == &op_cast || wraps_index(node) : op == &op_select;
}

static struct value_range range_of(const assay_value_info *input, struct integer_use use) {
    const struct dtype_traits *traits = dtype_traits(input->dtype);
    if (traits->kind == KIND_FLOAT)
        use = (struct integer_use){0};
    bool is_mask = traits->kind == KIND_BOOL || strcasestr(input->name, "mask");
    if ((is_mask && use.index_limit != 1) || (use.settles_shape && !use.index_limit))
        return (struct value_range){1, 0};
    if (use.index_limit)
        return (struct value_range){0, fmin((double)use.index_limit, traits->highest + 1)};
    if (traits->kind == KIND_FLOAT)
        return traits->lowest < 0 ? (struct value_range){-1, 2} : (struct value_range){0.25, 4};
    if (traits->size == 1)
        return (struct value_range){traits->lowest, traits->highest - traits->lowest + 1};
    return (struct value_range){1, SMALL_INTEGERS};
}

/* ---- The pass, from the outputs back to the inputs ---- */

struct need {
    struct side_need side;
    struct weighted_sizes sizes;
    struct integer_use use;
};

static void note_inputs(const struct node *node, struct side_need side, struct integer_use passed_on,
                        struct need *needs) {
    for (size_t i = 0; i < node->input_count; i++) {
        if (!node->inputs[i])
            continue;
        struct need *need = &needs[node->inputs[i]->id];
        merge_need(&need->side, side);
        merge_use(&need->use, (struct integer_use){index_limit(node, i), input_set_has(node->op->shape_operands, i)});
        if (passes_values_on(node, i))
            merge_use(&need->use, passed_on);
    }
    if (node->op == &op_conv || node->op == &op_matmul)
        note_weights(node, &needs[node->inputs[LINEAR_X]->id].sizes);
}

/* A node's inputs and its subgraph's line up at their ends. */
static void note_arguments(const struct node *node, const struct graph *body, const struct need *inner,
                           struct need *needs) {
    for (size_t back = 1; back <= min_size(body->inputs.count, node->input_count); back++) {
        const struct value *argument = node->inputs[node->input_count - back];
        if (argument)
            merge_use(&needs[argument->id].use, inner[body->inputs.items[body->inputs.count - back]->id].use);
    }
}

/* By value id, or NULL if memory has run out. What every window asks for is also merged into `overall`. */
static const struct need *gather_needs(const struct graph *graph, struct arena *arena, struct side_need *overall) {
    struct need *needs = ARENA_ARRAY(arena, struct need, graph->values.count);
    for (size_t n = graph->nodes.count; needs && n-- > 0;) {
        const struct node *node = graph->nodes.items[n];
        struct side_need side = {1, 1};
        struct integer_use passed_on = {0};
        for (size_t i = 0; i < node->output_count; i++) {
            merge_need(&side, needs[node->outputs[i]->id].side);
            merge_use(&passed_on, needs[node->outputs[i]->id].use);
        }
        const struct window *window = shrinking_window(node);
        if (window) {
            side = need_before(node, window, side);
            merge_need(overall, side);
        }
        for (size_t s = 0; s < MAX_SUBGRAPHS && node->subgraphs[s]; s++) {
            struct side_need within = {0};
            const struct need *inner = gather_needs(node->subgraphs[s], arena, &within);
            if (!inner)
                return NULL;
            merge_need(&side, within);
            merge_need(overall, within);
            note_arguments(node, node->subgraphs[s], inner, needs);
        }
        note_inputs(node, side, passed_on, needs);
    }
    return needs;
}

static bool find_hints(const struct imported_model *model, struct arena *scratch, struct input_hints *hints) {
    const struct graph *graph = model->graph;
    struct side_need overall = {0};
    const struct need *needs = graph ? gather_needs(graph, scratch, &overall) : NULL;
    struct value_range *ranges = ARENA_ARRAY(model->arena, struct value_range, model->inputs.count);
    struct weighted_sizes *sizes = ARENA_ARRAY(model->arena, struct weighted_sizes, model->inputs.count);
    if ((graph && !needs) || !ranges || !sizes)
        return false;
    *hints = (struct input_hints){.ranges = ranges, .sizes = sizes, .open_size = SMALL_LENGTH};
    if (overall.stride > 0)
        hints->open_size = (int64_t)round_up((size_t)max_int(overall.smallest, SMALL_SIDE), (size_t)overall.stride);
    for (size_t i = 0; i < model->inputs.count; i++) {
        struct need need = graph ? needs[graph->inputs.items[i]->id] : (struct need){0};
        ranges[i] = model->input_ranges ? model->input_ranges[i] : range_of(model->inputs.items[i], need.use);
        sizes[i] = need.sizes;
        if (!note_dimensions(model->inputs.items[i], model->arena, hints))
            return false;
    }
    return true;
}

assay_status input_hints_find(const struct imported_model *model, struct input_hints *hints, assay_error *error) {
    struct arena scratch = {.allocator = model->arena->allocator};
    bool has_memory = find_hints(model, &scratch, hints);
    arena_release(&scratch);
    return has_memory ? ASSAY_OK : fail_no_memory(error);
}
