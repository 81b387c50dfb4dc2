/* AVX-512 with its 8-bit dot product. */
#include "backends/cpu/kernels/common.h"

#define KERNEL_TABLE vnni_integer_kernels
#define KERNEL_SOURCE "backends/cpu/kernels/integer/isa_vnni.c"
/* The instruction multiplies unsigned bytes by signed ones. */
enum { LANES = 16, TILE_VECTORS = 4, DOT_SATURATES = 0, STAGE_OFFSET = 128, NUDGE_GROUPS = 2 };

#ifdef __x86_64__
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512bw,avx512vnni"))), apply_to = function)
#else
#pragma GCC target("avx512f,avx512bw,avx512vnni")
#endif

typedef int32_t vi __attribute__((vector_size(64)));
typedef float vf __attribute__((vector_size(64)));

INLINE vi vi_splat(int32_t x) {
    return (vi)_mm512_set1_epi32(x);
}

INLINE vi vi_max(vi a, vi b) {
    return (vi)_mm512_max_epi32((__m512i)a, (__m512i)b);
}

INLINE vi vi_min(vi a, vi b) {
    return (vi)_mm512_min_epi32((__m512i)a, (__m512i)b);
}

INLINE vi vi_less(vi a, vi b) {
    return a < b;
}

INLINE vi vi_shift_left(vi v, vi bits) {
    return (vi)_mm512_sllv_epi32((__m512i)v, (__m512i)bits);
}

INLINE vf vi_to_float(vi v) {
    return __builtin_convertvector(v, vf);
}

INLINE vi vi_multiply_high(vi a, vi b, const int64_t *nudges) {
    __m512i even = _mm512_mul_epi32((__m512i)a, (__m512i)b);
    __m512i odd = _mm512_mul_epi32(_mm512_srli_epi64((__m512i)a, 32), _mm512_srli_epi64((__m512i)b, 32));
    even = _mm512_add_epi64(even, _mm512_loadu_si512(nudges));
    odd = _mm512_add_epi64(odd, _mm512_loadu_si512(nudges + LANES / 2));
    return (vi)_mm512_mask_shuffle_epi32(odd, 0x5555, even, _MM_PERM_DDBB);
}

INLINE __m128i load_flipped(const uint8_t *from, int32_t flip) {
    return _mm_xor_si128(_mm_loadu_si128((const __m128i *)from), _mm_set1_epi8((char)flip));
}

INLINE vi vi_load_bytes(const uint8_t *from, int32_t flip) {
    return (vi)_mm512_cvtepi8_epi32(load_flipped(from, flip));
}

INLINE vi vi_load_pairs(const uint8_t *first, const uint8_t *second, int32_t flip) {
    __m512i high = _mm512_slli_epi32((__m512i)vi_load_bytes(second, flip), 16);
    return (vi)_mm512_mask_blend_epi16(0xaaaaaaaa, (__m512i)vi_load_bytes(first, flip), high);
}

INLINE void vi_store_bytes(uint8_t *to, vi v) {
    _mm_storeu_si128((__m128i *)to, _mm512_cvtepi32_epi8((__m512i)v));
}

INLINE vi vi_multiply_doubles(vi a, const double *factors) {
    __m512d low = _mm512_cvtepi32_pd(_mm512_castsi512_si256((__m512i)a)) * _mm512_loadu_pd(factors);
    __m512d high = _mm512_cvtepi32_pd(_mm512_extracti64x4_epi64((__m512i)a, 1)) * _mm512_loadu_pd(factors + LANES / 2);
    return (vi)_mm512_inserti64x4(_mm512_castsi256_si512(_mm512_cvttpd_epi32(low)), _mm512_cvttpd_epi32(high), 1);
}

INLINE vi vi_dot_pairs(vi sum, vi a, vi b) {
    return (vi)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}

INLINE vi vi_dot(vi sum, vi operands, vi weights) {
    return (vi)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)operands, (__m512i)weights);
}

INLINE vi vi_dot_twice(vi sum, const vi operands[2], vi first, vi second) {
    return vi_dot(vi_dot(sum, operands[0], first), operands[1], second);
}

INLINE vi vi_high_bytes(vi v) {
    return (vi)_mm512_srai_epi16((__m512i)v, 8);
}

INLINE vi vi_max_bytes(vi a, vi b) {
    return (vi)_mm512_max_epi8((__m512i)a, (__m512i)b);
}

INLINE vi vi_min_bytes(vi a, vi b) {
    return (vi)_mm512_min_epi8((__m512i)a, (__m512i)b);
}

INLINE vi vi_narrow(const vi v[4], int16_t addend) {
    __m512i low = _mm512_adds_epi16(_mm512_packs_epi32((__m512i)v[0], (__m512i)v[1]), _mm512_set1_epi16(addend));
    __m512i high = _mm512_adds_epi16(_mm512_packs_epi32((__m512i)v[2], (__m512i)v[3]), _mm512_set1_epi16(addend));
    vi order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return (vi)_mm512_permutexvar_epi32((__m512i)order, _mm512_packs_epi16(low, high));
}

INLINE uint32_t vi_signs(vi v) {
    return _mm512_cmplt_epi32_mask((__m512i)v, _mm512_setzero_si512());
}

#include "backends/cpu/kernels/integer/all.inc"
#ifdef __clang__
#pragma clang attribute pop
#endif
#else
#include "backends/cpu/kernels/integer/absent.inc"
#endif
