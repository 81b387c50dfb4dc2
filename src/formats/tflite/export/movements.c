/* Operators that only move elements. */
#include "base/arithmetic.h"
#include "formats/tflite/export/draft.h"
#include "ops/indexing.h"

#include <math.h>
#include <string.h>

static struct operand shaped(struct operand x, const assay_shape *shape) {
    x.shape = *shape;
    return x;
}

static struct operand sizes_of(struct draft *draft, const assay_shape *shape) {
    return draft_ints(draft, shape->dims, (size_t)shape->rank);
}

struct operand draft_copy(struct draft *draft, struct operand x, const assay_shape *shape) {
    return DRAFT(draft, TFLITE_RESHAPE, NULL, shaped(x, shape), x, sizes_of(draft, shape));
}

struct operand draft_reshape(struct draft *draft, struct operand x, const assay_shape *shape) {
    return x.data || shape_equal(&x.shape, shape) ? shaped(x, shape) : draft_copy(draft, x, shape);
}

static bool keeps_order(const assay_shape *shape, const struct permutation *permutation) {
    int32_t last = -1;
    for (int i = 0; i < permutation->rank; i++) {
        if (shape->dims[permutation->axes[i]] == 1)
            continue;
        if (permutation->axes[i] < last)
            return false;
        last = permutation->axes[i];
    }
    return true;
}

static struct operand transpose_constant(struct draft *draft, struct operand x, const struct permutation *permutation) {
    assay_shape shape = shape_permute(&x.shape, permutation);
    size_t size = dtype_traits(x.dtype)->size, count = shape_count(&shape);
    int64_t strides[ASSAY_MAX_RANK] = {0}, permuted[ASSAY_MAX_RANK] = {0}, index[ASSAY_MAX_RANK] = {0};
    shape_strides(&x.shape, strides);
    for (int i = 0; i < shape.rank; i++)
        permuted[i] = strides[permutation->axes[i]];
    char *data = draft_allocate(draft, count, size);
    for (size_t i = 0; data && i < count; i++, shape_next_index(&shape, index))
        memcpy(data + i * size, (const char *)x.data + index_offset(shape.rank, index, permuted) * size, size);
    x.data = data;
    return shaped(x, &shape);
}

struct operand draft_transpose(struct draft *draft, struct operand x, const struct permutation *permutation) {
    if (draft->status != ASSAY_OK)
        return x;
    assay_shape shape = shape_permute(&x.shape, permutation);
    if (keeps_order(&x.shape, permutation))
        return draft_reshape(draft, x, &shape);
    if (x.data)
        return transpose_constant(draft, x, permutation);
    int64_t axes[ASSAY_MAX_RANK] = {0};
    for (int i = 0; i < permutation->rank; i++)
        axes[i] = permutation->axes[i];
    return DRAFT(draft, TFLITE_TRANSPOSE, NULL, shaped(x, &shape), x, draft_ints(draft, axes, (size_t)shape.rank));
}

struct operand draft_to_channels_last(struct draft *draft, struct operand x, enum layout layout) {
    if (layout == CHANNELS_LAST || draft->status != ASSAY_OK)
        return x;
    struct permutation forth = permutation_to_channels_last(x.shape.rank);
    return draft_transpose(draft, x, &forth);
}

struct operand draft_from_channels_last(struct draft *draft, struct operand x, enum layout layout) {
    if (layout == CHANNELS_LAST || draft->status != ASSAY_OK)
        return x;
    struct permutation forth = permutation_to_channels_last(x.shape.rank), back = permutation_inverse(&forth);
    return draft_transpose(draft, x, &back);
}

struct operand draft_crop(struct draft *draft, struct operand x, const int64_t *starts, const assay_shape *shape) {
    if (shape_equal(&x.shape, shape))
        return x;
    struct operand begin = draft_ints(draft, starts, (size_t)shape->rank);
    return DRAFT(draft, TFLITE_SLICE, NULL, shaped(x, shape), x, begin, sizes_of(draft, shape));
}

/* The table of amounts that all of TFLite's paddings take. Grows `shape` by them. */
static struct operand pad_table(struct draft *draft, const int64_t *begin, const int64_t *end, assay_shape *shape) {
    int64_t amounts[2 * ASSAY_MAX_RANK] = {0};
    for (size_t i = 0; i < (size_t)shape->rank; i++) {
        amounts[2 * i] = begin[i];
        amounts[2 * i + 1] = end[i];
        shape->dims[i] += begin[i] + end[i];
    }
    return shaped(draft_ints(draft, amounts, 2 * (size_t)shape->rank), &(assay_shape){2, {shape->rank, 2}});
}

struct operand draft_pad(struct draft *draft, struct operand x, const int64_t *begin, const int64_t *end,
                         const struct operand *value) {
    struct operand result = x, amounts = pad_table(draft, begin, end, &result.shape);
    if (shape_equal(&x.shape, &result.shape))
        return x;
    return value ? DRAFT(draft, TFLITE_PADV2, NULL, result, x, amounts, *value)
                 : DRAFT(draft, TFLITE_PAD, NULL, result, x, amounts);
}

struct operand draft_gather(struct draft *draft, struct operand x, int axis, const int32_t *indices, int64_t count) {
    struct operand result = x, list = {.dtype = ASSAY_INT32, .shape = {1, {count}}, .data = indices};
    result.shape.dims[axis] = count;
    return DRAFT(draft, TFLITE_GATHER, OPTIONS(axis), result, x, list);
}

static struct operand first_input(struct draft *draft, const struct node *node) {
    return draft_value(draft, node->inputs[0]);
}

static struct operand result_of(const struct node *node) {
    return operand_of_type(&node->outputs[0]->type);
}

static int node_axis(const struct node *node) {
    return resolve_axis(((const struct axis_attrs *)node->attrs)->axis, input_shape(node, 0)->rank);
}

static struct operand write_view(struct draft *draft, const struct node *node) {
    return draft_reshape(draft, first_input(draft, node), output_shape(node, 0));
}

static struct operand write_transpose(struct draft *draft, const struct node *node) {
    struct permutation permutation = transpose_permutation(node);
    return draft_transpose(draft, first_input(draft, node), &permutation);
}

static struct operand write_concat(struct draft *draft, const struct node *node) {
    struct operand *inputs = draft_allocate(draft, node->input_count, sizeof *inputs);
    for (size_t i = 0; inputs && i < node->input_count; i++)
        inputs[i] = draft_value(draft, node->inputs[i]);
    return draft_operator(draft, TFLITE_CONCATENATION, OPTIONS(node_axis(node)), result_of(node), inputs,
                          node->input_count);
}

static struct operand write_split(struct draft *draft, const struct node *node) {
    int64_t starts[ASSAY_MAX_RANK] = {0};
    int axis = node_axis(node);
    for (size_t i = 0; i < node->output_count; i++) {
        draft->operands[node->outputs[i]->id] =
            draft_crop(draft, first_input(draft, node), starts, output_shape(node, i));
        starts[axis] += output_shape(node, i)->dims[axis];
    }
    return draft->operands[node->outputs[0]->id];
}

/* `numbers` must outlive the draft. A single one is a scalar. */
static struct operand indices_like(struct draft *draft, struct operand indices, const int64_t *numbers, size_t count) {
    struct operand list = indices.dtype == ASSAY_INT32 ? draft_ints(draft, numbers, count)
                                                       : (struct operand){.dtype = ASSAY_INT64, .data = numbers};
    return shaped(list, &(assay_shape){count > 1, {count > 1 ? (int64_t)count : 0}});
}

/* TFLite's indices cannot count from the end. They index axes of these lengths in turn. */
static struct operand counted_from_start(struct draft *draft, const struct value *given, const int64_t *lengths,
                                         size_t axis_count) {
    struct operand indices = draft_value(draft, given);
    if (given->data) {
        size_t count = shape_count(&indices.shape);
        int64_t *resolved = draft_allocate(draft, count, sizeof *resolved);
        for (size_t i = 0; resolved && i < count; i++) {
            int64_t index = constant_integer(given, i);
            resolved[i] = index < 0 ? index + lengths[i % axis_count] : index;
        }
        return shaped(draft_ints(draft, resolved, resolved ? count : 0), &indices.shape);
    }
    static const int64_t zero = 0, minus_one = -1;
    /* A remainder would also bring in the indices that are out of range. */
    struct operand sign = draft_binary(draft, TFLITE_MINIMUM, indices, indices_like(draft, indices, &zero, 1));
    sign = draft_binary(draft, TFLITE_MAXIMUM, sign, indices_like(draft, indices, &minus_one, 1));
    struct operand shift = draft_binary(draft, TFLITE_MUL, sign, indices_like(draft, indices, lengths, axis_count));
    return draft_binary(draft, TFLITE_SUB, indices, shift);
}

static struct operand write_gather(struct draft *draft, const struct node *node) {
    int axis = node_axis(node);
    struct operand indices = counted_from_start(draft, node->inputs[1], &input_shape(node, 0)->dims[axis], 1);
    return DRAFT(draft, TFLITE_GATHER, OPTIONS(axis), result_of(node), first_input(draft, node), indices);
}

static struct operand write_gather_nd(struct draft *draft, const struct node *node) {
    const assay_shape *tuples = input_shape(node, 1);
    size_t axis_count = (size_t)tuples->dims[tuples->rank - 1];
    if (((const struct gather_nd_attrs *)node->attrs)->batch_axes > 0 || axis_count == 0)
        return draft_refuse(draft, "gathering by tuples that are empty, or within batch axes");
    struct operand indices = counted_from_start(draft, node->inputs[1], input_shape(node, 0)->dims, axis_count);
    return DRAFT(draft, TFLITE_GATHER_ND, NULL, result_of(node), first_input(draft, node), indices);
}

static struct operand write_expand(struct draft *draft, const struct node *node) {
    return DRAFT(draft, TFLITE_BROADCAST_TO, NULL, result_of(node), first_input(draft, node),
                 sizes_of(draft, output_shape(node, 0)));
}

static struct operand write_tile(struct draft *draft, const struct node *node) {
    assay_shape repeats = *output_shape(node, 0);
    for (int i = 0; i < repeats.rank; i++)
        repeats.dims[i] /= max_int(input_shape(node, 0)->dims[i], 1);
    return DRAFT(draft, TFLITE_TILE, NULL, result_of(node), first_input(draft, node), sizes_of(draft, &repeats));
}

static struct operand write_slice(struct draft *draft, const struct node *node) {
    int64_t starts[ASSAY_MAX_RANK], steps[ASSAY_MAX_RANK], ends[ASSAY_MAX_RANK] = {0};
    slice_geometry(node, starts, steps);
    struct operand x = first_input(draft, node), result = result_of(node);
    size_t rank = (size_t)x.shape.rank;
    bool is_strided = false;
    uint32_t end_mask = 0; /* an end of -1 would count from the other side */
    for (size_t i = 0; i < rank; i++) {
        if (result.shape.dims[i] <= 1)
            steps[i] = 1;
        if (result.shape.dims[i] == 0)
            starts[i] = 0;
        is_strided |= steps[i] != 1;
        ends[i] = starts[i] + (result.shape.dims[i] - 1) * steps[i] + (steps[i] > 0 ? 1 : -1);
        end_mask |= (uint32_t)(ends[i] < 0) << i;
    }
    if (!is_strided)
        return draft_crop(draft, x, starts, &result.shape);
    return DRAFT(draft, TFLITE_STRIDED_SLICE, OPTIONS(0, end_mask), result, x, draft_ints(draft, starts, rank),
                 draft_ints(draft, ends, rank), draft_ints(draft, steps, rank));
}

static int64_t padding_source(enum pad_mode mode, int64_t position, int64_t length) {
    if (mode == PAD_EDGE || length <= 1)
        return clamp_int(position, 0, length - 1);
    int64_t period = mode == PAD_WRAP ? length : 2 * (length - 1);
    int64_t phase = (position % period + period) % period;
    return phase < length ? phase : period - phase;
}

static struct operand pad_by_gathering(struct draft *draft, struct operand x, enum pad_mode mode, const int64_t *begin,
                                       const int64_t *end) {
    for (int axis = 0; axis < x.shape.rank; axis++) {
        int64_t length = x.shape.dims[axis], count = begin[axis] + length + end[axis];
        if (count == length)
            continue;
        int32_t *indices = draft_allocate(draft, (size_t)count, sizeof *indices);
        for (int64_t i = 0; indices && i < count; i++)
            indices[i] = (int32_t)padding_source(mode, i - begin[axis], length);
        x = draft_gather(draft, x, axis, indices, count);
    }
    return x;
}

static struct operand write_pad(struct draft *draft, const struct node *node) {
    enum pad_mode mode = ((const struct pad_attrs *)node->attrs)->mode;
    int64_t begin[ASSAY_MAX_RANK], end[ASSAY_MAX_RANK], starts[ASSAY_MAX_RANK] = {0};
    pad_amounts(node, begin, end);
    assay_shape kept = *input_shape(node, PAD_X);
    bool mirrors_once = mode == PAD_REFLECT;
    for (int i = 0; i < kept.rank; i++) {
        starts[i] = max_int(-begin[i], 0);
        kept.dims[i] += min_int(begin[i], 0) + min_int(end[i], 0);
        if (kept.dims[i] < 0)
            return draft_refuse(draft, "padding that crops more than there is");
        begin[i] = max_int(begin[i], 0);
        end[i] = max_int(end[i], 0);
        mirrors_once &= max_int(begin[i], end[i]) < kept.dims[i];
    }
    struct operand x = draft_crop(draft, first_input(draft, node), starts, &kept);
    if (mirrors_once)
        return DRAFT(draft, TFLITE_MIRROR_PAD, NULL, result_of(node), x, pad_table(draft, begin, end, &kept));
    if (mode != PAD_CONSTANT)
        return pad_by_gathering(draft, x, mode, begin, end);
    const struct value *given = node_input(node, PAD_VALUE);
    struct operand value = {.dtype = x.dtype, .data = draft_allocate(draft, 1, sizeof(int64_t))};
    double number = 0;
    if (given && shape_count(&given->type.shape) > 0) {
        value = draft_value(draft, given);
        number = given->data ? constant_real(given, 0) : NAN;
    }
    value.quantization = x.quantization;
    bool is_zero = number == (x.quantization ? (double)x.quantization->zero_points[0] : 0);
    return draft_pad(draft, x, begin, end, is_zero ? NULL : &value);
}

/* Takes the last axis to be a matrix of that many rows, and transposes it. */
static struct operand shuffle_channels(struct draft *draft, struct operand x, int64_t rows) {
    int64_t channels = x.shape.dims[3];
    if (rows <= 1 || rows >= channels)
        return x;
    int32_t *indices = draft_allocate(draft, (size_t)channels, sizeof *indices);
    for (int64_t i = 0; indices && i < channels; i++)
        indices[i] = (int32_t)(i % rows * (channels / rows) + i / rows);
    return draft_gather(draft, x, 3, indices, channels);
}

static struct operand write_blocks(struct draft *draft, const struct node *node) {
    const struct block_attrs *attrs = node->attrs;
    int64_t cells = (int64_t)attrs->block_size * attrs->block_size;
    struct operand x = draft_to_channels_last(draft, first_input(draft, node), attrs->layout), result = result_of(node);
    struct permutation forth = permutation_to_channels_last(4);
    if (attrs->layout == CHANNELS_FIRST)
        result.shape = shape_permute(&result.shape, &forth);
    if (node->op == &op_depth_to_space) {
        x = shuffle_channels(draft, x, attrs->channel_major ? result.shape.dims[3] : 1);
        result = DRAFT(draft, TFLITE_DEPTH_TO_SPACE, OPTIONS(attrs->block_size), result, x);
    } else {
        result = DRAFT(draft, TFLITE_SPACE_TO_DEPTH, OPTIONS(attrs->block_size), result, x);
        result = shuffle_channels(draft, result, attrs->channel_major ? cells : 1);
    }
    return draft_from_channels_last(draft, result, attrs->layout);
}

static struct operand write_select(struct draft *draft, const struct node *node) {
    return DRAFT(draft, TFLITE_SELECT_V2, NULL, result_of(node), first_input(draft, node),
                 draft_value(draft, node->inputs[1]), draft_value(draft, node->inputs[2]));
}

static struct operand write_cast(struct draft *draft, const struct node *node) {
    struct operand x = first_input(draft, node), result = result_of(node);
    return DRAFT(draft, TFLITE_CAST, OPTIONS(tflite_type_code(x.dtype), tflite_type_code(result.dtype)), result, x);
}

const struct tflite_exporter EXPORTED_MOVEMENTS[] = {
    {&op_identity, write_view},
    {&op_reshape, write_view},
    {&op_flatten, write_view},
    {&op_squeeze, write_view},
    {&op_unsqueeze, write_view},
    {&op_transpose, write_transpose},
    {&op_concat, write_concat},
    {&op_split, write_split},
    {&op_gather, write_gather},
    {&op_gather_nd, write_gather_nd},
    {&op_expand, write_expand},
    {&op_tile, write_tile},
    {&op_slice, write_slice},
    {&op_pad, write_pad},
    {&op_depth_to_space, write_blocks},
    {&op_space_to_depth, write_blocks},
    {&op_select, write_select},
    {&op_cast, write_cast},
    {NULL, NULL},
};
