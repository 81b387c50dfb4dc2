/* Elements of a type that the parameters name, so that one text serves them all. */
#include "backends/gpu/kernels/reductions/reduce_params.h"

/* A float gives its bits. */
FUNCTION int64_t load_stored(struct stored_type type, GLOBAL const char *x, int at) {
    if (type.bytes == 8)
        return ((GLOBAL const int64_t *)x)[at];
    if (type.bytes == 4)
        return type.is_signed ? (int64_t)((GLOBAL const int32_t *)x)[at] : (int64_t)((GLOBAL const uint32_t *)x)[at];
    if (type.bytes == 2)
        return type.is_signed ? (int64_t)((GLOBAL const int16_t *)x)[at] : (int64_t)((GLOBAL const uint16_t *)x)[at];
    return type.is_signed ? (int64_t)((GLOBAL const int8_t *)x)[at] : (int64_t)((GLOBAL const uint8_t *)x)[at];
}

/* It wraps. */
FUNCTION void store_stored(struct stored_type type, GLOBAL char *y, int at, int64_t value) {
    if (type.bytes == 8)
        ((GLOBAL int64_t *)y)[at] = value;
    else if (type.bytes == 4)
        ((GLOBAL uint32_t *)y)[at] = (uint32_t)value;
    else if (type.bytes == 2)
        ((GLOBAL uint16_t *)y)[at] = (uint16_t)value;
    else
        ((GLOBAL uint8_t *)y)[at] = (uint8_t)value;
}
