/* Visits a shape in C order, a row at a time, and follows a few strided operands along. */
#ifndef OPS_WALK_H
#define OPS_WALK_H

#include "graph/op.h"

enum { WALK_OPERANDS = 3 };

/* Element i of the current row is element position + i of the shape, and walk_offset(walk, k, i) of operand k. */
struct walk {
    size_t position, length;
    int64_t offsets[WALK_OPERANDS], steps[WALK_OPERANDS];

    size_t count;
    assay_shape rows;
    int64_t index[ASSAY_MAX_RANK];
    int64_t strides[WALK_OPERANDS][ASSAY_MAX_RANK];
};

/* One operand, with these strides. */
struct walk walk_strided(const assay_shape *shape, const int64_t strides[ASSAY_MAX_RANK]);
/* The operands broadcast to the shape. One that is left out stays at offset 0. */
struct walk walk_broadcast(const assay_shape *shape, const struct wide_tensor *operands, size_t operand_count);

/* for (struct walk walk = ...; walk_has_row(&walk); walk_advance(&walk)) */
static inline bool walk_has_row(const struct walk *walk) {
    return walk->position < walk->count;
}

/* After the last row the offsets are back at the start, so a walk is repeated by setting `position` to 0. */
void walk_advance(struct walk *walk);

static inline int64_t walk_offset(const struct walk *walk, size_t operand, size_t i) {
    return walk->offsets[operand] + (int64_t)i * walk->steps[operand];
}

/* Fills `to`, densely, from `from` read with these strides. */
void copy_strided(const assay_shape *shape, const int64_t strides[ASSAY_MAX_RANK], const union cell *from,
                  union cell *to);

#endif
