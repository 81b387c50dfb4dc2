/* Maximum, average and Lp pooling, and the gradients of the first two. */
#include "base/arithmetic.h"
#include "ops/gradients.h"
#include "ops/quantized/records.h"
#include "ops/rounding.h"
#include "ops/rules.h"
#include "ops/terms.h"
#include "ops/window.h"

#include <inttypes.h>

static assay_status pool_types(const struct node *node, assay_error *error) {
    const struct pool_attrs *attrs = node->attrs;
    if (attrs->kind == POOL_LP && attrs->power < 1)
        return FAIL(error, ASSAY_BAD_MODEL, "the power must be at least 1, not %" PRId32, attrs->power);
    if (node->output_count > 1 && attrs->kind != POOL_MAX)
        return FAIL(error, ASSAY_BAD_MODEL, "only a maximum has indices");
    if (node->output_count > 1)
        set_output_dtype(node, 1, ASSAY_INT64);
    return attrs->kind == POOL_MAX ? ASSAY_OK : infer_common_float_type(node, error);
}

/* The most input cells that one window covers. */
static size_t window_capacity(const struct window_geometry *geometry) {
    size_t capacity = 1;
    for (int i = 0; i < MAX_SPATIAL; i++)
        capacity *= (size_t)min_int(geometry->axes[i].size, geometry->axes[i].input);
    return capacity;
}

static size_t pool_scratch_bytes(const struct node *node) {
    struct window_geometry geometry = window_geometry(node);
    return terms_scratch_bytes(window_capacity(&geometry));
}

/* A window along one axis: its taps that fall on the input, and how many fall on the input or its padding. */
struct reach {
    int64_t first, count, padded_count;
};

static int64_t taps_before(const struct window_axis *axis, int64_t start, int64_t limit) {
    return limit <= start ? 0 : min_int((limit - start - 1) / axis->dilation + 1, axis->size);
}

static struct reach reach_at(const struct window_axis *axis, int64_t position) {
    int64_t start = position * axis->stride - axis->pad_begin, skipped = taps_before(axis, start, 0);
    return (struct reach){start + skipped * axis->dilation, taps_before(axis, start, axis->input) - skipped,
                          taps_before(axis, start, axis->input + axis->pad_end)};
}

struct pooling {
    const struct node *node;
    const struct pool_attrs *attrs;
    const struct wide_tensor *x;
    const struct wide_tensor *incoming; /* if set, y is the gradient of x, and y_strides are these */
    struct wide_tensor *y, *indices;
    struct window_geometry geometry;
    struct spatial_strides x_strides, y_strides;
    struct reach reach[MAX_SPATIAL];
    struct terms terms;
    struct thread_pool *threads;
};

static void gather_window(struct pooling *pooling, int64_t plane_offset) {
    const struct reach *reach = pooling->reach;
    int64_t first = plane_offset, steps[MAX_SPATIAL];
    pooling->terms.count = 0;
    for (int i = 0; i < MAX_SPATIAL; i++) {
        if (reach[i].count == 0)
            return;
        first += reach[i].first * pooling->x_strides.spatial[i];
        steps[i] = reach[i].count > 1 ? pooling->geometry.axes[i].dilation * pooling->x_strides.spatial[i] : 0;
    }
    for (int64_t d = 0; d < reach[0].count; d++)
        for (int64_t h = 0; h < reach[1].count; h++)
            terms_append(&pooling->terms, pooling->x, first + d * steps[0] + h * steps[1], reach[2].count, steps[2]);
}

/* Where in the input the window's term lies. */
static void locate_term(const struct pooling *pooling, size_t term, int64_t place[MAX_SPATIAL]) {
    int64_t tap = (int64_t)term;
    for (int i = MAX_SPATIAL - 1; i >= 0; i--) {
        place[i] = pooling->reach[i].first + tap % pooling->reach[i].count * pooling->geometry.axes[i].dilation;
        tap /= pooling->reach[i].count;
    }
}

/* Counted with channels first whatever the layout, so that a change of layout only moves the indices. */
static int64_t index_of_maximum(const struct pooling *pooling, int64_t plane) {
    if (pooling->terms.count == 0)
        return -1;
    int64_t place[MAX_SPATIAL];
    locate_term(pooling, terms_find_extreme(&pooling->terms, false, false), place);
    int64_t index = plane;
    for (int i = 0; i < MAX_SPATIAL; i++) {
        int axis = pooling->attrs->column_major_indices ? MAX_SPATIAL - 1 - i : i;
        index = index * pooling->geometry.axes[axis].input + place[axis];
    }
    return index;
}

static double average_divisor(const struct pooling *pooling) {
    double divisor = 1;
    for (int i = 0; i < MAX_SPATIAL; i++)
        divisor *= (double)(pooling->attrs->count_padding ? pooling->reach[i].padded_count : pooling->reach[i].count);
    return fmax(divisor, 1);
}

static void pool_window(struct pooling *pooling, size_t at) {
    struct terms *terms = &pooling->terms;
    if (pooling->attrs->kind == POOL_MAX) {
        double bound;
        pooling->y->cells[at] = terms_extreme(terms, false, &bound);
        if (pooling->y->bounds)
            pooling->y->bounds[at] = bound;
    } else if (!dtype_is_float(terms->dtype)) {
        pooling->y->cells[at].integer = quantized_average(pooling->node, terms, average_divisor(pooling));
    } else if (pooling->attrs->kind == POOL_AVERAGE) {
        store_estimate(pooling->y, at, terms_mean(terms, average_divisor(pooling)));
    } else {
        store_estimate(pooling->y, at, terms_norm(terms, pooling->attrs->power));
    }
}

static void add_share(struct wide_tensor *gradient, int64_t at, struct estimate share, bool is_rounded) {
    double before = gradient->cells[at].real, magnitude = fabs(before) + fabs(share.value);
    gradient->cells[at].real += share.value;
    if (gradient->bounds)
        gradient->bounds[at] += share.bound + (is_rounded ? rounding_error(gradient->type.dtype, 3, magnitude) : 0);
}

static void spread_gradient(struct pooling *pooling, int64_t plane_offset, size_t at) {
    const struct terms *terms = &pooling->terms;
    bool is_max = pooling->attrs->kind == POOL_MAX, is_rounded = !is_max || windows_overlap(&pooling->geometry);
    size_t first = is_max && terms->count ? terms_find_extreme(terms, false, false) : 0;
    double divisor = is_max ? 1 : average_divisor(pooling);
    struct estimate share = {pooling->incoming->cells[at].real / divisor, bound_at(pooling->incoming, at) / divisor};
    const struct unary_attrs *clip = &pooling->attrs->input_clip;
    if (clip->kind == UNARY_CLIP && terms->count && !is_within_clip(clip, terms->cells[first].real))
        return;
    for (size_t term = first; term < (is_max && terms->count ? first + 1 : terms->count); term++) {
        int64_t place[MAX_SPATIAL];
        locate_term(pooling, term, place);
        add_share(pooling->y, plane_offset + index_offset(MAX_SPATIAL, place, pooling->x_strides.spatial), share,
                  is_rounded);
    }
}

static void pool_plane(struct pooling *pooling, int64_t image, int64_t channel) {
    const struct window_axis *axes = pooling->geometry.axes;
    assay_shape pixels = {MAX_SPATIAL, {axes[0].output, axes[1].output, axes[2].output}};
    int64_t pixel[ASSAY_MAX_RANK] = {0};
    int64_t plane_offset = image * pooling->x_strides.batch + channel * pooling->x_strides.channel;
    do {
        int64_t at = image * pooling->y_strides.batch + channel * pooling->y_strides.channel +
                     index_offset(MAX_SPATIAL, pixel, pooling->y_strides.spatial);
        for (int i = 0; i < MAX_SPATIAL; i++)
            pooling->reach[i] = reach_at(&axes[i], pixel[i]);
        gather_window(pooling, plane_offset);
        if (pooling->indices)
            pooling->indices->cells[at].integer =
                index_of_maximum(pooling, image * pooling->geometry.input_channels + channel);
        if (pooling->incoming)
            spread_gradient(pooling, plane_offset, at);
        else
            pool_window(pooling, at);
    } while (shape_next_index(&pixels, pixel) && !pool_is_stopped(pooling->threads));
}

static assay_status pool_reference(const struct evaluation *evaluation) {
    const struct pool_attrs *attrs = evaluation->node->attrs;
    const struct wide_tensor *incoming = evaluation->node->op == &op_pool_gradient ? &evaluation->inputs[1] : NULL;
    struct pooling pooling = {
        .node = evaluation->node,
        .attrs = attrs,
        .threads = evaluation->pool,
        .x = &evaluation->inputs[0],
        .incoming = incoming,
        .y = &evaluation->outputs[0],
        .indices = evaluation->node->output_count > 1 ? &evaluation->outputs[1] : NULL,
        .geometry = window_geometry(evaluation->node),
        .x_strides = spatial_strides(&evaluation->inputs[0].type.shape, attrs->layout),
        .y_strides = spatial_strides(&(incoming ? incoming : &evaluation->outputs[0])->type.shape, attrs->layout),
    };
    pooling.terms = terms_start(evaluation, window_capacity(&pooling.geometry));
    for (int64_t image = 0; image < pooling.geometry.batch; image++)
        for (int64_t channel = 0; channel < pooling.geometry.input_channels; channel++)
            pool_plane(&pooling, image, channel);
    return ASSAY_OK;
}

static assay_status pool_gradient_reference(const struct evaluation *evaluation) {
    for (size_t i = 0; i < evaluation->outputs[0].count; i++)
        store_estimate(&evaluation->outputs[0], i, (struct estimate){0, 0});
    return evaluation->inputs[1].count ? pool_reference(evaluation) : ASSAY_OK;
}

static assay_status pool_gradient_types(const struct node *node, assay_error *error) {
    if (((const struct pool_attrs *)node->attrs)->kind == POOL_LP)
        return FAIL(error, ASSAY_UNSUPPORTED, "Lp pooling has no gradient");
    return infer_common_float_type(node, error);
}

static double pool_flops(const struct node *node) {
    struct window_geometry geometry = window_geometry(node);
    return count_output_elements(node) * (double)window_capacity(&geometry);
}

static const char *const KIND_NAMES[] = {"max", "average", "lp", NULL};

static const struct attr_field POOL_FIELDS[] = {
    ATTR_ENUM_FIELD(struct pool_attrs, kind, KIND_NAMES),
    ATTR_FIELD(struct pool_attrs, window, ATTR_WINDOW),
    ATTR_FIELD(struct pool_attrs, layout, ATTR_LAYOUT),
    ATTR_FIELD(struct pool_attrs, count_padding, ATTR_BOOL),
    ATTR_FIELD(struct pool_attrs, power, ATTR_INT),
    ATTR_FIELD(struct pool_attrs, column_major_indices, ATTR_BOOL),
    {0},
};

static const struct attr_field GRADIENT_FIELDS[] = {
    ATTR_ENUM_FIELD(struct pool_attrs, kind, KIND_NAMES),
    ATTR_FIELD(struct pool_attrs, window, ATTR_WINDOW),
    ATTR_FIELD(struct pool_attrs, layout, ATTR_LAYOUT),
    ATTR_FIELD(struct pool_attrs, count_padding, ATTR_BOOL),
    ATTR_FIELD(struct pool_attrs, input_clip.alpha, ATTR_FLOAT),
    ATTR_FIELD(struct pool_attrs, input_clip.beta, ATTR_FLOAT),
    {0},
};

static const struct quantized_op QUANTIZED_POOL = {.check_types = check_quantized_pool, .reference = pool_reference};

const struct op op_pool = {
    .name = "pool",
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 2,
    .attrs_size = sizeof(struct pool_attrs),
    .fields = POOL_FIELDS,
    .infer_types = pool_types,
    .infer_shapes = window_infer_shapes,
    .reference = pool_reference,
    .scratch_bytes = pool_scratch_bytes,
    .flops = pool_flops,
    .quantized = &QUANTIZED_POOL,
};

const struct op op_pool_gradient = {
    .name = "pool_gradient",
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs_size = sizeof(struct pool_attrs),
    .fields = GRADIENT_FIELDS,
    .aligned_inputs = INPUT(0) | INPUT(1),
    .infer_types = pool_gradient_types,
    .infer_shapes = window_infer_gradient_shape,
    .reference = pool_gradient_reference,
    .scratch_bytes = pool_scratch_bytes,
    .flops = count_output_elements,
};
