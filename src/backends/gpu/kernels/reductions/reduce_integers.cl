/* Reductions of integers and booleans, in 64 bits that wrap. */
#include "backends/gpu/kernels/reductions/stored.cl"

typedef int64_t partial;

FUNCTION int64_t merge(int reducer, int64_t a, int64_t b) {
    if (reducer == REDUCER_SUM)
        return (int64_t)((uint64_t)a + (uint64_t)b);
    if (reducer == REDUCER_PRODUCT)
        return (int64_t)((uint64_t)a * (uint64_t)b);
    return (reducer == REDUCER_MAX ? b > a : b < a) ? b : a;
}

#include "backends/gpu/kernels/reductions/team_merge.cl"

KERNEL(reduce_integers, struct reduce_params) {
    SHARED int64_t room[LARGEST_GROUP];
    const int64_t highest = 0x7fffffffffffffff;
    struct stored_type from = p.type, to = p.type;
    from.bytes = p.is_first ? from.bytes : 8;
    to.bytes = p.is_last ? to.bytes : 8;
    struct team team = team_of(p.lines);
    int64_t result = p.reducer == REDUCER_MAX   ? -highest - 1
                     : p.reducer == REDUCER_MIN ? highest
                                                : p.reducer == REDUCER_PRODUCT;
    for (int k = 0; k < team.count; k++) {
        int64_t term = load_stored(from, OPERAND(const char, 1), team.first + k * team.step);
        if (p.term == TERM_SQUARE || (p.term == TERM_ABSOLUTE && term < 0))
            term = merge(REDUCER_PRODUCT, term, p.term == TERM_SQUARE ? term : -1);
        result = merge(p.reducer, result, term);
    }
    result = team_merge(&team, room, p.reducer, result);
    if (team.leads)
        store_stored(to, OPERAND(char, 0), team.index, p.ending == ENDING_QUOTIENT ? result / p.divisor : result);
}
