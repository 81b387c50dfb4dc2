/* The reference gives no bounds: the verifier replays the nodes that were fused, and carries theirs. */
#include "ops/attention.h"

#include "ops/rules.h"

#include <math.h>

static assay_status attention_types(const struct node *node, assay_error *error) {
    set_output_dtype(node, 0, node->inputs[ATTENTION_QUERY]->type.dtype);
    return check_not_quantized(node, error);
}

static assay_status attention_shapes(const struct node *node, assay_error *error) {
    const struct attention_attrs *attrs = node->attrs;
    assay_shape *shape = output_shape(node, 0);
    shape->rank = attrs->rank;
    for (int axis = 0; axis < attrs->rank; axis++)
        shape->dims[axis] = attrs->dims[axis];
    return shape_check(shape, ASSAY_BAD_MODEL, error);
}

static int64_t attention_rows(const struct attention_attrs *attrs) {
    int64_t rows = 1;
    for (int loop = 0; loop < ATTENTION_LOOPS; loop++)
        rows *= attrs->extents[loop];
    return rows;
}

/* NULL for an input that is left out. */
static union cell *attention_row(const struct evaluation *evaluation, int tensor, int64_t row) {
    const struct attention_attrs *attrs = evaluation->node->attrs;
    union cell *cells = tensor == ATTENTION_RESULT ? evaluation->outputs[0].cells : evaluation->inputs[tensor].cells;
    int64_t offset = attrs->layouts[tensor].offset;
    for (int loop = ATTENTION_LOOPS; loop-- > 0; row /= attrs->extents[loop])
        offset += row % attrs->extents[loop] * attrs->layouts[tensor].strides[loop];
    return cells ? cells + offset : NULL;
}

static void score_keys(const struct evaluation *evaluation, int64_t row, double *scores) {
    const struct attention_attrs *attrs = evaluation->node->attrs;
    const struct attention_layout *layout = &attrs->layouts[ATTENTION_KEY];
    const union cell *query = attention_row(evaluation, ATTENTION_QUERY, row);
    const union cell *keys = attention_row(evaluation, ATTENTION_KEY, row);
    const union cell *bias = attention_row(evaluation, ATTENTION_BIAS, row);
    const union cell *condition = attention_row(evaluation, ATTENTION_CONDITION, row);
    for (int64_t key = 0; key < attrs->keys; key++) {
        double product = 0;
        for (int64_t k = 0; k < attrs->depth; k++)
            product += query[k].real * keys[key * layout->key_stride + k * layout->column_stride].real;
        bool is_filled = condition && condition[key].integer == attrs->fills_where;
        scores[key] = (is_filled ? attrs->filler : product * attrs->scale) + (bias ? bias[key].real : 0);
    }
}

static void weigh_keys(const struct attention_attrs *attrs, double *scores) {
    double largest = -INFINITY, total = 0;
    for (int32_t key = 0; key < attrs->keys; key++)
        largest = scores[key] > largest ? scores[key] : largest;
    for (int32_t key = 0; key < attrs->keys; key++)
        total += scores[key] = exp(scores[key] - largest);
    for (int32_t key = 0; key < attrs->keys; key++)
        scores[key] = attrs->zeroes_nan && isnan(total) ? 0 : scores[key] / total;
}

static assay_status attention_reference(const struct evaluation *evaluation) {
    const struct attention_attrs *attrs = evaluation->node->attrs;
    const struct attention_layout *layout = &attrs->layouts[ATTENTION_VALUE];
    double *weights = evaluation->scratch;
    for (int64_t row = 0; row < attention_rows(attrs) && !pool_is_stopped(evaluation->pool); row++) {
        score_keys(evaluation, row, weights);
        weigh_keys(attrs, weights);
        const union cell *values = attention_row(evaluation, ATTENTION_VALUE, row);
        union cell *result = attention_row(evaluation, ATTENTION_RESULT, row);
        for (int64_t column = 0; column < attrs->width; column++) {
            double sum = 0;
            for (int64_t key = 0; key < attrs->keys; key++)
                sum += weights[key] * values[key * layout->key_stride + column * layout->column_stride].real;
            result[column].real = sum;
        }
    }
    return ASSAY_OK;
}

static size_t attention_scratch_bytes(const struct node *node) {
    return (size_t)((const struct attention_attrs *)node->attrs)->keys * sizeof(double);
}

static double attention_flops(const struct node *node) {
    const struct attention_attrs *attrs = node->attrs;
    return (double)attention_rows(attrs) * attrs->keys * (2.0 * attrs->depth + 2.0 * attrs->width + 5);
}

static const struct attr_field ATTENTION_FIELDS[] = {
    ATTR_FIELD(struct attention_attrs, keys, ATTR_INT),
    ATTR_FIELD(struct attention_attrs, depth, ATTR_INT),
    ATTR_FIELD(struct attention_attrs, scale, ATTR_FLOAT),
    ATTR_FIELD(struct attention_attrs, zeroes_nan, ATTR_BOOL),
    {0},
};

const struct op op_attention = {
    .name = "attention",
    .min_inputs = ATTENTION_BIAS,
    .max_inputs = ATTENTION_RESULT,
    .attrs_size = sizeof(struct attention_attrs),
    .fields = ATTENTION_FIELDS,
    .infer_types = attention_types,
    .infer_shapes = attention_shapes,
    .reference = attention_reference,
    .scratch_bytes = attention_scratch_bytes,
    .flops = attention_flops,
};
