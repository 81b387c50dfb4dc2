/* Local response normalisation, with an item for each element. */
#include "backends/gpu/kernels/reductions/normalize_params.h"

KERNEL(lrn, struct lrn_params) {
    int at = ITEM(0);
    if (at >= p.count)
        return;
    GLOBAL const float *x = OPERAND(const float, 1) + at;
    int channel = at / p.inner % p.channels, later = p.channels - 1 - channel;
    float energy = 0;
    for (int i = -(channel < p.before ? channel : p.before); i <= (later < p.after ? later : p.after); i++)
        energy += x[i * p.inner] * x[i * p.inner];
    float base = p.bias + p.scale * energy;
    OPERAND(float, 0)[at] = p.exponent == -0.75F ? *x / (sqrt(base) * sqrt(sqrt(base))) : *x * pow(base, p.exponent);
}
