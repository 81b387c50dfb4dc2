/* The places of the largest or smallest elements along an axis. */
#include "backends/gpu/kernels/reductions/order_params.h"
#include "backends/gpu/kernels/reductions/stored.cl"

/* An integer that orders as the element does. Both zeros are equal, and NaN is above every number. */
FUNCTION int64_t order_key(struct stored_type type, GLOBAL const char *x, int at) {
    int64_t bits = load_stored(type, x, at);
    if (!type.is_float)
        return bits;
    int magnitude = (int)(bits & 0x7fffffff);
    return magnitude > 0x7f800000 ? 0x7fffffff : bits < 0 ? -magnitude : magnitude;
}

typedef struct {
    int64_t key;
    int position; /* negative for none */
} partial;

FUNCTION partial merge(int takes_last, partial a, partial b) {
    bool b_wins = a.key == b.key ? (b.position > a.position) == (takes_last != 0) : b.key > a.key;
    return b.position >= 0 && (a.position < 0 || b_wins) ? b : a;
}

#include "backends/gpu/kernels/reductions/team_merge.cl"

KERNEL(arg_reduce, struct arg_reduce_params) {
    SHARED partial room[LARGEST_GROUP];
    struct team team = team_of(p.lines);
    partial best = {0, -1};
    for (int k = 0; k < team.count; k++) {
        partial term;
        term.position = p.is_first ? team.piece * p.lines.piece_length + team.member + k * team.members
                                   : (int)OPERAND(const int64_t, 2)[team.first + k * team.step];
        term.key = order_key(p.type, OPERAND(const char, 1),
                             (team.outer * p.x_length + term.position) * p.lines.inner + team.column);
        if (p.finds_min && !(p.type.is_float && term.key == 0x7fffffff)) /* here a NaN wins either way */
            term.key = ~term.key;
        best = merge(p.takes_last, best, term);
    }
    best = team_merge(&team, room, p.takes_last, best);
    if (team.leads)
        OPERAND(int64_t, 0)[team.index] = best.position;
}

FUNCTION int element_at(struct top_k_params p, int line, int position) {
    return (line / p.inner * p.length + position) * p.inner + line % p.inner;
}

FUNCTION int position_at(struct top_k_params p, GLOBAL const int32_t *positions, int line, int slot) {
    return p.run == 1 ? slot : positions[line * p.length + slot];
}

FUNCTION int64_t rank_key(struct top_k_params p, GLOBAL const char *x, int line, int position) {
    int64_t key = order_key(p.type, x, element_at(p, line, position));
    return p.finds_min ? ~key : key;
}

/* Each item finds its element's place by a binary search of the neighbouring run. The earlier run wins ties. */
KERNEL(merge_runs, struct top_k_params) {
    GLOBAL const char *x = OPERAND(const char, 1);
    GLOBAL const int32_t *positions = OPERAND(const int32_t, 2);
    int line = ITEM(0) / p.line_items, run = ITEM(0) % p.line_items / p.kept, place = ITEM(0) % p.line_items % p.kept;
    int start = run * p.run;
    if (ITEM(0) >= p.items || place >= p.length - start)
        return;
    int position = position_at(p, positions, line, start + place);
    int64_t key = rank_key(p, x, line, position);
    bool is_later = run % 2;
    int other = is_later ? start - p.run : start + p.run, low = 0;
    int high = p.length - other < p.kept ? p.length - other : p.kept;
    while (low < high) {
        int middle = low + (high - low) / 2;
        int64_t rival = rank_key(p, x, line, position_at(p, positions, line, other + middle));
        if (rival > key || (is_later && rival == key))
            low = middle + 1;
        else
            high = middle;
    }
    if (place + low < p.k)
        OPERAND(int32_t, 0)[line * p.length + (is_later ? other : start) + place + low] = position;
}

KERNEL(take_best, struct top_k_params) {
    int at = ITEM(0);
    if (at >= p.items)
        return;
    int line = at / p.inner / p.k * p.inner + at % p.inner;
    int position = position_at(p, OPERAND(const int32_t, 2), line, at / p.inner % p.k);
    store_stored(p.type, OPERAND(char, 0), at,
                 load_stored(p.type, OPERAND(const char, 1), element_at(p, line, position)));
    OPERAND(int64_t, 3)[at] = position;
}
