/* Changes the layout, in either direction.
 * A converted node gets a transpose before and after it. The one after sinks through every node that can work in either
 * layout, until it cancels against the one before the next converted node. */
#include "ops/quantized/integer_ops.h"
#include "ops/rules.h"
#include "passes/passes.h"

static struct value *transposed(struct builder *builder, struct value *value, const struct permutation *permutation) {
    if (!value || permutation_is_identity(permutation))
        return value;
    struct value *source = value;
    struct transpose_attrs attrs = {*permutation};
    const struct node *earlier = value_made_by(value, &op_transpose);
    if (earlier) {
        struct permutation first = transpose_permutation(earlier);
        source = earlier->inputs[0];
        attrs.permutation = permutation_chain(&first, permutation);
        if (permutation_is_identity(&attrs.permutation))
            return source;
    }
    struct value *result = value_fold(builder, BUILD(builder, &op_transpose, &attrs, source));
    value_inherit_origins(builder, result, value, permutation);
    return result;
}

/* From the other layout to `target`. */
static struct permutation permutation_to(enum layout target, int rank) {
    struct permutation to_last = permutation_to_channels_last(rank);
    return target == CHANNELS_LAST ? to_last : permutation_inverse(&to_last);
}

/* Whether the value is a tensor in the target's layout that has been transposed back. */
static bool exists_in(enum layout target, const struct value *value) {
    const struct node *transpose = value_made_by(value, &op_transpose);
    if (!transpose || value->type.shape.rank < 3)
        return false;
    struct permutation back = transpose_permutation(transpose), forth = permutation_to(target, back.rank);
    struct permutation both = permutation_chain(&back, &forth);
    return permutation_is_identity(&both);
}

static bool is_aligned(const struct node *node, size_t index) {
    bool has_layout = node_attr(node, ATTR_LAYOUT) != NULL;
    return node->inputs[index] && (input_set_has(node->op->aligned_inputs, index) || (has_layout && index == 0));
}

/* A recipe resizes axes 1 and 2 and no others, and the order of the axes decides the ties of interpolated integers. */
static bool is_tied_to_its_axes(const struct node *node) {
    if (node->op != &op_resize || dtype_is_float(node->inputs[0]->type.dtype))
        return false;
    return node->rounding || ((const struct resize_attrs *)node->attrs)->mode != RESIZE_NEAREST;
}

/* The rank at which the node's aligned inputs meet, or 0 if it cannot change its layout. */
static int convertible_rank(const struct node *node, enum layout target) {
    if (is_tied_to_its_axes(node))
        return 0;
    int rank = 0;
    for (size_t i = 0; i < node->input_count; i++)
        if (is_aligned(node, i) && input_shape(node, i)->rank > rank)
            rank = input_shape(node, i)->rank;
    for (size_t i = 0; i < node->input_count; i++) {
        if (!is_aligned(node, i))
            continue;
        const struct value *input = node->inputs[i];
        const struct quantization *quantization = input->type.quantization;
        bool needs_axes = input->type.shape.rank < rank && !input->data && shape_count(&input->type.shape) != 1;
        if (needs_axes || (quantization && quantization->count > 1))
            return 0;
    }
    const struct quantization *of_result = node->outputs[0]->type.quantization;
    if (of_result && of_result->count > 1)
        return 0;
    const enum layout *layout = node_attr(node, ATTR_LAYOUT);
    bool gives_indices = layout && node->output_count > 1;
    return rank < 3 || gives_indices || (layout && *layout == target) ? 0 : rank;
}

static bool is_worth_converting(const struct node *node, int rank, enum layout target) {
    if (node_attr(node, ATTR_WINDOW))
        return dtype_is_float(node->inputs[0]->type.dtype) ||
               (target == CHANNELS_LAST && dtype_is_byte(node->inputs[0]->type.dtype));
    if (node->op == &op_softmax && resolve_axis(*(const int32_t *)node_attr(node, ATTR_AXIS), rank) == rank - 1)
        return false;
    size_t following = 0, opposed = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        if (!is_aligned(node, i) || node->inputs[i]->data)
            continue;
        size_t count = shape_count(input_shape(node, i));
        bool follows = input_shape(node, i)->rank == rank && exists_in(target, node->inputs[i]);
        *(follows ? &following : &opposed) += count;
    }
    return following > 0 && following >= opposed;
}

static struct value *convert_input(struct builder *builder, struct value *input, const struct permutation *forth) {
    const assay_shape *shape = &input->type.shape;
    if (shape->rank < forth->rank) {
        if (shape_count(shape) == 1)
            return input;
        struct type type = input->type;
        type.shape.rank = forth->rank;
        for (int i = 0, missing = forth->rank - shape->rank; i < forth->rank; i++)
            type.shape.dims[i] = i < missing ? 1 : shape->dims[i - missing];
        input = builder_constant(builder, &type, input->data);
    }
    return transposed(builder, input, forth);
}

static struct value *convert_axes(struct builder *builder, const struct node *node, const struct permutation *back) {
    const struct value *given = node_input(node, node->op->axes_input);
    size_t count = given ? shape_count(&given->type.shape) : 0;
    int64_t axes[ASSAY_MAX_RANK];
    if (node->op == &op_reduce) {
        count = 0;
        for (int axis = 0; axis < back->rank; axis++)
            if (reduce_axes(node) >> axis & 1)
                axes[count++] = back->axes[axis];
    } else if (count > 0 || (given && node->op != &op_resize)) { /* only there does an empty list stand for all */
        for (size_t i = 0; i < count; i++)
            axes[i] = back->axes[resolve_axis(constant_integer(given, i), back->rank)];
    } else {
        count = node->op == &op_slice ? shape_count(input_shape(node, SLICE_STARTS)) : (size_t)back->rank;
        for (size_t i = 0; i < count; i++)
            axes[i] = back->axes[i];
    }
    return builder_integers(builder, axes, count);
}

static uint32_t dropped_axes(const struct node *node) {
    const struct arg_reduce_attrs *search = node->attrs;
    if (node->op == &op_arg_reduce && !search->keep_dims)
        return 1U << resolve_axis(search->axis, input_shape(node, 0)->rank);
    return node->op == &op_reduce && !((const struct reduce_attrs *)node->attrs)->keep_dims ? reduce_axes(node) : 0;
}

/* The layout of the converted node's results: a reduction may have dropped some axes. */
static struct permutation result_layout(const struct node *node, const struct permutation *forth) {
    uint32_t kept = ~dropped_axes(node);
    struct permutation layout = {0};
    for (int i = 0; i < forth->rank; i++)
        if (kept >> forth->axes[i] & 1)
            layout.axes[layout.rank++] = __builtin_popcount(kept & ((1U << forth->axes[i]) - 1));
    return layout;
}

static void convert(struct builder *builder, struct node *node, int rank, enum layout target) {
    struct permutation forth = permutation_to(target, rank), back = permutation_inverse(&forth);
    const struct op *op = node->op;
    size_t input_count = op->axes_input >= node->input_count ? op->axes_input + 1 : node->input_count;
    struct value **inputs = builder_allocate(builder, input_count, sizeof(struct value *));
    char *attrs = node_copy_attrs(builder, node);
    if (!inputs || !attrs)
        return;
    for (size_t i = 0; i < node->input_count; i++)
        inputs[i] = is_aligned(node, i) ? convert_input(builder, node->inputs[i], &forth) : node->inputs[i];
    if (op->axes_input)
        inputs[op->axes_input] = convert_axes(builder, node, &back);
    for (const struct attr_field *field = op->fields; field && field->name; field++) {
        int32_t *member = (int32_t *)(attrs + field->offset);
        if (field->kind == ATTR_AXIS)
            *member = back.axes[resolve_axis(*member, rank)];
        else if (field->kind == ATTR_LAYOUT)
            *member = target;
    }

    struct node_spec spec = node_spec_of(node, inputs);
    spec.attrs = attrs;
    spec.input_count = input_count;
    const struct node *converted = builder_node(builder, &spec);
    for (size_t i = 0; converted && i < node->output_count; i++) {
        struct permutation layout = output_shape(node, i)->rank ? result_layout(node, &forth) : (struct permutation){0};
        struct permutation restore = permutation_inverse(&layout);
        value_inherit_origins(builder, converted->outputs[i], node->outputs[i], &layout);
        value_replace(builder, node->outputs[i], transposed(builder, converted->outputs[i], &restore));
    }
}

/* `x` is in channels-last layout. Gives it the shape of `like`, with that value's axes permuted by `layout`. */
static struct value *reshaped_like(struct builder *builder, struct value *x, const struct value *like,
                                   const struct permutation *layout) {
    assay_shape shape = shape_permute(&like->type.shape, layout);
    struct value *reshaped = BUILD(builder, &op_reshape, &(struct reshape_attrs){.literal_zero = true}, x,
                                   builder_integers(builder, shape.dims, (size_t)shape.rank));
    value_inherit_origins(builder, reshaped, like, layout);
    return reshaped;
}

static bool exchanges_axes_1_and_2(const struct node *transpose) {
    struct permutation permutation = transpose_permutation(transpose);
    for (int i = 0; i < permutation.rank; i++)
        if (permutation.axes[i] != (i == 1 ? 2 : i == 2 ? 1 : i))
            return false;
    return permutation.rank > 3;
}

/* A channel shuffle splits the channel axis in two, exchanges the parts and merges them again. */
static void convert_shuffle(struct builder *builder, struct node *merge) {
    const struct node *exchange = value_made_by(merge->inputs[0], &op_transpose);
    const struct node *split = exchange ? value_made_by(exchange->inputs[0], &op_reshape) : NULL;
    if (!split || !exists_in(CHANNELS_LAST, split->inputs[0]) || !exchanges_axes_1_and_2(exchange))
        return;
    struct value *x = split->inputs[0], *y = merge->outputs[0];
    const assay_shape *shape = &x->type.shape, *groups = output_shape(split, 0);
    if (!type_equal(&x->type, &y->type) || x->type.quantization || groups->dims[0] != shape->dims[0] ||
        groups->dims[1] * groups->dims[2] != shape->dims[1])
        return;
    struct permutation forth = permutation_to(CHANNELS_LAST, shape->rank), back = permutation_inverse(&forth);
    struct permutation groups_last = {.rank = groups->rank};
    struct transpose_attrs swap = {{.rank = groups->rank}};
    for (int i = 1; i < groups->rank; i++) {
        int from_end = groups->rank - i;
        groups_last.axes[i] = from_end > 2 ? i + 2 : 3 - from_end;
        swap.permutation.axes[i] = from_end == 2 ? i + 1 : from_end == 1 ? i - 1 : i;
    }
    struct value *grouped = reshaped_like(builder, transposed(builder, x, &forth), split->outputs[0], &groups_last);
    struct value *exchanged = BUILD(builder, &op_transpose, &swap, grouped);
    value_inherit_origins(builder, exchanged, exchange->outputs[0], &groups_last);
    value_replace(builder, y, transposed(builder, reshaped_like(builder, exchanged, y, &forth), &back));
}

/* A reshape of the spatial axes alone, such as the one from a picture's patches to a sequence, works in any layout. */
static void convert_reshape(struct builder *builder, struct node *node, enum layout target) {
    struct value *x = node->inputs[0], *y = node->outputs[0];
    const assay_shape *from = &x->type.shape, *to = &y->type.shape;
    if (target != CHANNELS_LAST || !exists_in(target, x) || x->type.quantization || y->type.quantization ||
        x->type.dtype != y->type.dtype || to->rank < 3 || from->dims[0] != to->dims[0] || from->dims[1] != to->dims[1])
        return;
    struct permutation before = permutation_to(target, from->rank), after = permutation_to(target, to->rank);
    struct permutation back = permutation_inverse(&after);
    struct value *reshaped = reshaped_like(builder, transposed(builder, x, &before), y, &after);
    value_replace(builder, y, transposed(builder, reshaped, &back));
}

static void rule(struct builder *builder, struct node *node, void *state) {
    enum layout target = *(const enum layout *)state;
    if (!shape_is_known(output_shape(node, 0)))
        return;
    if (node->op == &op_transpose) {
        struct permutation permutation = transpose_permutation(node);
        if (value_made_by(node->inputs[0], &op_transpose))
            value_merge(builder, node->outputs[0], transposed(builder, node->inputs[0], &permutation));
        return;
    }
    if (node->op == &op_reshape) {
        if (target == CHANNELS_LAST)
            convert_shuffle(builder, node);
        if (!node->outputs[0]->replacement)
            convert_reshape(builder, node, target);
        return;
    }
    int rank = convertible_rank(node, target);
    if (rank && is_worth_converting(node, rank, target))
        convert(builder, node, rank, target);
}

static void to_channels_last(struct builder *builder) {
    rewrite_graph(builder, rule, &(enum layout){CHANNELS_LAST});
}

static void to_channels_first(struct builder *builder) {
    rewrite_graph(builder, rule, &(enum layout){CHANNELS_FIRST});
}

const struct pass pass_channels_last = {"channels_last", to_channels_last};
const struct pass pass_channels_first = {"channels_first", to_channels_first};
