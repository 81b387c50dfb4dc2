/* Functions of two quantised elements. */
#include "base/arithmetic.h"
#include "ops/quantized/fixed_point.h"
#include "ops/quantized/recipes.h"
#include "ops/quantized/records.h"
#include "ops/rules.h"
#include "ops/walk.h"

#include <math.h>
#include <stdlib.h>

/* The functions below take and give steps: stored integers less their zero points. */

static int64_t aligned(const struct binary_recipe *recipe, size_t input, int64_t steps) {
    return rescale_apply(&recipe->inputs[input], steps * (1 << recipe->headroom));
}

static int64_t add(const struct binary_recipe *recipe, int64_t a, int64_t b) {
    if (recipe->result.rounding == ROUNDING_FLOAT) {
        float sum = (float)a * (float)recipe->inputs[0].real + (float)b * (float)recipe->inputs[1].real;
        return cell_from_real(ASSAY_INT32, nearbyintf(sum)).integer;
    }
    return rescale_apply(&recipe->result, aligned(recipe, 0, a) + aligned(recipe, 1, b));
}

static int64_t subtract(const struct binary_recipe *recipe, int64_t a, int64_t b) {
    if (recipe->result.rounding == ROUNDING_FLOAT)
        return add(recipe, a, -b);
    return rescale_apply(&recipe->result, aligned(recipe, 0, a) - aligned(recipe, 1, b));
}

static int64_t multiply(const struct binary_recipe *recipe, int64_t a, int64_t b) {
    return rescale_apply(&recipe->result, a * b);
}

static int64_t squared_difference(const struct binary_recipe *recipe, int64_t a, int64_t b) {
    int64_t difference = aligned(recipe, 0, a) - aligned(recipe, 1, b);
    return rescale_apply(&recipe->result, difference * difference);
}

/* TFLite refuses a zero divisor; here the quotient saturates. For a quotient below one step its last shift can pass 31
 * bits, which is undefined; here that gives zero. */
static int64_t divide(const struct binary_recipe *recipe, int64_t a, int64_t b) {
    if (a == 0 || b == 0)
        return a * INT32_MAX;
    int32_t dividend = (int32_t)(b < 0 ? -a : a);
    int headroom = 31 - floor_log2(2 * (int64_t)(dividend < 0 ? ~dividend : dividend) + 1);
    int32_t quotient = fixed_multiply(fixed_shift_left(dividend, headroom), fixed_reciprocal(llabs(b)));
    struct rescale rescale = rescale_shifted(recipe->result, -headroom - floor_log2(llabs(b)));
    return rescale_apply(&rescale, quotient);
}

static int64_t prelu(const struct binary_recipe *recipe, int64_t a, int64_t b) {
    return a < 0 ? multiply(recipe, a, b) : aligned(recipe, 0, a);
}

static int64_t maximum(const struct binary_recipe *recipe, int64_t a, int64_t b) {
    (void)recipe;
    return max_int(a, b);
}

static int64_t minimum(const struct binary_recipe *recipe, int64_t a, int64_t b) {
    (void)recipe;
    return min_int(a, b);
}

static int64_t equal(const struct binary_recipe *recipe, int64_t a, int64_t b) {
    return aligned(recipe, 0, a) == aligned(recipe, 1, b);
}

static int64_t less(const struct binary_recipe *recipe, int64_t a, int64_t b) {
    return aligned(recipe, 0, a) < aligned(recipe, 1, b);
}

static int64_t less_equal(const struct binary_recipe *recipe, int64_t a, int64_t b) {
    return aligned(recipe, 0, a) <= aligned(recipe, 1, b);
}

static int64_t (*const FUNCTIONS[BINARY_KIND_COUNT])(const struct binary_recipe *recipe, int64_t a, int64_t b) = {
    [BINARY_ADD] = add,
    [BINARY_SUB] = subtract,
    [BINARY_MUL] = multiply,
    [BINARY_DIV] = divide,
    [BINARY_MAX] = maximum,
    [BINARY_MIN] = minimum,
    [BINARY_PRELU] = prelu,
    [BINARY_SQUARED_DIFFERENCE] = squared_difference,
    [BINARY_EQUAL] = equal,
    [BINARY_LESS] = less,
    [BINARY_LESS_EQUAL] = less_equal,
};

static struct binary_recipe recipe_of(const struct node *node, enum binary_kind kind) {
    struct binary_recipe recipe = {0};
    if (binary_recipe(node, &recipe))
        return recipe;
    enum rounding rounding = node->rounding;
    bool is_wide = node->inputs[0]->type.dtype == ASSAY_INT16;
    float a = scale_of(&node->inputs[0]->type, 0), b = scale_of(&node->inputs[1]->type, 0);
    if (kind > BINARY_EQUAL && is_wide) /* int16 are ordered as if they shared a scale */
        return (struct binary_recipe){.inputs = {rescale_of(1, rounding), rescale_of(1, rounding)}};
    if (kind >= BINARY_EQUAL) /* in units of 1 / 256, however fine the scales are */
        return (struct binary_recipe){.headroom = 8, .inputs = {rescale_of(a, rounding), rescale_of(b, rounding)}};
    float y = scale_of(&node->outputs[0]->type, 0);
    if (kind == BINARY_PRELU)
        return (struct binary_recipe){.inputs = {rescale_of_ratio(a, 1, y, rounding)},
                                      .result = rescale_of_ratio(a, b, y, rounding)};
    if (kind == BINARY_DIV)
        return (struct binary_recipe){.result =
                                          rescale_of_ratio(a, 1, combined_scale((double)b * y, rounding), rounding)};
    int headroom = is_wide ? 0 : 7;
    double common = 2.0 * fmaxf(a, b);
    return (struct binary_recipe){headroom,
                                  {rescale_of(a / common, rounding), rescale_of(b / common, rounding)},
                                  rescale_of(common * common / ldexp(y, 2 * headroom), rounding)};
}

static assay_status check_types(const struct node *node, assay_error *error) {
    const struct binary_attrs *attrs = node->attrs;
    if (!FUNCTIONS[attrs->kind])
        return FAIL(error, ASSAY_UNSUPPORTED, "%s has no quantised form", binary_name(attrs->kind));
    TRY(check_fused_clip(&attrs->activation, error));
    if (attrs->kind != BINARY_PRELU) /* int16 has slopes of int8 */
        TRY(infer_common_type(node, error));
    TRY(check_activation(&node->inputs[0]->type, "input 0", error));
    TRY(check_activation(&node->inputs[1]->type, "input 1", error));
    if (attrs->kind >= BINARY_EQUAL) {
        set_output_dtype(node, 0, ASSAY_BOOL);
        return ASSAY_OK;
    }
    /* A product of int16 may be narrowed to a byte. */
    return attrs->kind == BINARY_MUL ? check_activation(&node->outputs[0]->type, "the result", error)
                                     : check_activations(node, 1, error);
}

static assay_status reference(const struct evaluation *evaluation) {
    const struct binary_attrs *attrs = evaluation->node->attrs;
    const struct wide_tensor *inputs = evaluation->inputs;
    struct wide_tensor *y = &evaluation->outputs[0];
    struct binary_recipe recipe = recipe_of(evaluation->node, attrs->kind);
    /* An extreme is that of the stored integers, whatever the scales. */
    bool is_extreme = attrs->kind == BINARY_MAX || attrs->kind == BINARY_MIN, compares = attrs->kind >= BINARY_EQUAL;
    int64_t a_zero = is_extreme ? 0 : zero_point_of(&inputs[0].type, 0);
    int64_t b_zero = is_extreme ? 0 : zero_point_of(&inputs[1].type, 0);
    int64_t y_zero = is_extreme || compares ? 0 : zero_point_of(&y->type, 0);
    struct integer_range range =
        compares ? (struct integer_range){0, 1} : activation_range(&attrs->activation, &y->type);
    for (struct walk walk = walk_broadcast(&y->type.shape, inputs, 2); walk_has_row(&walk); walk_advance(&walk))
        for (size_t i = 0; i < walk.length; i++) {
            int64_t steps = FUNCTIONS[attrs->kind](&recipe, inputs[0].cells[walk_offset(&walk, 0, i)].integer - a_zero,
                                                   inputs[1].cells[walk_offset(&walk, 1, i)].integer - b_zero);
            y->cells[walk.position + i].integer = clamp_int(steps + y_zero, range.low, range.high);
        }
    return ASSAY_OK;
}

const struct quantized_op QUANTIZED_BINARY = {.check_types = check_types, .reference = reference};
