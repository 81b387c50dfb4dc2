/* Products of floats. The power of two is kept apart, so that only the result can overflow, whatever the order. */
#include "backends/gpu/kernels/reductions/reduce_params.h"

typedef struct {
    float fraction, exponent;
} partial;

FUNCTION partial split_float(float value, float exponent) {
    int more = 0;
    partial parts;
    parts.fraction = isfinite(value) ? frexp(value, &more) : value;
    parts.exponent = exponent + (float)more;
    return parts;
}

FUNCTION partial merge(int how, partial a, partial b) {
    return split_float(a.fraction * b.fraction, a.exponent + b.exponent);
}

#include "backends/gpu/kernels/reductions/team_merge.cl"

KERNEL(reduce_product, struct reduce_params) {
    SHARED partial room[LARGEST_GROUP];
    struct team team = team_of(p.lines);
    partial product = {1, 0};
    for (int k = 0; k < team.count; k++) {
        int at = team.first + k * team.step;
        if (p.is_first)
            product = merge(0, product, split_float(OPERAND(const float, 1)[at], 0));
        else
            product = merge(0, product, OPERAND(const partial, 1)[at]);
    }
    product = team_merge(&team, room, 0, product);
    if (team.leads && p.is_last)
        OPERAND(float, 0)[team.index] = ldexp(product.fraction, (int)fmin(fmax(product.exponent, -200.0F), 200.0F));
    else if (team.leads)
        OPERAND(partial, 0)[team.index] = product;
}
