/* Operands: y and x, which may be one. */
#include "backends/gpu/kernels/reductions/group_reduce.cl"

KERNEL(softmax, struct lines) {
    SHARED float room[LARGEST_GROUP];
    GLOBAL float *y = OPERAND(float, 0);
    GLOBAL const float *x = OPERAND(const float, 1);
    struct team team = team_of(p);
    float shift = exponent_shift(line_extreme(&team, room, MERGE_MAX, x));
    struct vector_sum lanes = {0};
    int k = 0;
    for (; k < count_in_vectors(&team); k += LINE_LANES) {
        line_vector powers = exp(LOAD_VECTOR(LINE_LANES, x + team.first + k) - shift);
        STORE_VECTOR(LINE_LANES, y + team.first + k, powers);
        vector_sum_add(&lanes, powers);
    }
    struct sum sum = {k ? merge_lanes(MERGE_SUM, vector_sum_totals(&lanes)) : 0, 0};
    for (; k < team.count; k++) {
        int at = team.first + k * team.step;
        float power = exp(x[at] - shift);
        y[at] = power;
        sum_add(&sum, power);
    }
    float inverse = 1 / team_sum(&team, room, sum);
    for (k = 0; k < count_in_vectors(&team); k += LINE_LANES)
        STORE_VECTOR(LINE_LANES, y + team.first + k, LOAD_VECTOR(LINE_LANES, y + team.first + k) * inverse);
    for (; k < team.count; k++)
        y[team.first + k * team.step] *= inverse;
}

/* The largest terms, which are 1, are counted apart, so that the small ones are not lost beside them. */
KERNEL(log_softmax, struct lines) {
    SHARED float room[LARGEST_GROUP];
    GLOBAL const float *x = OPERAND(const float, 1);
    struct team team = team_of(p);
    float shift = exponent_shift(line_extreme(&team, room, MERGE_MAX, x));
    struct sum others = {0, 0};
    int ones = 0;
    for (int k = 0; k < team.count; k++) {
        float exponent = x[team.first + k * team.step] - shift;
        ones += exponent == 0;
        sum_add(&others, exponent == 0 ? 0 : exp(exponent));
    }
    float ties = team_merge(&team, room, MERGE_SUM, (float)ones) - 1;
    float logarithm = log1p(ties + team_sum(&team, room, others));
    for (int k = 0; k < team.count; k++) {
        int at = team.first + k * team.step;
        OPERAND(float, 0)[at] = x[at] - shift - logarithm;
    }
}
