/* The element-wise operators of training. The gradients of windows are with convolution and pooling. */
#include "ops/gradients.h"

#include "ops/rounding.h"
#include "ops/rules.h"
#include "ops/terms.h"

static assay_status clip_gradient_shape(const struct node *node, assay_error *error) {
    if (!shape_equal(input_shape(node, 0), input_shape(node, 1)))
        return FAIL(error, ASSAY_BAD_MODEL, "a gradient of shape %s does not suit a result of shape %s",
                    shape_text(input_shape(node, 1)).text, shape_text(input_shape(node, 0)).text);
    return infer_same_shape(node, error);
}

static assay_status clip_gradient_reference(const struct evaluation *evaluation) {
    const struct unary_attrs *clip = evaluation->node->attrs;
    for (size_t i = 0; i < evaluation->outputs[0].count; i++) {
        struct estimate y = estimate_at(&evaluation->inputs[0], i), incoming = estimate_at(&evaluation->inputs[1], i);
        struct estimate result = is_within_clip(clip, y.value) ? incoming : (struct estimate){0, 0};
        if (y.bound > 0 && fmin(fabs(y.value - clip->alpha), fabs(y.value - clip->beta)) <= y.bound)
            result.bound = fabs(incoming.value) + incoming.bound;
        store_estimate(&evaluation->outputs[0], i, result);
    }
    return ASSAY_OK;
}

static const struct attr_field CLIP_FIELDS[] = {
    ATTR_FIELD(struct unary_attrs, alpha, ATTR_FLOAT),
    ATTR_FIELD(struct unary_attrs, beta, ATTR_FLOAT),
    {0},
};

const struct op op_clip_gradient = {
    .name = "clip_gradient",
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs_size = sizeof(struct unary_attrs),
    .fields = CLIP_FIELDS,
    .aligned_inputs = INPUT(0) | INPUT(1),
    .infer_types = infer_common_float_type,
    .infer_shapes = clip_gradient_shape,
    .reference = clip_gradient_reference,
    .flops = count_output_elements,
};

/* ---- Optimisers, whose inputs are those of their graph, and so exact ---- */

enum { STATE, GRADIENT, SETTINGS };

static assay_status descent_shape(const struct node *node, assay_error *error) {
    const assay_shape *gradient = input_shape(node, GRADIENT);
    assay_shape state = {2, {node->op == &op_sgd ? SGD_ROWS : ADAMW_ROWS, (int64_t)shape_count(gradient)}};
    if (gradient->rank != 1 || !shape_equal(input_shape(node, STATE), &state))
        return FAIL(error, ASSAY_BAD_MODEL, "a state of shape %s does not suit a gradient of shape %s",
                    shape_text(input_shape(node, STATE)).text, shape_text(gradient).text);
    if (shape_count(input_shape(node, SETTINGS)) != SETTING_COUNT)
        return FAIL(error, ASSAY_BAD_MODEL, "it takes %d settings", SETTING_COUNT);
    return infer_same_shape(node, error);
}

static double error_of(const struct evaluation *evaluation, double roundings, double magnitude) {
    return evaluation->outputs[0].bounds ? rounding_error(evaluation->outputs[0].type.dtype, roundings, magnitude) : 0;
}

static assay_status sgd_reference(const struct evaluation *evaluation) {
    const union cell *state = evaluation->inputs[STATE].cells, *settings = evaluation->inputs[SETTINGS].cells;
    double rate = settings[SETTING_RATE].real;
    for (size_t i = 0, n = evaluation->inputs[GRADIENT].count; i < n; i++) {
        double w = state[i].real, gradient = evaluation->inputs[GRADIENT].cells[i].real;
        double l1 = settings[SETTING_L1].real * (w < 0 ? -1 : 1), l2 = settings[SETTING_L2].real * w;
        double kept = settings[SETTING_MOMENTUM].real * state[n + i].real;
        struct estimate v = {kept - rate * (gradient + l1 + l2),
                             error_of(evaluation, 6, fabs(kept) + fabs(rate) * (fabs(gradient) + fabs(l1) + fabs(l2)))};
        store_estimate(&evaluation->outputs[0], n + i, v);
        store_estimate(&evaluation->outputs[0], i,
                       (struct estimate){w + v.value, v.bound + error_of(evaluation, 2, fabs(w) + fabs(v.value))});
    }
    return ASSAY_OK;
}

static struct estimate moving_average(const struct evaluation *evaluation, double decay, double old, double term) {
    double kept = decay * old, added = (1 - decay) * term;
    return (struct estimate){kept + added, error_of(evaluation, 5, fabs(kept) + fabs(added))};
}

static assay_status adamw_reference(const struct evaluation *evaluation) {
    const union cell *state = evaluation->inputs[STATE].cells, *settings = evaluation->inputs[SETTINGS].cells;
    double rate = settings[SETTING_RATE].real;
    for (size_t i = 0, n = evaluation->inputs[GRADIENT].count; i < n; i++) {
        double g = evaluation->inputs[GRADIENT].cells[i].real;
        struct estimate m = moving_average(evaluation, settings[SETTING_MOMENTUM].real, state[n + i].real, g);
        struct estimate s = moving_average(evaluation, settings[SETTING_BETA2].real, state[2 * n + i].real, g * g);
        double spread = sqrt(s.value * settings[SETTING_SECOND_CORRECTION].real) + settings[SETTING_EPSILON].real;
        double factor = rate * settings[SETTING_FIRST_CORRECTION].real / spread, step = factor * m.value;
        double kept = state[i].real * (1 - rate * settings[SETTING_L2].real);
        double bound = fabs(factor) * m.bound + error_of(evaluation, 12, fabs(step)) +
                       error_of(evaluation, 5, fabs(state[i].real) + fabs(kept));
        store_estimate(&evaluation->outputs[0], i, (struct estimate){kept - step, bound});
        store_estimate(&evaluation->outputs[0], n + i, m);
        store_estimate(&evaluation->outputs[0], 2 * n + i, s);
    }
    return ASSAY_OK;
}

const struct op op_sgd = {
    .name = "sgd",
    .min_inputs = 3,
    .max_inputs = 3,
    .infer_types = infer_common_float_type,
    .infer_shapes = descent_shape,
    .reference = sgd_reference,
};

const struct op op_adamw = {
    .name = "adamw",
    .min_inputs = 3,
    .max_inputs = 3,
    .infer_types = infer_common_float_type,
    .infer_shapes = descent_shape,
    .reference = adamw_reference,
};
