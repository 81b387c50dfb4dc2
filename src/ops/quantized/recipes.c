#include "ops/quantized/recipes.h"

#include "base/arithmetic.h"
#include "ops/quantized/fixed_point.h"
#include "ops/rules.h"

#include <math.h>

bool binary_recipe(const struct node *node, struct binary_recipe *recipe) {
    enum binary_kind kind = ((const struct binary_attrs *)node->attrs)->kind;
    const struct type *a = &node->inputs[0]->type, *b = &node->inputs[1]->type, *y = &node->outputs[0]->type;
    if (kind == BINARY_MUL) {
        *recipe = (struct binary_recipe){
            .result = rescale_of_ratio(scale_of(a, 0), scale_of(b, 0), scale_of(y, 0), node->rounding)};
        return true;
    }
    if (kind != BINARY_ADD && kind != BINARY_SUB)
        return false;
    if (node->rounding == ROUNDING_FLOAT) {
        *recipe = (struct binary_recipe){0,
                                         {rescale_of_ratio(scale_of(a, 0), 1, scale_of(y, 0), node->rounding),
                                          rescale_of_ratio(scale_of(b, 0), 1, scale_of(y, 0), node->rounding)},
                                         rescale_of(1, node->rounding)};
        return true;
    }
    int headroom = a->dtype == ASSAY_INT16 ? 15 : 20;
    double common = 2 * fmaxf(scale_of(a, 0), scale_of(b, 0));
    *recipe = (struct binary_recipe){
        headroom,
        {rescale_of(scale_of(a, 0) / common, node->rounding), rescale_of(scale_of(b, 0) / common, node->rounding)},
        rescale_of(common / ldexp(scale_of(y, 0), headroom), node->rounding),
    };
    return true;
}

bool mean_recipe(const struct node *node, struct rescale *rescale) {
    enum reduce_kind kind = ((const struct reduce_attrs *)node->attrs)->kind;
    size_t results = shape_count(output_shape(node, 0));
    if ((kind != REDUCE_MEAN && kind != REDUCE_SUM) || results == 0)
        return false;
    int64_t count = kind == REDUCE_MEAN ? max_int((int64_t)(shape_count(input_shape(node, 0)) / results), 1) : 1;
    double ratio = (double)scale_of(&node->inputs[0]->type, 0) / scale_of(&node->outputs[0]->type, 0);
    *rescale = rescale_of(ratio, node->rounding);
    /* The division goes into the multiplier, after as much of a shift as keeps its precision. */
    int shift = (int)min_int(min_int(floor_log2(count), 32), 31 + rescale->exponent);
    rescale->multiplier = (int32_t)(((int64_t)rescale->multiplier << shift) / count);
    rescale->exponent -= shift;
    rescale->real /= (double)count;
    return true;
}
