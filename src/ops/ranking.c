#include "ops/ranking.h"

#include "ops/cells.h"

struct ranking ranking_of_elements(const struct wide_tensor *x, size_t first, size_t step, size_t *memory) {
    return (struct ranking){.cells = x->cells + first,
                            .kind = dtype_traits(x->type.dtype)->kind,
                            .step = step,
                            .runs = 1,
                            .run = 1,
                            .items = memory};
}

struct ranking ranking_of_slices(const struct wide_tensor *x, int64_t axis, size_t *memory) {
    struct axis_split split = split_at_axis(&x->type.shape, axis);
    struct ranking ranking = ranking_of_elements(x, 0, split.inner, memory);
    ranking.runs = split.inner ? split.outer : 0;
    ranking.run = split.inner;
    ranking.run_stride = split.length * split.inner;
    return ranking;
}

static int compare_cells(enum dtype_kind kind, union cell a, union cell b) {
    if (kind != KIND_FLOAT)
        return a.integer == b.integer ? 0 : integer_less(a.integer, b.integer, kind == KIND_SIGNED) ? -1 : 1;
    if (isunordered(a.real, b.real))
        return !isnan(b.real) - !isnan(a.real);
    return (a.real > b.real) - (a.real < b.real);
}

int ranking_compare(const struct ranking *ranking, size_t a, size_t b) {
    for (size_t run = 0; run < ranking->runs; run++) {
        const union cell *cells = ranking->cells + run * ranking->run_stride;
        for (size_t i = 0; i < ranking->run; i++) {
            int order = compare_cells(ranking->kind, cells[a * ranking->step + i], cells[b * ranking->step + i]);
            if (order)
                return order;
        }
    }
    return 0;
}

static bool comes_before(const struct ranking *ranking, size_t a, size_t b) {
    int order = ranking_compare(ranking, a, b);
    return order ? (order > 0) == ranking->descending : a < b;
}

static void sift_down(const struct ranking *ranking, size_t place) {
    size_t *items = ranking->items, item = items[place];
    for (size_t child = 2 * place + 1; child < ranking->count; place = child, child = 2 * place + 1) {
        if (child + 1 < ranking->count && comes_before(ranking, items[child + 1], items[child]))
            child++;
        if (comes_before(ranking, item, items[child]))
            break;
        items[place] = items[child];
    }
    items[place] = item;
}

void ranking_start(struct ranking *ranking) {
    for (size_t place = ranking->count / 2; place-- > 0;)
        sift_down(ranking, place);
}

void ranking_start_with_all(struct ranking *ranking, size_t count) {
    for (ranking->count = 0; ranking->count < count; ranking->count++)
        ranking->items[ranking->count] = ranking->count;
    ranking_start(ranking);
}

size_t ranking_take(struct ranking *ranking) {
    size_t first = ranking->items[0];
    ranking->items[0] = ranking->items[--ranking->count];
    sift_down(ranking, 0);
    return first;
}
