/* Batch, layer, group and local response normalisation. */
#include "ops/normalize.h"

#include "base/arithmetic.h"
#include "ops/rounding.h"
#include "ops/rules.h"
#include "ops/walk.h"
#include "ops/window.h"

#include <inttypes.h>

enum { NORM_X, NORM_SCALE, NORM_BIAS, NORM_MEAN, NORM_VARIANCE };

/* y = (x - mean) * factor + bias */
struct affine {
    struct estimate mean, factor, bias;
};

/* The bound allows for x * factor + (bias - mean * factor), which is what folding into weights computes. */
static inline void store_normalized(const struct affine *affine, const struct wide_tensor *x, struct wide_tensor *y,
                                    size_t at) {
    struct estimate centred = {x->cells[at].real - affine->mean.value, bound_at(x, at) + affine->mean.bound};
    y->cells[at].real = centred.value * affine->factor.value + affine->bias.value;
    if (!y->bounds)
        return;
    double magnitude =
        (fabs(x->cells[at].real) + fabs(affine->mean.value)) * fabs(affine->factor.value) + fabs(affine->bias.value);
    y->bounds[at] = estimate_product(centred, affine->factor).bound + affine->bias.bound +
                    rounding_error(y->type.dtype, 16, magnitude);
}

static struct estimate inverse_deviation(assay_dtype dtype, struct estimate variance, float epsilon) {
    struct estimate inverse = {1 / sqrt(variance.value + epsilon), 0};
    if (variance.bound != 0) {
        double lowest = fmax(variance.value - variance.bound, 0);
        inverse.bound = widen_bound(0, inverse.value, 1 / sqrt(lowest + epsilon));
        inverse.bound = widen_bound(inverse.bound, inverse.value, 1 / sqrt(variance.value + variance.bound + epsilon));
    }
    inverse.bound += rounding_error(dtype, 4, inverse.value);
    return inverse;
}

struct statistics measure_terms(struct terms *terms, float epsilon, bool uncentred) {
    struct estimate mean = uncentred ? (struct estimate){0, 0} : terms_mean(terms, (double)terms->count);
    for (size_t i = 0; i < terms->count; i++)
        terms->cells[i].real -= mean.value;
    terms_raise(terms, 2);
    struct estimate variance = terms_mean(terms, (double)terms->count);
    /* An error in the mean shifts all deviations alike, and as they sum to zero it counts only squared. */
    variance.bound += mean.bound * mean.bound;
    return (struct statistics){mean, inverse_deviation(terms->dtype, variance, epsilon)};
}

static struct affine affine_of(const struct statistics *statistics, const struct wide_tensor *inputs,
                               size_t scale_index, size_t bias_index) {
    struct affine affine = {statistics->mean, statistics->inverse_deviation, {0, 0}};
    if (inputs[NORM_SCALE].cells)
        affine.factor = estimate_product(affine.factor, estimate_at(&inputs[NORM_SCALE], scale_index));
    if (inputs[NORM_BIAS].cells)
        affine.bias = estimate_at(&inputs[NORM_BIAS], bias_index);
    return affine;
}

static assay_status check_parameter(const struct node *node, size_t index, size_t channels, size_t groups,
                                    assay_error *error) {
    static const char *const NAMES[] = {"input", "scale", "bias", "mean", "variance"};
    const assay_shape *shape = input_shape(node, index);
    if (shape->rank != 1 || (shape_count(shape) != channels && shape_count(shape) != groups))
        return FAIL(error, ASSAY_BAD_MODEL, "the %s has shape %s, but the input has %zu channels", NAMES[index],
                    shape_text(shape).text, channels);
    return ASSAY_OK;
}

static double statistics_flops(const struct node *node) {
    return 6 * count_output_elements(node);
}

/* ---- Batch normalisation ---- */

static assay_status batch_norm_shapes(const struct node *node, assay_error *error) {
    const struct batch_norm_attrs *attrs = node->attrs;
    TRY(check_axis(attrs->axis, input_shape(node, NORM_X)->rank, error));
    size_t channels = split_at_axis(input_shape(node, NORM_X), attrs->axis).length;
    for (size_t i = NORM_SCALE; i <= NORM_VARIANCE; i++)
        TRY(check_parameter(node, i, channels, channels, error));
    return infer_same_shape(node, error);
}

static size_t batch_norm_scratch_bytes(const struct node *node) {
    return shape_count(input_shape(node, NORM_SCALE)) * sizeof(struct affine);
}

static assay_status batch_norm_reference(const struct evaluation *evaluation) {
    const struct batch_norm_attrs *attrs = evaluation->node->attrs;
    const struct wide_tensor *inputs = evaluation->inputs;
    struct wide_tensor *y = &evaluation->outputs[0];
    struct axis_split split = split_at_axis(&y->type.shape, attrs->axis);
    struct affine *affines = evaluation->scratch;
    for (size_t c = 0; c < split.length; c++) {
        struct statistics statistics = {
            estimate_at(&inputs[NORM_MEAN], c),
            inverse_deviation(y->type.dtype, estimate_at(&inputs[NORM_VARIANCE], c), attrs->epsilon)};
        affines[c] = affine_of(&statistics, inputs, c, c);
    }
    for (size_t outer = 0, at = 0; outer < split.outer; outer++)
        for (size_t c = 0; c < split.length; c++)
            for (size_t inner = 0; inner < split.inner; inner++)
                store_normalized(&affines[c], &inputs[NORM_X], y, at++);
    unary_apply(&attrs->activation, y);
    return ASSAY_OK;
}

static double batch_norm_flops(const struct node *node) {
    return 2 * count_output_elements(node);
}

static const struct attr_field BATCH_NORM_FIELDS[] = {
    ATTR_FIELD(struct batch_norm_attrs, epsilon, ATTR_FLOAT),
    ATTR_FIELD(struct batch_norm_attrs, axis, ATTR_AXIS),
    ATTR_FIELD(struct batch_norm_attrs, activation, ATTR_UNARY),
    {0},
};

const struct op op_batch_norm = {
    .name = "batch_norm",
    .min_inputs = 5,
    .max_inputs = 5,
    .attrs_size = sizeof(struct batch_norm_attrs),
    .fields = BATCH_NORM_FIELDS,
    .aligned_inputs = INPUT(NORM_X),
    .infer_types = infer_common_float_type,
    .infer_shapes = batch_norm_shapes,
    .reference = batch_norm_reference,
    .scratch_bytes = batch_norm_scratch_bytes,
    .flops = batch_norm_flops,
};

/* ---- Layer normalisation ---- */

static assay_status layer_norm_shapes(const struct node *node, assay_error *error) {
    const struct layer_norm_attrs *attrs = node->attrs;
    const assay_shape *x = input_shape(node, NORM_X);
    TRY(check_axis(attrs->first_axis, x->rank, error));
    for (size_t i = NORM_SCALE; i < node->input_count; i++) {
        assay_shape joined;
        if (node->inputs[i] && !(shape_broadcast(x, input_shape(node, i), &joined) && shape_equal(x, &joined)))
            return FAIL(error, ASSAY_BAD_MODEL, "the %s, of shape %s, does not broadcast to %s",
                        i == NORM_SCALE ? "scale" : "bias", shape_text(input_shape(node, i)).text, shape_text(x).text);
    }
    assay_shape rows = *x;
    for (int i = resolve_axis(attrs->first_axis, x->rank); i < x->rank; i++)
        rows.dims[i] = 1;
    for (size_t i = 0; i < node->output_count; i++)
        *output_shape(node, i) = i == 0 ? *x : rows;
    return ASSAY_OK;
}

struct layer_rows {
    size_t count, length;
};

static struct layer_rows layer_rows(const struct node *node) {
    const struct layer_norm_attrs *attrs = node->attrs;
    struct axis_split split = split_at_axis(input_shape(node, NORM_X), attrs->first_axis);
    return (struct layer_rows){split.outer, split.length * split.inner};
}

static size_t layer_norm_scratch_bytes(const struct node *node) {
    return terms_scratch_bytes(layer_rows(node).length);
}

static assay_status layer_norm_reference(const struct evaluation *evaluation) {
    const struct layer_norm_attrs *attrs = evaluation->node->attrs;
    const struct wide_tensor *inputs = evaluation->inputs;
    struct wide_tensor *outputs = evaluation->outputs;
    struct layer_rows rows = layer_rows(evaluation->node);
    struct terms terms = terms_start(evaluation, rows.length);
    /* The walk's rows, which follow the scale and the bias, may be longer or shorter than the normalised ones. */
    struct walk walk = walk_broadcast(&inputs[NORM_X].type.shape, &inputs[NORM_SCALE], 2);
    for (size_t row = 0; row < rows.count; row++) {
        terms.count = 0;
        terms_append(&terms, &inputs[NORM_X], row * rows.length, rows.length, 1);
        struct statistics statistics = measure_terms(&terms, attrs->epsilon, attrs->uncentred);
        for (size_t i = 1; i < evaluation->node->output_count; i++)
            store_estimate(&outputs[i], row, i == 1 ? statistics.mean : statistics.inverse_deviation);
        for (size_t at = row * rows.length; at < (row + 1) * rows.length; at++) {
            if (at == walk.position + walk.length)
                walk_advance(&walk);
            size_t i = at - walk.position;
            struct affine affine = affine_of(&statistics, inputs, walk_offset(&walk, 0, i), walk_offset(&walk, 1, i));
            store_normalized(&affine, &inputs[NORM_X], &outputs[0], at);
        }
    }
    return ASSAY_OK;
}

static const struct attr_field LAYER_NORM_FIELDS[] = {
    ATTR_FIELD(struct layer_norm_attrs, first_axis, ATTR_INT),
    ATTR_FIELD(struct layer_norm_attrs, epsilon, ATTR_FLOAT),
    ATTR_FIELD(struct layer_norm_attrs, uncentred, ATTR_BOOL),
    {0},
};

const struct op op_layer_norm = {
    .name = "layer_norm",
    .min_inputs = 1,
    .max_inputs = 3,
    .max_outputs = 3,
    .attrs_size = sizeof(struct layer_norm_attrs),
    .fields = LAYER_NORM_FIELDS,
    .infer_types = infer_common_float_type,
    .infer_shapes = layer_norm_shapes,
    .reference = layer_norm_reference,
    .scratch_bytes = layer_norm_scratch_bytes,
    .flops = statistics_flops,
};

/* ---- Group normalisation ---- */

struct channel_groups {
    size_t channels, count, width, pixels;
    size_t channel_stride, pixel_stride;
};

static struct channel_groups channel_groups(const struct node *node) {
    const struct group_norm_attrs *attrs = node->attrs;
    const assay_shape *x = input_shape(node, NORM_X);
    struct axis_split split = split_at_axis(x, channel_axis(attrs->layout, x->rank));
    bool first = attrs->layout == CHANNELS_FIRST;
    size_t count = attrs->groups ? (size_t)attrs->groups : split.length;
    return (struct channel_groups){
        .channels = split.length,
        .count = count,
        .width = count ? split.length / count : 0,
        .pixels = first ? split.inner : shape_span(x, 1, x->rank - 1),
        .channel_stride = split.inner,
        .pixel_stride = first ? 1 : split.length,
    };
}

static assay_status group_norm_shapes(const struct node *node, assay_error *error) {
    const struct group_norm_attrs *attrs = node->attrs;
    if (input_shape(node, NORM_X)->rank < 2)
        return FAIL(error, ASSAY_BAD_MODEL, "an input of shape %s has no channels",
                    shape_text(input_shape(node, NORM_X)).text);
    struct channel_groups groups = channel_groups(node);
    if (attrs->groups < 0 || groups.count * groups.width != groups.channels)
        return FAIL(error, ASSAY_BAD_MODEL, "%zu channels do not divide into %" PRId32 " groups", groups.channels,
                    attrs->groups);
    TRY(check_parameter(node, NORM_SCALE, groups.channels, groups.count, error));
    TRY(check_parameter(node, NORM_BIAS, groups.channels, groups.count, error));
    return infer_same_shape(node, error);
}

static size_t group_norm_scratch_bytes(const struct node *node) {
    struct channel_groups groups = channel_groups(node);
    return terms_scratch_bytes(groups.width * groups.pixels);
}

static assay_status group_norm_reference(const struct evaluation *evaluation) {
    const struct group_norm_attrs *attrs = evaluation->node->attrs;
    const struct wide_tensor *inputs = evaluation->inputs, *x = &inputs[NORM_X];
    struct channel_groups groups = channel_groups(evaluation->node);
    struct terms terms = terms_start(evaluation, groups.width * groups.pixels);
    for (size_t image = 0; image < x->count; image += groups.channels * groups.pixels)
        for (size_t group = 0; group < groups.count; group++) {
            size_t first = group * groups.width, end = first + groups.width;
            terms.count = 0;
            for (size_t c = first; c < end; c++)
                terms_append(&terms, x, image + c * groups.channel_stride, groups.pixels, groups.pixel_stride);
            struct statistics statistics = measure_terms(&terms, attrs->epsilon, false);
            for (size_t c = first; c < end; c++) {
                struct affine affine =
                    affine_of(&statistics, inputs, inputs[NORM_SCALE].count == groups.count ? group : c,
                              inputs[NORM_BIAS].count == groups.count ? group : c);
                for (size_t pixel = 0; pixel < groups.pixels; pixel++)
                    store_normalized(&affine, x, &evaluation->outputs[0],
                                     image + c * groups.channel_stride + pixel * groups.pixel_stride);
            }
        }
    return ASSAY_OK;
}

static const struct attr_field GROUP_NORM_FIELDS[] = {
    ATTR_FIELD(struct group_norm_attrs, groups, ATTR_INT),
    ATTR_FIELD(struct group_norm_attrs, epsilon, ATTR_FLOAT),
    ATTR_FIELD(struct group_norm_attrs, layout, ATTR_LAYOUT),
    {0},
};

const struct op op_group_norm = {
    .name = "group_norm",
    .min_inputs = 3,
    .max_inputs = 3,
    .attrs_size = sizeof(struct group_norm_attrs),
    .fields = GROUP_NORM_FIELDS,
    .infer_types = infer_common_float_type,
    .infer_shapes = group_norm_shapes,
    .reference = group_norm_reference,
    .scratch_bytes = group_norm_scratch_bytes,
    .flops = statistics_flops,
};

/* ---- Local response normalisation ---- */

static assay_status lrn_shapes(const struct node *node, assay_error *error) {
    const struct lrn_attrs *attrs = node->attrs;
    if (attrs->size < 1)
        return FAIL(error, ASSAY_BAD_MODEL, "the size must be at least 1, not %" PRId32, attrs->size);
    TRY(check_axis(attrs->axis, input_shape(node, 0)->rank, error));
    return infer_same_shape(node, error);
}

static size_t lrn_scratch_bytes(const struct node *node) {
    const struct lrn_attrs *attrs = node->attrs;
    return terms_scratch_bytes(split_at_axis(input_shape(node, 0), attrs->axis).length);
}

static struct estimate damp(const struct lrn_attrs *attrs, struct estimate x, struct terms *neighbours) {
    terms_raise(neighbours, 2);
    struct estimate energy = terms_mean(neighbours, attrs->size);
    struct estimate base = {attrs->bias + attrs->alpha * energy.value, scale_bound(energy.bound, attrs->alpha)};
    base.bound += rounding_error(neighbours->dtype, 4, fabsf(attrs->bias) + fabs(attrs->alpha * energy.value));
    struct estimate y = estimate_product(x, estimate_power(neighbours->dtype, base, -attrs->beta));
    y.bound += rounding_error(neighbours->dtype, 2, fabs(y.value));
    return y;
}

static assay_status lrn_reference(const struct evaluation *evaluation) {
    const struct lrn_attrs *attrs = evaluation->node->attrs;
    const struct wide_tensor *x = &evaluation->inputs[0];
    struct axis_split split = split_at_axis(&x->type.shape, attrs->axis);
    struct terms terms = terms_start(evaluation, split.length);
    size_t size = (size_t)attrs->size;
    for (size_t outer = 0, at = 0; outer < split.outer; outer++)
        for (size_t c = 0; c < split.length && !pool_is_stopped(evaluation->pool); c++) {
            size_t before = min_size((size - 1) / 2, c), after = min_size(size / 2, split.length - 1 - c);
            for (size_t inner = 0; inner < split.inner; inner++, at++) {
                terms.count = 0;
                terms_append(&terms, x, at - before * split.inner, before + 1 + after, split.inner);
                store_estimate(&evaluation->outputs[0], at, damp(attrs, estimate_at(x, at), &terms));
            }
        }
    return ASSAY_OK;
}

static const struct attr_field LRN_FIELDS[] = {
    ATTR_FIELD(struct lrn_attrs, size, ATTR_INT),   ATTR_FIELD(struct lrn_attrs, alpha, ATTR_FLOAT),
    ATTR_FIELD(struct lrn_attrs, beta, ATTR_FLOAT), ATTR_FIELD(struct lrn_attrs, bias, ATTR_FLOAT),
    ATTR_FIELD(struct lrn_attrs, axis, ATTR_AXIS),  {0},
};

const struct op op_lrn = {
    .name = "lrn",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs_size = sizeof(struct lrn_attrs),
    .fields = LRN_FIELDS,
    .aligned_inputs = INPUT(0),
    .infer_types = infer_common_float_type,
    .infer_shapes = lrn_shapes,
    .reference = lrn_reference,
    .scratch_bytes = lrn_scratch_bytes,
    .flops = statistics_flops,
};
