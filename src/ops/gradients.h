/* The operators that only training needs. The rules that use them are in src/train. */
#ifndef OPS_GRADIENTS_H
#define OPS_GRADIENTS_H

#include "ops/ops.h"

/* In each, `incoming` is the gradient of the forward node's result. Attributes are the forward node's, with explicit
 * padding, a stated window size and no activation. */

/* x, incoming; conv_attrs. Gives the gradient of op_conv's filter, laid out like x: `filter_layout` is not read. */
extern const struct op op_filter_gradient;

/* x, incoming; pool_attrs, of POOL_MAX or POOL_AVERAGE. Gives the gradient of x. Of equal maxima the first takes it. */
extern const struct op op_pool_gradient;

/* y, incoming; unary_attrs of UNARY_CLIP. Gives `incoming` where alpha < y < beta, and 0 elsewhere. */
extern const struct op op_clip_gradient;

static inline bool is_within_clip(const struct unary_attrs *clip, double y) {
    return clip->alpha < y && y < clip->beta;
}

/* An optimiser's step on one vector of all weights. Inputs: state [rows, n], gradient [n], settings [SETTING_COUNT],
 * all float32. It gives the next state, whose row 0 is the weights w.
 *
 * SGD, with the velocity v as row 1:
 *     g = gradient + l1 * sign(w) + l2 * w, where sign(0) = 1;  v = momentum * v - rate * g;  w = w + v
 * AdamW, with the moments m and s as rows 1 and 2:
 *     m = momentum * m + (1 - momentum) * gradient;  s = beta2 * s + (1 - beta2) * gradient^2
 *     w = w * (1 - rate * l2) - rate * m * first_correction / (sqrt(s * second_correction) + epsilon) */
enum descent_setting {
    SETTING_RATE,
    SETTING_MOMENTUM,
    SETTING_L1,
    SETTING_L2,
    SETTING_BETA2,
    SETTING_EPSILON,
    SETTING_FIRST_CORRECTION,  /* 1 / (1 - momentum^step) */
    SETTING_SECOND_CORRECTION, /* 1 / (1 - beta2^step) */
    SETTING_COUNT
};
enum { SGD_ROWS = 2, ADAMW_ROWS = 3 };
extern const struct op op_sgd, op_adamw;

#endif
