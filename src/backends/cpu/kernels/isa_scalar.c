/* Portable C, and the definition of what each instruction set provides. */
#include "backends/cpu/kernels/common.h"

#include <string.h>

typedef float vf;
enum { LANES = 1, TILE_VECTORS = 2, PREFETCHES_PER_STEP = 0 };

INLINE vf vf_splat(float x) {
    return x;
}

INLINE vf vf_load(const float *from) {
    return *from;
}

INLINE void vf_store(float *to, vf v) {
    *to = v;
}

/* The first `count` lanes, for 1 to LANES, touching no other memory; the rest are those of `filler`. */
INLINE vf vf_load_first(const float *from, size_t count, vf filler) {
    return count ? *from : filler;
}

INLINE void vf_store_first(float *to, vf v, size_t count) {
    if (count)
        *to = v;
}

/* a * b + c; fused in every other instruction set, but portable C cannot count on hardware for that. */
INLINE vf vf_madd(vf a, vf b, vf c) {
    return a * b + c;
}

/* A NaN in `b` comes through; one in `a` may not. */
INLINE vf vf_max(vf a, vf b) {
    return a > b ? a : b;
}

INLINE vf vf_min(vf a, vf b) {
    return a < b ? a : b;
}

INLINE vf vf_sqrt(vf v) {
    return __builtin_sqrtf(v);
}

INLINE vf vf_abs(vf v) {
    return __builtin_fabsf(v);
}

INLINE vf vf_if_less(vf a, vf b, vf then, vf otherwise) {
    return a < b ? then : otherwise;
}

INLINE vf vf_if_nan(vf v, vf then, vf otherwise) {
    return __builtin_isnan(v) ? then : otherwise;
}

/* Lane i takes lane i ^ distance, for a constant power of two below LANES. */
INLINE vf vf_swap_lanes(vf v, const int distance) {
    (void)distance;
    return v;
}

/* Shifts the bits left by 23. */
INLINE vf vf_low_bits_to_exponent(vf v) {
    uint32_t bits;
    memcpy(&bits, &v, sizeof bits);
    bits <<= 23;
    memcpy(&v, &bits, sizeof bits);
    return v;
}

#define KERNEL_TABLE scalar_kernels
#define KERNEL_SOURCE "backends/cpu/kernels/isa_scalar.c"
#include "backends/cpu/kernels/all.inc"
