#include "backends/cpu/kernels/common.h"

#define KERNEL_TABLE avx2_kernels
#define KERNEL_SOURCE "backends/cpu/kernels/isa_avx2.c"
/* 12 accumulators, 2 weights and a broadcast fit in 16 registers. */
enum { LANES = 8, TILE_VECTORS = 2, PREFETCHES_PER_STEP = 1 };

#ifdef __x86_64__
#include "backends/cpu/kernels/x86_intrinsics.h"

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

typedef float vf __attribute__((vector_size(32)));

INLINE vf vf_splat(float x) {
    return _mm256_set1_ps(x);
}

INLINE vf vf_load(const float *from) {
    return _mm256_loadu_ps(from);
}

INLINE void vf_store(float *to, vf v) {
    _mm256_storeu_ps(to, v);
}

INLINE vf vf_load_first(const float *from, size_t count, vf filler) {
    __m256i mask = _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    return _mm256_blendv_ps(filler, _mm256_maskload_ps(from, mask), _mm256_castsi256_ps(mask));
}

/* In pieces, because a masked store is very slow on AMD's cores. */
INLINE void vf_store_first(float *to, vf v, size_t count) {
    if (count == LANES) {
        vf_store(to, v);
        return;
    }
    __m128 rest = _mm256_castps256_ps128(v);
    if (count & 4) {
        _mm_storeu_ps(to, rest);
        rest = _mm256_extractf128_ps(v, 1);
    }
    if (count & 2) {
        _mm_storeu_si64(to + (count & 4), _mm_castps_si128(rest));
        rest = _mm_movehl_ps(rest, rest);
    }
    if (count & 1)
        _mm_store_ss(to + (count & 6), rest);
}

INLINE vf vf_madd(vf a, vf b, vf c) {
    return _mm256_fmadd_ps(a, b, c);
}

INLINE vf vf_max(vf a, vf b) {
    return _mm256_max_ps(a, b);
}

INLINE vf vf_min(vf a, vf b) {
    return _mm256_min_ps(a, b);
}

INLINE vf vf_sqrt(vf v) {
    return _mm256_sqrt_ps(v);
}

INLINE vf vf_abs(vf v) {
    return _mm256_andnot_ps(vf_splat(-0.0F), v);
}

INLINE vf vf_if_less(vf a, vf b, vf then, vf otherwise) {
    return _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps(a, b, _CMP_LT_OQ));
}

INLINE vf vf_if_nan(vf v, vf then, vf otherwise) {
    return _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps(v, v, _CMP_UNORD_Q));
}

INLINE vf vf_swap_lanes(vf v, const int distance) {
    if (distance == 4)
        return _mm256_permute2f128_ps(v, v, 1);
    return distance == 2 ? _mm256_permute_ps(v, 0x4e) : _mm256_permute_ps(v, 0xb1);
}

INLINE vf vf_low_bits_to_exponent(vf v) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(v), 23));
}

#include "backends/cpu/kernels/all.inc"
#ifdef __clang__
#pragma clang attribute pop
#endif
#else
#include "backends/cpu/kernels/absent.inc"
#endif
