/* The statistics of layer, group and batch normalisation. */
#include "backends/gpu/kernels/reductions/group_reduce.cl"
#include "backends/gpu/kernels/reductions/normalize_params.h"

/* A mean is corrected by that of the deviations from it, which makes it exact for equal numbers. */
FUNCTION float corrected(float mean, float correction) {
    return isfinite(correction) ? mean + correction : mean;
}

INLINED struct moments line_moments(const struct team *team, LOCAL float *room, GLOBAL const float *x,
                                    bool is_centred) {
    struct moments moments = {0, 0};
    float length = (float)team->length;
    if (is_centred) {
        float mean = line_sum(team, room, x, 0, TERM_PLAIN) / length;
        moments.mean = corrected(mean, line_sum(team, room, x, mean, TERM_PLAIN) / length);
    }
    moments.variance = line_sum(team, room, x, moments.mean, TERM_SQUARE) / length;
    return moments;
}

FUNCTION int row_start(struct row_operand operand, int row) {
    return operand.rows.count > 1 ? row / operand.rows.repeat % operand.rows.count * operand.columns.count : 0;
}

FUNCTION bool spans_row(struct row_operand operand, int length) {
    return operand.columns.count == length || operand.columns.count == 0;
}

FUNCTION int column_of(struct row_operand operand, int position, int length) {
    return spans_row(operand, length) ? position : position / operand.columns.repeat % operand.columns.count;
}

KERNEL(layer_norm, struct layer_norm_params) {
    SHARED float room[LARGEST_GROUP];
    GLOBAL const float *x = OPERAND(const float, 1);
    struct team team = team_of(p.lines);
    struct moments moments = line_moments(&team, room, x, p.is_centred);
    float inverse = 1 / sqrt(moments.variance + p.epsilon);
    int scales = row_start(p.scale, team.index), biases = row_start(p.bias, team.index);
    int k = 0;
    bool is_plain = spans_row(p.scale, team.length) && spans_row(p.bias, team.length);
    for (; is_plain && k < count_in_vectors(&team); k += LINE_LANES) {
        line_vector y = (LOAD_VECTOR(LINE_LANES, x + team.first + k) - moments.mean) * inverse;
        if (p.scale.columns.count)
            y *= LOAD_VECTOR(LINE_LANES, OPERAND(const float, 2) + scales + k);
        if (p.bias.columns.count)
            y += LOAD_VECTOR(LINE_LANES, OPERAND(const float, 3) + biases + k);
        STORE_VECTOR(LINE_LANES, OPERAND(float, 0) + team.first + k, y);
    }
    for (; k < team.count; k++) {
        int position = team.member + k * team.members, at = team.first + k * team.members;
        float y = (x[at] - moments.mean) * inverse;
        if (p.scale.columns.count)
            y *= OPERAND(const float, 2)[scales + column_of(p.scale, position, team.length)];
        if (p.bias.columns.count)
            y += OPERAND(const float, 3)[biases + column_of(p.bias, position, team.length)];
        OPERAND(float, 0)[at] = y;
    }
    if (team.leads && p.statistics > 0)
        OPERAND(float, 4)[team.index] = moments.mean;
    if (team.leads && p.statistics > 1)
        OPERAND(float, 5)[team.index] = inverse;
}

/* Operands: moments [outer][inner][pieces], x. */
KERNEL(piece_moments, struct lines) {
    SHARED float room[LARGEST_GROUP];
    struct team team = team_of(p);
    struct moments moments = line_moments(&team, room, OPERAND(const float, 1), true);
    if (team.leads)
        OPERAND(struct moments, 0)[(team.outer * p.inner + team.column) * p.pieces + team.piece] = moments;
}

/* The mean deviation from a centre, or its mean square, of all the elements that the team's moments stand for. */
FUNCTION float pooled_deviation(const struct team *team, LOCAL float *room, struct group_affines_params p,
                                GLOBAL const struct moments *pieces, float centre, bool is_squared) {
    struct sum sum = {0, 0};
    for (int k = 0; k < team->count; k++) {
        int at = team->first + k * team->step, left = p.pixels - at % p.pieces * p.piece_length;
        float deviation = pieces[at].mean - centre, weight = (float)(left < p.piece_length ? left : p.piece_length);
        sum_add(&sum, weight * (is_squared ? pieces[at].variance + deviation * deviation : deviation));
    }
    return team_sum(team, room, sum) / (float)(team->length / p.pieces * p.pixels);
}

KERNEL(group_affines, struct group_affines_params) {
    SHARED float room[LARGEST_GROUP];
    GLOBAL const struct moments *pieces = OPERAND(const struct moments, 1);
    struct team team = team_of(p.lines);
    float mean = pooled_deviation(&team, room, p, pieces, 0, false);
    mean = corrected(mean, pooled_deviation(&team, room, p, pieces, mean, false));
    float inverse = 1 / sqrt(pooled_deviation(&team, room, p, pieces, mean, true) + p.epsilon);
    int width = team.length / p.pieces;
    for (int i = team.member; team.count && i < width; i += team.members) {
        int at = team.index * width + i, channel = at % p.channels;
        struct affine affine = {mean, inverse * OPERAND(const float, 2)[channel / p.channels_per_scale],
                                OPERAND(const float, 3)[channel / p.channels_per_bias]};
        OPERAND(struct affine, 0)[at] = affine;
    }
}
