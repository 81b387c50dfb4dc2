/* The formulas of ops/gradients.h. Operands: the next state, the state, the gradient, the settings. */
#include "backends/gpu/kernels/common/quotient.cl"
#include "backends/gpu/kernels/training/gradients_params.h"

/* A moment whose gradient stays zero dies away into the subnormal numbers, which some devices keep and some do not. */
FUNCTION float unless_subnormal(float moment) {
    return fabs(moment) < FLT_MIN ? 0.0f : moment;
}

KERNEL(sgd, struct optimizer_params) {
    int at = ITEM(0);
    if (at >= p.count)
        return;
    GLOBAL float *next = OPERAND(float, 0) + at;
    GLOBAL const float *state = OPERAND(const float, 1) + at;
    struct optimizer_settings s = *OPERAND(const struct optimizer_settings, 3);
    float weight = state[0], decay = fma(s.l2, weight, weight < 0.0f ? -s.l1 : s.l1);
    float velocity = fma(-s.rate, OPERAND(const float, 2)[at] + decay, s.momentum * state[p.count]);
    next[0] = weight + velocity;
    next[p.count] = unless_subnormal(velocity);
}

KERNEL(adamw, struct optimizer_params) {
    int at = ITEM(0);
    if (at >= p.count)
        return;
    GLOBAL float *next = OPERAND(float, 0) + at;
    GLOBAL const float *state = OPERAND(const float, 1) + at;
    struct optimizer_settings s = *OPERAND(const struct optimizer_settings, 3);
    float gradient = OPERAND(const float, 2)[at];
    float mean = fma(s.momentum, state[p.count], (1.0f - s.momentum) * gradient);
    float square = fma(s.beta2, state[2 * p.count], (1.0f - s.beta2) * gradient * gradient);
    float spread = root(square * s.second_correction) + s.epsilon;
    float change = quotient(mean, spread) * (s.rate * s.first_correction);
    next[0] = fma(state[0], 1.0f - s.rate * s.l2, -change);
    next[p.count] = unless_subnormal(mean);
    next[2 * p.count] = unless_subnormal(square);
}
