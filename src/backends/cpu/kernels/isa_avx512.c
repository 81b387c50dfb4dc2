#include "backends/cpu/kernels/common.h"

#define KERNEL_TABLE avx512_kernels
#define KERNEL_SOURCE "backends/cpu/kernels/isa_avx512.c"
/* 24 accumulators, 4 weights and a broadcast fit in 32 registers. */
enum { LANES = 16, TILE_VECTORS = 4, PREFETCHES_PER_STEP = 2 };

#ifdef __x86_64__
#define WITH_AVX512
#include "backends/cpu/kernels/x86_intrinsics.h"

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,fma"))), apply_to = function)
#else
#pragma GCC target("avx512f,fma")
#endif

typedef float vf __attribute__((vector_size(64)));

INLINE vf vf_splat(float x) {
    return _mm512_set1_ps(x);
}

INLINE vf vf_load(const float *from) {
    return _mm512_loadu_ps(from);
}

INLINE void vf_store(float *to, vf v) {
    _mm512_storeu_ps(to, v);
}

INLINE __mmask16 first_lanes(size_t count) {
    return (__mmask16)((1U << count) - 1);
}

INLINE vf vf_load_first(const float *from, size_t count, vf filler) {
    return _mm512_mask_loadu_ps(filler, first_lanes(count), from);
}

INLINE void vf_store_first(float *to, vf v, size_t count) {
    _mm512_mask_storeu_ps(to, first_lanes(count), v);
}

INLINE vf vf_madd(vf a, vf b, vf c) {
    return _mm512_fmadd_ps(a, b, c);
}

INLINE vf vf_max(vf a, vf b) {
    return _mm512_max_ps(a, b);
}

INLINE vf vf_min(vf a, vf b) {
    return _mm512_min_ps(a, b);
}

INLINE vf vf_sqrt(vf v) {
    return _mm512_sqrt_ps(v);
}

INLINE vf vf_abs(vf v) {
    return _mm512_abs_ps(v);
}

INLINE vf vf_if_less(vf a, vf b, vf then, vf otherwise) {
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), otherwise, then);
}

INLINE vf vf_if_nan(vf v, vf then, vf otherwise) {
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(v, v, _CMP_UNORD_Q), otherwise, then);
}

INLINE vf vf_swap_lanes(vf v, const int distance) {
    if (distance >= 4)
        return distance == 8 ? _mm512_shuffle_f32x4(v, v, 0x4e) : _mm512_shuffle_f32x4(v, v, 0xb1);
    return distance == 2 ? _mm512_permute_ps(v, 0x4e) : _mm512_permute_ps(v, 0xb1);
}

INLINE vf vf_low_bits_to_exponent(vf v) {
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(v), 23));
}

#include "backends/cpu/kernels/all.inc"
#ifdef __clang__
#pragma clang attribute pop
#endif
#else
#include "backends/cpu/kernels/absent.inc"
#endif
