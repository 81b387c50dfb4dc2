#include "ops/walk.h"

#include <string.h>

static bool continues_row(const struct walk *walk, int axis) {
    for (size_t k = 0; k < WALK_OPERANDS; k++)
        if (walk->strides[k][axis] != walk->steps[k] * (int64_t)walk->length)
            return false;
    return true;
}

/* Takes as many last axes into the row as every operand crosses at an even pace. */
static void form_rows(struct walk *walk, const assay_shape *shape) {
    walk->count = shape_count(shape);
    walk->rows = *shape;
    walk->length = 1;
    for (; walk->rows.rank > 0; walk->rows.rank--) {
        int axis = walk->rows.rank - 1;
        if (walk->length == 1)
            for (size_t k = 0; k < WALK_OPERANDS; k++)
                walk->steps[k] = walk->strides[k][axis];
        else if (shape->dims[axis] != 1 && !continues_row(walk, axis))
            break;
        walk->length *= (size_t)shape->dims[axis];
    }
}

struct walk walk_strided(const assay_shape *shape, const int64_t strides[ASSAY_MAX_RANK]) {
    struct walk walk = {0};
    memcpy(walk.strides[0], strides, (size_t)shape->rank * sizeof *strides);
    form_rows(&walk, shape);
    return walk;
}

struct walk walk_broadcast(const assay_shape *shape, const struct wide_tensor *operands, size_t operand_count) {
    struct walk walk = {0};
    for (size_t k = 0; k < operand_count; k++)
        if (operands[k].cells)
            shape_broadcast_strides(&operands[k].type.shape, shape, walk.strides[k]);
    form_rows(&walk, shape);
    return walk;
}

void walk_advance(struct walk *walk) {
    walk->position += walk->length;
    for (int axis = walk->rows.rank - 1; axis >= 0; axis--) {
        int64_t move = walk->index[axis] + 1 < walk->rows.dims[axis] ? 1 : -walk->index[axis];
        walk->index[axis] += move;
        for (size_t k = 0; k < WALK_OPERANDS; k++)
            walk->offsets[k] += move * walk->strides[k][axis];
        if (move == 1)
            return;
    }
}

void copy_strided(const assay_shape *shape, const int64_t strides[ASSAY_MAX_RANK], const union cell *from,
                  union cell *to) {
    for (struct walk walk = walk_strided(shape, strides); walk_has_row(&walk); walk_advance(&walk))
        for (size_t i = 0; i < walk.length; i++)
            to[walk.position + i] = from[walk_offset(&walk, 0, i)];
}
