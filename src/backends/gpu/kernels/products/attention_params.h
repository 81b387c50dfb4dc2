/* The step of attention between its two products. */
#ifndef BACKENDS_GPU_KERNELS_PRODUCTS_ATTENTION_PARAMS_H
#define BACKENDS_GPU_KERNELS_PRODUCTS_ATTENTION_PARAMS_H

enum { SCORE_LOOPS = 5 };

/* Operand 0 holds dense rows of scores, which become weights; 1 is the bias and 2 the condition. */
struct weighing_params {
    int32_t keys;
    float scale, filler;
    int32_t has_bias, has_condition, fills_where, zeroes_nan;
    /* Over the rows, the outermost first. */
    int32_t extents[SCORE_LOOPS], bias_strides[SCORE_LOOPS], condition_strides[SCORE_LOOPS];
};

#endif
