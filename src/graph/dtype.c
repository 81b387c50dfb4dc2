#include "graph/type.h"

#include <float.h>
#include <math.h>
#include <string.h>

static const struct dtype_traits TRAITS[] = {
    [ASSAY_FLOAT32] = {"float32", 4, KIND_FLOAT, -FLT_MAX, FLT_MAX, 0x1p-24, FLT_MIN},
    [ASSAY_FLOAT64] = {"float64", 8, KIND_FLOAT, -DBL_MAX, DBL_MAX, 0x1p-53, DBL_MIN},
    [ASSAY_FLOAT16] = {"float16", 2, KIND_FLOAT, -65504, 65504, 0x1p-11, 0x1p-14},
    [ASSAY_BFLOAT16] = {"bfloat16", 2, KIND_FLOAT, -0x1.fep127, 0x1.fep127, 0x1p-8, FLT_MIN},
    [ASSAY_INT8] = {"int8", 1, KIND_SIGNED, INT8_MIN, INT8_MAX, 0, 0},
    [ASSAY_INT16] = {"int16", 2, KIND_SIGNED, INT16_MIN, INT16_MAX, 0, 0},
    [ASSAY_INT32] = {"int32", 4, KIND_SIGNED, INT32_MIN, INT32_MAX, 0, 0},
    [ASSAY_INT64] = {"int64", 8, KIND_SIGNED, -0x1p63, 0x1p63, 0, 0},
    [ASSAY_UINT8] = {"uint8", 1, KIND_UNSIGNED, 0, UINT8_MAX, 0, 0},
    [ASSAY_UINT16] = {"uint16", 2, KIND_UNSIGNED, 0, UINT16_MAX, 0, 0},
    [ASSAY_UINT32] = {"uint32", 4, KIND_UNSIGNED, 0, UINT32_MAX, 0, 0},
    [ASSAY_UINT64] = {"uint64", 8, KIND_UNSIGNED, 0, 0x1p64, 0, 0},
    [ASSAY_BOOL] = {"bool", 1, KIND_BOOL, 0, 1, 0, 0},
};

const struct dtype_traits *dtype_traits(assay_dtype dtype) {
    static const struct dtype_traits unknown = {.name = "unknown"};
    return (size_t)dtype < COUNT_OF(TRAITS) && TRAITS[dtype].name ? &TRAITS[dtype] : &unknown;
}

const char *assay_dtype_name(assay_dtype dtype) {
    return dtype_traits(dtype)->name;
}

size_t assay_dtype_size(assay_dtype dtype) {
    return dtype_traits(dtype)->size;
}

/* The two 16-bit floats differ only in how they divide 15 bits between exponent and fraction. */
static int fraction_bits(assay_dtype dtype) {
    return dtype == ASSAY_FLOAT16 ? 10 : 7;
}

static double decode_short_float(uint16_t bits, int fraction_width) {
    int top_exponent = (1 << (15 - fraction_width)) - 1, bias = top_exponent / 2;
    int exponent = (bits & 0x7fff) >> fraction_width, fraction = bits & ((1 << fraction_width) - 1);
    double magnitude;
    if (exponent == top_exponent)
        magnitude = fraction ? NAN : INFINITY;
    else if (exponent == 0)
        magnitude = ldexp(fraction, 1 - bias - fraction_width);
    else
        magnitude = ldexp(fraction + (1 << fraction_width), exponent - bias - fraction_width);
    return bits & 0x8000 ? -magnitude : magnitude;
}

static uint16_t encode_short_float(double value, int fraction_width) {
    int top_exponent = (1 << (15 - fraction_width)) - 1, bias = top_exponent / 2;
    int sign = signbit(value) ? 0x8000 : 0, infinity = top_exponent << fraction_width;
    if (isnan(value))
        return (uint16_t)(sign | infinity | 1 << (fraction_width - 1));
    double magnitude = fabs(value);
    if (magnitude >= ldexp(2, bias))
        return (uint16_t)(sign | infinity);
    int exponent = magnitude < ldexp(1, 1 - bias) ? 1 - bias : ilogb(magnitude);
    /* The leading one, and a fraction that rounds up to two, both carry into the exponent field. */
    int significand = (int)nearbyint(ldexp(magnitude, fraction_width - exponent));
    return (uint16_t)(sign | (((exponent + bias - 1) << fraction_width) + significand));
}

static int64_t load_integer(const struct dtype_traits *traits, const void *elements, size_t i) {
    bool is_signed = traits->kind == KIND_SIGNED;
    if (traits->kind == KIND_BOOL)
        return ((const uint8_t *)elements)[i] != 0;
    if (traits->size == 1)
        return is_signed ? (int64_t)((const int8_t *)elements)[i] : (int64_t)((const uint8_t *)elements)[i];
    if (traits->size == 2)
        return is_signed ? (int64_t)((const int16_t *)elements)[i] : (int64_t)((const uint16_t *)elements)[i];
    return is_signed ? (int64_t)((const int32_t *)elements)[i] : (int64_t)((const uint32_t *)elements)[i];
}

static void store_integer(const struct dtype_traits *traits, int64_t value, void *elements, size_t i) {
    if (traits->size == 1)
        ((uint8_t *)elements)[i] = traits->kind == KIND_BOOL ? value != 0 : (uint8_t)value;
    else if (traits->size == 2)
        ((uint16_t *)elements)[i] = (uint16_t)value;
    else
        ((uint32_t *)elements)[i] = (uint32_t)value;
}

void cells_load(assay_dtype dtype, const void *elements, size_t count, union cell *cells) {
    const struct dtype_traits *traits = dtype_traits(dtype);
    if (count == 0)
        return;
    if (traits->size == sizeof *cells)
        memcpy(cells, elements, count * sizeof *cells);
    else if (dtype == ASSAY_FLOAT32)
        for (size_t i = 0; i < count; i++)
            cells[i].real = ((const float *)elements)[i];
    else if (traits->kind == KIND_FLOAT)
        for (size_t i = 0; i < count; i++)
            cells[i].real = decode_short_float(((const uint16_t *)elements)[i], fraction_bits(dtype));
    else
        for (size_t i = 0; i < count; i++)
            cells[i].integer = load_integer(traits, elements, i);
}

void cells_store(assay_dtype dtype, const union cell *cells, size_t count, void *elements) {
    const struct dtype_traits *traits = dtype_traits(dtype);
    if (count == 0)
        return;
    if (traits->size == sizeof *cells)
        memcpy(elements, cells, count * sizeof *cells);
    else if (dtype == ASSAY_FLOAT32)
        for (size_t i = 0; i < count; i++)
            ((float *)elements)[i] = (float)cells[i].real;
    else if (traits->kind == KIND_FLOAT)
        for (size_t i = 0; i < count; i++)
            ((uint16_t *)elements)[i] = encode_short_float(cells[i].real, fraction_bits(dtype));
    else
        for (size_t i = 0; i < count; i++)
            store_integer(traits, cells[i].integer, elements, i);
}

double cell_to_real(assay_dtype dtype, union cell cell) {
    if (dtype_is_float(dtype))
        return cell.real;
    return dtype == ASSAY_UINT64 ? (double)(uint64_t)cell.integer : (double)cell.integer;
}

union cell cell_from_real(assay_dtype dtype, double real) {
    const struct dtype_traits *traits = dtype_traits(dtype);
    if (traits->kind == KIND_FLOAT)
        return (union cell){.real = real};
    if (traits->kind == KIND_BOOL)
        return (union cell){.integer = real != 0};
    double clamped = isnan(real) ? 0 : fmin(fmax(real, traits->lowest), traits->highest);
    if (dtype == ASSAY_UINT64)
        return (union cell){.integer = clamped >= 0x1p64 ? -1 : (int64_t)(uint64_t)clamped};
    return (union cell){.integer = clamped >= 0x1p63 ? INT64_MAX : (int64_t)clamped};
}
