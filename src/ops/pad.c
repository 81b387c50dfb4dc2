/* Extending a tensor past its edges. Tiling is padding that wraps round. */
#include "base/arithmetic.h"
#include "ops/rules.h"

#include <inttypes.h>

struct pad_geometry {
    enum pad_mode mode;
    int64_t begin[ASSAY_MAX_RANK], end[ASSAY_MAX_RANK];
    union cell value;
};

/* What is left of an axis once negative amounts have cropped it; reflection and wrapping see only that. */
static int64_t kept_cells(const struct pad_geometry *pad, const assay_shape *x, int axis) {
    return x->dims[axis] + min_int(pad->begin[axis], 0) + min_int(pad->end[axis], 0);
}

/* The input index that an output index takes its value from, or -1 for the constant. */
static int64_t source_index(const struct pad_geometry *pad, const assay_shape *x, int axis, int64_t position) {
    int64_t kept = kept_cells(pad, x, axis), cropped = max_int(-pad->begin[axis], 0);
    int64_t at = position - max_int(pad->begin[axis], 0);
    if (at >= 0 && at < kept)
        return cropped + at;
    if (pad->mode == PAD_CONSTANT)
        return -1;
    if (pad->mode == PAD_EDGE || kept <= 1)
        return cropped + clamp_int(at, 0, kept - 1);
    int64_t period = pad->mode == PAD_WRAP ? kept : 2 * (kept - 1), phase = (at % period + period) % period;
    return cropped + (phase < kept ? phase : period - phase);
}

static void copy_padded(const struct pad_geometry *pad, const struct wide_tensor *x, struct wide_tensor *y) {
    const assay_shape *shape = &x->type.shape;
    int last = shape->rank - 1;
    if (last < 0) {
        y->cells[0] = x->cells[0];
        return;
    }
    assay_shape rows = y->type.shape;
    rows.rank = last;
    int64_t strides[ASSAY_MAX_RANK], index[ASSAY_MAX_RANK] = {0};
    shape_strides(shape, strides);
    union cell *to = y->cells;
    do {
        int64_t row = 0;
        for (int axis = 0; axis < last && row >= 0; axis++) {
            int64_t source = source_index(pad, shape, axis, index[axis]);
            row = source < 0 ? -1 : row + source * strides[axis];
        }
        for (int64_t i = 0; i < y->type.shape.dims[last]; i++) {
            int64_t source = row < 0 ? -1 : source_index(pad, shape, last, i);
            *to++ = source < 0 ? pad->value : x->cells[row + source];
        }
    } while (shape_next_index(&rows, index));
}

static assay_status read_padding(const struct node *node, struct pad_geometry *pad, assay_error *error) {
    const struct pad_attrs *attrs = node->attrs;
    *pad = (struct pad_geometry){.mode = attrs->mode};
    int rank = input_shape(node, PAD_X)->rank;
    struct integer_list amounts, axes;
    TRY(read_integers(node->inputs[PAD_AMOUNTS], "pads", &amounts, error));
    TRY(read_axes(node_input(node, PAD_AXES), rank, rank, &axes, error));
    if (amounts.count != 2 * axes.count)
        return FAIL(error, ASSAY_BAD_MODEL, "%d axes need %d pads, not %d", axes.count, 2 * axes.count, amounts.count);
    for (int i = 0; i < amounts.count; i++)
        if (amounts.items[i] < -MAX_ELEMENTS || amounts.items[i] > MAX_ELEMENTS)
            return FAIL(error, ASSAY_BAD_MODEL, "a pad of %" PRId64 " is out of range", amounts.items[i]);
    for (int i = 0; i < axes.count; i++) {
        pad->begin[axes.items[i]] = amounts.items[i];
        pad->end[axes.items[i]] = amounts.items[axes.count + i];
    }
    return ASSAY_OK;
}

void pad_amounts(const struct node *node, int64_t begin[ASSAY_MAX_RANK], int64_t end[ASSAY_MAX_RANK]) {
    struct pad_geometry pad;
    bool is_valid = read_padding(node, &pad, NULL) == ASSAY_OK;
    for (int i = 0; i < ASSAY_MAX_RANK; i++) {
        begin[i] = is_valid ? pad.begin[i] : 0;
        end[i] = is_valid ? pad.end[i] : 0;
    }
}

int64_t pad_source(const struct node *node, int axis, int64_t position) {
    struct pad_geometry pad;
    return read_padding(node, &pad, NULL) == ASSAY_OK ? source_index(&pad, input_shape(node, PAD_X), axis, position)
                                                      : -1;
}

static assay_status pad_types(const struct node *node, assay_error *error) {
    const struct value *x = node->inputs[PAD_X], *value = node_input(node, PAD_VALUE);
    if (value && value->type.dtype != x->type.dtype)
        return FAIL(error, ASSAY_BAD_MODEL, "the input is %s but the padding value is %s",
                    assay_dtype_name(x->type.dtype), assay_dtype_name(value->type.dtype));
    return check_index_types(node, INPUT(PAD_AMOUNTS) | INPUT(PAD_AXES), error);
}

static assay_status pad_shapes(const struct node *node, assay_error *error) {
    struct pad_geometry pad;
    TRY(read_padding(node, &pad, error));
    if (node_input(node, PAD_VALUE) && shape_count(input_shape(node, PAD_VALUE)) != 1)
        return FAIL(error, ASSAY_BAD_MODEL, "the padding value must be one number, not of shape %s",
                    shape_text(input_shape(node, PAD_VALUE)).text);
    const assay_shape *x = input_shape(node, PAD_X);
    assay_shape shape = *x;
    for (int i = 0; i < x->rank; i++) {
        shape.dims[i] += pad.begin[i] + pad.end[i];
        if (shape.dims[i] < 0)
            return FAIL(error, ASSAY_BAD_MODEL, "the pads crop more than the %" PRId64 " cells of axis %d", x->dims[i],
                        i);
        if (pad.mode != PAD_CONSTANT && shape.dims[i] > 0 && kept_cells(&pad, x, i) <= 0)
            return FAIL(error, ASSAY_BAD_MODEL, "axis %d has no cells to pad with", i);
    }
    *output_shape(node, 0) = shape;
    return ASSAY_OK;
}

static assay_status pad_reference(const struct evaluation *evaluation) {
    struct pad_geometry pad;
    TRY(read_padding(evaluation->node, &pad, evaluation->error));
    if (evaluation->inputs[PAD_VALUE].cells)
        pad.value = evaluation->inputs[PAD_VALUE].cells[0];
    copy_padded(&pad, &evaluation->inputs[PAD_X], &evaluation->outputs[0]);
    return ASSAY_OK;
}

static const char *const MODE_NAMES[] = {"constant", "reflect", "edge", "wrap", NULL};
static const struct attr_field PAD_FIELDS[] = {ATTR_ENUM_FIELD(struct pad_attrs, mode, MODE_NAMES), {0}};

const struct op op_pad = {
    .name = "pad",
    .min_inputs = 2,
    .max_inputs = 4,
    .attrs_size = sizeof(struct pad_attrs),
    .fields = PAD_FIELDS,
    .shape_operands = INPUT(PAD_AMOUNTS) | INPUT(PAD_AXES),
    .moved_inputs = INPUT(PAD_X) | INPUT(PAD_VALUE),
    .aligned_inputs = INPUT(PAD_X),
    .axes_input = PAD_AXES,
    .infer_types = pad_types,
    .infer_shapes = pad_shapes,
    .reference = pad_reference,
};

static assay_status tile_shapes(const struct node *node, assay_error *error) {
    assay_shape shape = *input_shape(node, 0), repeats;
    TRY(read_shape(node->inputs[1], "repeats", &repeats, error));
    if (repeats.rank != shape.rank)
        return FAIL(error, ASSAY_BAD_MODEL, "it has %d repeats for shape %s", repeats.rank, shape_text(&shape).text);
    for (int i = 0; i < shape.rank; i++) {
        if (repeats.dims[i] < 0 || repeats.dims[i] > MAX_ELEMENTS / max_int(shape.dims[i], 1))
            return FAIL(error, ASSAY_BAD_MODEL, "axis %d cannot be repeated %" PRId64 " times", i, repeats.dims[i]);
        shape.dims[i] *= repeats.dims[i];
    }
    *output_shape(node, 0) = shape;
    return ASSAY_OK;
}

static assay_status tile_reference(const struct evaluation *evaluation) {
    copy_padded(&(struct pad_geometry){.mode = PAD_WRAP}, &evaluation->inputs[0], &evaluation->outputs[0]);
    return ASSAY_OK;
}

const struct op op_tile = {
    .name = "tile",
    .min_inputs = 2,
    .max_inputs = 2,
    .shape_operands = INPUT(1),
    .moved_inputs = INPUT(0),
    .infer_types = infer_indexed_type,
    .infer_shapes = tile_shapes,
    .reference = tile_reference,
};
