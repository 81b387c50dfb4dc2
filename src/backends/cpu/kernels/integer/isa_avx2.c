#include "backends/cpu/kernels/common.h"

#define KERNEL_TABLE avx2_integer_kernels
#define KERNEL_SOURCE "backends/cpu/kernels/integer/isa_avx2.c"
enum { LANES = 8, TILE_VECTORS = 2, DOT_SATURATES = 1, STAGE_OFFSET = 128, NUDGE_GROUPS = 2 };

#ifdef __x86_64__
#include "backends/cpu/kernels/x86_intrinsics.h"

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2"))), apply_to = function)
#else
#pragma GCC target("avx2")
#endif

typedef int32_t vi __attribute__((vector_size(32)));
typedef float vf __attribute__((vector_size(32)));

INLINE vi vi_splat(int32_t x) {
    return (vi)_mm256_set1_epi32(x);
}

INLINE vi vi_max(vi a, vi b) {
    return (vi)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

INLINE vi vi_min(vi a, vi b) {
    return (vi)_mm256_min_epi32((__m256i)a, (__m256i)b);
}

INLINE vi vi_less(vi a, vi b) {
    return a < b;
}

INLINE vi vi_shift_left(vi v, vi bits) {
    return (vi)_mm256_sllv_epi32((__m256i)v, (__m256i)bits);
}

INLINE vf vi_to_float(vi v) {
    return __builtin_convertvector(v, vf);
}

INLINE __m256i odd_lanes(__m256i v) {
    return _mm256_shuffle_epi32(v, _MM_SHUFFLE(3, 3, 1, 1));
}

INLINE vi vi_multiply_high(vi a, vi b, const int64_t *nudges) {
    __m256i even = _mm256_mul_epi32((__m256i)a, (__m256i)b);
    __m256i odd = _mm256_mul_epi32(odd_lanes((__m256i)a), odd_lanes((__m256i)b));
    even = _mm256_add_epi64(even, _mm256_loadu_si256((const __m256i *)nudges));
    odd = _mm256_add_epi64(odd, _mm256_loadu_si256((const __m256i *)nudges + 1));
    return (vi)_mm256_blend_epi32(odd_lanes(even), odd, 0xaa);
}

INLINE __m128i flipped(__m128i bytes, int32_t flip) {
    return _mm_xor_si128(bytes, _mm_set1_epi8((char)flip));
}

INLINE vi vi_load_bytes(const uint8_t *from, int32_t flip) {
    return (vi)_mm256_cvtepi8_epi32(flipped(_mm_loadu_si64(from), flip));
}

INLINE vi vi_load_pairs(const uint8_t *first, const uint8_t *second, int32_t flip) {
    return (vi)_mm256_cvtepi8_epi16(flipped(_mm_unpacklo_epi8(_mm_loadu_si64(first), _mm_loadu_si64(second)), flip));
}

INLINE void vi_store_bytes(uint8_t *to, vi v) {
    __m256i gathered = _mm256_shuffle_epi8((__m256i)v, _mm256_set1_epi32(0x0c080400));
    _mm_storeu_si32(to, _mm256_castsi256_si128(gathered));
    _mm_storeu_si32(to + 4, _mm256_extracti128_si256(gathered, 1));
}

INLINE vi vi_multiply_doubles(vi a, const double *factors) {
    __m256d low = _mm256_cvtepi32_pd(_mm256_castsi256_si128((__m256i)a)) * _mm256_loadu_pd(factors);
    __m256d high = _mm256_cvtepi32_pd(_mm256_extracti128_si256((__m256i)a, 1)) * _mm256_loadu_pd(factors + LANES / 2);
    return (vi)_mm256_set_m128i(_mm256_cvttpd_epi32(high), _mm256_cvttpd_epi32(low));
}

INLINE vi vi_dot_pairs(vi sum, vi a, vi b) {
    return (vi)_mm256_add_epi32((__m256i)sum, _mm256_madd_epi16((__m256i)a, (__m256i)b));
}

INLINE vi vi_dot(vi sum, vi operands, vi weights) {
    return vi_dot_pairs(sum, (vi)_mm256_maddubs_epi16((__m256i)operands, (__m256i)weights), (vi)_mm256_set1_epi16(1));
}

INLINE vi vi_dot_twice(vi sum, const vi operands[2], vi first, vi second) {
    __m256i pairs = _mm256_add_epi16(_mm256_maddubs_epi16((__m256i)operands[0], (__m256i)first),
                                     _mm256_maddubs_epi16((__m256i)operands[1], (__m256i)second));
    return vi_dot_pairs(sum, (vi)pairs, (vi)_mm256_set1_epi16(1));
}

INLINE vi vi_high_bytes(vi v) {
    return (vi)_mm256_srai_epi16((__m256i)v, 8);
}

INLINE vi vi_max_bytes(vi a, vi b) {
    return (vi)_mm256_max_epi8((__m256i)a, (__m256i)b);
}

INLINE vi vi_min_bytes(vi a, vi b) {
    return (vi)_mm256_min_epi8((__m256i)a, (__m256i)b);
}

INLINE vi vi_narrow(const vi v[4], int16_t addend) {
    __m256i low = _mm256_adds_epi16(_mm256_packs_epi32((__m256i)v[0], (__m256i)v[1]), _mm256_set1_epi16(addend));
    __m256i high = _mm256_adds_epi16(_mm256_packs_epi32((__m256i)v[2], (__m256i)v[3]), _mm256_set1_epi16(addend));
    return (vi)_mm256_permutevar8x32_epi32(_mm256_packs_epi16(low, high), _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

INLINE uint32_t vi_signs(vi v) {
    return (uint32_t)_mm256_movemask_ps((__m256)v);
}

#include "backends/cpu/kernels/integer/all.inc"
#ifdef __clang__
#pragma clang attribute pop
#endif
#else
#include "backends/cpu/kernels/integer/absent.inc"
#endif
