/* Functions of one quantised element. Where scales are combined in float32 here, TFLite does so too. */
#include "base/arithmetic.h"
#include "ops/quantized/fixed_point.h"
#include "ops/quantized/fixed_point16.h"
#include "ops/quantized/records.h"
#include "ops/quantized/tables.h"
#include "ops/rules.h"

#include <stdlib.h>

struct mapping {
    const struct unary_attrs *attrs;
    const struct type *x, *y;
    float x_scale, y_scale;
    enum rounding rounding;
    /* Takes and gives steps: stored integers less their zero points. */
    int64_t (*apply)(const struct mapping *mapping, int64_t steps);
    struct rescale rescale, second_rescale;
    struct table table;
};

/* ---- Rescaling ---- */

static int64_t apply_slopes(const struct mapping *mapping, int64_t steps) {
    return rescale_apply(steps < 0 ? &mapping->second_rescale : &mapping->rescale, steps);
}

static void prepare_slopes(struct mapping *mapping) {
    float slope = mapping->attrs->kind == UNARY_LEAKY_RELU ? mapping->attrs->alpha : 1;
    mapping->rescale = rescale_of_ratio(mapping->x_scale, 1, mapping->y_scale, mapping->rounding);
    mapping->second_rescale = rescale_of_ratio(mapping->x_scale, slope, mapping->y_scale, mapping->rounding);
    mapping->apply = apply_slopes;
}

static int64_t apply_abs(const struct mapping *mapping, int64_t steps) {
    return apply_slopes(mapping, llabs(steps));
}

static void prepare_abs(struct mapping *mapping) {
    prepare_slopes(mapping);
    mapping->apply = apply_abs;
}

/* ---- The real function, in float32: at every byte, or at the knots of a table for int16 ---- */

static double real_function(const void *context, double argument) {
    const struct mapping *mapping = context;
    enum unary_kind kind = mapping->attrs->kind;
    float x = (float)argument;
    if (kind == UNARY_SIGMOID)
        return 1 / (1 + expf(-x));
    if (kind == UNARY_TANH)
        return tanhf(x);
    if (kind == UNARY_GELU)
        return 0.5F * x * erfcf(x * (float)-M_SQRT1_2);
    if (kind == UNARY_GELU_TANH)
        return 0.5F * x * (1 + tanhf((float)(M_2_SQRTPI * M_SQRT1_2) * (x + 0.044715F * x * x * x)));
    if (kind == UNARY_LOG && x <= 0)
        return (float)(stored_range(mapping->y).low - zero_point_of(mapping->y, 0)) * mapping->y_scale;
    if (kind == UNARY_RSQRT)
        return x <= 0 ? INT16_MAX * mapping->y_scale : 1 / sqrtf(x);
    union cell cell = {.real = x};
    unary_apply(mapping->attrs, &(struct wide_tensor){.count = 1, .cells = &cell});
    return cell.real;
}

static int64_t apply_real(const struct mapping *mapping, int64_t steps) {
    float y = (float)real_function(mapping, mapping->x_scale * (float)steps);
    return cell_from_real(ASSAY_INT32, roundf(y * (1 / mapping->y_scale))).integer;
}

static int64_t apply_table(const struct mapping *mapping, int64_t steps) {
    return table_look_up(&mapping->table, steps + zero_point_of(mapping->x, 0));
}

static void prepare_real(struct mapping *mapping) {
    mapping->apply = apply_real;
    if (mapping->x->dtype != ASSAY_INT16)
        return;
    float x_zero = (float)zero_point_of(mapping->x, 0);
    table_fill(&mapping->table, &(struct tabulated_function){
                                    .evaluate = real_function,
                                    .context = mapping,
                                    .first = mapping->x_scale * (INT16_MIN - x_zero),
                                    .last = mapping->x_scale * (INT16_MAX - x_zero),
                                    .result_span = mapping->y_scale * INT16_MAX - mapping->y_scale * INT16_MIN,
                                    .precision = ASSAY_FLOAT32,
                                });
    mapping->apply = apply_table;
}

/* LiteRT truncates a square root, and refuses a negative argument, which here gives zero. */
static int64_t apply_sqrt(const struct mapping *mapping, int64_t steps) {
    return cell_from_real(ASSAY_INT32, sqrtf(mapping->x_scale * (float)steps) / mapping->y_scale).integer;
}

static void prepare_sqrt(struct mapping *mapping) {
    mapping->apply = apply_sqrt;
}

/* LiteRT negates the stored integer, whatever the scales, and lets it wrap. It has no kernel for uint8. */
static int64_t apply_neg(const struct mapping *mapping, int64_t steps) {
    uint64_t stored = (uint64_t)(steps + zero_point_of(mapping->x, 0));
    return wrap_integer(dtype_traits(mapping->y->dtype), 0 - stored) - zero_point_of(mapping->y, 0);
}

static void prepare_neg(struct mapping *mapping) {
    mapping->apply = mapping->x->dtype == ASSAY_UINT8 ? apply_real : apply_neg;
}

/* ---- Logistic and tanh of int16 ---- */

static int64_t apply_sigmoid16(const struct mapping *mapping, int64_t steps) {
    int bits = -mapping->rescale.exponent;
    int64_t argument = (steps * mapping->rescale.multiplier + ((int64_t)1 << bits) / 2) >> bits;
    return (mapping->attrs->kind == UNARY_TANH ? table_tanh : table_logistic)(&mapping->table, argument);
}

/* TFLite takes a scale for a power of two if it is this close to one. */
static bool is_near_power(float scale, int exponent) {
    return fabsf(log2f(scale) - (float)exponent) < 1e-3F;
}

static void prepare_sigmoid(struct mapping *mapping) {
    mapping->apply = apply_real;
    if (mapping->x->dtype != ASSAY_INT16)
        return;
    double factor = 3 * 4096.0 * mapping->x_scale;
    if (is_near_power(mapping->x_scale, -12) ||
        (mapping->attrs->kind == UNARY_TANH && is_near_power(mapping->x_scale, -11)))
        factor = round(factor);
    /* The factor is truncated to 15 bits. */
    int bits = 0;
    while (ldexp(factor, bits) <= INT16_MAX / 2.0 && bits <= 30)
        bits++;
    mapping->rescale.multiplier = (int32_t)cell_from_real(ASSAY_INT32, ldexp(factor, bits)).integer;
    mapping->rescale.exponent = -bits;
    table_fill_sigmoid(&mapping->table);
    mapping->apply = apply_sigmoid16;
}

/* ---- Hard swish of bytes, in 16-bit arithmetic ---- */

static int32_t multiply16(int32_t x, const struct rescale *rescale) {
    return saturate16((x * rescale_short_multiplier(rescale) + (1 << 14)) >> 15);
}

static int64_t apply_hard_swish(const struct mapping *mapping, int64_t steps) {
    int32_t x = (int32_t)steps * 128, exponent = mapping->second_rescale.exponent;
    /* x / 3, saturated to [-1, 1]. The last doubling waits for the product, which would undo a saturation. */
    int32_t third =
        multiply16(saturate16(fixed_shift_left(x, (int)max_int(exponent - 1, 0))), &mapping->second_rescale);
    third = exponent > 0 ? saturate16(2 * (int64_t)third) : fixed_shift_right(third, -exponent);
    int32_t gate = (third + 32768) / 2, product = gate * multiply16(x, &mapping->rescale) / 32768;
    exponent = mapping->rescale.exponent;
    return exponent > 0 ? fixed_shift_left(product, exponent) : fixed_shift_right(product, -exponent);
}

static void prepare_hard_swish(struct mapping *mapping) {
    bool is_usual = mapping->attrs->alpha == 1.0F / 6 && mapping->attrs->beta == 0.5F;
    float fine_scale = mapping->x_scale / 128;
    mapping->rescale = rescale_of(fine_scale / mapping->y_scale, mapping->rounding);
    mapping->second_rescale = rescale_of(fine_scale / (3.0F / 32768), mapping->rounding);
    mapping->apply = is_usual && mapping->x->dtype != ASSAY_INT16 ? apply_hard_swish : apply_real;
}

/* ---- The reciprocal square root of bytes ---- */

/* TFLite refuses a negative argument; here it saturates, as zero does. */
static int64_t apply_rsqrt(const struct mapping *mapping, int64_t steps) {
    enum { FRACTION_BITS = 20 };
    if (steps <= 0)
        return INT32_MAX;
    struct rescale root = rescale_shifted(inverse_sqrt((int32_t)steps, mapping->rounding), FRACTION_BITS);
    struct rescale result = rescale_shifted(mapping->rescale, -FRACTION_BITS);
    return rescale_apply(&result, rescale_apply(&root, 1));
}

static void prepare_rsqrt(struct mapping *mapping) {
    mapping->rescale = rescale_of(1.0 / (sqrtf(mapping->x_scale) * mapping->y_scale), mapping->rounding);
    mapping->apply = apply_rsqrt;
    if (mapping->x->dtype == ASSAY_INT16)
        prepare_real(mapping);
}

static void (*const PREPARATIONS[UNARY_KIND_COUNT])(struct mapping *mapping) = {
    [UNARY_CLIP] = prepare_slopes,     [UNARY_LEAKY_RELU] = prepare_slopes, [UNARY_ABS] = prepare_abs,
    [UNARY_SIGMOID] = prepare_sigmoid, [UNARY_TANH] = prepare_sigmoid,      [UNARY_HARD_SWISH] = prepare_hard_swish,
    [UNARY_RSQRT] = prepare_rsqrt,     [UNARY_EXP] = prepare_real,          [UNARY_LOG] = prepare_real,
    [UNARY_ELU] = prepare_real,        [UNARY_GELU] = prepare_real,         [UNARY_GELU_TANH] = prepare_real,
    [UNARY_SQRT] = prepare_sqrt,       [UNARY_NEG] = prepare_neg,
};

static assay_status check_types(const struct node *node, assay_error *error) {
    enum unary_kind kind = ((const struct unary_attrs *)node->attrs)->kind;
    const struct type *y = &node->outputs[0]->type;
    if (!PREPARATIONS[kind])
        return FAIL(error, ASSAY_UNSUPPORTED, "%s has no quantised form", unary_name(kind));
    TRY(check_activations(node, 1, error));
    if (PREPARATIONS[kind] == prepare_sigmoid && y->dtype == ASSAY_INT16 && !is_near_power(scale_of(y, 0), -15))
        return FAIL(error, ASSAY_UNSUPPORTED, "an int16 %s has the scale 1/32768, not %g", unary_name(kind),
                    (double)scale_of(y, 0));
    return ASSAY_OK;
}

static assay_status reference(const struct evaluation *evaluation) {
    const struct wide_tensor *x = &evaluation->inputs[0];
    struct wide_tensor *y = &evaluation->outputs[0];
    struct mapping mapping = {.attrs = evaluation->node->attrs,
                              .x = &x->type,
                              .y = &y->type,
                              .x_scale = scale_of(&x->type, 0),
                              .y_scale = scale_of(&y->type, 0),
                              .rounding = evaluation->node->rounding};
    PREPARATIONS[mapping.attrs->kind](&mapping);
    struct integer_range range = activation_range(mapping.attrs, &y->type);
    for (size_t i = 0; i < y->count; i++) {
        int64_t steps = mapping.apply(&mapping, x->cells[i].integer - zero_point_of(&x->type, 0));
        y->cells[i].integer = clamp_int(steps + zero_point_of(&y->type, 0), range.low, range.high);
    }
    return ASSAY_OK;
}

const struct quantized_op QUANTIZED_UNARY = {.check_types = check_types, .reference = reference};
