/* Portable C, and the definition of what each instruction set provides to the 8-bit kernels. */
#include <string.h>

/* LANES int32 and as many floats, with the arithmetic and bitwise operators and a signed >>. */
typedef int32_t vi;
typedef float vf;
/* An activation as the dot product takes it: its signed value plus STAGE_OFFSET. DOT_DEPTH of them fill a lane. */
typedef int16_t operand;
enum { LANES = 1, TILE_VECTORS = 2, DOT_DEPTH = 2, STAGE_OFFSET = 0, STAGE_CHUNK = 1, NUDGE_GROUPS = 1 };

INLINE vi vi_splat(int32_t x) {
    return x;
}

INLINE vi vi_max(vi a, vi b) {
    return a > b ? a : b;
}

INLINE vi vi_min(vi a, vi b) {
    return a < b ? a : b;
}

/* -1 where it holds, and 0 elsewhere. */
INLINE vi vi_less(vi a, vi b) {
    return -(a < b);
}

INLINE vi vi_shift_left(vi v, vi bits) {
    return (vi)((uint32_t)v << bits);
}

INLINE vf vi_to_float(vi v) {
    return (float)v;
}

/* (a * b + nudge) >> 32, in 64 bits. With two NUDGE_GROUPS, the even lanes' nudges come before the odd ones'. */
INLINE vi vi_multiply_high(vi a, vi b, const int64_t *nudges) {
    return (vi)(((uint64_t)((int64_t)a * b) + (uint64_t)*nudges) >> 32);
}

/* In double, and truncated. */
INLINE vi vi_multiply_doubles(vi a, const double *factors) {
    return (vi)(a * *factors);
}

/* LANES bytes, flipped and then taken as signed. */
INLINE vi vi_load_bytes(const uint8_t *from, int32_t flip) {
    return (*from ^ flip ^ 0x80) - 0x80;
}

/* Likewise, as the two int16 of each lane. */
INLINE vi vi_load_pairs(const uint8_t *first, const uint8_t *second, int32_t flip) {
    int16_t pair[] = {(int16_t)vi_load_bytes(first, flip), (int16_t)vi_load_bytes(second, flip)};
    vi v;
    memcpy(&v, pair, sizeof v);
    return v;
}

/* The low byte of each lane. */
INLINE void vi_store_bytes(uint8_t *to, vi v) {
    *to = (uint8_t)v;
}

/* Adds the products of each lane's two int16. The including file defines it. */
INLINE vi vi_dot_pairs(vi sum, vi a, vi b);

/* STAGE_CHUNK bytes. */
INLINE void stage_chunk(operand *to, const uint8_t *from, int32_t flip) {
    *to = (operand)vi_load_bytes(from, flip);
}

/* DOT_DEPTH signed bytes for each lane. */
INLINE vi vi_load_weights(const uint8_t *from) {
    return vi_load_pairs(from, from + 1, 0);
}

/* Adds the products of each lane's operands and weights. */
INLINE vi vi_dot(vi sum, vi operands, vi weights) {
    return vi_dot_pairs(sum, operands, weights);
}
