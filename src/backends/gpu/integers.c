#include "backends/gpu/integers.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

void define_in_prelude(struct code_prelude *prelude, const char *name, size_t value) {
    size_t length = strlen(prelude->text);
    (void)snprintf(prelude->text + length, sizeof prelude->text - length, "#define %s %zu\n", name, value);
}

struct code_prelude code_prelude(const struct lowering *lowering, size_t lanes) {
    struct code_prelude prelude = {""};
    define_in_prelude(&prelude, "LANES", lanes);
    define_in_prelude(&prelude, "GROUP_ITEMS", CODE_GROUP_SIZE);
    define_in_prelude(&prelude, "KEEPS_DENORMALS", limits_of(lowering)->keeps_denormals);
    define_in_prelude(&prelude, "DIVIDES_EXACTLY", limits_of(lowering)->divides_exactly);
    return prelude;
}

int32_t parts_of_sum(const struct lowering *lowering, size_t results, size_t terms) {
    enum { FEWEST_TERMS = 4, GROUPS_PER_UNIT = 8 };
    const struct device_limits *limits = limits_of(lowering);
    size_t parts = 1, items_wanted = limits->is_cpu ? 0 : limits->units * GROUPS_PER_UNIT * CODE_GROUP_SIZE;
    while (parts < CODE_GROUP_SIZE && results * parts < items_wanted && 2 * parts * FEWEST_TERMS <= terms)
        parts *= 2;
    return (int32_t)parts;
}

bool holds_codes(const struct type *type) {
    return dtype_is_byte(type->dtype) || type->dtype == ASSAY_INT16 || type->dtype == ASSAY_UINT16;
}

struct code_format plain_format(const struct type *type) {
    const struct dtype_traits *traits = dtype_traits(type->dtype);
    return (struct code_format){.is_wide = traits->size > 1,
                                .sign = -(int32_t)traits->lowest,
                                .low = (int32_t)traits->lowest,
                                .high = (int32_t)traits->highest};
}

struct code_format quantized_format(const struct type *type, const struct unary_attrs *activation) {
    struct code_format format = plain_format(type);
    format.zero_point = (int32_t)zero_point_of(type, 0);
    if (activation) {
        struct integer_range range = activation_range(activation, type);
        format.low = (int32_t)range.low;
        format.high = (int32_t)range.high;
    }
    return format;
}

enum scaling_rule scaling_rule_of(enum rounding rounding) {
    static const enum scaling_rule RULES[] = {[ROUNDING_DOUBLE] = RULE_DOUBLE,
                                              [ROUNDING_DOUBLE_UP] = RULE_DOUBLE_UP,
                                              [ROUNDING_SINGLE] = RULE_SINGLE,
                                              [ROUNDING_FLOAT] = RULE_FLOAT,
                                              [ROUNDING_REAL] = RULE_REAL};
    return RULES[product_rounding(rounding)];
}

static bool spell_double(double real, struct scaling_factor *factor) {
    enum { HIGH_BITS = 21, LONGEST_SHIFT = 62 }; /* after which nothing is left of any product */
    if (!(real >= 0 && real < 0x1p20))
        return false;
    int exponent;
    uint64_t mantissa = (uint64_t)ldexp(frexp(real, &exponent), HIGH_BITS + 32);
    *factor = (struct scaling_factor){(int32_t)(mantissa >> 32), (int32_t)max_int(exponent - HIGH_BITS, -LONGEST_SHIFT),
                                      (uint32_t)mantissa};
    return true;
}

bool find_scaling_factor(const struct rescale *rescale, struct scaling_factor *factor) {
    if (rescale->rounding == ROUNDING_REAL)
        return spell_double(rescale->real, factor);
    *factor = (struct scaling_factor){rescale->multiplier, rescale->exponent, 0};
    if (rescale->rounding == ROUNDING_FLOAT)
        memcpy(&factor->multiplier, &(float){(float)rescale->real}, sizeof(float));
    return true;
}

bool find_code_slides(const struct window_geometry *geometry, struct code_slide axes[SLIDE_AXES]) {
    enum { OVERHANG = 8 }; /* outputs past the end of a line, which an item may locate */
    for (int i = 0; i < SLIDE_AXES; i++) {
        const struct window_axis *axis = &geometry->axes[i];
        double span = (double)(axis->output + OVERHANG) * (double)axis->stride + (double)axis->input +
                      (double)axis->size * (double)axis->dilation + fabs((double)axis->pad_begin) +
                      fabs((double)axis->pad_end);
        if (span * (double)(i == ACROSS ? geometry->input_channels : 1) > MAX_DEVICE_ELEMENTS)
            return false;
        axes[i] = (struct code_slide){(int32_t)axis->input,  (int32_t)axis->output,   (int32_t)axis->size,
                                      (int32_t)axis->stride, (int32_t)axis->dilation, (int32_t)axis->pad_begin};
    }
    return true;
}

bool add_code_loop(struct code_loops *loops, int64_t extent, int64_t first_stride, int64_t second_stride) {
    if (extent == 1)
        return true;
    int last = loops->depth - 1;
    if (last >= 0 && (int64_t)loops->strides[0][last] * loops->extents[last] == first_stride &&
        (int64_t)loops->strides[1][last] * loops->extents[last] == second_stride) {
        loops->extents[last] *= (int32_t)extent;
        return true;
    }
    if (loops->depth == MOST_CODE_LOOPS)
        return false;
    loops->extents[loops->depth] = (int32_t)extent;
    loops->strides[0][loops->depth] = (int32_t)first_stride;
    loops->strides[1][loops->depth++] = (int32_t)second_stride;
    return true;
}
