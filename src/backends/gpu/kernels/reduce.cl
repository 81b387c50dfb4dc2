/* Reductions of floats. */
#include "group_reduce.cl"
#include "reduce_params.h"

KERNEL(reduce_sum, struct reduce_params) {
    SHARED float room[LARGEST_GROUP];
    GLOBAL const float *x = OPERAND(const float, 1);
    struct team team = team_of(p.lines);
    struct sum sum = {0, 0};
    for (int k = 0; k < team.count; k++) {
        float term = x[team.first + k * team.step];
        sum_add(&sum, p.term == TERM_SQUARE ? term * term : p.term == TERM_ABSOLUTE ? fabs(term) : term);
    }
    float total = team_sum(&team, room, sum);
    if (team.leads)
        OPERAND(float, 0)
    [team.index] = p.ending == ENDING_QUOTIENT    ? total / (float)p.divisor
                   : p.ending == ENDING_ROOT      ? sqrt(total)
                   : p.ending == ENDING_LOGARITHM ? log(total)
                                                  : total;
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
