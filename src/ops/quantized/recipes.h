/* The constants of those quantised recipes that fast kernels carry out too. Each function takes a node whose shapes are
 * settled, and returns false if that node follows some other recipe. */
#ifndef OPS_QUANTIZED_RECIPES_H
#define OPS_QUANTIZED_RECIPES_H

#include "ops/quantized/rescale.h"

/* With a and b less their zero points, the result less its own is, before the clamp,
 *     for add and sub:  result(inputs[0](a << headroom) +- inputs[1](b << headroom))
 *     for mul:          result(a * b)
 * With ROUNDING_FLOAT a sum is inputs[0] * a +- inputs[1] * b in float32, rounded once. */
struct binary_recipe {
    int headroom;
    struct rescale inputs[2], result;
};
bool binary_recipe(const struct node *node, struct binary_recipe *recipe);

/* For a mean or a sum: the result less its zero point is the rescaled sum of the inputs less theirs. */
bool mean_recipe(const struct node *node, struct rescale *rescale);

/* For a softmax from bytes to bytes: the exponential, in Q0, of each distance below a row's largest element. */
bool softmax_recipe(const struct node *node, int32_t exponentials[UINT8_MAX + 1]);

/* For an average pool with ROUNDING_FLOAT, which unlike TFLite's heeds the scales: the result less its zero point is
 * the sum of the inputs less theirs, divided by the divisor, times this, all in float32. */
static inline float average_factor(const struct node *node) {
    return scale_of(&node->inputs[0]->type, 0) / scale_of(&node->outputs[0]->type, 0);
}

/* An output cell lies `fraction` of the way from one input cell to the other. */
struct neighbours {
    int64_t cells[2];
    float fraction;
};
/* For resizing: those of a position along one of the picture's axes. */
struct neighbours resize_neighbours(const struct node *node, int axis, int64_t position);

#endif
