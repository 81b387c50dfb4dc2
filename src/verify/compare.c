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

static void compare_elements(const struct wide_tensor *actual, const struct wide_tensor *expected,
                             struct tolerance tolerance, bool *differs, assay_difference *difference) {
    assay_dtype dtype = expected->type.dtype;
    bool is_float = dtype_is_float(dtype);
    double highest = dtype_traits(dtype)->highest, severities[ASSAY_WORST_ELEMENTS] = {0};
    for (size_t i = 0; i < expected->count; i++) {
        if (actual->cells[i].integer == expected->cells[i].integer)
            continue;
        double got = is_float ? actual->cells[i].real : cell_to_real(dtype, actual->cells[i]);
        double wanted = is_float ? expected->cells[i].real : cell_to_real(dtype, expected->cells[i]);
        double allowed = 0, ratio = INFINITY, error = fabs(got - wanted);
        if (is_float) {
            allowed = bound_at(expected, i) + tolerance.absolute;
            allowed += isfinite(wanted) ? tolerance.relative * fabs(wanted) : 0;
            ratio = float_ratio(got, wanted, allowed, highest);
        } else if (bound_at(expected, i) > 0) {
            allowed = bound_at(expected, i);
            ratio = error / allowed;
        }
        if (ratio > difference->max_ratio)
            difference->max_ratio = ratio;
        if (error > difference->max_error && (ratio > 1 || isfinite(error)))
            difference->max_error = error;
        if (ratio <= 1)
            continue;
        differs[i] = true;
        difference->differing++;
        difference->not_finite += !isfinite(got);
        keep_if_among_worst(difference, severities, isnan(error) ? INFINITY : error, i,
                            (assay_wrong_element){.actual = got, .expected = wanted, .allowed = allowed});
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
    compare_elements(actual, expected, tolerance, differs, difference);
    difference->agrees = difference->differing == 0;
    return difference->agrees || describe_places(differs, channel_axis, scratch, difference);
}
