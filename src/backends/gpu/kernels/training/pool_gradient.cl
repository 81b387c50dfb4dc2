/* The gradients of pooling, with channels last, and of clipping. Pooling takes two launches: the first settles what
 * each window hands back, and in the second each element of x collects from the windows over it, in their order. */
#include "backends/gpu/kernels/common/quotient.cl"
#include "backends/gpu/kernels/training/gradients_params.h"
#include "backends/gpu/kernels/windows/reach.cl"

struct pool_window {
    int image;
    struct reach z, y, x;
};

FUNCTION struct pool_window window_at(struct gradient_window w, int pixel) {
    int line = pixel / w.x.output, plane = line / w.y.output;
    struct pool_window window = {plane / w.z.output, reach_at(w.z, plane % w.z.output),
                                 reach_at(w.y, line % w.y.output), reach_at(w.x, pixel % w.x.output)};
    return window;
}

/* Operands: for each window the place in x of its first maximum, where NaN wins, or -1; x. */
KERNEL(find_winners, struct pool_spread_params) {
    int at = ITEM(0);
    if (at >= p.count)
        return;
    struct gradient_window w = p.window;
    struct pool_window window = window_at(w, at / p.channels);
    int winner = -1;
    float best = 0.0f;
    for (int kz = 0; kz < window.z.count; kz++)
        for (int ky = 0; ky < window.y.count; ky++) {
            int plane = window.image * w.z.input + window.z.first + kz * w.z.dilation;
            int line = plane * w.y.input + window.y.first + ky * w.y.dilation;
            for (int kx = 0; kx < window.x.count; kx++) {
                int place = (line * w.x.input + window.x.first + kx * w.x.dilation) * p.channels + at % p.channels;
                float value = OPERAND(const float, 1)[place];
                bool wins = winner < 0 || (!isnan(best) && !(value <= best));
                winner = wins ? place : winner;
                best = wins ? value : best;
            }
        }
    OPERAND(int32_t, 0)[at] = !p.clips || (p.low < best && best < p.high) ? winner : -1;
}

/* Operands: what each tap of an average gets; incoming. */
KERNEL(divide_shares, struct pool_spread_params) {
    int at = ITEM(0);
    if (at >= p.count)
        return;
    struct pool_window window = window_at(p.window, at / p.channels);
    int divisor = p.counts_padding ? window.z.padded_count * window.y.padded_count * window.x.padded_count
                                   : window.z.count * window.y.count * window.x.count;
    OPERAND(float, 0)[at] = quotient(OPERAND(const float, 1)[at], (float)max(divisor, 1));
}

/* The windows, along one axis, whose first tap is not after a position and whose last is not before it. */
struct cover {
    int padded, first, last;
};

FUNCTION struct cover cover_of(struct pool_axis axis, int position) {
    int padded = position + axis.pad_begin, earliest = padded - (axis.size - 1) * axis.dilation;
    struct cover cover = {padded, earliest > 0 ? (earliest - 1) / axis.stride + 1 : 0,
                          min(padded / axis.stride, axis.output - 1)};
    return cover;
}

FUNCTION bool has_tap_on(struct pool_axis axis, struct cover cover, int window) {
    return axis.dilation == 1 || (cover.padded - window * axis.stride) % axis.dilation == 0;
}

/* Operands: the gradient of x; each window's share; for a maximum, the winners. */
KERNEL(collect_shares, struct pool_spread_params) {
    int at = ITEM(0);
    if (at >= p.count)
        return;
    struct gradient_window w = p.window;
    int pixel = at / p.channels, line = pixel / w.x.input, plane = line / w.y.input, image = plane / w.z.input;
    struct cover deep = cover_of(w.z, plane % w.z.input), down = cover_of(w.y, line % w.y.input);
    struct cover across = cover_of(w.x, pixel % w.x.input);
    float sum = 0.0f;
    for (int z = deep.first; z <= deep.last; z++)
        for (int y = down.first; y <= down.last; y++)
            for (int x = across.first; x <= across.last; x++) {
                int window =
                    (((image * w.z.output + z) * w.y.output + y) * w.x.output + x) * p.channels + at % p.channels;
                if (p.is_max ? OPERAND(const int32_t, 2)[window] == at
                             : has_tap_on(w.z, deep, z) && has_tap_on(w.y, down, y) && has_tap_on(w.x, across, x))
                    sum += OPERAND(const float, 1)[window];
            }
    OPERAND(float, 0)[at] = sum;
}

/* Operands: the gradient, y, incoming. */
KERNEL(clip_gradient, struct clip_mask_params) {
    int at = ITEM(0);
    if (at >= p.count)
        return;
    float y = OPERAND(const float, 1)[at], incoming = OPERAND(const float, 2)[at];
    OPERAND(float, 0)[at] = p.low < y && y < p.high ? incoming : 0.0f;
}
