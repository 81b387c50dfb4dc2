/* What follows the sums of a product. */
#include "backends/gpu/kernels/common/lanes.cl"
#include "backends/gpu/kernels/products/product_params.h"

#define ACTIVATED floats
#include "backends/gpu/kernels/common/unary.cl"

/* The residual may be the result's own memory. */
struct destination {
    GLOBAL float *y;
    const GLOBAL float *bias, *residual;
};

/* For the first `count` lanes, whose biases start at `channel` and whose results start at `at`. */
INLINED void finish_lanes(struct epilogue epilogue, struct destination to, floats sums, int channel, int at,
                          int count) {
    if (epilogue.has_bias)
        sums += load_lanes(to.bias + channel, count);
    if (epilogue.has_residual)
        sums += load_lanes(to.residual + at, count);
    /* The commonest two are spared a call. */
    if (epilogue.activation == UNARY_CLIP)
        sums = clip_between(sums, epilogue.alpha, epilogue.beta);
    else if (epilogue.activation != UNARY_IDENTITY)
        sums = activate(epilogue.activation, sums, epilogue.alpha, epilogue.beta);
    store_lanes(to.y + at, sums, count);
}
