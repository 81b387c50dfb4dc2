/* The operators on lists (graph/list.h). Their shapes depend on data, so each stands between plans. */
#ifndef OPS_LISTS_H
#define OPS_LISTS_H

#include "graph/op.h"

/* With the inputs of each. A position is a single integer that may count from the end. */
enum list_kind {
    LIST_BUILD,  /* items... */
    LIST_INSERT, /* list, item, [position], by default the end */
    LIST_ERASE,  /* list, [position], by default the last */
    LIST_AT,     /* list, position */
    LIST_UNWRAP, /* an optional, which must not be empty */
    LIST_LENGTH, /* list; gives an int64 scalar */
    LIST_SPLIT,  /* x, [sizes]: a size for each part, or a scalar for all but a smaller last one; by default 1 */
    LIST_JOIN,   /* list */
    LIST_KIND_COUNT
};

struct list_attrs {
    enum list_kind kind;
    assay_dtype dtype; /* of the result */
    int32_t axis;      /* to split or join along */
    attr_bool stacked; /* the items lack that axis; a split then has no sizes */
};
extern const struct op op_list;

#endif
