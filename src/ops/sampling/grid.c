/* Sampling on a grid, and the grid of an affine map. */
#include "ops/rounding.h"
#include "ops/sampling/sampler.h"

static const struct attr_field GRID_FIELDS[] = {
    ATTR_ENUM_FIELD(struct grid_attrs, mode, ((const char *const[]){"linear", "nearest", "cubic", NULL})),
    ATTR_ENUM_FIELD(struct grid_attrs, padding,
                    ((const char *const[]){"zeros", "border", "reflection", "margin", NULL})),
    ATTR_FIELD(struct grid_attrs, align_corners, ATTR_BOOL),
    {0},
};

static assay_status grid_sample_types(const struct node *node, assay_error *error) {
    if (!dtype_is_float(node->inputs[0]->type.dtype) || !dtype_is_float(node->inputs[1]->type.dtype))
        return FAIL(error, ASSAY_BAD_MODEL, "the input and the grid must hold floats");
    set_output_dtype(node, 0, node->inputs[0]->type.dtype);
    return ASSAY_OK;
}

static assay_status grid_sample_shapes(const struct node *node, assay_error *error) {
    TRY(check_picture(node, error));
    const assay_shape *x = input_shape(node, 0), *grid = input_shape(node, 1);
    if (grid->rank != x->rank || grid->dims[0] != x->dims[0] || grid->dims[grid->rank - 1] != x->rank - 2)
        return FAIL(error, ASSAY_BAD_MODEL, "a grid of shape %s does not fit an input of shape %s",
                    shape_text(grid).text, shape_text(x).text);
    assay_shape *y = output_shape(node, 0);
    *y = *x;
    for (int axis = 2; axis < x->rank; axis++)
        y->dims[axis] = grid->dims[axis - 1];
    return ASSAY_OK;
}

static size_t grid_sample_scratch_bytes(const struct node *node) {
    return sampler_scratch_bytes(node, ((const struct grid_attrs *)node->attrs)->mode);
}

static struct estimate to_pixels(const struct grid_attrs *attrs, const struct wide_tensor *grid, size_t index,
                                 int64_t size) {
    assay_dtype dtype = attrs->mode == SAMPLE_NEAREST ? grid->type.dtype : ASSAY_FLOAT64;
    struct estimate coordinate = estimate_at(grid, index);
    double span = (double)(size - attrs->align_corners);
    double doubled = as_computed(dtype, as_computed(dtype, coordinate.value + 1) * span);
    double position = as_computed(dtype, doubled - !attrs->align_corners) / 2;
    double rounding =
        rounding_error(grid->type.dtype == ASSAY_FLOAT64 ? ASSAY_FLOAT64 : ASSAY_FLOAT32, 4, fabs(position) + span);
    return (struct estimate){position, scale_bound(coordinate.bound, span / 2) + rounding};
}

static assay_status grid_sample_reference(const struct evaluation *evaluation) {
    const struct grid_attrs *attrs = evaluation->node->attrs;
    const assay_shape *x = input_shape(evaluation->node, 0);
    struct wide_tensor *y = &evaluation->outputs[0];
    struct sampler sampler = sampler_start(evaluation, *attrs);
    size_t axes = (size_t)x->rank - 2, channels = (size_t)x->dims[1], points = shape_span(&y->type.shape, 2, x->rank);
    for (size_t point = 0; point < (size_t)x->dims[0] * points && !pool_is_stopped(evaluation->pool); point++) {
        struct estimate position[ASSAY_MAX_RANK];
        for (size_t axis = 0; axis < axes; axis++)
            position[axis] = to_pixels(attrs, &evaluation->inputs[1], (point + 1) * axes - 1 - axis, x->dims[2 + axis]);
        size_t first_plane = point / points * channels;
        sample_channels(&sampler, first_plane, channels, position);
        for (size_t i = 0; i < channels; i++)
            store_estimate(y, (first_plane + i) * points + point % points, sampler.samples[i]);
    }
    return ASSAY_OK;
}

const struct op op_grid_sample = {
    .name = "grid_sample",
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs_size = sizeof(struct grid_attrs),
    .fields = GRID_FIELDS,
    .infer_types = grid_sample_types,
    .infer_shapes = grid_sample_shapes,
    .reference = grid_sample_reference,
    .scratch_bytes = grid_sample_scratch_bytes,
};

static assay_status affine_grid_shapes(const struct node *node, assay_error *error) {
    assay_shape picture;
    TRY(read_shape(node->inputs[1], "size", &picture, error));
    int axes = picture.rank - 2;
    if (axes < 1 || !shape_equal(input_shape(node, 0), &(assay_shape){3, {picture.dims[0], axes, axes + 1}}))
        return FAIL(error, ASSAY_BAD_MODEL, "matrices of shape %s do not fit a size of %s",
                    shape_text(input_shape(node, 0)).text, shape_text(&picture).text);
    assay_shape *y = output_shape(node, 0);
    *y = picture;
    for (int axis = 1; axis <= axes; axis++)
        y->dims[axis] = picture.dims[axis + 1];
    y->dims[axes + 1] = axes;
    return shape_check(y, ASSAY_BAD_MODEL, error);
}

static double to_coordinate(const struct grid_attrs *attrs, int64_t index, int64_t size) {
    return size == 1 ? 0 : (double)(2 * index + 1 - size) / (double)(size - attrs->align_corners);
}

static assay_status affine_grid_reference(const struct evaluation *evaluation) {
    const struct wide_tensor *matrices = &evaluation->inputs[0];
    struct wide_tensor *y = &evaluation->outputs[0];
    const assay_shape *shape = &y->type.shape;
    int axes = shape->rank - 2;
    int64_t index[ASSAY_MAX_RANK] = {0};
    for (size_t i = 0; i < y->count; i++, shape_next_index(shape, index)) {
        size_t row = (size_t)((index[0] * axes + index[axes + 1]) * (axes + 1));
        struct estimate sum = {0, 0};
        for (int column = 0; column <= axes; column++) {
            int axis = axes - column;
            double factor = axis ? to_coordinate(evaluation->node->attrs, index[axis], shape->dims[axis]) : 1;
            struct estimate entry = estimate_at(matrices, row + (size_t)column);
            sum.value += entry.value * factor;
            sum.bound += entry.bound + (y->bounds ? rounding_error(y->type.dtype, 8, fabs(entry.value)) : 0);
        }
        store_estimate(y, i, sum);
    }
    return ASSAY_OK;
}

const struct op op_affine_grid = {
    .name = "affine_grid",
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs_size = sizeof(struct grid_attrs),
    .fields = GRID_FIELDS,
    .shape_operands = INPUT(1),
    .infer_types = infer_indexed_float_type,
    .infer_shapes = affine_grid_shapes,
    .reference = affine_grid_reference,
};
