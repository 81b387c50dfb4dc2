/* NEON, with or without its dot product. */
enum { LANES = 4, TILE_VECTORS = 4, DOT_SATURATES = 0, STAGE_OFFSET = 0, NUDGE_GROUPS = 1 };

#ifdef __aarch64__
#include <arm_neon.h>

#if HAS_DOT_PRODUCT && defined(__clang__)
#pragma clang attribute push(__attribute__((target("dotprod"))), apply_to = function)
#elif HAS_DOT_PRODUCT && !defined(__ARM_FEATURE_DOTPROD)
#pragma GCC target("arch=armv8.2-a+dotprod")
#endif

typedef int32x4_t vi;
typedef float32x4_t vf;

INLINE vi vi_splat(int32_t x) {
    return vdupq_n_s32(x);
}

INLINE vi vi_max(vi a, vi b) {
    return vmaxq_s32(a, b);
}

INLINE vi vi_min(vi a, vi b) {
    return vminq_s32(a, b);
}

INLINE vi vi_less(vi a, vi b) {
    return vreinterpretq_s32_u32(vcltq_s32(a, b));
}

INLINE vi vi_shift_left(vi v, vi bits) {
    return vshlq_s32(v, bits);
}

INLINE vf vi_to_float(vi v) {
    return vcvtq_f32_s32(v);
}

INLINE vi vi_multiply_high(vi a, vi b, const int64_t *nudges) {
    int64x2_t low = vmlal_s32(vld1q_s64(nudges), vget_low_s32(a), vget_low_s32(b));
    int64x2_t high = vmlal_high_s32(vld1q_s64(nudges + 2), a, b);
    return vuzp2q_s32(vreinterpretq_s32_s64(low), vreinterpretq_s32_s64(high));
}

INLINE int8x8_t load_flipped(const uint8_t *from, int32_t flip) {
    uint32_t word;
    __builtin_memcpy(&word, from, sizeof word);
    return veor_s8(vreinterpret_s8_u32(vdup_n_u32(word)), vdup_n_s8((int8_t)flip));
}

INLINE vi vi_load_bytes(const uint8_t *from, int32_t flip) {
    return vmovl_s16(vget_low_s16(vmovl_s8(load_flipped(from, flip))));
}

INLINE vi vi_load_pairs(const uint8_t *first, const uint8_t *second, int32_t flip) {
    return vreinterpretq_s32_s16(vmovl_s8(vzip1_s8(load_flipped(first, flip), load_flipped(second, flip))));
}

INLINE void vi_store_bytes(uint8_t *to, vi v) {
    uint8x8_t gathered = vqtbl1_u8(vreinterpretq_u8_s32(v), vreinterpret_u8_u32(vdup_n_u32(0x0c080400)));
    uint32_t word = vget_lane_u32(vreinterpret_u32_u8(gathered), 0);
    __builtin_memcpy(to, &word, sizeof word);
}

INLINE vi vi_multiply_doubles(vi a, const double *factors) {
    float64x2_t low = vcvtq_f64_s64(vmovl_s32(vget_low_s32(a))) * vld1q_f64(factors);
    float64x2_t high = vcvtq_f64_s64(vmovl_high_s32(a)) * vld1q_f64(factors + LANES / 2);
    return vmovn_high_s64(vmovn_s64(vcvtq_s64_f64(low)), vcvtq_s64_f64(high));
}

INLINE vi vi_dot_pairs(vi sum, vi a, vi b) {
    int16x8_t first = vreinterpretq_s16_s32(a), second = vreinterpretq_s16_s32(b);
    return vaddq_s32(sum,
                     vpaddq_s32(vmull_s16(vget_low_s16(first), vget_low_s16(second)), vmull_high_s16(first, second)));
}

INLINE vi vi_dot(vi sum, vi operands, vi weights) {
    int8x16_t a = vreinterpretq_s8_s32(operands), b = vreinterpretq_s8_s32(weights);
#ifdef __ARM_FEATURE_DOTPROD
    return vdotq_s32(sum, a, b);
#elif HAS_DOT_PRODUCT /* before version 16, clang declares the intrinsic only under a flag */
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
    return sum;
#else
    vi low = vpaddlq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b))), high = vpaddlq_s16(vmull_high_s8(a, b));
    return vaddq_s32(sum, vpaddq_s32(low, high));
#endif
}

INLINE vi vi_dot_twice(vi sum, const vi operands[2], vi first, vi second) {
    return vi_dot(vi_dot(sum, operands[0], first), operands[1], second);
}

INLINE vi vi_high_bytes(vi v) {
    return vreinterpretq_s32_s16(vshrq_n_s16(vreinterpretq_s16_s32(v), 8));
}

INLINE vi vi_max_bytes(vi a, vi b) {
    return vreinterpretq_s32_s8(vmaxq_s8(vreinterpretq_s8_s32(a), vreinterpretq_s8_s32(b)));
}

INLINE vi vi_min_bytes(vi a, vi b) {
    return vreinterpretq_s32_s8(vminq_s8(vreinterpretq_s8_s32(a), vreinterpretq_s8_s32(b)));
}

INLINE vi vi_narrow(const vi v[4], int16_t addend) {
    int16x8_t low = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(v[0]), v[1]), vdupq_n_s16(addend));
    int16x8_t high = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(v[2]), v[3]), vdupq_n_s16(addend));
    return vreinterpretq_s32_s8(vqmovn_high_s16(vqmovn_s16(low), high));
}

INLINE uint32_t vi_signs(vi v) {
    return (uint32_t)vaddvq_s32((v >> 31) & (vi){1, 2, 4, 8});
}

#include "backends/cpu/kernels/integer/all.inc"
#if HAS_DOT_PRODUCT && defined(__clang__)
#pragma clang attribute pop
#endif
#else
#include "backends/cpu/kernels/integer/absent.inc"
#endif
