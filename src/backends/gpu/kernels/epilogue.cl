/* What follows the sums of a product. */
#include "lanes.cl"
#include "product_params.h"
#include "unary.cl"

INLINED floats activate_lanes(struct epilogue epilogue, floats x) {
    if (epilogue.activation == UNARY_IDENTITY)
        return x;
    if (epilogue.activation == UNARY_CLIP) {
        floats raised = x < splat(epilogue.alpha) ? splat(epilogue.alpha) : x;
        return raised > splat(epilogue.beta) ? splat(epilogue.beta) : raised;
    }
    float lanes[LANES];
    STORE_VECTOR(LANES, lanes, x);
    for (int i = 0; i < LANES; i++)
        lanes[i] = activate(epilogue.activation, lanes[i], epilogue.alpha, epilogue.beta);
    return LOAD_VECTOR(LANES, lanes);
}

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
    store_lanes(to.y + at, activate_lanes(epilogue, sums), count);
}
