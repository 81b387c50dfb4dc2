/* The constants of those quantised recipes that fast kernels carry out too. Each function takes a node whose shapes are
 * settled, and returns false if that node follows some other recipe. */
#ifndef OPS_QUANTIZED_RECIPES_H
#define OPS_QUANTIZED_RECIPES_H

#include "ops/quantized/rescale.h"

/* With a and b less their zero points, the result less its own is, before the clamp,
 *     for add and sub:  result(inputs[0](a << headroom) +- inputs[1](b << headroom))
 *     for mul:          result(a * b) */
struct binary_recipe {
    int headroom;
    struct rescale inputs[2], result;
};
bool binary_recipe(const struct node *node, struct binary_recipe *recipe);

/* For a mean or a sum: the result less its zero point is the rescaled sum of the inputs less theirs. */
bool mean_recipe(const struct node *node, struct rescale *rescale);

#endif
