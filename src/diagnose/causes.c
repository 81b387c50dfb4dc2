#include "diagnose/causes.h"

#include "diagnose/numbers.h"
#include "ops/rules.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { LONGEST_SHIFT = 3, WIDEST_BORDER = 3, FEWEST_TO_FIT = 4 };

/* An explanation must do away with all but this share of the differing elements, and of each one's error. */
static const double UNEXPLAINED_SHARE = 0.02, RESIDUAL_SHARE = 1e-4;

struct evidence {
    const struct wide_tensor *actual, *expected; /* as numbers */
    struct tolerance tolerance;
    double step; /* of the grid that both lie on, or 0 */
    size_t differing;
    int channel_axis;
    struct arena *scratch;
    bool out_of_memory;
    struct cause *cause;
};

PRINTF_LIKE(3) static bool conclude(struct evidence *evidence, const char *word, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(evidence->cause->sentence, sizeof evidence->cause->sentence, format, arguments);
    va_end(arguments);
    evidence->cause->word = word;
    return true;
}

static double actual_at(const struct evidence *evidence, size_t index) {
    return evidence->actual->cells[index].real;
}

static double expected_at(const struct evidence *evidence, size_t index) {
    return evidence->expected->cells[index].real;
}

/* Whether a number is too far from expected element `index`, even with `slack`. */
static bool misses(const struct evidence *evidence, double number, size_t index, double slack) {
    double expected = expected_at(evidence, index);
    if (!isfinite(number) || !isfinite(expected))
        return number != expected && !(isnan(number) && isnan(expected));
    return fabs(number - expected) > bound_at(evidence->expected, index) + evidence->tolerance.absolute +
                                         evidence->tolerance.relative * fabs(expected) + slack;
}

static bool differs_at(const struct evidence *evidence, size_t index) {
    return misses(evidence, actual_at(evidence, index), index, 0);
}

/* Likewise, for a number that an explanation has corrected. */
static bool still_misses(const struct evidence *evidence, double number, size_t index, size_t moved_from) {
    double error = fabs(actual_at(evidence, moved_from) - expected_at(evidence, moved_from));
    return misses(evidence, number, index, isfinite(error) ? RESIDUAL_SHARE * error : 0);
}

static bool explains(const struct evidence *evidence, size_t unexplained) {
    return (double)unexplained <= UNEXPLAINED_SHARE * (double)evidence->differing;
}

static bool is_rounding(struct evidence *evidence) {
    size_t above = 0;
    for (size_t i = 0; i < evidence->actual->count; i++) {
        double error = actual_at(evidence, i) - expected_at(evidence, i);
        if (differs_at(evidence, i) && !(fabs(fabs(error) - evidence->step) < 0.01 * evidence->step))
            return false;
        above += differs_at(evidence, i) && error > 0;
    }
    const char *direction = above == 0 ? "down" : above == evidence->differing ? "up" : "up or down";
    return evidence->differing < evidence->actual->count &&
           conclude(evidence, "rounding", "The actual values that differ are one step %s: another rounding rule.",
                    direction);
}

static bool is_clipped(struct evidence *evidence, const struct wide_tensor *clipped, const struct wide_tensor *whole,
                       const char *which) {
    double low = INFINITY, high = -INFINITY;
    for (size_t i = 0; i < clipped->count; i++) {
        low = fmin(low, clipped->cells[i].real);
        high = fmax(high, clipped->cells[i].real);
    }
    size_t below = 0, above = 0;
    for (size_t i = 0; i < clipped->count; i++) {
        below += differs_at(evidence, i) && clipped->cells[i].real == low && whole->cells[i].real < low;
        above += differs_at(evidence, i) && clipped->cells[i].real == high && whole->cells[i].real > high;
    }
    if (low == high || below + above < FEWEST_TO_FIT || !explains(evidence, evidence->differing - below - above))
        return false;
    if (below && above)
        return conclude(evidence, "saturation", "The %s values saturate at %g and %g.", which, low, high);
    return conclude(evidence, "saturation", "The %s values saturate at %g.", which, above ? high : low);
}

static bool is_saturation(struct evidence *evidence) {
    return is_clipped(evidence, evidence->actual, evidence->expected, "actual") ||
           is_clipped(evidence, evidence->expected, evidence->actual, "expected");
}

static bool fits_line(const struct evidence *evidence, double factor, double offset) {
    size_t unexplained = 0;
    for (size_t i = 0; i < evidence->actual->count; i++)
        unexplained += still_misses(evidence, (actual_at(evidence, i) - offset) / factor, i, i);
    return evidence->differing >= FEWEST_TO_FIT && explains(evidence, unexplained);
}

static bool is_linear(struct evidence *evidence) {
    double products = 0, squares = 0, errors = 0, count = 0;
    for (size_t i = 0; i < evidence->actual->count; i++) {
        double actual = actual_at(evidence, i), expected = expected_at(evidence, i);
        if (!isfinite(actual) || !isfinite(expected))
            continue;
        products += actual * expected;
        squares += expected * expected;
        errors += actual - expected;
        count++;
    }
    if (products != 0 && fits_line(evidence, products / squares, 0))
        return conclude(evidence, "factor", "The actual values are %.7g times the expected ones.", products / squares);
    return count > 0 && fits_line(evidence, 1, errors / count) &&
           conclude(evidence, "offset", "The actual values are the expected ones plus %g.", errors / count);
}

static bool is_transposition(struct evidence *evidence) {
    const struct wide_tensor *actual = evidence->actual, *expected = evidence->expected;
    struct tensor from = {{ASSAY_FLOAT64, expected->type.shape, NULL}, expected->cells};
    struct tensor to = {{ASSAY_FLOAT64, actual->type.shape, NULL}, actual->cells};
    if (actual->count != expected->count)
        return false;
    struct arrangement found = {.view = from.type.shape};
    double limit = 0.1 * tensor_distance(&from, &found, &to);
    if (limit == 0 || isinf(find_arrangement(&from, &to, limit, &found)))
        return false;
    char axes[4 * ASSAY_MAX_RANK] = "";
    for (int i = 0; i < found.order.rank; i++)
        (void)snprintf(axes + strlen(axes), sizeof axes - strlen(axes), "%s%d", i ? ", " : "", found.order.axes[i]);
    return conclude(evidence, "transposed", "The layout is transposed: the expected %s with its axes in the order %s.",
                    shape_text(&found.view).text, axes);
}

struct slice {
    double mark; /* nearly equal for slices that hold the same numbers */
    size_t index;
};

static int by_mark(const void *a, const void *b) {
    const struct slice *first = a, *second = b;
    if (first->mark != second->mark)
        return first->mark < second->mark ? -1 : 1;
    return (first->index > second->index) - (first->index < second->index);
}

static size_t offset_in_slice(const struct axis_split *split, size_t slice, size_t index) {
    return (index / split->inner * split->length + slice) * split->inner + index % split->inner;
}

/* Lists the slices along an axis in which something differs, sorted by their marks, and returns how many. */
static size_t sort_differing_slices(const struct evidence *evidence, const struct wide_tensor *numbers,
                                    const struct axis_split *split, struct slice *slices) {
    size_t count = 0;
    for (size_t slice = 0; slice < split->length; slice++) {
        double mark = 0;
        bool differs = false;
        for (size_t i = 0; i < split->outer * split->inner; i++) {
            size_t offset = offset_in_slice(split, slice, i);
            double number = numbers->cells[offset].real;
            mark += isfinite(number) ? number * (double)(1 + i * 7 % 13) : 0;
            differs |= differs_at(evidence, offset);
        }
        if (differs)
            slices[count++] = (struct slice){mark, slice};
    }
    qsort(slices, count, sizeof *slices, by_mark);
    return count;
}

static bool is_reordered_along(struct evidence *evidence, int axis) {
    struct axis_split split = split_at_axis(&evidence->expected->type.shape, axis);
    struct slice *got = ARENA_ARRAY(evidence->scratch, struct slice, 2 * split.length);
    evidence->out_of_memory |= !got;
    if (!got || split.length < 2)
        return false;
    struct slice *wanted = got + split.length;
    size_t count = sort_differing_slices(evidence, evidence->actual, &split, got), unexplained = 0, first = 0;
    sort_differing_slices(evidence, evidence->expected, &split, wanted);
    bool is_reversed = count > 2 || split.length == 3;
    for (size_t n = 0; n < count; n++) {
        first = got[n].index < got[first].index ? n : first;
        is_reversed &= got[n].index + wanted[n].index == split.length - 1;
        for (size_t i = 0; i < split.outer * split.inner; i++) {
            size_t from = offset_in_slice(&split, got[n].index, i), to = offset_in_slice(&split, wanted[n].index, i);
            unexplained += still_misses(evidence, actual_at(evidence, from), to, from);
        }
    }
    if (count < 2 || !explains(evidence, unexplained))
        return false;
    if (is_reversed)
        return conclude(evidence, "channel_order", "The channels along axis %d are in reverse order%s.", axis,
                        split.length == 3 ? ", as with RGB and BGR" : "");
    if (count == 2)
        return conclude(evidence, "channel_order", "Channels %zu and %zu along axis %d are swapped.", got[first].index,
                        wanted[first].index, axis);
    return conclude(evidence, "channel_order",
                    "%zu channels along axis %d are in another order: the actual %zu is the expected %zu.", count, axis,
                    got[first].index, wanted[first].index);
}

static bool is_reordering(struct evidence *evidence) {
    for (int axis = 0; axis < evidence->expected->type.shape.rank; axis++)
        if (is_reordered_along(evidence, axis))
            return true;
    return false;
}

/* A picture's last two spatial axes. A sequence has a single row. */
struct plane {
    int64_t rows, columns, inner;
};

static bool find_plane(const struct evidence *evidence, struct plane *plane) {
    const assay_shape *shape = &evidence->expected->type.shape;
    if (shape->rank < 3)
        return false;
    int last = shape->rank - 1 - (evidence->channel_axis == shape->rank - 1);
    *plane = (struct plane){shape->rank > 3 ? shape->dims[last - 1] : 1, shape->dims[last],
                            (int64_t)shape_span(shape, last + 1, shape->rank)};
    return true;
}

static bool is_shifted_by(const struct evidence *evidence, const struct plane *plane, int64_t down, int64_t right) {
    size_t unexplained = 0, explained = 0;
    for (size_t i = 0; i < evidence->actual->count && explains(evidence, unexplained); i++) {
        int64_t pixel = (int64_t)i / plane->inner;
        int64_t row = pixel / plane->columns % plane->rows - down, column = pixel % plane->columns - right;
        if (row < 0 || row >= plane->rows || column < 0 || column >= plane->columns)
            continue;
        size_t source = (size_t)((int64_t)i - (down * plane->columns + right) * plane->inner);
        unexplained += still_misses(evidence, actual_at(evidence, i), source, i);
        explained += differs_at(evidence, i);
    }
    return explains(evidence, unexplained) && 2 * explained > evidence->differing;
}

static bool is_shift(struct evidence *evidence) {
    struct plane plane;
    for (int down = -LONGEST_SHIFT; down <= LONGEST_SHIFT && find_plane(evidence, &plane); down++)
        for (int right = -LONGEST_SHIFT; right <= LONGEST_SHIFT; right++)
            if ((down || right) && is_shifted_by(evidence, &plane, down, right))
                return conclude(evidence, "shifted",
                                "The actual values are shifted by %d down and %d right, as by padding on another side.",
                                down, right);
    return false;
}

static bool is_near_end(int64_t position, int64_t length) {
    int64_t width = length / 4 < WIDEST_BORDER ? length / 4 : WIDEST_BORDER;
    return position < width || position >= length - width;
}

static bool is_border(struct evidence *evidence) {
    struct plane plane;
    if (evidence->channel_axis < 0 || !find_plane(evidence, &plane) || evidence->differing < (size_t)plane.columns)
        return false;
    for (size_t i = 0; i < evidence->actual->count; i++) {
        int64_t pixel = (int64_t)i / plane.inner;
        if (differs_at(evidence, i) && !is_near_end(pixel / plane.columns % plane.rows, plane.rows) &&
            !is_near_end(pixel % plane.columns, plane.columns))
            return false;
    }
    return conclude(evidence, "padding", "Only the border differs, as it does with another kind or value of padding.");
}

static double common_step(const struct wide_tensor *actual, const struct wide_tensor *expected) {
    if (actual->type.quantization || expected->type.quantization)
        return fmax(step_at(&actual->type, 0), step_at(&expected->type, 0));
    for (size_t i = 0; i < actual->count && i < expected->count && dtype_is_float(expected->type.dtype); i++)
        if (expected->cells[i].real != rint(expected->cells[i].real))
            return 0;
    return 1;
}

bool recognize_cause(const struct wide_tensor *actual, const struct wide_tensor *expected, struct tolerance tolerance,
                     int channel_axis, struct arena *scratch, struct cause *cause) {
    static bool (*const RECOGNIZERS[])(struct evidence *) = {is_rounding,   is_saturation,    is_linear, is_shift,
                                                             is_reordering, is_transposition, is_border};
    *cause = (struct cause){0};
    struct evidence evidence = {
        .actual = numbers_of_wide(scratch, actual),
        .expected = numbers_of_wide(scratch, expected),
        .tolerance = tolerance,
        .step = common_step(actual, expected),
        .channel_axis = channel_axis,
        .scratch = scratch,
        .cause = cause,
    };
    if (!evidence.actual || !evidence.expected)
        return false;
    if (!shape_equal(&actual->type.shape, &expected->type.shape))
        return is_transposition(&evidence) ||
               conclude(&evidence, "size", "The actual shape is %.60s, the expected one %.60s.",
                        shape_text(&actual->type.shape).text, shape_text(&expected->type.shape).text);
    for (size_t i = 0; i < expected->count; i++)
        evidence.differing += differs_at(&evidence, i);
    for (size_t i = 0; i < COUNT_OF(RECOGNIZERS) && evidence.differing > 0; i++)
        if (RECOGNIZERS[i](&evidence))
            break;
    return !evidence.out_of_memory;
}
