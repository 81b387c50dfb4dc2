#include "base/bits.h"
#include "graph/type.h"

#include <float.h>
#include <math.h>
#include <string.h>

static const struct dtype_traits TRAITS[] = {
    [ASSAY_FLOAT32] = {"float32", 4, 32, KIND_FLOAT, -FLT_MAX, FLT_MAX, 0x1p-24, FLT_MIN},
    [ASSAY_FLOAT64] = {"float64", 8, 64, KIND_FLOAT, -DBL_MAX, DBL_MAX, 0x1p-53, DBL_MIN},
    [ASSAY_FLOAT16] = {"float16", 2, 16, KIND_FLOAT, -65504, 65504, 0x1p-11, 0x1p-14},
    [ASSAY_BFLOAT16] = {"bfloat16", 2, 16, KIND_FLOAT, -0x1.fep127, 0x1.fep127, 0x1p-8, FLT_MIN},
    [ASSAY_FLOAT8_E4M3FN] = {"float8_e4m3fn", 1, 8, KIND_FLOAT, -448, 448, 0x1p-4, 0x1p-6},
    [ASSAY_FLOAT8_E4M3FNUZ] = {"float8_e4m3fnuz", 1, 8, KIND_FLOAT, -240, 240, 0x1p-4, 0x1p-7},
    [ASSAY_FLOAT8_E5M2] = {"float8_e5m2", 1, 8, KIND_FLOAT, -57344, 57344, 0x1p-3, 0x1p-14},
    [ASSAY_FLOAT8_E5M2FNUZ] = {"float8_e5m2fnuz", 1, 8, KIND_FLOAT, -57344, 57344, 0x1p-3, 0x1p-15},
    [ASSAY_FLOAT8_E8M0] = {"float8_e8m0fnu", 1, 8, KIND_FLOAT, 0x1p-127, 0x1p127, 0x1p-1, 0x1p-127},
    [ASSAY_FLOAT6_E2M3] = {"float6_e2m3fn", 1, 6, KIND_FLOAT, -7.5, 7.5, 0x1p-4, 1},
    [ASSAY_FLOAT6_E3M2] = {"float6_e3m2fn", 1, 6, KIND_FLOAT, -28, 28, 0x1p-3, 0x1p-2},
    [ASSAY_FLOAT4_E2M1] = {"float4_e2m1fn", 1, 4, KIND_FLOAT, -6, 6, 0x1p-2, 1},
    [ASSAY_INT2] = {"int2", 1, 2, KIND_SIGNED, -2, 1, 0, 0},
    [ASSAY_INT4] = {"int4", 1, 4, KIND_SIGNED, -8, 7, 0, 0},
    [ASSAY_INT8] = {"int8", 1, 8, KIND_SIGNED, INT8_MIN, INT8_MAX, 0, 0},
    [ASSAY_INT16] = {"int16", 2, 16, KIND_SIGNED, INT16_MIN, INT16_MAX, 0, 0},
    [ASSAY_INT32] = {"int32", 4, 32, KIND_SIGNED, INT32_MIN, INT32_MAX, 0, 0},
    [ASSAY_INT64] = {"int64", 8, 64, KIND_SIGNED, -0x1p63, 0x1p63, 0, 0},
    [ASSAY_UINT2] = {"uint2", 1, 2, KIND_UNSIGNED, 0, 3, 0, 0},
    [ASSAY_UINT4] = {"uint4", 1, 4, KIND_UNSIGNED, 0, 15, 0, 0},
    [ASSAY_UINT8] = {"uint8", 1, 8, KIND_UNSIGNED, 0, UINT8_MAX, 0, 0},
    [ASSAY_UINT16] = {"uint16", 2, 16, KIND_UNSIGNED, 0, UINT16_MAX, 0, 0},
    [ASSAY_UINT32] = {"uint32", 4, 32, KIND_UNSIGNED, 0, UINT32_MAX, 0, 0},
    [ASSAY_UINT64] = {"uint64", 8, 64, KIND_UNSIGNED, 0, 0x1p64, 0, 0},
    [ASSAY_BOOL] = {"bool", 1, 8, KIND_BOOL, 0, 1, 0, 0},
};

const struct dtype_traits *dtype_traits(assay_dtype dtype) {
    static const struct dtype_traits unknown = {.name = "unknown"};
    static const struct dtype_traits list = {.name = "list", .size = 8, .bits = 64, .kind = KIND_LIST};
    if (dtype == ASSAY_LIST)
        return &list;
    return (size_t)dtype < COUNT_OF(TRAITS) && TRAITS[dtype].name ? &TRAITS[dtype] : &unknown;
}

const char *assay_dtype_name(assay_dtype dtype) {
    return dtype_traits(dtype)->name;
}

size_t assay_dtype_size(assay_dtype dtype) {
    return dtype_traits(dtype)->size;
}

/* ---- Floats of 16 bits or fewer ---- */

/* What a format keeps its spare codes for. */
enum specials {
    SPECIALS_IEEE,          /* the top exponent holds infinity and the NaNs */
    SPECIALS_TOP_NAN,       /* no infinity; the code with all bits set is NaN */
    SPECIALS_NEGATIVE_ZERO, /* no infinity; what would be -0 is NaN */
    SPECIALS_NONE,          /* all codes are numbers, so overflow saturates */
    SPECIALS_POWER_OF_TWO   /* as SPECIALS_TOP_NAN, but with no sign, no zero and no subnormals */
};

static const struct small_float {
    int fraction_bits, bias;
    uint32_t sign_bit, highest_code;
    enum specials specials;
} SMALL_FLOATS[] = {
    [ASSAY_FLOAT16] = {10, 15, 0x8000, 0x7bff, SPECIALS_IEEE},
    [ASSAY_BFLOAT16] = {7, 127, 0x8000, 0x7f7f, SPECIALS_IEEE},
    [ASSAY_FLOAT8_E4M3FN] = {3, 7, 0x80, 0x7e, SPECIALS_TOP_NAN},
    [ASSAY_FLOAT8_E4M3FNUZ] = {3, 8, 0x80, 0x7f, SPECIALS_NEGATIVE_ZERO},
    [ASSAY_FLOAT8_E5M2] = {2, 15, 0x80, 0x7b, SPECIALS_IEEE},
    [ASSAY_FLOAT8_E5M2FNUZ] = {2, 16, 0x80, 0x7f, SPECIALS_NEGATIVE_ZERO},
    [ASSAY_FLOAT8_E8M0] = {0, 127, 0x100, 0xfe, SPECIALS_POWER_OF_TWO},
    [ASSAY_FLOAT6_E2M3] = {3, 1, 0x20, 0x1f, SPECIALS_NONE},
    [ASSAY_FLOAT6_E3M2] = {2, 3, 0x20, 0x1f, SPECIALS_NONE},
    [ASSAY_FLOAT4_E2M1] = {1, 1, 0x8, 0x7, SPECIALS_NONE},
};

/* A normal code is the top of a double's bits, but for the exponent's bias. */
enum { DOUBLE_FRACTION_BITS = DBL_MANT_DIG - 1, DOUBLE_BIAS = DBL_MAX_EXP - 1 };
static const uint64_t DOUBLE_SIGN = (uint64_t)1 << 63, DOUBLE_INFINITY = (uint64_t)0x7ff << DOUBLE_FRACTION_BITS;

static uint64_t bits_of_power(int exponent) {
    return (uint64_t)(exponent + DOUBLE_BIAS) << DOUBLE_FRACTION_BITS;
}

/* A NaN keeps its payload, here and on the way back. */
static double decode_small_float(const struct small_float *format, uint32_t element) {
    uint64_t sign = element & format->sign_bit ? DOUBLE_SIGN : 0, code = element & (format->sign_bit - 1);
    uint64_t aligned = code << (DOUBLE_FRACTION_BITS - format->fraction_bits);
    if (code > format->highest_code)
        return real_of(sign | (format->specials == SPECIALS_IEEE ? DOUBLE_INFINITY | aligned : bits_of(NAN)));
    if (code >> format->fraction_bits || format->specials == SPECIALS_POWER_OF_TWO)
        return real_of(sign | (aligned + bits_of_power(-format->bias)));
    if (sign && code == 0 && format->specials == SPECIALS_NEGATIVE_ZERO)
        return NAN;
    return real_of(sign | bits_of((double)code * real_of(bits_of_power(1 - format->bias - format->fraction_bits))));
}

/* Rounds to nearest, ties to even. The code may lie past the highest. */
static uint64_t encode_magnitude(const struct small_float *format, uint64_t magnitude) {
    int dropped = DOUBLE_FRACTION_BITS - format->fraction_bits;
    if (magnitude < bits_of_power(1 - format->bias)) {
        /* The last place of this power is one subnormal step, so the addition does the rounding. */
        uint64_t anchor = bits_of_power(1 - format->bias + dropped);
        return bits_of(real_of(anchor) + real_of(magnitude)) - anchor;
    }
    uint64_t aligned = magnitude - bits_of_power(-format->bias);
    return (aligned + ((uint64_t)1 << (dropped - 1)) - 1 + (aligned >> dropped & 1)) >> dropped;
}

/* Ties go up, as no fraction is left to be even. Whatever is out of range, zero included, is NaN. */
static uint32_t encode_power_of_two(const struct small_float *format, uint64_t bits) {
    uint64_t half = (uint64_t)1 << (DOUBLE_FRACTION_BITS - 1);
    uint64_t code = (bits + half - bits_of_power(-format->bias)) >> DOUBLE_FRACTION_BITS;
    return code > format->highest_code ? format->highest_code + 1 : (uint32_t)code;
}

/* For NaN, infinity and overflow. */
static uint32_t encode_special(const struct small_float *format, uint32_t sign, uint64_t magnitude) {
    bool is_nan = magnitude > DOUBLE_INFINITY;
    if (format->specials == SPECIALS_NEGATIVE_ZERO)
        return format->sign_bit;
    if (format->specials == SPECIALS_NONE)
        return is_nan ? sign ^ format->sign_bit : sign | format->highest_code; /* a zero, as ml_dtypes has it */
    uint32_t beyond = sign | (format->highest_code + 1);
    if (format->specials != SPECIALS_IEEE || !is_nan)
        return beyond;
    uint32_t payload = (uint32_t)((magnitude - DOUBLE_INFINITY) >> (DOUBLE_FRACTION_BITS - format->fraction_bits));
    return beyond | (payload ? payload : 1U << (format->fraction_bits - 1));
}

static uint32_t encode_small_float(const struct small_float *format, double real) {
    if (format->specials == SPECIALS_POWER_OF_TWO)
        return encode_power_of_two(format, bits_of(real));
    uint32_t sign = signbit(real) ? format->sign_bit : 0;
    uint64_t magnitude = bits_of(real) & ~DOUBLE_SIGN, code = encode_magnitude(format, magnitude);
    if (code > format->highest_code)
        return encode_special(format, sign, magnitude);
    return code == 0 && format->specials == SPECIALS_NEGATIVE_ZERO ? 0 : sign | (uint32_t)code;
}

/* ---- Integers ---- */

static int64_t load_integer(const struct dtype_traits *traits, const void *elements, size_t i) {
    bool is_signed = traits->kind == KIND_SIGNED;
    if (traits->kind == KIND_BOOL)
        return ((const uint8_t *)elements)[i] != 0;
    if (traits->size == 1)
        return wrap_integer(traits, ((const uint8_t *)elements)[i]);
    if (traits->size == 2)
        return is_signed ? (int64_t)((const int16_t *)elements)[i] : (int64_t)((const uint16_t *)elements)[i];
    return is_signed ? (int64_t)((const int32_t *)elements)[i] : (int64_t)((const uint32_t *)elements)[i];
}

static void store_integer(const struct dtype_traits *traits, int64_t value, void *elements, size_t i) {
    if (traits->size == 1)
        ((uint8_t *)elements)[i] =
            traits->kind == KIND_BOOL ? value != 0 : (uint8_t)(value & ((1 << traits->bits) - 1));
    else if (traits->size == 2)
        ((uint16_t *)elements)[i] = (uint16_t)value;
    else
        ((uint32_t *)elements)[i] = (uint32_t)value;
}

/* ---- Cells ---- */

void cells_load(assay_dtype dtype, const void *elements, size_t count, union cell *cells) {
    const struct dtype_traits *traits = dtype_traits(dtype);
    if (count == 0)
        return;
    if (traits->size == sizeof *cells)
        memcpy(cells, elements, count * sizeof *cells);
    else if (dtype == ASSAY_FLOAT32)
        for (size_t i = 0; i < count; i++)
            cells[i].real = load_float(elements, i);
    else if (traits->kind == KIND_FLOAT)
        for (size_t i = 0; i < count; i++)
            cells[i].real =
                decode_small_float(&SMALL_FLOATS[dtype], traits->size == 2 ? ((const uint16_t *)elements)[i]
                                                                           : ((const uint8_t *)elements)[i]);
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
            store_integer(traits, encode_small_float(&SMALL_FLOATS[dtype], cells[i].real), elements, i);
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
