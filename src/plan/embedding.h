/* A value may lie within a wider one, as some of its columns. A row is a run along the last axis. */
#ifndef PLAN_EMBEDDING_H
#define PLAN_EMBEDDING_H

#include "graph/graph.h"

struct embedding {
    const struct value *whole; /* NULL for a value that has memory of its own, and is dense */
    size_t column;
};

static inline size_t row_length(const struct value *value) {
    const assay_shape *shape = &value->type.shape;
    return shape->rank > 0 ? (size_t)shape->dims[shape->rank - 1] : 1;
}

/* The value whose memory holds this one, and whose rows are as far apart. `embeddings` are by value id, or NULL. */
static inline const struct value *holder_of(const struct embedding *embeddings, const struct value *value) {
    return embeddings && embeddings[value->id].whole ? embeddings[value->id].whole : value;
}

#endif
