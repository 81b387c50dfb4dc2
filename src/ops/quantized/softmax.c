/* Softmax and its logarithm: in fixed point for bytes, and by two tables for int16. The recipe decides the result's
 * scale and zero point. */
#include "base/arithmetic.h"
#include "ops/quantized/fixed_point.h"
#include "ops/quantized/recipes.h"
#include "ops/quantized/records.h"
#include "ops/quantized/tables.h"
#include "ops/rules.h"

struct softmax {
    struct rescale rescale; /* from a difference of inputs to the exponential's argument */
    int64_t radius;         /* a byte that is further below the largest counts for nothing */
    struct integer_range range;
    int result_bits;
    struct table exponential, reciprocal;
};

/* Holds each input less the largest, and then the results. */
struct row {
    union cell *cells;
    size_t length, stride;
};

static int64_t *element(const struct row *row, size_t i) {
    return &row->cells[i * row->stride].integer;
}

static int32_t byte_exponential(const struct softmax *softmax, int64_t difference) {
    return -difference > softmax->radius ? 0 : fixed_exp(rescale_apply(&softmax->rescale, difference));
}

/* In Q12, but wider, so that a long row does not overflow. */
static int64_t byte_sum(const struct softmax *softmax, const struct row *row) {
    int64_t sum = 0;
    for (size_t i = 0; i < row->length; i++)
        sum += fixed_shift_right(byte_exponential(softmax, *element(row, i)), 12);
    return sum;
}

static void byte_shares(const struct softmax *softmax, const struct row *row) {
    int64_t sum = byte_sum(softmax, row);
    int32_t reciprocal = fixed_reciprocal(sum);
    int bits = floor_log2(sum) + 12 - softmax->result_bits;
    for (size_t i = 0; i < row->length; i++) {
        int32_t share = fixed_multiply(reciprocal, byte_exponential(softmax, *element(row, i)));
        *element(row, i) = min_int(softmax->range.low + fixed_shift_right(share, bits), softmax->range.high);
    }
}

static void byte_logarithms(const struct softmax *softmax, const struct row *row) {
    int32_t log_sum = fixed_log((int32_t)min_int(byte_sum(softmax, row), INT32_MAX));
    for (size_t i = 0; i < row->length; i++) {
        int64_t *x = element(row, i);
        int64_t logarithm = -*x > softmax->radius ? INT32_MIN : (int64_t)rescale_apply(&softmax->rescale, *x) - log_sum;
        int32_t sixteenths = fixed_shift_right((int32_t)max_int(logarithm, INT32_MIN), 22);
        *x = clamp_int(softmax->range.high + sixteenths, softmax->range.low, softmax->range.high);
    }
}

static void wide_shares(const struct softmax *softmax, const struct row *row) {
    int64_t sum = 0;
    for (size_t i = 0; i < row->length; i++) {
        int64_t *x = element(row, i);
        *x = table_look_up(&softmax->exponential, (int64_t)rescale_apply(&softmax->rescale, *x) + INT16_MAX);
        sum += *x;
    }
    /* The sum is 2^bits * (1 + f), and the table's range stands for f from 0 to 1. */
    int bits = floor_log2(max_int(sum, 1));
    int64_t half = ((int64_t)1 << bits) / 2, mantissa = (sum * 65536 + half) >> bits;
    int64_t reciprocal = table_look_up(&softmax->reciprocal, mantissa - 65536 + INT16_MIN);
    for (size_t i = 0; i < row->length; i++)
        *element(row, i) = clamp_int((*element(row, i) * reciprocal + half) >> bits, 0, INT16_MAX);
}

static double exponential(const void *context, double x) {
    (void)context;
    return exp(x);
}

static double reciprocal_of_one_plus(const void *context, double x) {
    (void)context;
    return 1 / (1 + x);
}

static void prepare(const struct node *node, struct softmax *softmax) {
    const struct softmax_attrs *attrs = node->attrs;
    const struct type *x = &node->inputs[0]->type, *y = &node->outputs[0]->type;
    float beta = attrs->beta == 0 ? 1 : attrs->beta;
    softmax->range = stored_range(y);
    softmax->result_bits = 8 * (int)assay_dtype_size(y->dtype);
    if (x->dtype == ASSAY_INT16) {
        softmax->rescale =
            rescale_of(combined_scale((double)scale_of(x, 0) * beta, node->rounding) / (10.0 / 65535), node->rounding);
        table_fill(&softmax->exponential, &(struct tabulated_function){exponential, NULL, -10, 0, 2, ASSAY_FLOAT64});
        table_fill(&softmax->reciprocal,
                   &(struct tabulated_function){reciprocal_of_one_plus, NULL, 0, 1, 2, ASSAY_FLOAT64});
        return;
    }
    softmax->rescale = rescale_of(ldexp((double)beta * scale_of(x, 0), 26), node->rounding);
    softmax->radius = (int64_t)ldexp(31, 26 - softmax->rescale.exponent);
}

bool softmax_recipe(const struct node *node, int32_t exponentials[UINT8_MAX + 1]) {
    if (((const struct softmax_attrs *)node->attrs)->log || node->outputs[0]->type.dtype == ASSAY_INT16)
        return false;
    struct softmax softmax;
    prepare(node, &softmax);
    for (int distance = 0; distance <= UINT8_MAX; distance++)
        exponentials[distance] = byte_exponential(&softmax, -distance);
    return true;
}

static assay_status check_result(const struct type *y, int steps_in_one, int64_t zero_point, assay_error *error) {
    if (fabs((double)scale_of(y, 0) * steps_in_one - 1) > 1e-3 || zero_point_of(y, 0) != zero_point)
        return FAIL(error, ASSAY_UNSUPPORTED, "the result must have the scale 1/%d and the zero point %d", steps_in_one,
                    (int)zero_point);
    return ASSAY_OK;
}

static assay_status check_types(const struct node *node, assay_error *error) {
    const struct softmax_attrs *attrs = node->attrs;
    const struct type *x = &node->inputs[0]->type, *y = &node->outputs[0]->type;
    TRY(check_activation(x, "the input", error));
    TRY(check_activation(y, "the result", error));
    if (!(attrs->beta >= 0 && isfinite(attrs->beta)))
        return FAIL(error, ASSAY_UNSUPPORTED, "beta must be positive, not %g", (double)attrs->beta);
    if (y->dtype == ASSAY_INT16 ? attrs->log : x->dtype != y->dtype)
        return FAIL(error, ASSAY_UNSUPPORTED, "there is no recipe from %s to %s", assay_dtype_name(x->dtype),
                    assay_dtype_name(y->dtype));
    if (attrs->log)
        return check_result(y, 16, stored_range(y).high, error);
    if (x->dtype == ASSAY_INT16)
        return check_result(y, 32768, 0, error);
    /* TFLite leaves the others unchecked, and ONE's quantiser gives uint8 the scale 1/255. */
    return y->dtype == ASSAY_INT8 ? check_result(y, 256, INT8_MIN, error) : ASSAY_OK;
}

static assay_status reference(const struct evaluation *evaluation) {
    const struct softmax_attrs *attrs = evaluation->node->attrs;
    const struct wide_tensor *x = &evaluation->inputs[0];
    struct axis_split split = split_at_axis(&x->type.shape, attrs->axis);
    struct softmax softmax;
    prepare(evaluation->node, &softmax);
    void (*finish)(const struct softmax *, const struct row *) = attrs->log ? byte_logarithms : byte_shares;
    if (x->type.dtype == ASSAY_INT16)
        finish = wide_shares;
    for (size_t outer = 0; outer < split.outer; outer++)
        for (size_t inner = 0; inner < split.inner; inner++) {
            size_t first = outer * split.length * split.inner + inner;
            struct row from = {x->cells + first, split.length, split.inner};
            struct row row = {evaluation->outputs[0].cells + first, split.length, split.inner};
            int64_t largest = INT16_MIN;
            for (size_t i = 0; i < row.length; i++)
                largest = max_int(largest, *element(&from, i));
            for (size_t i = 0; i < row.length; i++)
                *element(&row, i) = *element(&from, i) - largest;
            finish(&softmax, &row);
        }
    return ASSAY_OK;
}

const struct quantized_op QUANTIZED_SOFTMAX = {.check_types = check_types, .reference = reference};
