#include "backends/cpu/kernels/common.h"

#define KERNEL_TABLE neon_kernels
#define KERNEL_SOURCE "backends/cpu/kernels/isa_neon.c"
/* 24 accumulators, 4 weights and a broadcast fit in 32 registers. */
enum { LANES = 4, TILE_VECTORS = 4, PREFETCHES_PER_STEP = 1 };

#ifdef __aarch64__
#include <arm_neon.h>

typedef float32x4_t vf;

INLINE vf vf_splat(float x) {
    return vdupq_n_f32(x);
}

INLINE vf vf_load(const float *from) {
    return vld1q_f32(from);
}

INLINE void vf_store(float *to, vf v) {
    vst1q_f32(to, v);
}

INLINE vf vf_load_first(const float *from, size_t count, vf filler) {
    if (count == LANES)
        return vf_load(from);
    vf v = vld1q_lane_f32(from, filler, 0);
    if (count > 1)
        v = vld1q_lane_f32(from + 1, v, 1);
    return count > 2 ? vld1q_lane_f32(from + 2, v, 2) : v;
}

INLINE void vf_store_first(float *to, vf v, size_t count) {
    if (count == LANES) {
        vf_store(to, v);
        return;
    }
    vst1q_lane_f32(to, v, 0);
    if (count > 1)
        vst1q_lane_f32(to + 1, v, 1);
    if (count > 2)
        vst1q_lane_f32(to + 2, v, 2);
}

INLINE vf vf_madd(vf a, vf b, vf c) {
    return vfmaq_f32(c, a, b);
}

INLINE vf vf_max(vf a, vf b) {
    return vmaxq_f32(a, b);
}

INLINE vf vf_min(vf a, vf b) {
    return vminq_f32(a, b);
}

INLINE vf vf_sqrt(vf v) {
    return vsqrtq_f32(v);
}

INLINE vf vf_abs(vf v) {
    return vabsq_f32(v);
}

INLINE vf vf_if_less(vf a, vf b, vf then, vf otherwise) {
    return vbslq_f32(vcltq_f32(a, b), then, otherwise);
}

INLINE vf vf_if_nan(vf v, vf then, vf otherwise) {
    return vbslq_f32(vceqq_f32(v, v), otherwise, then);
}

INLINE vf vf_swap_lanes(vf v, const int distance) {
    return distance == 2 ? vextq_f32(v, v, 2) : vrev64q_f32(v);
}

INLINE vf vf_low_bits_to_exponent(vf v) {
    return vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(v), 23));
}

#include "backends/cpu/kernels/all.inc"
#else
#include "backends/cpu/kernels/absent.inc"
#endif
