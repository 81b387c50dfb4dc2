/* Sums and extremes of floats across a team. The whole group must call each function that takes `room`. */

typedef float partial;

enum { MERGE_SUM, MERGE_MAX, MERGE_MIN };

/* A NaN wins. */
FUNCTION float merge(int how, float a, float b) {
    if (how == MERGE_SUM)
        return a + b;
    return (how == MERGE_MAX ? b > a : b < a) || b != b ? b : a;
}

#include "backends/gpu/kernels/reductions/team_merge.cl"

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

typedef FLOAT_VECTOR(LINE_LANES) line_vector;

/* How many of its first elements a member takes in vectors. Only one that has a row to itself takes any. */
FUNCTION int count_in_vectors(const struct team *team) {
    return !HAS_TEAMS && team->step == 1 ? team->count / LINE_LANES * LINE_LANES : 0;
}

struct vector_sum {
    line_vector total, lost;
};

INLINED void vector_sum_add(struct vector_sum *sum, line_vector term) {
    line_vector total = sum->total + term;
    sum->lost += term - (total - sum->total);
    sum->total = total;
}

INLINED line_vector vector_sum_totals(const struct vector_sum *sum) {
    return isfinite(sum->lost) ? sum->total + sum->lost : sum->total;
}

INLINED float merge_lanes(int how, line_vector vector) {
    float lanes[LINE_LANES];
    STORE_VECTOR(LINE_LANES, lanes, vector);
    for (int reach = LINE_LANES / 2; reach > 0; reach /= 2)
        for (int i = 0; i < reach; i++)
            lanes[i] = merge(how, lanes[i], lanes[i + reach]);
    return lanes[0];
}

/* Of the elements' deviations from a centre, or of what `term` makes of them. */
INLINED float line_sum(const struct team *team, LOCAL float *room, GLOBAL const float *x, float centre, int term) {
    struct vector_sum lanes = {0};
    int k = 0;
    for (; k < count_in_vectors(team); k += LINE_LANES) {
        line_vector v = LOAD_VECTOR(LINE_LANES, x + team->first + k) - centre;
        vector_sum_add(&lanes, term == TERM_SQUARE ? v * v : term == TERM_ABSOLUTE ? fabs(v) : v);
    }
    struct sum sum = {k ? merge_lanes(MERGE_SUM, vector_sum_totals(&lanes)) : 0, 0};
    for (; k < team->count; k++) {
        float v = x[team->first + k * team->step] - centre;
        sum_add(&sum, term == TERM_SQUARE ? v * v : term == TERM_ABSOLUTE ? fabs(v) : v);
    }
    return team_sum(team, room, sum);
}

INLINED float line_extreme(const struct team *team, LOCAL float *room, int how, GLOBAL const float *x) {
    float extreme = how == MERGE_MAX ? -INFINITY : INFINITY;
    line_vector lanes = SPLAT_VECTOR(LINE_LANES, extreme);
    int k = 0;
    for (; k < count_in_vectors(team); k += LINE_LANES) {
        line_vector v = LOAD_VECTOR(LINE_LANES, x + team->first + k);
        lanes = ((how == MERGE_MAX ? v > lanes : v < lanes) | (v != v)) ? v : lanes;
    }
    extreme = k ? merge_lanes(how, lanes) : extreme;
    for (; k < team->count; k++)
        extreme = merge(how, extreme, x[team->first + k * team->step]);
    return team_merge(team, room, how, extreme);
}

/* What to take off the exponents so that no power overflows. */
FUNCTION float exponent_shift(float largest) {
    return isfinite(largest) ? largest : 0;
}
