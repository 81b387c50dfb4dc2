/* The functions of one float that may be fused into the node before them. OpenCL's loosest exp, tanh and division
 * keep each within the verifier's bound. */
#include "ops/kinds.h"

/* The includer may ask for a vector of floats instead. */
#ifndef ACTIVATED
#define ACTIVATED float
#endif

/* Comparisons rather than fmin and fmax, so that NaN passes through. */
FUNCTION ACTIVATED clip_between(ACTIVATED x, float low, float high) {
    ACTIVATED raised = x < low ? (ACTIVATED)low : x;
    return raised > high ? (ACTIVATED)high : raised;
}

/* x * sigmoid(gate) */
FUNCTION ACTIVATED times_sigmoid(ACTIVATED x, ACTIVATED gate) {
    return x / (1.0f + exp(-gate));
}

/* Formula 26.2.17 of Abramowitz and Stegun, which is off by less than 7.5e-8 and, unlike erfc, has no branches. */
FUNCTION ACTIVATED normal_distribution(ACTIVATED x) {
    ACTIVATED t = 1.0f / (1.0f + 0.2316419f * fabs(x));
    ACTIVATED series =
        t * (0.31938153f + t * (-0.356563782f + t * (1.781477937f + t * (-1.821255978f + t * 1.330274429f))));
    ACTIVATED tail = 0.39894228f * exp(-0.5f * x * x) * series;
    return x < 0.0f ? tail : 1.0f - tail;
}

/* A `kind` that is a constant of the text leaves only its own line to compile. */
FUNCTION ACTIVATED activate(int kind, ACTIVATED x, float alpha, float beta) {
    switch (kind) {
    case UNARY_CLIP:
        return clip_between(x, alpha, beta);
    case UNARY_LEAKY_RELU:
        return x < 0.0f ? x * alpha : x;
    case UNARY_HARD_SIGMOID:
        return clip_between(x * alpha + beta, 0.0f, 1.0f);
    case UNARY_HARD_SWISH:
        return x * clip_between(x * alpha + beta, 0.0f, 1.0f);
    case UNARY_SIGMOID:
        return times_sigmoid((ACTIVATED)1.0f, x);
    case UNARY_SILU:
        return times_sigmoid(x, x);
    case UNARY_TANH:
        return tanh(x);
    case UNARY_GELU:
        return x * normal_distribution(x);
    case UNARY_GELU_TANH:
        return times_sigmoid(x, x * (1.5957691f + 0.071354816f * x * x));
    case UNARY_ELU:
        return beta * (x > 0.0f ? x : alpha * expm1(x));
    default:
        return x;
    }
}
