/* Portable C, and the definition of what each instruction set provides to the 8-bit kernels. */
#include <string.h>

/* LANES int32 and as many floats, with the arithmetic and bitwise operators and a signed >>. */
typedef int32_t vi;
typedef float vf;
/* The dot product takes an activation as a byte that holds its signed value plus STAGE_OFFSET. Where DOT_SATURATES, it
 * is right only if bytes 0 and 1 of a lane add up to less than 256, and so do bytes 2 and 3. */
enum { LANES = 1, TILE_VECTORS = 2, DOT_SATURATES = 0, STAGE_OFFSET = 0, NUDGE_GROUPS = 1 };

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

/* Add the products of each lane's two int16, and of its four operands and weights. The including file defines them. */
INLINE vi vi_dot_pairs(vi sum, vi a, vi b);
INLINE vi vi_dot(vi sum, vi operands, vi weights);

/* Where DOT_SATURATES, the limit is on the corresponding bytes of both operands together. */
INLINE vi vi_dot_twice(vi sum, const vi operands[2], vi first, vi second) {
    return vi_dot(vi_dot(sum, operands[0], first), operands[1], second);
}

/* The signed high byte of each int16. */
INLINE vi vi_high_bytes(vi v) {
    return (v >> 24) * 0x10000 + (uint16_t)(int8_t)(v >> 8);
}

INLINE vi choose_bytes(vi a, vi b, const bool takes_max) {
    int8_t first[4], second[4];
    memcpy(first, &a, sizeof a);
    memcpy(second, &b, sizeof b);
    UNROLLED_FOR (int i = 0; i < 4; i++)
        first[i] = (int8_t)(takes_max ? vi_max(first[i], second[i]) : vi_min(first[i], second[i]));
    memcpy(&a, first, sizeof a);
    return a;
}

/* Of signed bytes, four to a lane. */
INLINE vi vi_max_bytes(vi a, vi b) {
    return choose_bytes(a, b, true);
}

INLINE vi vi_min_bytes(vi a, vi b) {
    return choose_bytes(a, b, false);
}

/* The lanes of four vectors in order, each plus the addend and then saturated to a signed byte. */
INLINE vi vi_narrow(const vi v[4], int16_t addend) {
    int8_t bytes[4];
    UNROLLED_FOR (int i = 0; i < 4; i++)
        bytes[i] = (int8_t)(vi_min(vi_max(v[i], INT8_MIN - addend), INT8_MAX - addend) + addend);
    vi narrow;
    memcpy(&narrow, bytes, sizeof narrow);
    return narrow;
}

/* Bit i is set if lane i is negative. */
INLINE uint32_t vi_signs(vi v) {
    return v < 0;
}
