/* Comparing two end results: the rules, and the words for where they differ. */
#include "support/network.h"

static assay_difference compare(assay_tensor actual, assay_tensor expected, const assay_verify_options *options) {
    assay_report *report;
    ASSERT_OK(assay_compare(&actual, &expected, options, &report, &test_error));
    assay_difference difference = *report->steps[0]->difference;
    assert_int_equal(report->fault_count, !difference.agrees);
    assay_report_free(report);
    return difference;
}

#define VECTOR(dtype, type, ...)                                                                                       \
    ((assay_tensor){dtype, {1, {sizeof((type[]){__VA_ARGS__}) / sizeof(type)}}, (type[]){__VA_ARGS__}})
#define REALS(...) VECTOR(ASSAY_FLOAT32, float, __VA_ARGS__)

static void floats_agree_within_a_thousandth_of_value_and_rms(void **state) {
    (void)state;
    assay_tensor expected = REALS(2000, 0, 0, 0); /* the RMS is 1000 */
    assert_true(compare(REALS(2002.9f, 0.99f, -0.99f, 0), expected, NULL).agrees);
    assert_int_equal(compare(REALS(2003.1f, 0, 0, 0), expected, NULL).differing, 1);
    assay_difference difference = compare(REALS(2000, 1.5f, 0.5f, -4), expected, NULL);
    assert_true(difference.differing == 2 && difference.max_error == 4 && difference.max_ratio == 4);
    assert_true(difference.worst_count == 2 && difference.worst[0].index[0] == 3 && difference.worst[1].index[0] == 1);
}

static void a_fixed_rule_replaces_the_default(void **state) {
    (void)state;
    assay_verify_options options = {.size = sizeof options, .fixed_rule = true, .atol = 0.5, .rtol = 0.25};
    assert_true(compare(REALS(5.5f, -0.5f), REALS(4, 0), &options).agrees);
    assert_int_equal(compare(REALS(5.6f, -0.6f), REALS(4, 0), &options).differing, 2);
    assert_false(
        compare(VECTOR(ASSAY_INT64, int64_t, INT64_MAX), VECTOR(ASSAY_INT64, int64_t, INT64_MAX - 1), &options).agrees);
    options.atol = -1;
    assay_report *report;
    ASSERT_FAILS(assay_compare(&REALS(1), &REALS(1), &options, &report, &test_error), ASSAY_BAD_ARGUMENT, "negative");
}

static void what_is_not_finite_must_match(void **state) {
    (void)state;
    assert_true(compare(REALS(NAN, INFINITY, -0.0f), REALS(NAN, INFINITY, 0), NULL).agrees);
    assay_difference difference =
        compare(REALS(NAN, 1, INFINITY, -INFINITY, 1), REALS(1, NAN, 1, INFINITY, INFINITY), NULL);
    assert_int_equal(difference.differing, 5);
    assert_int_equal(difference.not_finite, 3);
}

static void types_and_shapes_must_match(void **state) {
    (void)state;
    assay_difference difference = compare(REALS(1, 2), VECTOR(ASSAY_INT32, int32_t, 1), NULL);
    assert_true(!difference.agrees && !difference.comparable);
    assert_string_equal(difference.where, "it is float32 2, but should be int32 1");
}

enum { CHANNELS = 8, SIDE = 12 };

static void places_are_told_in_words(void **state) {
    (void)state;
    static const struct {
        int first[3], end[3]; /* channel, row, column */
        const char *where;
    } BOXES[] = {
        {{0, 0, 0}, {CHANNELS, SIDE, SIDE}, "everywhere"},
        {{7, 0, 0}, {8, SIDE, SIDE}, "in channel 7"},
        {{2, 0, 0}, {6, SIDE, SIDE}, "in channels 2 to 5"},
        {{0, 0, 0}, {CHANNELS, 1, SIDE}, "on the top border"},
        {{0, SIDE - 2, 0}, {CHANNELS, SIDE, SIDE}, "on the bottom border"},
        {{3, 0, SIDE - 1}, {4, SIDE, SIDE}, "on the right border, in channel 3"},
        {{0, 5, 0}, {CHANNELS, 7, SIDE}, "in rows 5 and 6"},
    };
    for (size_t i = 0; i < COUNT_OF(BOXES); i++) {
        float actual[CHANNELS][SIDE][SIDE] = {0}, expected[CHANNELS][SIDE][SIDE] = {0};
        for (int c = BOXES[i].first[0]; c < BOXES[i].end[0]; c++)
            for (int y = BOXES[i].first[1]; y < BOXES[i].end[1]; y++)
                for (int x = BOXES[i].first[2]; x < BOXES[i].end[2]; x++)
                    actual[c][y][x] = 1;
        assay_shape shape = SHAPE(1, CHANNELS, SIDE, SIDE);
        assay_difference difference =
            compare((assay_tensor){ASSAY_FLOAT32, shape, actual}, (assay_tensor){ASSAY_FLOAT32, shape, expected}, NULL);
        assert_string_equal(difference.where, BOXES[i].where);
    }
}

static void the_map_shows_rows_and_channels(void **state) {
    (void)state;
    enum { TALL = 65 }; /* three rows to a cell, and two in the last */
    float actual[CHANNELS][TALL][SIDE] = {0}, expected[CHANNELS][TALL][SIDE] = {0};
    for (int x = 0; x < SIDE; x++)
        actual[3][TALL - 1][x] = 1;
    assay_shape shape = SHAPE(1, CHANNELS, TALL, SIDE);
    assay_error_map map =
        compare((assay_tensor){ASSAY_FLOAT32, shape, actual}, (assay_tensor){ASSAY_FLOAT32, shape, expected}, NULL).map;
    assert_true(map.rows.axis == 2 && map.rows.cells == 22 && map.rows.span == 3);
    assert_true(map.columns.axis == 3 && map.columns.cells == SIDE && map.across.axis == 1);
    for (int row = 0; row < ASSAY_MAP_SIDE; row++)
        for (int column = 0; column < ASSAY_MAP_SIDE; column++)
            assert_int_equal(map.plane[row][column], row == 21 && column < SIDE ? 16 : 0); /* 1 in 2 * CHANNELS */
    for (int channel = 0; channel < CHANNELS; channel++)
        assert_int_equal(map.strip[channel], channel == 3 ? 4 : 0); /* 1 in TALL */

    map = compare(REALS(1, 5, 1), REALS(1, 1, 1), NULL).map;
    assert_true(map.rows.cells == 0 && map.across.cells == 3 && map.strip[0] == 0 && map.strip[1] == UINT8_MAX);
}

static void the_histogram_parts_at_the_bound(void **state) {
    (void)state;
    assay_verify_options options = {.size = sizeof options, .fixed_rule = true, .atol = 1};
    assay_difference difference =
        compare(REALS(0, 1e-9f, 0.05f, 1, 1.0001f, 50, 1e20f, NAN), REALS(0, 0, 0, 0, 0, 0, 0, 0), &options);
    const uint64_t floats[ASSAY_HISTOGRAM_BINS] = {[0] = 2, [4] = 1, [6] = 1, [7] = 1, [10] = 1, [21] = 2};
    assert_memory_equal(difference.histogram, floats, sizeof floats);
    difference = compare(VECTOR(ASSAY_INT8, int8_t, 0, 1, -100), VECTOR(ASSAY_INT8, int8_t, 0, 0, 0), NULL);
    const uint64_t integers[ASSAY_HISTOGRAM_BINS] = {[0] = 1, [7] = 1, [11] = 1};
    assert_memory_equal(difference.histogram, integers, sizeof integers);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(floats_agree_within_a_thousandth_of_value_and_rms),
        cmocka_unit_test(a_fixed_rule_replaces_the_default),
        cmocka_unit_test(what_is_not_finite_must_match),
        cmocka_unit_test(types_and_shapes_must_match),
        cmocka_unit_test(places_are_told_in_words),
        cmocka_unit_test(the_map_shows_rows_and_channels),
        cmocka_unit_test(the_histogram_parts_at_the_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
