/* Takes items in order, from a heap: all of n in O(n log n), and the first few in little more than O(n). */
#ifndef OPS_RANKING_H
#define OPS_RANKING_H

#include "ops/rules.h"

/* Items are slices of a tensor, compared element by element. NaN is above every number and equal to itself. Of equal
 * items the earlier is taken first, in either direction. */
struct ranking {
    const union cell *cells;
    enum dtype_kind kind;
    size_t step;       /* from one item to the next */
    size_t runs, run;  /* an item is `runs` runs of `run` cells, */
    size_t run_stride; /* this far apart */
    bool descending;
    size_t *items, count; /* those not yet taken, in the caller's memory */
};

/* Each starts without items. The first ranks single elements, `step` apart; the second ranks slices along an axis. */
struct ranking ranking_of_elements(const struct wide_tensor *x, size_t first, size_t step, size_t *memory);
struct ranking ranking_of_slices(const struct wide_tensor *x, int64_t axis, size_t *memory);

/* Call one of these before taking: the first once `items` is filled in, the second to enter items 0 to count - 1. */
void ranking_start(struct ranking *ranking);
void ranking_start_with_all(struct ranking *ranking, size_t count);
/* There must be an item left. */
size_t ranking_take(struct ranking *ranking);
/* Negative, zero or positive, for ascending order. */
int ranking_compare(const struct ranking *ranking, size_t a, size_t b);

#endif
