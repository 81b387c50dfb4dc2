/* Resizing quantised pictures, with channels last, on their stored integers. TFLite finds coordinates in float32 for
 * the nearest cell and for uint8, and otherwise with a step that it has rounded to 1/1024. */
#include "base/arithmetic.h"
#include "ops/quantized/recipes.h"
#include "ops/quantized/records.h"
#include "ops/rules.h"

enum { UNIT = 1024 };

struct line {
    int64_t input, output;
    enum resize_coordinates coordinates;
};

static bool is_half_pixel(const struct line *line) {
    return line->coordinates == COORDINATES_HALF_PIXEL || line->coordinates == COORDINATES_TF_HALF_PIXEL_FOR_NEAREST;
}

/* What the step's numerator and denominator lose. */
static int64_t corner_cells(const struct line *line) {
    return line->coordinates == COORDINATES_ALIGN_CORNERS && line->output > 1;
}

static float scaled_position(const struct line *line, int64_t position) {
    float step = (float)(line->input - corner_cells(line)) / (float)(line->output - corner_cells(line));
    return ((float)position + (is_half_pixel(line) ? 0.5F : 0)) * step;
}

static struct neighbours neighbours_at(const struct line *line, double coordinate) {
    int64_t below = clamp_int((int64_t)floor(coordinate), 0, line->input - 1);
    return (struct neighbours){{below, clamp_int((int64_t)ceil(coordinate), 0, line->input - 1)},
                               (float)(coordinate - (double)below)};
}

static struct neighbours locate_nearest(const struct line *line, int64_t position) {
    float coordinate = scaled_position(line, position);
    coordinate = line->coordinates == COORDINATES_ALIGN_CORNERS ? roundf(coordinate) : floorf(coordinate);
    return neighbours_at(line, fmin(coordinate, (double)line->input - 1));
}

static struct neighbours locate_in_float(const struct line *line, int64_t position) {
    return neighbours_at(line, scaled_position(line, position) - (is_half_pixel(line) ? 0.5F : 0));
}

static struct neighbours locate_in_fixed_point(const struct line *line, int64_t position) {
    int64_t intervals = line->output - corner_cells(line);
    int64_t step = (UNIT * (line->input - corner_cells(line)) + intervals / 2) / intervals;
    int64_t coordinate = position * step + (is_half_pixel(line) ? step / 2 - UNIT / 2 : 0);
    return neighbours_at(line, (double)coordinate / UNIT);
}

struct neighbours resize_neighbours(const struct node *node, int axis, int64_t position) {
    const struct resize_attrs *attrs = node->attrs;
    struct line line = {input_shape(node, RESIZE_X)->dims[axis], output_shape(node, 0)->dims[axis], attrs->coordinates};
    if (attrs->mode == RESIZE_NEAREST)
        return locate_nearest(&line, position);
    return node->inputs[RESIZE_X]->type.dtype == ASSAY_UINT8 ? locate_in_float(&line, position)
                                                             : locate_in_fixed_point(&line, position);
}

/* In float32, and in this order, for uint8. Otherwise every term is exact in double. */
static int64_t interpolate(const struct wide_tensor *x, const int64_t index[4], const struct neighbours *row,
                           const struct neighbours *column, enum rounding rounding) {
    const int64_t *dims = x->type.shape.dims;
    float in_float = 0;
    double exact = 0;
    for (int j = 0; j < 2; j++)
        for (int i = 0; i < 2; i++) {
            int64_t pixel = (index[0] * dims[1] + row->cells[i]) * dims[2] + column->cells[j];
            float value = (float)x->cells[pixel * dims[3] + index[3]].integer;
            float down = i ? row->fraction : 1 - row->fraction, across = j ? column->fraction : 1 - column->fraction;
            in_float += value * down * across;
            exact += (double)value * down * across;
        }
    double result = rounding == ROUNDING_SINGLE ? floor(exact + 0.5) : round(exact);
    return cell_from_real(x->type.dtype, x->type.dtype == ASSAY_UINT8 ? in_float + 0.5F : result).integer;
}

static assay_status check_types(const struct node *node, assay_error *error) {
    const struct resize_attrs *attrs = node->attrs;
    enum resize_coordinates centred =
        attrs->mode == RESIZE_NEAREST ? COORDINATES_TF_HALF_PIXEL_FOR_NEAREST : COORDINATES_HALF_PIXEL;
    bool has_recipe = attrs->coordinates == centred || attrs->coordinates == COORDINATES_ALIGN_CORNERS ||
                      attrs->coordinates == COORDINATES_ASYMMETRIC;
    if (!has_recipe || attrs->mode == RESIZE_CUBIC || attrs->antialias || node_input(node, RESIZE_SCALES))
        return FAIL(error, ASSAY_UNSUPPORTED, "this kind of resizing has no quantised form");
    TRY(check_activations(node, 1, error));
    return check_index_types(node, INPUT(RESIZE_SIZES) | INPUT(RESIZE_AXES), error);
}

static assay_status reference(const struct evaluation *evaluation) {
    const struct wide_tensor *x = &evaluation->inputs[RESIZE_X];
    struct wide_tensor *y = &evaluation->outputs[0];
    const int64_t *from = x->type.shape.dims, *to = y->type.shape.dims;
    if (x->type.shape.rank != 4 || from[0] != to[0] || from[3] != to[3])
        return FAIL(evaluation->error, ASSAY_UNSUPPORTED, "only axes 1 and 2 of four can be resized when quantised");
    int64_t index[ASSAY_MAX_RANK] = {0};
    for (size_t at = 0; at < y->count;) {
        struct neighbours row = resize_neighbours(evaluation->node, 1, index[1]);
        struct neighbours column = resize_neighbours(evaluation->node, 2, index[2]);
        for (int64_t channel = 0; channel < to[3]; channel++, shape_next_index(&y->type.shape, index))
            y->cells[at++].integer = interpolate(x, index, &row, &column, evaluation->node->rounding);
    }
    return ASSAY_OK;
}

const struct quantized_op QUANTIZED_RESIZE = {.check_types = check_types, .reference = reference};
