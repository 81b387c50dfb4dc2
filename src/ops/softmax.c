/* Softmax and its logarithm along one axis. */
#include "ops/quantized/records.h"
#include "ops/rounding.h"
#include "ops/rules.h"
#include "ops/terms.h"

static assay_status softmax_shapes(const struct node *node, assay_error *error) {
    const struct softmax_attrs *attrs = node->attrs;
    TRY(check_axis(attrs->axis, input_shape(node, 0)->rank, error));
    return infer_same_shape(node, error);
}

static size_t softmax_scratch_bytes(const struct node *node) {
    const struct softmax_attrs *attrs = node->attrs;
    return terms_scratch_bytes(split_at_axis(input_shape(node, 0), attrs->axis).length);
}

static void store_shares(const struct terms *powers, struct wide_tensor *y, size_t first, size_t stride) {
    struct estimate inverse = estimate_power(powers->dtype, terms_sum(powers), -1);
    for (size_t i = 0; i < powers->count; i++) {
        struct estimate share = estimate_product((struct estimate){powers->cells[i].real, powers->bounds[i]}, inverse);
        share.bound += powers->bounded ? rounding_error(powers->dtype, 2, share.value) : 0;
        store_estimate(y, first + i * stride, share);
    }
}

static void store_logarithms(const struct terms *powers, double shift, const struct wide_tensor *x,
                             struct wide_tensor *y, size_t first, size_t stride) {
    struct estimate log_sum = terms_log_sum(powers);
    for (size_t i = 0, at = first; i < powers->count; i++, at += stride) {
        double logarithm = x->cells[at].real - shift - log_sum.value;
        double bound = bound_at(x, at) + log_sum.bound + rounding_error(powers->dtype, 4, fabs(logarithm));
        store_estimate(y, at, (struct estimate){logarithm, bound});
    }
}

static assay_status softmax_reference(const struct evaluation *evaluation) {
    const struct softmax_attrs *attrs = evaluation->node->attrs;
    const struct wide_tensor *x = &evaluation->inputs[0];
    struct wide_tensor *y = &evaluation->outputs[0];
    struct axis_split split = split_at_axis(&x->type.shape, attrs->axis);
    struct terms terms = terms_start(evaluation, split.length);
    for (size_t outer = 0; outer < split.outer; outer++)
        for (size_t inner = 0; inner < split.inner; inner++) {
            size_t first = outer * split.length * split.inner + inner;
            terms.count = 0;
            terms_append(&terms, x, first, split.length, split.inner);
            double shift = terms_exponentiate(&terms);
            if (attrs->log)
                store_logarithms(&terms, shift, x, y, first, split.inner);
            else
                store_shares(&terms, y, first, split.inner);
        }
    return ASSAY_OK;
}

static double softmax_flops(const struct node *node) {
    return 5 * count_output_elements(node);
}

static const struct attr_field SOFTMAX_FIELDS[] = {
    ATTR_FIELD(struct softmax_attrs, axis, ATTR_AXIS),
    ATTR_FIELD(struct softmax_attrs, log, ATTR_BOOL),
    ATTR_FIELD(struct softmax_attrs, beta, ATTR_FLOAT),
    {0},
};

const struct op op_softmax = {
    .name = "softmax",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs_size = sizeof(struct softmax_attrs),
    .fields = SOFTMAX_FIELDS,
    .aligned_inputs = INPUT(0),
    .infer_types = infer_common_float_type,
    .infer_shapes = softmax_shapes,
    .reference = softmax_reference,
    .scratch_bytes = softmax_scratch_bytes,
    .flops = softmax_flops,
    .quantized = &QUANTIZED_SOFTMAX,
};
