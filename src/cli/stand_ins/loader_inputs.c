#include "loader_inputs.h"

#include <math.h>

enum { MULTIPLIER = 48271, MODULUS = 2147483647 };

/* C++'s minstd_rand, counted from 0. */
static uint32_t next_integer(struct loader_generator *generator) {
    generator->state = (uint32_t)((uint64_t)generator->state * MULTIPLIER % MODULUS);
    return generator->state - 1;
}

static uint32_t next_below(struct loader_generator *generator, uint32_t limit) {
    uint32_t bucket = (MODULUS - 2) / limit, value;
    do
        value = next_integer(generator) / bucket;
    while (value >= limit);
    return value;
}

static float next_signed_fraction(struct loader_generator *generator) {
    return 2 * fminf((float)next_integer(generator) * 0x1p-31f, nextafterf(1, 0)) - 1;
}

/* Marsaglia's polar method, with a deviation of 2. */
static float next_normal(struct loader_generator *generator) {
    generator->has_spare = !generator->has_spare;
    if (!generator->has_spare)
        return generator->spare;
    float x, y, square;
    do {
        x = next_signed_fraction(generator);
        y = next_signed_fraction(generator);
        square = x * x + y * y;
    } while (square > 1 || square == 0);
    float factor = sqrtf(-2 * logf(square) / square);
    generator->spare = x * factor * 2;
    return y * factor * 2;
}

static bool fill_element(struct loader_generator *generator, assay_dtype dtype, void *data, size_t index) {
    switch (dtype) {
    case ASSAY_FLOAT32:
        ((float *)data)[index] = next_normal(generator);
        return true;
    case ASSAY_UINT8:
        ((uint8_t *)data)[index] = (uint8_t)fminf(fmaxf((next_normal(generator) + 5) * 255 / 10, 0), 255);
        return true;
    case ASSAY_INT8:
        ((int8_t *)data)[index] = (int8_t)next_normal(generator);
        return true;
    case ASSAY_INT16:
        ((int16_t *)data)[index] = (int16_t)next_normal(generator);
        return true;
    case ASSAY_INT32:
        ((int32_t *)data)[index] = (int32_t)next_below(generator, 100);
        return true;
    case ASSAY_INT64:
        ((int64_t *)data)[index] = (int64_t)next_normal(generator);
        return true;
    case ASSAY_BOOL:
        ((uint8_t *)data)[index] = (uint8_t)next_below(generator, 2);
        return true;
    default:
        return false;
    }
}

bool loader_fill(struct loader_generator *generator, assay_tensor *tensor) {
    size_t count = assay_tensor_count(tensor);
    for (size_t i = 0; i < count; i++)
        if (!fill_element(generator, tensor->dtype, tensor->data, i))
            return false;
    return true;
}
