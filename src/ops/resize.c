/* Resampling along any axes. */
#include "base/arithmetic.h"
#include "ops/cells.h"
#include "ops/quantized/records.h"
#include "ops/rounding.h"
#include "ops/rules.h"

#include <inttypes.h>

struct resize_axis {
    int64_t input, output;
    /* The scale is grown / original. Sizes keep it as a fraction, so that a coordinate halfway between two cells is
     * exactly that. A scale from the model is a rounded float, and goes through float arithmetic where it decides. */
    double grown, original;
    bool scale_is_float;
    double start, end; /* the region to crop, where 1 is the last cell */
};

static const struct value *operand(const struct node *node, size_t index) {
    const struct value *value = node_input(node, index);
    return value && shape_count(&value->type.shape) ? value : NULL;
}

static assay_status check_length(const struct value *list, const char *what, int expected, assay_error *error) {
    if (list->type.shape.rank != 1 || list->type.shape.dims[0] != expected)
        return FAIL(error, ASSAY_BAD_MODEL, "the %s must be a vector of %d, not of shape %s", what, expected,
                    shape_text(&list->type.shape).text);
    return ASSAY_OK;
}

/* 10 * 0.7f is meant to be 7, and in float it is. Large values, where float would lose whole cells, stay as they are.
 */
static double as_in_float(double value) {
    return fabs(value) < 0x1p23 ? (float)value : value;
}

static assay_status set_output_size(struct resize_axis *axis, double size, assay_error *error) {
    if (!(size >= 0 && size <= (double)MAX_ELEMENTS))
        return FAIL(error, ASSAY_BAD_MODEL, "an axis cannot be resized to %g cells", size);
    axis->output = (int64_t)size;
    if (axis->output > 0 && axis->input == 0)
        return FAIL(error, ASSAY_BAD_MODEL, "an empty axis cannot be resized to %" PRId64 " cells", axis->output);
    if (axis->output > 0 && 4 * axis->grown * (double)axis->input < axis->original)
        return FAIL(error, ASSAY_BAD_MODEL, "the scale %g leaves nothing of an axis", axis->grown / axis->original);
    return ASSAY_OK;
}

static assay_status apply_region(const struct value *roi, const struct integer_list *listed, struct resize_axis *axes,
                                 assay_error *error) {
    if (!roi)
        return FAIL(error, ASSAY_BAD_MODEL, "cropping needs a region of interest");
    TRY(check_length(roi, "region of interest", 2 * listed->count, error));
    for (int i = 0; i < listed->count; i++) {
        struct resize_axis *axis = &axes[listed->items[i]];
        axis->start = constant_real(roi, i);
        axis->end = constant_real(roi, listed->count + i);
        if (!isfinite(axis->end - axis->start))
            return FAIL(error, ASSAY_BAD_MODEL, "the region of interest is not finite");
    }
    return ASSAY_OK;
}

static assay_status apply_scales(const struct value *scales, const struct integer_list *listed,
                                 struct resize_axis *axes, assay_error *error) {
    TRY(check_length(scales, "scales", listed->count, error));
    for (int i = 0; i < listed->count; i++) {
        struct resize_axis *axis = &axes[listed->items[i]];
        axis->grown = constant_real(scales, i);
        axis->scale_is_float = true;
        if (!(axis->grown > 0))
            return FAIL(error, ASSAY_BAD_MODEL, "a scale must be positive, not %g", axis->grown);
        double size = (double)axis->input * (axis->end - axis->start) * axis->grown;
        TRY(set_output_size(axis, floor(as_in_float(size)), error));
    }
    return ASSAY_OK;
}

static assay_status apply_sizes(const struct value *sizes, enum resize_aspect aspect, const struct integer_list *listed,
                                struct resize_axis *axes, assay_error *error) {
    TRY(check_length(sizes, "sizes", listed->count, error));
    struct resize_axis deciding = {0};
    for (int i = 0; i < listed->count; i++) {
        struct resize_axis *axis = &axes[listed->items[i]];
        axis->grown = constant_real(sizes, i);
        axis->original = (double)max_int(axis->input, 1);
        TRY(set_output_size(axis, axis->grown, error));
        bool is_smaller = axis->grown * deciding.original < deciding.grown * axis->original;
        if (i == 0 || is_smaller == (aspect == ASPECT_NOT_LARGER))
            deciding = *axis;
    }
    for (int i = 0; aspect != ASPECT_STRETCH && i < listed->count; i++) {
        struct resize_axis *axis = &axes[listed->items[i]];
        axis->grown = deciding.grown;
        axis->original = deciding.original;
        TRY(set_output_size(axis, round((double)axis->input * axis->grown / axis->original), error));
    }
    return ASSAY_OK;
}

static assay_status read_geometry(const struct node *node, struct resize_axis axes[ASSAY_MAX_RANK],
                                  assay_error *error) {
    const struct resize_attrs *attrs = node->attrs;
    const assay_shape *x = input_shape(node, RESIZE_X);
    for (int i = 0; i < ASSAY_MAX_RANK; i++) {
        int64_t size = i < x->rank ? x->dims[i] : 1;
        axes[i] = (struct resize_axis){.input = size, .output = size, .grown = 1, .original = 1, .end = 1};
    }
    struct integer_list listed;
    TRY(read_axes(operand(node, RESIZE_AXES), x->rank, x->rank, &listed, error));
    if (attrs->coordinates == COORDINATES_CROP_AND_RESIZE)
        TRY(apply_region(operand(node, RESIZE_ROI), &listed, axes, error));
    const struct value *scales = operand(node, RESIZE_SCALES), *sizes = operand(node, RESIZE_SIZES);
    if (!scales == !sizes)
        return FAIL(error, ASSAY_BAD_MODEL, "it needs either scales or sizes, but has %s", scales ? "both" : "neither");
    return scales ? apply_scales(scales, &listed, axes, error)
                  : apply_sizes(sizes, attrs->aspect, &listed, axes, error);
}

static bool is_unchanged(const struct resize_axis *axis) {
    return axis->input == axis->output && axis->grown == axis->original && axis->start == 0 && axis->end == 1;
}

/* Where an output cell lies, in input cells. */
static double source_coordinate(const struct resize_attrs *attrs, const struct resize_axis *axis, int64_t position) {
    enum resize_coordinates mode = attrs->coordinates;
    double at = (double)position, last_input = (double)axis->input - 1, last_output = (double)axis->output - 1;
    if (mode == COORDINATES_CROP_AND_RESIZE && axis->output == 1)
        return (axis->start + axis->end) / 2 * last_input;
    if (mode == COORDINATES_CROP_AND_RESIZE) /* weighted so that the two ends come out exactly */
        return (axis->start * (last_output - at) + axis->end * at) * last_input / last_output;
    if (axis->output == 1 && (mode == COORDINATES_ALIGN_CORNERS || mode == COORDINATES_PYTORCH_HALF_PIXEL))
        return 0;
    if (mode == COORDINATES_ALIGN_CORNERS)
        return at * last_input / last_output;
    if (mode == COORDINATES_HALF_PIXEL_SYMMETRIC)
        return (at - last_output / 2) * axis->original / axis->grown + last_input / 2;

    double scaled = (mode == COORDINATES_ASYMMETRIC ? at : at + 0.5) * axis->original / axis->grown;
    if (axis->scale_is_float && attrs->mode == RESIZE_NEAREST)
        scaled = as_in_float(scaled);
    return mode == COORDINATES_ASYMMETRIC || mode == COORDINATES_TF_HALF_PIXEL_FOR_NEAREST ? scaled : scaled - 0.5;
}

static double nearest_cell(enum resize_rounding rounding, const struct resize_axis *axis, double coordinate) {
    if (rounding == NEAREST_PREFER_FLOOR)
        return ceil(coordinate - 0.5);
    if (rounding == NEAREST_PREFER_CEIL)
        return floor(coordinate + 0.5);
    bool goes_up = rounding == NEAREST_CEIL || (rounding == NEAREST_CEIL_IF_SHRINKING && axis->grown < axis->original);
    return goes_up ? ceil(coordinate) : floor(coordinate);
}

/* A triangle, or Keys's cubic. */
static double filter_weight(const struct resize_attrs *attrs, double distance) {
    double d = fabs(distance), a = attrs->cubic_coefficient;
    if (attrs->mode == RESIZE_LINEAR)
        return fmax(1 - d, 0);
    if (d < 1)
        return (d - 1) * ((a + 2) * d * d - d - 1);
    return d < 2 ? a * (d - 1) * (d - 2) * (d - 2) : 0;
}

/* Against aliasing, the filter widens by as much as the axis shrinks. */
static double filter_stretch(const struct resize_attrs *attrs, const struct resize_axis *axis) {
    return attrs->antialias ? fmax(axis->original / axis->grown, 1) : 1;
}

static double filter_radius(const struct resize_attrs *attrs, const struct resize_axis *axis) {
    return (attrs->mode == RESIZE_CUBIC ? 2 : 1) * filter_stretch(attrs, axis);
}

static size_t tap_limit(const struct resize_attrs *attrs, const struct resize_axis *axis) {
    if (attrs->mode == RESIZE_NEAREST || is_unchanged(axis) || axis->output == 0)
        return 1;
    return (size_t)fmin(2 * ceil(filter_radius(attrs, axis)), (double)axis->input);
}

static size_t filter_taps(const struct resize_attrs *attrs, const struct resize_axis *axis, double coordinate,
                          struct resize_tap *taps) {
    int64_t reach = (int64_t)ceil(filter_radius(attrs, axis)), below = (int64_t)floor(coordinate);
    double stretch = filter_stretch(attrs, axis), total = 0;
    size_t count = 0;
    for (int64_t cell = below - reach + 1; cell <= below + reach; cell++) {
        int64_t index = clamp_int(cell, 0, axis->input - 1);
        double weight = filter_weight(attrs, ((double)cell - coordinate) / stretch);
        if (weight == 0 || (attrs->exclude_outside && index != cell))
            continue;
        if (count == 0 || taps[count - 1].index != index)
            taps[count++] = (struct resize_tap){index, 0};
        taps[count - 1].weight += weight;
        total += weight;
    }
    for (size_t i = 0; i < count; i++)
        taps[i].weight /= total;
    return count;
}

static size_t axis_taps(const struct resize_attrs *attrs, const struct resize_axis *axis, int64_t position,
                        struct resize_tap *taps) {
    if (is_unchanged(axis)) {
        taps[0] = (struct resize_tap){position, 1};
        return 1;
    }
    double coordinate = source_coordinate(attrs, axis, position), last = (double)axis->input - 1;
    if (attrs->coordinates == COORDINATES_CROP_AND_RESIZE && !(coordinate >= 0 && coordinate <= last))
        return 0;
    size_t count = attrs->mode == RESIZE_NEAREST ? 0 : filter_taps(attrs, axis, coordinate, taps);
    if (count > 0)
        return count;
    /* This also serves a filter whose taps all lie outside and are excluded. */
    taps[0] =
        (struct resize_tap){clamp_int((int64_t)nearest_cell(attrs->rounding, axis, coordinate), 0, axis->input - 1), 1};
    return 1;
}

size_t resize_tap_limit(const struct node *node, int axis) {
    struct resize_axis axes[ASSAY_MAX_RANK];
    if (read_geometry(node, axes, NULL) != ASSAY_OK || is_unchanged(&axes[axis]))
        return 0;
    return tap_limit(node->attrs, &axes[axis]);
}

size_t resize_taps(const struct node *node, int axis, int64_t position, struct resize_tap *taps) {
    struct resize_axis axes[ASSAY_MAX_RANK];
    return read_geometry(node, axes, NULL) == ASSAY_OK ? axis_taps(node->attrs, &axes[axis], position, taps) : 0;
}

static assay_status resize_types(const struct node *node, assay_error *error) {
    const struct resize_attrs *attrs = node->attrs;
    if (node->inputs[RESIZE_X]->type.dtype == ASSAY_BOOL && attrs->mode != RESIZE_NEAREST)
        return FAIL(error, ASSAY_UNSUPPORTED, "bool cannot be interpolated");
    return check_index_types(node, INPUT(RESIZE_SIZES) | INPUT(RESIZE_AXES), error);
}

static assay_status resize_shapes(const struct node *node, assay_error *error) {
    struct resize_axis axes[ASSAY_MAX_RANK];
    TRY(read_geometry(node, axes, error));
    assay_shape shape = *input_shape(node, RESIZE_X);
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = axes[i].output;
    *output_shape(node, 0) = shape;
    return ASSAY_OK;
}

static size_t resize_scratch_bytes(const struct node *node) {
    size_t taps = 0;
    for (int i = 0; i < input_shape(node, RESIZE_X)->rank; i++)
        taps += max_size(resize_tap_limit(node, i), 1);
    return taps * sizeof(struct resize_tap);
}

/* The taps of one output cell, along every axis. */
struct footprint {
    struct resize_tap *taps[ASSAY_MAX_RANK];
    assay_shape counts;
    int64_t strides[ASSAY_MAX_RANK];
};

static void resample(const struct footprint *footprint, bool is_exact, const struct wide_tensor *x,
                     struct wide_tensor *y, size_t at) {
    double total = 0, magnitude = 0, largest = 0, carried = 0;
    int64_t tap[ASSAY_MAX_RANK] = {0}, offset;
    do {
        double weight = 1;
        offset = 0;
        for (int i = 0; i < footprint->counts.rank; i++) {
            weight *= footprint->taps[i][tap[i]].weight;
            offset += footprint->taps[i][tap[i]].index * footprint->strides[i];
        }
        double value = cell_to_real(x->type.dtype, x->cells[offset]);
        total += weight * value;
        magnitude += fabs(weight * value);
        largest = fabs(value) > largest ? fabs(value) : largest;
        carried += scale_bound(bound_at(x, offset), weight);
    } while (shape_next_index(&footprint->counts, tap));

    double tap_count = (double)shape_count(&footprint->counts);
    if (tap_count == 1)
        y->cells[at] = x->cells[offset];
    else
        y->cells[at] = cell_from_real(y->type.dtype, dtype_is_float(y->type.dtype) ? total : nearbyint(total));
    /* As a + (b - a) * t, a cell of small weight is still rounded at its full size. */
    double roundings = 8 + fmin(tap_count, 8 * sqrt(tap_count));
    if (y->bounds)
        y->bounds[at] = carried + (is_exact ? 0 : rounding_error(y->type.dtype, roundings, magnitude + largest));
}

static assay_status resize_reference(const struct evaluation *evaluation) {
    const struct resize_attrs *attrs = evaluation->node->attrs;
    const struct wide_tensor *x = &evaluation->inputs[RESIZE_X];
    struct wide_tensor *y = &evaluation->outputs[0];
    struct resize_axis axes[ASSAY_MAX_RANK];
    TRY(read_geometry(evaluation->node, axes, evaluation->error));
    int rank = x->type.shape.rank;
    struct footprint footprint = {.counts.rank = rank};
    shape_strides(&x->type.shape, footprint.strides);
    struct resize_tap *free_taps = evaluation->scratch;
    int64_t index[ASSAY_MAX_RANK] = {0}, prepared[ASSAY_MAX_RANK] = {0};
    for (int i = 0; i < rank; i++) {
        footprint.taps[i] = free_taps;
        free_taps += tap_limit(attrs, &axes[i]);
    }

    for (size_t at = 0; at < y->count && !pool_is_stopped(evaluation->pool);
         at++, shape_next_index(&y->type.shape, index)) {
        for (int i = 0; i < rank; i++)
            if (at == 0 || prepared[i] != index[i]) {
                footprint.counts.dims[i] = (int64_t)axis_taps(attrs, &axes[i], index[i], footprint.taps[i]);
                prepared[i] = index[i];
            }
        if (shape_count(&footprint.counts) > 0) {
            resample(&footprint, attrs->mode == RESIZE_NEAREST, x, y, at);
            continue;
        }
        y->cells[at] = cell_from_real(y->type.dtype, attrs->extrapolation_value);
        if (y->bounds)
            y->bounds[at] = rounding_error(y->type.dtype, 1, fabsf(attrs->extrapolation_value));
    }
    return ASSAY_OK;
}

static const char *const MODE_NAMES[] = {"nearest", "linear", "cubic", NULL};
static const char *const COORDINATES_NAMES[] = {
    "half_pixel", "half_pixel_symmetric",      "pytorch_half_pixel", "align_corners",
    "asymmetric", "tf_half_pixel_for_nearest", "crop_and_resize",    NULL};
static const char *const ROUNDING_NAMES[] = {"prefer_floor", "prefer_ceil", "floor", "ceil", "ceil_if_shrinking", NULL};
static const char *const ASPECT_NAMES[] = {"stretch", "not_larger", "not_smaller", NULL};

static const struct attr_field RESIZE_FIELDS[] = {
    ATTR_ENUM_FIELD(struct resize_attrs, mode, MODE_NAMES),
    ATTR_ENUM_FIELD(struct resize_attrs, coordinates, COORDINATES_NAMES),
    ATTR_ENUM_FIELD(struct resize_attrs, rounding, ROUNDING_NAMES),
    ATTR_ENUM_FIELD(struct resize_attrs, aspect, ASPECT_NAMES),
    ATTR_FIELD(struct resize_attrs, antialias, ATTR_BOOL),
    ATTR_FIELD(struct resize_attrs, exclude_outside, ATTR_BOOL),
    ATTR_FIELD(struct resize_attrs, cubic_coefficient, ATTR_FLOAT),
    ATTR_FIELD(struct resize_attrs, extrapolation_value, ATTR_FLOAT),
    {0},
};

const struct op op_resize = {
    .name = "resize",
    .min_inputs = 1,
    .max_inputs = 5,
    .attrs_size = sizeof(struct resize_attrs),
    .fields = RESIZE_FIELDS,
    .shape_operands = ALL_INPUTS & ~INPUT(RESIZE_X),
    .aligned_inputs = INPUT(RESIZE_X),
    .axes_input = RESIZE_AXES,
    .infer_types = resize_types,
    .infer_shapes = resize_shapes,
    .reference = resize_reference,
    .scratch_bytes = resize_scratch_bytes,
    .quantized = &QUANTIZED_RESIZE,
};
