#include "formats/tflite/slices.h"

#include "base/arithmetic.h"
#include "formats/tflite/operands.h"

/* An index past the end of any axis; negated, one before its start. */
static const int64_t BEYOND = 2 * MAX_ELEMENTS;

/* ---- SLICE: a size of -1 reaches to the end. Nothing counts from the end, and nothing is clamped ---- */

/* Whether the amounts are known to lie within `x`. Those that are known not to are refused. */
static bool check_slice(struct builder *builder, const struct value *x, const struct value *starts,
                        const struct value *sizes) {
    if (!starts || !starts->data || !sizes || !sizes->data)
        return false;
    const assay_shape *shape = &x->type.shape;
    size_t count = min_size(shape_count(&starts->type.shape), shape_count(&sizes->type.shape));
    bool fits = true;
    for (size_t axis = 0; axis < count; axis++) {
        int64_t start = constant_integer(starts, axis), size = constant_integer(sizes, axis);
        int64_t length = (int64_t)axis < shape->rank ? shape->dims[axis] : ASSAY_OPEN;
        if (start < 0 || size < -1 || (length != ASSAY_OPEN && max_int(size, 0) > length - start))
            builder_fail(builder, ASSAY_BAD_MODEL, "axis %zu of shape %s has no slice of size %lld at %lld", axis,
                         shape_text(shape).text, (long long)size, (long long)start);
        fits &= length != ASSAY_OPEN || size == -1;
    }
    return fits;
}

/* Our slice stops at the end of an axis, which a reshape to the sizes then notices. There a 0 keeps a dimension. */
static struct value *hold_to_sizes(struct builder *builder, struct value *slice, struct value *starts,
                                   struct value *sizes) {
    struct value *to_end = operand_with_scalar(builder, BINARY_EQUAL, sizes, -1);
    struct value *shape = operand_select(builder, to_end, operand_list_of(builder, 0), sizes);
    struct value *is_negative = operand_with_scalar(builder, BINARY_LESS, starts, 0);
    shape = operand_select(builder, is_negative, operand_list_of(builder, -2), shape);
    return BUILD(builder, &op_reshape, &(struct reshape_attrs){.literal_zero = false}, slice, shape);
}

struct value *tflite_import_slice(struct tflite_node *node) {
    struct builder *builder = node->builder;
    struct value *starts = operand_widen(builder, node->inputs[1]), *sizes = operand_widen(builder, node->inputs[2]);
    bool fits = check_slice(builder, node->inputs[0], starts, sizes);
    struct value *to_end = operand_with_scalar(builder, BINARY_LESS, sizes, 0);
    struct value *ends = operand_binary(builder, BINARY_ADD, starts, sizes);
    ends = operand_select(builder, to_end, operand_list_of(builder, BEYOND), ends);
    struct value *slice = BUILD(builder, &op_slice, NULL, node->inputs[0], starts, ends);
    return fits ? slice : hold_to_sizes(builder, slice, starts, sizes);
}

/* ---- STRIDED_SLICE: each entry of its three lists, with a bit in each mask, is one of NumPy's subscripts ---- */

enum { STRIDED_X, STRIDED_BEGINS, STRIDED_ENDS, STRIDED_STRIDES };
enum { MASK_BEGIN, MASK_END, MASK_ELLIPSIS, MASK_NEW_AXIS, MASK_SHRINK, MASK_COUNT, ENDS_ARE_OFFSETS = MASK_COUNT };
enum { MAX_SUBSCRIPTS = 2 * ASSAY_MAX_RANK };

struct subscripts {
    int64_t count;
    uint32_t masks[MASK_COUNT];
};

static struct subscripts read_subscripts(struct tflite_node *node) {
    struct subscripts subscripts = {.count = -1};
    for (size_t i = STRIDED_BEGINS; i <= STRIDED_STRIDES; i++) {
        const assay_shape *shape = tflite_input_shape(node, i);
        if (shape->rank == 1 && (subscripts.count < 0 || node->inputs[i]->data))
            subscripts.count = shape->dims[0];
    }
    if (subscripts.count < 0 || subscripts.count > MAX_SUBSCRIPTS) {
        tflite_refuse(node, "its lists must have a known length of at most %d", MAX_SUBSCRIPTS);
        subscripts.count = 0;
    }
    uint32_t *masks = subscripts.masks;
    for (size_t i = 0; i < MASK_COUNT; i++)
        masks[i] = (uint32_t)tflite_integer_option(node, i) & ((1U << subscripts.count) - 1);
    if (masks[MASK_ELLIPSIS] & (masks[MASK_ELLIPSIS] - 1))
        builder_fail(node->builder, ASSAY_BAD_MODEL, "it has more than one ellipsis");
    masks[MASK_NEW_AXIS] &= ~masks[MASK_ELLIPSIS];
    masks[MASK_SHRINK] &= ~(masks[MASK_ELLIPSIS] | masks[MASK_NEW_AXIS]);
    return subscripts;
}

/* The numbers of the chosen subscripts. As axes, once the new ones are in, those after an ellipsis count from the end.
 */
static struct value *list_subscripts(struct builder *builder, const struct subscripts *subscripts, uint32_t chosen,
                                     bool as_axes) {
    int64_t items[MAX_SUBSCRIPTS];
    size_t count = 0;
    for (int64_t i = 0; i < subscripts->count; i++) {
        bool from_end = as_axes && (subscripts->masks[MASK_ELLIPSIS] & ((1U << i) - 1));
        if (chosen >> i & 1)
            items[count++] = from_end ? i - subscripts->count : i;
    }
    return builder_integers(builder, items, count);
}

static struct value *where_masked(struct builder *builder, const struct subscripts *subscripts, size_t mask,
                                  struct value *masked, struct value *otherwise) {
    void *bits;
    struct type type = {.dtype = ASSAY_BOOL, .shape = {1, {subscripts->count}}};
    struct value *condition = builder_new_constant(builder, &type, &bits);
    for (int64_t i = 0; condition && i < subscripts->count; i++)
        ((uint8_t *)bits)[i] = subscripts->masks[mask] >> i & 1;
    return operand_select(builder, condition, masked, otherwise);
}

struct value *tflite_import_strided_slice(struct tflite_node *node) {
    struct builder *builder = node->builder;
    struct subscripts subscripts = read_subscripts(node);
    const uint32_t *masks = subscripts.masks;
    struct value *starts = operand_widen(builder, node->inputs[STRIDED_BEGINS]);
    struct value *ends = operand_widen(builder, node->inputs[STRIDED_ENDS]);
    struct value *steps = operand_widen(builder, node->inputs[STRIDED_STRIDES]);
    if (tflite_integer_option(node, ENDS_ARE_OFFSETS))
        ends = operand_binary(builder, BINARY_ADD, starts, ends);

    struct value *after = operand_list_of(builder, BEYOND), *before = operand_list_of(builder, -BEYOND);
    struct value *backwards = operand_with_scalar(builder, BINARY_LESS, steps, 0);
    struct value *outset =
        operand_select(builder, backwards, operand_list_of(builder, -1), operand_list_of(builder, 0));
    starts = where_masked(builder, &subscripts, MASK_BEGIN, outset, starts);
    ends = where_masked(builder, &subscripts, MASK_END, operand_select(builder, backwards, before, after), ends);
    if (masks[MASK_SHRINK]) {
        struct value *next = operand_with_scalar(builder, BINARY_ADD, starts, 1);
        next = operand_select(builder, operand_with_scalar(builder, BINARY_EQUAL, next, 0), after, next);
        ends = where_masked(builder, &subscripts, MASK_SHRINK, next, ends);
        steps = where_masked(builder, &subscripts, MASK_SHRINK, operand_list_of(builder, 1), steps);
    }

    uint32_t sliced = ~(masks[MASK_ELLIPSIS] | masks[MASK_NEW_AXIS]);
    struct value *x = node->inputs[STRIDED_X], *lists[] = {starts, ends, steps};
    for (size_t i = 0; ~sliced && i < COUNT_OF(lists); i++)
        lists[i] = operand_pick(builder, lists[i], list_subscripts(builder, &subscripts, sliced, false));
    if (masks[MASK_NEW_AXIS])
        x = BUILD(builder, &op_unsqueeze, NULL, x, list_subscripts(builder, &subscripts, masks[MASK_NEW_AXIS], true));
    x = BUILD(builder, &op_slice, NULL, x, lists[0], lists[1], list_subscripts(builder, &subscripts, sliced, true),
              lists[2]);
    if (masks[MASK_SHRINK])
        x = BUILD(builder, &op_squeeze, NULL, x, list_subscripts(builder, &subscripts, masks[MASK_SHRINK], true));
    return x;
}

/* ---- Mirror images ---- */

/* Along each of the axes, from `start` down to just above `end`. */
static struct value *slice_backwards(struct builder *builder, struct value *x, struct value *axes, int64_t start,
                                     int64_t end) {
    struct value *zeros = operand_with_scalar(builder, BINARY_MUL, axes, 0);
    struct value *starts = operand_with_scalar(builder, BINARY_ADD, zeros, (double)start);
    struct value *ends = operand_with_scalar(builder, BINARY_ADD, zeros, (double)end);
    return BUILD(builder, &op_slice, NULL, x, starts, ends, axes, operand_with_scalar(builder, BINARY_ADD, zeros, -1));
}

struct value *tflite_import_reverse(struct tflite_node *node) {
    return slice_backwards(node->builder, node->inputs[0], operand_widen(node->builder, node->inputs[1]), -1, -BEYOND);
}

/* `length` elements from `start` backwards. A slice stops at the end of its axis, which the reshape then notices. */
static struct value *mirror_image(struct builder *builder, struct value *x, size_t rank, size_t axis, int64_t start,
                                  int64_t length) {
    int64_t shape[ASSAY_MAX_RANK] = {0};
    shape[axis] = length;
    struct value *axes = operand_list_of(builder, (int64_t)axis);
    struct value *image = slice_backwards(builder, x, axes, start, start < 0 ? start - length : -BEYOND);
    return BUILD(builder, &op_reshape, &(struct reshape_attrs){.literal_zero = false}, image,
                 builder_integers(builder, shape, rank));
}

struct value *tflite_import_symmetric_pad(struct tflite_node *node) {
    struct builder *builder = node->builder;
    const struct value *amounts = tflite_constant_input(node, 1, "padding");
    struct value *x = node->inputs[0];
    size_t rank = amounts ? min_size(shape_count(&amounts->type.shape) / 2, ASSAY_MAX_RANK) : 0;
    for (size_t axis = 0; axis < rank; axis++) {
        int64_t before = constant_integer(amounts, 2 * axis), after = constant_integer(amounts, 2 * axis + 1);
        if (before < 0 || after < 0 || before > MAX_ELEMENTS || after > MAX_ELEMENTS) {
            builder_fail(builder, ASSAY_BAD_MODEL, "axis %zu has no mirror images of %lld and %lld elements", axis,
                         (long long)before, (long long)after);
            return NULL;
        }
        struct value *parts[3];
        size_t count = 0;
        if (before)
            parts[count++] = mirror_image(builder, x, rank, axis, before - 1, before);
        parts[count++] = x;
        if (after)
            parts[count++] = mirror_image(builder, x, rank, axis, -1, after);
        if (count > 1)
            x = builder_apply(builder, &op_concat, &(struct axis_attrs){(int32_t)axis}, parts, count);
    }
    return x;
}
