#ifndef KERNELS_ELEMENTS_PARAMS_H
#define KERNELS_ELEMENTS_PARAMS_H

/* An element type is its number of bits and these flags. With none of them it is an unsigned integer. */
enum { TYPE_BITS = 0xff, TYPE_SIGNED = 0x100, TYPE_BOOL = 0x200, TYPE_FLOAT = 0x400, TYPE_BFLOAT = 0x800 };

/* A `word` of elements.cl. */
struct word_halves {
    uint32_t low, high;
};

struct widening_params {
    int32_t count, type, widens;
};

struct range_params {
    int32_t count, type;
    struct word_halves start, delta;
};

#endif
