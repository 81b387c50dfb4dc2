/* Operators that pick, place, order or accumulate elements. An index may count from the end of its axis. */
#ifndef OPS_INDEXING_H
#define OPS_INDEXING_H

#include "ops/ops.h"

/* ---- Gathering and scattering ---- */

/* x, indices; axis_attrs. Each index stands for its own position in x, but for the coordinate along the axis. */
extern const struct op op_gather_elements;

struct gather_nd_attrs {
    int32_t batch_axes; /* the first axes, which x and the indices share */
};
extern const struct op op_gather_nd; /* x, indices, whose last axis lists positions along the next axes of x */

/* How an update combines with what is there. Of several that replace one element, the last wins. */
enum scatter_reduction { SCATTER_REPLACE, SCATTER_ADD, SCATTER_MULTIPLY, SCATTER_MAX, SCATTER_MIN, SCATTER_MEAN };

struct scatter_attrs {
    enum scatter_reduction reduction;
    attr_bool by_tuples; /* the indices are as in op_gather_nd; otherwise as in op_gather_elements */
    int32_t axis;        /* unless by_tuples */
};
enum { SCATTER_X, SCATTER_INDICES, SCATTER_UPDATES, SCATTER_INPUT_COUNT };
extern const struct op op_scatter; /* x, indices, updates, of the shape that gathering would give */

/* ---- Running totals ---- */

enum cumulate_kind { CUMULATE_SUM, CUMULATE_PRODUCT, CUMULATE_LOG_SUM_EXP };

struct cumulate_attrs {
    enum cumulate_kind kind;
    attr_bool exclusive; /* a total stops short of its own position */
    attr_bool reverse;
};
extern const struct op op_cumulate; /* x, axis */

/* ---- Ordering. NaN is above every number, and of equal elements the earlier comes first. ---- */

struct top_k_attrs {
    int32_t axis;
    attr_bool smallest;
};
extern const struct op op_top_k; /* x, k; gives the values, best first, and their int64 indices */

struct unique_attrs {
    int32_t axis;
    attr_bool sorted; /* the groups are in ascending order, rather than in that of their first members */
};
/* Vectors of int64 as long as the axis: each group's first member, each slice's group, and each group's size. Past the
 * last group, the first and the third hold zeros. */
enum { UNIQUE_FIRSTS, UNIQUE_GROUPS, UNIQUE_SIZES, UNIQUE_OUTPUT_COUNT };
extern const struct op op_unique; /* x, whose equal slices along the axis form groups */

struct suppress_attrs {
    attr_bool centred; /* a box is a centre and two sides, rather than two opposite corners */
};
/* boxes [batch, n, 4], scores [batch, classes, n], [limit for each class], [overlap threshold], [score threshold]
 */
enum { SUPPRESS_BOXES, SUPPRESS_SCORES, SUPPRESS_LIMIT, SUPPRESS_OVERLAP, SUPPRESS_SCORE, SUPPRESS_INPUT_COUNT };
/* Non-maximum suppression. Gives int64 [batch, classes, min(limit, n)]: the kept boxes, best first, and then -1. */
extern const struct op op_suppress;

#endif
