/* Reductions of floats. */
#include "backends/gpu/kernels/reductions/group_reduce.cl"
#include "backends/gpu/kernels/reductions/reduce_params.h"

KERNEL(reduce_sum, struct reduce_params) {
    SHARED float room[LARGEST_GROUP];
    struct team team = team_of(p.lines);
    float total = line_sum(&team, room, OPERAND(const float, 1), 0, p.term);
    if (team.leads)
        OPERAND(float, 0)
    [team.index] = p.ending == ENDING_QUOTIENT    ? total / (float)p.divisor
                   : p.ending == ENDING_ROOT      ? sqrt(total)
                   : p.ending == ENDING_LOGARITHM ? log(total)
                                                  : total;
}

/* A plain sum or a mean for a CPU, whose `lines` count vectors of neighbouring columns. */
KERNEL(sum_of_vectors, struct reduce_params) {
    struct team team = team_of(p.lines);
    struct vector_sum sum = {0};
    for (int k = 0; k < team.count; k++)
        vector_sum_add(&sum,
                       LOAD_VECTOR(LINE_LANES, OPERAND(const float, 1) + (team.first + k * team.step) * LINE_LANES));
    if (team.leads)
        STORE_VECTOR(LINE_LANES, OPERAND(float, 0) + team.index * LINE_LANES,
                     vector_sum_totals(&sum) / (float)(p.ending == ENDING_QUOTIENT ? p.divisor : 1));
}

KERNEL(reduce_extreme, struct reduce_params) {
    SHARED float room[LARGEST_GROUP];
    struct team team = team_of(p.lines);
    float extreme =
        line_extreme(&team, room, p.reducer == REDUCER_MAX ? MERGE_MAX : MERGE_MIN, OPERAND(const float, 1));
    if (team.leads)
        OPERAND(float, 0)[team.index] = extreme;
}

/* A pair stands for exp(first) * second. */
KERNEL(reduce_exponentials, struct reduce_params) {
    SHARED float room[LARGEST_GROUP];
    GLOBAL float *y = OPERAND(float, 0);
    GLOBAL const float *x = OPERAND(const float, 1);
    struct team team = team_of(p.lines);
    size_t width = p.is_first ? 1 : 2;
    float largest = -INFINITY;
    for (int k = 0; k < team.count; k++)
        largest = merge(MERGE_MAX, largest, x[width * (team.first + k * team.step)]);
    largest = team_merge(&team, room, MERGE_MAX, largest);

    float shift = exponent_shift(largest);
    struct sum sum = {0, 0};
    for (int k = 0; k < team.count; k++) {
        GLOBAL const float *term = x + width * (team.first + k * team.step);
        sum_add(&sum, exp(term[0] - shift) * (p.is_first ? 1 : term[1]));
    }
    float total = team_sum(&team, room, sum);
    if (team.leads && p.is_last) {
        y[team.index] = shift + log(total);
    } else if (team.leads) {
        y[(size_t)team.index * 2] = largest;
        y[(size_t)team.index * 2 + 1] = total;
    }
}
