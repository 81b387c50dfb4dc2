/* Sums and extremes of floats across a team. The whole group must call each function that takes `room`. */

typedef float partial;

enum { MERGE_SUM, MERGE_MAX, MERGE_MIN };

/* A NaN wins. */
FUNCTION float merge(int how, float a, float b) {
    if (how == MERGE_SUM)
        return a + b;
    return (how == MERGE_MAX ? b > a : b < a) || b != b ? b : a;
}

#include "team_merge.cl"

/* What each addition rounds away is kept apart, so the error does not grow with the number of terms. */
struct sum {
    float total, lost;
};

FUNCTION void sum_add(struct sum *sum, float term) {
    float total = sum->total + term;
    sum->lost += term - (total - sum->total);
    sum->total = total;
}

FUNCTION float team_sum(const struct team *team, LOCAL float *room, struct sum sum) {
    return team_merge(team, room, MERGE_SUM, isfinite(sum.lost) ? sum.total + sum.lost : sum.total);
}

FUNCTION float line_extreme(const struct team *team, LOCAL float *room, int how, GLOBAL const float *x) {
    float extreme = how == MERGE_MAX ? -INFINITY : INFINITY;
    for (int k = 0; k < team->count; k++)
        extreme = merge(how, extreme, x[team->first + k * team->step]);
    return team_merge(team, room, how, extreme);
}

/* What to take off the exponents so that no power overflows. */
FUNCTION float exponent_shift(float largest) {
    return isfinite(largest) ? largest : 0;
}
