/* Pooling regions of interest into bins. */
#include "ops/rounding.h"
#include "ops/sampling/sampler.h"

enum { ROWS, COLUMNS, SIDES = 4 };

/* Beyond this, a region is taken for a mistake rather than sampled for hours. */
static const double MOST_BIN_SAMPLES = 1 << 24;

static const struct attr_field REGION_FIELDS[] = {
    ATTR_FIELD(struct region_attrs, height, ATTR_INT),
    ATTR_FIELD(struct region_attrs, width, ATTR_INT),
    ATTR_FIELD(struct region_attrs, scale, ATTR_FLOAT),
    ATTR_FIELD(struct region_attrs, sampling_ratio, ATTR_INT),
    ATTR_FIELD(struct region_attrs, half_pixel, ATTR_BOOL),
    ATTR_FIELD(struct region_attrs, takes_largest, ATTR_BOOL),
    {0},
};

static assay_status region_types(const struct node *node, assay_error *error) {
    return infer_floats_and_indices(node, INPUT(REGION_IMAGES), error);
}

static assay_status region_shapes(const struct node *node, assay_error *error) {
    const struct region_attrs *attrs = node->attrs;
    const assay_shape *x = input_shape(node, REGION_X), *boxes = input_shape(node, REGION_BOXES);
    TRY(check_picture(node, error));
    bool lists_images = node->op == &op_roi_align;
    if (x->rank != 4 || boxes->rank != 2 || boxes->dims[1] != SIDES + !lists_images)
        return FAIL(error, ASSAY_BAD_MODEL, "regions of shape %s do not fit an input of shape %s",
                    shape_text(boxes).text, shape_text(x).text);
    if (lists_images && !shape_equal(input_shape(node, REGION_IMAGES), &(assay_shape){1, {boxes->dims[0]}}))
        return FAIL(error, ASSAY_BAD_MODEL, "%lld regions have batch indices of shape %s", (long long)boxes->dims[0],
                    shape_text(input_shape(node, REGION_IMAGES)).text);
    if (attrs->height < 1 || attrs->width < 1 || attrs->sampling_ratio < 0)
        return FAIL(error, ASSAY_BAD_MODEL, "there cannot be %dx%d bins with a sampling ratio of %d", attrs->height,
                    attrs->width, attrs->sampling_ratio);
    *output_shape(node, 0) = (assay_shape){4, {boxes->dims[0], x->dims[1], attrs->height, attrs->width}};
    return ASSAY_OK;
}

static assay_status find_first_plane(const struct evaluation *evaluation, double image, size_t *plane) {
    const assay_shape *x = input_shape(evaluation->node, REGION_X);
    if (!(image >= 0 && image < (double)x->dims[0]))
        return FAIL(evaluation->error, ASSAY_BAD_INPUT, "batch index %g is out of range for a batch of %lld", image,
                    (long long)x->dims[0]);
    *plane = (size_t)image * (size_t)x->dims[1];
    return ASSAY_OK;
}

/* ---- By interpolation ---- */

/* A region along one axis, in pixels. */
struct extent {
    double start, bin, samples; /* the last is of one bin */
    double bound;               /* of any position */
};

static struct extent find_extent(const struct evaluation *evaluation, size_t region, int axis) {
    const struct region_attrs *attrs = evaluation->node->attrs;
    const struct wide_tensor *boxes = &evaluation->inputs[REGION_BOXES];
    assay_dtype dtype = boxes->type.dtype;
    double ends[2], bound = 0;
    for (size_t i = 0; i < 2; i++) {
        struct estimate side = estimate_at(boxes, region * SIDES + 2 * i + (axis == ROWS));
        ends[i] = as_computed(dtype, as_computed(dtype, side.value * attrs->scale) - (attrs->half_pixel ? 0.5 : 0));
        bound += scale_bound(side.bound, attrs->scale) + rounding_error(dtype, 4, fabs(ends[i]) + 1);
    }
    double length = as_computed(dtype, ends[1] - ends[0]);
    if (!attrs->half_pixel && length < 1)
        length = 1;
    double bin = as_computed(dtype, length / (axis == ROWS ? attrs->height : attrs->width));
    double samples = attrs->sampling_ratio ? attrs->sampling_ratio : ceil(bin);
    return (struct extent){ends[0], bin, samples < 0 ? 0 : samples, bound};
}

static struct estimate sample_position(const struct extent *extent, size_t bin, size_t sample) {
    return (struct estimate){extent->start + ((double)bin + ((double)sample + 0.5) / extent->samples) * extent->bin,
                             extent->bound};
}

/* Leaves the result in the sampler's spare row. */
static void pool_bin(const struct sampler *sampler, size_t first_plane, const struct extent *extents, size_t row,
                     size_t column, struct thread_pool *pool) {
    size_t channels = (size_t)sampler->x->type.shape.dims[1];
    size_t across = (size_t)extents[COLUMNS].samples, count = (size_t)extents[ROWS].samples * across;
    for (size_t channel = 0; channel < channels; channel++)
        sampler->spare[channel] = (struct estimate){0, 0};
    for (size_t i = 0; i < count && !pool_is_stopped(pool); i++) {
        struct estimate position[] = {sample_position(&extents[ROWS], row, i / across),
                                      sample_position(&extents[COLUMNS], column, i % across)};
        sample_channels(sampler, first_plane, channels, position);
        for (size_t channel = 0; channel < channels; channel++) {
            struct estimate sample = sampler->samples[channel], *pooled = &sampler->spare[channel];
            if (!sampler->takes_largest) {
                pooled->value += sample.value / (double)count;
                pooled->bound += sample.bound / (double)count;
                continue;
            }
            if (i == 0 || sample.value > pooled->value || isnan(sample.value))
                pooled->value = sample.value;
            pooled->bound = fmax(pooled->bound, sample.bound);
        }
    }
}

static assay_status roi_align_reference(const struct evaluation *evaluation) {
    const struct region_attrs *attrs = evaluation->node->attrs;
    const struct wide_tensor *images = &evaluation->inputs[REGION_IMAGES];
    struct wide_tensor *y = &evaluation->outputs[0];
    struct sampler sampler = sampler_start(evaluation, (struct grid_attrs){SAMPLE_LINEAR, OUTSIDE_MARGIN, false});
    sampler.takes_largest = attrs->takes_largest;
    size_t channels = (size_t)y->type.shape.dims[1], width = (size_t)attrs->width, bins = (size_t)attrs->height * width;
    for (size_t region = 0; region < images->count; region++) {
        size_t first_plane = 0;
        TRY(find_first_plane(evaluation, (double)images->cells[region].integer, &first_plane));
        struct extent extents[] = {find_extent(evaluation, region, ROWS), find_extent(evaluation, region, COLUMNS)};
        if (!((extents[ROWS].samples + 1) * (extents[COLUMNS].samples + 1) <= MOST_BIN_SAMPLES))
            return FAIL(evaluation->error, ASSAY_BAD_INPUT, "region %zu would need %g by %g samples in each bin",
                        region, extents[ROWS].samples, extents[COLUMNS].samples);
        for (size_t bin = 0; bin < bins && !pool_is_stopped(evaluation->pool); bin++) {
            pool_bin(&sampler, first_plane, extents, bin / width, bin % width, evaluation->pool);
            for (size_t channel = 0; channel < channels; channel++)
                store_estimate(y, (region * channels + channel) * bins + bin, sampler.spare[channel]);
        }
    }
    return ASSAY_OK;
}

static size_t roi_align_scratch_bytes(const struct node *node) {
    return sampler_scratch_bytes(node, SAMPLE_LINEAR);
}

const struct op op_roi_align = {
    .name = "roi_align",
    .min_inputs = 3,
    .max_inputs = 3,
    .attrs_size = sizeof(struct region_attrs),
    .fields = REGION_FIELDS,
    .infer_types = region_types,
    .infer_shapes = region_shapes,
    .reference = roi_align_reference,
    .scratch_bytes = roi_align_scratch_bytes,
};

/* ---- By whole pixels ---- */

struct pixel_range {
    size_t first, end;
};

static struct pixel_range find_bin(const struct evaluation *evaluation, const union cell *sides, int axis,
                                   int64_t bin) {
    const struct region_attrs *attrs = evaluation->node->attrs;
    const struct type *x = &evaluation->inputs[REGION_X].type;
    double first = round(as_computed(x->dtype, sides[axis == ROWS].real * attrs->scale));
    double last = round(as_computed(x->dtype, sides[2 + (axis == ROWS)].real * attrs->scale));
    double length = as_computed(x->dtype, fmax(last - first + 1, 1) / (axis == ROWS ? attrs->height : attrs->width));
    double start = first + floor(as_computed(x->dtype, (double)bin * length));
    double end = first + ceil(as_computed(x->dtype, (double)(bin + 1) * length)),
           size = (double)x->shape.dims[2 + axis];
    return (struct pixel_range){(size_t)fmin(fmax(start, 0), size), (size_t)fmin(fmax(end, 0), size)};
}

static size_t plane_pixels(const struct node *node) {
    return shape_span(input_shape(node, REGION_X), 2, 4);
}

static assay_status roi_max_pool_reference(const struct evaluation *evaluation) {
    const struct wide_tensor *x = &evaluation->inputs[REGION_X];
    struct wide_tensor *y = &evaluation->outputs[0];
    size_t pixels = plane_pixels(evaluation->node), width = (size_t)x->type.shape.dims[3];
    struct terms terms = terms_start(evaluation, pixels);
    int64_t index[ASSAY_MAX_RANK] = {0};
    for (size_t i = 0; i < y->count && !pool_is_stopped(evaluation->pool);
         i++, shape_next_index(&y->type.shape, index)) {
        const union cell *region = evaluation->inputs[REGION_BOXES].cells + index[0] * (1 + SIDES);
        size_t plane = 0;
        TRY(find_first_plane(evaluation, region[0].real, &plane));
        plane += (size_t)index[1];
        struct pixel_range rows = find_bin(evaluation, region + 1, ROWS, index[2]);
        struct pixel_range columns = find_bin(evaluation, region + 1, COLUMNS, index[3]);
        terms.count = 0;
        for (size_t row = rows.first; row < rows.end && columns.first < columns.end; row++)
            terms_append(&terms, x, plane * pixels + row * width + columns.first, columns.end - columns.first, 1);
        struct estimate largest = {0, 0};
        if (terms.count)
            largest.value = terms_extreme(&terms, false, &largest.bound).real;
        store_estimate(y, i, largest);
    }
    return ASSAY_OK;
}

static size_t roi_max_pool_scratch_bytes(const struct node *node) {
    return terms_scratch_bytes(plane_pixels(node));
}

const struct op op_roi_max_pool = {
    .name = "roi_max_pool",
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs_size = sizeof(struct region_attrs),
    .fields = REGION_FIELDS,
    .infer_types = region_types,
    .infer_shapes = region_shapes,
    .reference = roi_max_pool_reference,
    .scratch_bytes = roi_max_pool_scratch_bytes,
};
