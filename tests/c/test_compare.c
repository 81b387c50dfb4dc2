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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(floats_agree_within_a_thousandth_of_value_and_rms),
        cmocka_unit_test(a_fixed_rule_replaces_the_default),
        cmocka_unit_test(what_is_not_finite_must_match),
        cmocka_unit_test(types_and_shapes_must_match),
        cmocka_unit_test(places_are_told_in_words),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
