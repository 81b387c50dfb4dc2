/* Pooling and reductions. Extremes and TFLite's average pool take the stored integers as they are, whatever the scales.
 */
#include "base/arithmetic.h"
#include "ops/quantized/recipes.h"
#include "ops/quantized/records.h"
#include "ops/rules.h"

#include <math.h>

assay_status check_quantized_pool(const struct node *node, assay_error *error) {
    const struct pool_attrs *attrs = node->attrs;
    if (attrs->kind == POOL_LP || (attrs->count_padding && node->rounding != ROUNDING_FLOAT) || node->output_count > 1)
        return FAIL(error, ASSAY_UNSUPPORTED, "quantised pooling is a plain maximum or average");
    return check_activations(node, 1, error);
}

static int64_t sum_of(const struct terms *terms) {
    int64_t sum = 0;
    for (size_t i = 0; i < terms->count; i++)
        sum += terms->cells[i].integer;
    return sum;
}

static int64_t scaled_average(const struct node *node, const struct terms *terms, double divisor) {
    const struct type *y = &node->outputs[0]->type;
    int64_t sum = sum_of(terms) - (int64_t)terms->count * zero_point_of(&node->inputs[0]->type, 0);
    double steps = nearbyintf((float)sum / (float)divisor * average_factor(node));
    return cell_from_real(y->dtype, steps + (double)zero_point_of(y, 0)).integer;
}

int64_t quantized_average(const struct node *node, const struct terms *terms, double divisor) {
    if (node->rounding == ROUNDING_FLOAT)
        return scaled_average(node, terms, divisor);
    int64_t sum = sum_of(terms), count = max_int((int64_t)terms->count, 1);
    return (sum + (sum < 0 ? -count : count) / 2) / count;
}

assay_status check_quantized_reduce(const struct node *node, assay_error *error) {
    const struct reduce_attrs *attrs = node->attrs;
    if (attrs->kind > REDUCE_PRODUCT)
        return FAIL(error, ASSAY_UNSUPPORTED, "%s has no quantised form", reduce_name(attrs->kind));
    TRY(check_activations(node, 1, error));
    return infer_indexed_type(node, error);
}

struct quantized_reduction quantized_reduction_of(const struct node *node) {
    const struct type *x = &node->inputs[0]->type, *y = &node->outputs[0]->type;
    struct quantized_reduction reduction = {.kind = ((const struct reduce_attrs *)node->attrs)->kind,
                                            .x_zero_point = zero_point_of(x, 0),
                                            .result_zero_point = zero_point_of(y, 0),
                                            .range = stored_range(y),
                                            .stands_for_floats = node->rounding == ROUNDING_FLOAT};
    if (!mean_recipe(node, &reduction.rescale)) {
        /* A product is rescaled once for each factor, so that it stays in range. */
        double factors = fmax(count_input_elements(node) / count_output_elements(node), 1);
        reduction.rescale = rescale_of(scale_of(x, 0) / pow(scale_of(y, 0), 1 / factors), node->rounding);
    }
    return reduction;
}

static int64_t scaled_product(const struct quantized_reduction *reduction, const struct terms *terms) {
    int64_t product = terms->count ? terms->cells[0].integer - reduction->x_zero_point : 0;
    for (size_t i = 1; i < terms->count; i++)
        product =
            rescale_apply_wide(&reduction->rescale, product * (terms->cells[i].integer - reduction->x_zero_point));
    return rescale_apply_wide(&reduction->rescale, product);
}

int64_t quantized_reduce(const struct quantized_reduction *reduction, const struct terms *terms) {
    double bound;
    if (reduction->kind == REDUCE_MAX || reduction->kind == REDUCE_MIN)
        return terms_extreme(terms, reduction->kind == REDUCE_MIN, &bound).integer;
    if (reduction->kind == REDUCE_MEAN && terms->count == 0 && reduction->stands_for_floats)
        return 0; /* what NaN is quantised to */
    int64_t steps =
        reduction->kind == REDUCE_PRODUCT
            ? scaled_product(reduction, terms)
            : rescale_apply(&reduction->rescale, sum_of(terms) - (int64_t)terms->count * reduction->x_zero_point);
    return clamp_int(steps + reduction->result_zero_point, reduction->range.low, reduction->range.high);
}
