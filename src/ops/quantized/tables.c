#include "ops/quantized/tables.h"

#include "base/arithmetic.h"

#include <math.h>
#include <stdlib.h>

static double rounded(const struct tabulated_function *function, double x) {
    return function->precision == ASSAY_FLOAT32 ? (float)x : x;
}

/* The result in steps of the table, before it is rounded to a whole one. */
static double steps_at(const struct tabulated_function *function, double x) {
    double y = rounded(function, function->evaluate(function->context, rounded(function, x)));
    return rounded(function, y * rounded(function, 65536 / rounded(function, function->result_span)));
}

void table_fill(struct table *table, const struct tabulated_function *function) {
    double width = rounded(function, function->last - function->first) / TABLE_INTERVALS;
    for (int i = 0; i < TABLE_INTERVALS; i++) {
        double start = rounded(function, function->first + rounded(function, i * width));
        double end = function->first + rounded(function, (i + 1) * width), knot = round(steps_at(function, start));
        /* A knot takes on half of the error that the chord would have in the middle of its interval. */
        double chord = round(rounded(function, knot + steps_at(function, end)) / 2);
        double error = rounded(function, chord - round(steps_at(function, start + width / 2)));
        table->knots[i] = (int16_t)cell_from_real(ASSAY_INT16, knot - round(error / 2)).integer;
    }
    table->knots[TABLE_INTERVALS] =
        (int16_t)cell_from_real(ASSAY_INT16, round(steps_at(function, function->last))).integer;
}

int64_t table_look_up(const struct table *table, int64_t x) {
    int64_t position = clamp_int(x, INT16_MIN, INT16_MAX) - INT16_MIN;
    const int16_t *knot = &table->knots[position / 128];
    int16_t rise = (int16_t)(knot[1] - knot[0]); /* wraps across a pole, as TFLite's does */
    return (int16_t)(knot[0] + ((rise * (position % 128) + 64) >> 7));
}

/* Logistic and tanh share one curve, since 2 * logistic(x) - 1 = tanh(x / 2). Its knots lie 1/24 apart in x. */
enum { SIGMOID_INTERVALS = 255 };

static double sigmoid_curve(double knot) {
    return 32768 * tanh(knot / 48);
}

void table_fill_sigmoid(struct table *table) {
    for (int i = 0; i < SIGMOID_INTERVALS; i++) {
        double error = (sigmoid_curve(i) + sigmoid_curve(i + 1)) / 2 - sigmoid_curve(i + 0.5);
        table->knots[i] = (int16_t)round(sigmoid_curve(i) - error / 2);
    }
    table->knots[SIGMOID_INTERVALS] = INT16_MAX;
}

/* For a position with that many fractional bits, which the result has too; `limit` from the last knot on. */
static int64_t interpolate_sigmoid(const struct table *table, int64_t position, int bits, int64_t limit) {
    int64_t index = position >> bits, fraction = position - (index << bits);
    if (index >= SIGMOID_INTERVALS)
        return limit << bits;
    const int16_t *knot = &table->knots[index];
    return ((int64_t)knot[0] << bits) + fraction * (knot[1] - knot[0]);
}

int64_t table_logistic(const struct table *table, int64_t x) {
    int64_t rise = (interpolate_sigmoid(table, llabs(x), 9, INT16_MAX - 1) + 512) >> 10;
    return 16384 + (x < 0 ? -rise : rise);
}

int64_t table_tanh(const struct table *table, int64_t x) {
    int64_t rise = (interpolate_sigmoid(table, llabs(x), 8, INT16_MAX) + 128) >> 8;
    return x < 0 ? -rise : rise;
}
