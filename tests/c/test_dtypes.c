/* Conversions between element types, against bit patterns worked out from their definitions. */
#include "graph/type.h"
#include "support/check.h"

#include <math.h>

struct pattern {
    double value;
    uint16_t bits;
};

static uint16_t encode(assay_dtype dtype, double value) {
    uint16_t bits;
    cells_store(dtype, &(union cell){.real = value}, 1, &bits);
    return bits;
}

static double decode(assay_dtype dtype, uint16_t bits) {
    return assay_tensor_get(&(assay_tensor){.dtype = dtype, .data = &bits}, 0);
}

static void check_exact(assay_dtype dtype, const struct pattern *patterns, size_t count) {
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(encode(dtype, patterns[i].value), patterns[i].bits);
        assert_true(decode(dtype, patterns[i].bits) == patterns[i].value);
    }
}

static void float16_by_hand(void **state) {
    (void)state;
    static const struct pattern EXACT[] = {
        {0, 0x0000},          {-0.0, 0x8000},     {1, 0x3c00},         {-2.5, 0xc100},
        {0x1.554p-2, 0x3555}, {65504, 0x7bff},    {0x1p-14, 0x0400},   {0x3ffp-24, 0x03ff},
        {0x1p-24, 0x0001},    {INFINITY, 0x7c00}, {-INFINITY, 0xfc00},
    };
    check_exact(ASSAY_FLOAT16, EXACT, COUNT_OF(EXACT));
    assert_int_equal(encode(ASSAY_FLOAT16, 0.1), 0x2e66);
    assert_int_equal(encode(ASSAY_FLOAT16, 65519.9), 0x7bff);
    assert_int_equal(encode(ASSAY_FLOAT16, 65520), 0x7c00);
    assert_int_equal(encode(ASSAY_FLOAT16, -1e300), 0xfc00);
    assert_int_equal(encode(ASSAY_FLOAT16, -1e-300), 0x8000);
    assert_true(isnan(decode(ASSAY_FLOAT16, 0x7c01)) && isnan(decode(ASSAY_FLOAT16, encode(ASSAY_FLOAT16, NAN))));
}

static void bfloat16_by_hand(void **state) {
    (void)state;
    static const struct pattern EXACT[] = {
        {0, 0x0000},          {1, 0x3f80},        {-2, 0xc000},       {3.140625, 0x4049},
        {0x1.fep127, 0x7f7f}, {0x1p-126, 0x0080}, {0x1p-133, 0x0001}, {INFINITY, 0x7f80},
    };
    check_exact(ASSAY_BFLOAT16, EXACT, COUNT_OF(EXACT));
    assert_int_equal(encode(ASSAY_BFLOAT16, 1.0 / 3), 0x3eab);
    assert_int_equal(encode(ASSAY_BFLOAT16, 0x1.ffp127), 0x7f80);
    assert_true(isnan(decode(ASSAY_BFLOAT16, 0xffc0)) && isnan(decode(ASSAY_BFLOAT16, encode(ASSAY_BFLOAT16, NAN))));
}

static void check_rounding(assay_dtype dtype, uint16_t largest) {
    for (uint16_t bits = 0; bits < largest; bits++) {
        double low = decode(dtype, bits), high = decode(dtype, (uint16_t)(bits + 1)), middle = (low + high) / 2;
        assert_true(low < high);
        assert_int_equal(encode(dtype, -low), bits | 0x8000);
        assert_int_equal(encode(dtype, nextafter(middle, low)), bits);
        assert_int_equal(encode(dtype, middle), bits + bits % 2);
        assert_int_equal(encode(dtype, nextafter(middle, high)), bits + 1);
    }
}

static void short_floats_round_to_nearest_with_ties_to_even(void **state) {
    (void)state;
    check_rounding(ASSAY_FLOAT16, 0x7bff);
    check_rounding(ASSAY_BFLOAT16, 0x7f7f);
}

static void reals_become_integers_by_truncating_and_saturating(void **state) {
    (void)state;
    static const struct {
        assay_dtype dtype;
        double real;
        int64_t integer;
    } CASES[] = {
        {ASSAY_INT8, -2.9, -2},
        {ASSAY_INT8, 200, 127},
        {ASSAY_UINT8, -1, 0},
        {ASSAY_UINT16, INFINITY, 65535},
        {ASSAY_INT32, NAN, 0},
        {ASSAY_INT64, 0x1p63, INT64_MAX},
        {ASSAY_INT64, -1e30, INT64_MIN},
        {ASSAY_UINT64, 0x1p63, INT64_MIN},
        {ASSAY_UINT64, 1e30, -1},
        {ASSAY_BOOL, 0.25, 1},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        assert_int_equal(cell_from_real(CASES[i].dtype, CASES[i].real).integer, CASES[i].integer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(float16_by_hand),
        cmocka_unit_test(bfloat16_by_hand),
        cmocka_unit_test(short_floats_round_to_nearest_with_ties_to_even),
        cmocka_unit_test(reals_become_integers_by_truncating_and_saturating),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
