/* Normalising by statistics that are known. An item takes RUN neighbouring elements, which share its divisions. */
#include "backends/gpu/kernels/common/unary.cl"
#include "backends/gpu/kernels/reductions/normalize_params.h"

KERNEL(batch_affines, struct batch_affines_params) {
    int channel = ITEM(0);
    if (channel >= p.channels)
        return;
    struct affine affine = {OPERAND(const float, 3)[channel],
                            OPERAND(const float, 1)[channel] / sqrt(OPERAND(const float, 4)[channel] + p.epsilon),
                            OPERAND(const float, 2)[channel]};
    OPERAND(struct affine, 0)[channel] = affine;
}

KERNEL(scale_shift, struct scale_shift_params) {
    if (ITEM(0) > (p.count - 1) / RUN)
        return;
    int at = ITEM(0) * RUN, end = p.count - at < RUN ? p.count : at + RUN;
    int repeated = at % p.channels.repeat, channel = at / p.channels.repeat % p.channels.count;
    int in_image = at % p.image_size;
    GLOBAL const struct affine *affines = OPERAND(const struct affine, 2) + at / p.image_size * p.channels.count;
    for (; at < end; at++) {
        struct affine affine = affines[channel];
        float y = (OPERAND(const float, 1)[at] - affine.mean) * affine.factor + affine.bias;
        OPERAND(float, 0)[at] = activate(p.activation, y, p.alpha, p.beta);
        if (++repeated == p.channels.repeat) {
            repeated = 0;
            channel = channel + 1 == p.channels.count ? 0 : channel + 1;
        }
        if (++in_image == p.image_size) {
            in_image = 0;
            affines += p.channels.count;
        }
    }
}
