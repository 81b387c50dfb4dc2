#include "verify/compare.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* Honest drift over a whole network has been measured at up to an eighth of this. */
static const double END_RESULT_SHARE = 1e-3;
/* A rounding that flips moves a value by a whole step of a narrow type, and all that follows with it. */
static const double FLIPPING_SHARE = 5e-2;

struct tolerance end_result_tolerance(const assay_verify_options *options, const struct wide_tensor *expected) {
    if (options->fixed_rule)
        return (struct tolerance){options->atol, options->rtol};
    double squares = 0, count = 0;
    for (size_t i = 0; i < expected->count && dtype_is_float(expected->type.dtype); i++)
        if (isfinite(expected->cells[i].real)) {
            squares += expected->cells[i].real * expected->cells[i].real;
            count++;
        }
    double share = options->roundings_flip ? FLIPPING_SHARE : END_RESULT_SHARE;
    return (struct tolerance){count > 0 ? share * sqrt(squares / count) : 0, share};
}

int guess_channel_axis(const assay_shape *shape) {
    if (shape->rank != 4)
        return -1;
    return shape->dims[1] == shape->dims[2] && shape->dims[3] != shape->dims[2] ? 3 : 1;
}

/* The error as a share of what is allowed: above 1 is a fault. */
static double float_ratio(double actual, double expected, double allowed, double highest) {
    if (actual == expected || (isnan(actual) && isnan(expected)))
        return 0;
    if (isfinite(actual) && isfinite(expected))
        return allowed > 0 ? fabs(actual - expected) / allowed : isnan(allowed) ? 0 : INFINITY;
    /* No finite bound means that something overflowed on the way, and then an honest result can be anything. Only a
     * NaN that should have come through and did not is still a fault. */
    if (!isfinite(allowed))
        return isnan(expected) && isfinite(actual) ? INFINITY : 0;
    bool overflows = isinf(actual) && actual * expected > 0 && fabs(expected) + allowed > highest;
    return overflows ? 0 : INFINITY;
}

static void keep_if_among_worst(assay_difference *difference, double *ratios, double ratio, size_t offset,
                                assay_wrong_element element) {
    size_t rank = difference->worst_count;
    while (rank > 0 && ratios[rank - 1] < ratio)
        rank--;
    if (rank == ASSAY_WORST_ELEMENTS)
        return;
    difference->worst_count += difference->worst_count < ASSAY_WORST_ELEMENTS;
    size_t moved = difference->worst_count - 1 - rank;
    memmove(&difference->worst[rank + 1], &difference->worst[rank], moved * sizeof element);
    memmove(&ratios[rank + 1], &ratios[rank], moved * sizeof *ratios);
    for (int axis = difference->shape.rank - 1; axis >= 0; axis--) {
        element.index[axis] = (int64_t)(offset % (size_t)difference->shape.dims[axis]);
        offset /= (size_t)difference->shape.dims[axis];
    }
    difference->worst[rank] = element;
    ratios[rank] = ratio;
}

struct comparison {
    const struct wide_tensor *actual, *expected;
    struct tolerance tolerance;
    const struct dtype_traits *traits;
};

struct judged_element {
    double actual, expected, allowed, error, ratio;
};

static bool has_same_bits(const struct comparison *pair, size_t i) {
    return pair->actual->cells[i].integer == pair->expected->cells[i].integer;
}

static inline struct judged_element judge_element(const struct comparison *pair, size_t i) {
    const struct wide_tensor *actual = pair->actual, *expected = pair->expected;
    if (pair->traits->kind == KIND_FLOAT) {
        double got = actual->cells[i].real, wanted = expected->cells[i].real;
        double allowed = bound_at(expected, i) + pair->tolerance.absolute;
        allowed += isfinite(wanted) ? pair->tolerance.relative * fabs(wanted) : 0;
        return (struct judged_element){got, wanted, allowed, fabs(got - wanted),
                                       float_ratio(got, wanted, allowed, pair->traits->highest)};
    }
    assay_dtype dtype = expected->type.dtype;
    double got = cell_to_real(dtype, actual->cells[i]), wanted = cell_to_real(dtype, expected->cells[i]);
    double allowed = fmax(bound_at(expected, i), 0), error = fabs(got - wanted);
    return (struct judged_element){got, wanted, allowed, error, allowed > 0 ? error / allowed : INFINITY};
}

static void compare_elements(const struct comparison *pair, bool *differs, assay_difference *difference) {
    double severities[ASSAY_WORST_ELEMENTS] = {0};
    for (size_t i = 0; i < pair->expected->count; i++) {
        if (has_same_bits(pair, i))
            continue;
        struct judged_element it = judge_element(pair, i);
        if (it.ratio > difference->max_ratio)
            difference->max_ratio = it.ratio;
        if (it.error > difference->max_error && (it.ratio > 1 || isfinite(it.error)))
            difference->max_error = it.error;
        if (it.ratio <= 1)
            continue;
        differs[i] = true;
        difference->differing++;
        difference->not_finite += !isfinite(it.actual);
        keep_if_among_worst(difference, severities, isnan(it.error) ? INFINITY : it.error, i,
                            (assay_wrong_element){.actual = it.actual, .expected = it.expected, .allowed = it.allowed});
    }
}

static size_t histogram_bin(double ratio) {
    enum { BIN_OF_THE_BOUND = 6 };
    return (size_t)fmax(fmin(ceil(2 * log10(ratio)) + BIN_OF_THE_BOUND, ASSAY_HISTOGRAM_BINS - 1), 0);
}

/* A second pass, so that tensors which agree pay nothing for it. */
static void fill_histogram(const struct comparison *pair, uint64_t *histogram) {
    bool is_integer = pair->traits->kind != KIND_FLOAT;
    for (size_t i = 0; i < pair->expected->count; i++) {
        if (has_same_bits(pair, i)) {
            histogram[0]++;
            continue;
        }
        struct judged_element it = judge_element(pair, i);
        /* Two wide integers that differ may be the same double. */
        histogram[histogram_bin(is_integer && it.allowed == 0 ? 2 * fmax(it.error, 1) : it.ratio)]++;
    }
}

bool compare_tensors(const struct wide_tensor *actual, const struct wide_tensor *expected, struct tolerance tolerance,
                     int channel_axis, struct arena *scratch, assay_difference *difference) {
    const struct type *got = &actual->type, *wanted = &expected->type;
    *difference = (assay_difference){.shape = wanted->shape};
    if (got->dtype != wanted->dtype || !shape_equal(&got->shape, &wanted->shape)) {
        (void)snprintf(difference->where, sizeof difference->where, "it is %.15s %.49s, but should be %.15s %.49s",
                       assay_dtype_name(got->dtype), shape_text(&got->shape).text, assay_dtype_name(wanted->dtype),
                       shape_text(&wanted->shape).text);
        return true;
    }
    bool *differs = ARENA_ARRAY(scratch, bool, expected->count);
    if (!differs)
        return false;
    difference->comparable = true;
    difference->count = expected->count;
    const struct comparison pair = {actual, expected, tolerance, dtype_traits(wanted->dtype)};
    compare_elements(&pair, differs, difference);
    difference->agrees = difference->differing == 0;
    if (difference->agrees)
        return true;
    fill_histogram(&pair, difference->histogram);
    return map_places(differs, channel_axis, scratch, difference) &&
           describe_places(differs, channel_axis, scratch, difference);
}
