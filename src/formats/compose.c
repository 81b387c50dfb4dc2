#include "formats/compose.h"

#include <math.h>

static struct value *part(struct builder *builder, struct value *list, int64_t start, int64_t end) {
    return BUILD(builder, &op_slice, NULL, list, INTEGERS(builder, start), INTEGERS(builder, end));
}

struct value *compose_move_axis(struct builder *builder, struct value *x, int32_t from, int32_t to) {
    if (from == to)
        return x;
    struct value *axes = compose_iota(builder, compose_rank(builder, x));
    int64_t after_from = from == -1 ? INT64_MAX : (int64_t)from + 1;
    struct value *others = JOIN(builder, part(builder, axes, 0, from), part(builder, axes, after_from, INT64_MAX));
    int64_t cut = to >= 0 ? to : to == -1 ? INT64_MAX : (int64_t)to + 1;
    struct value *order =
        JOIN(builder, part(builder, others, 0, cut), INTEGERS(builder, from), part(builder, others, cut, INT64_MAX));
    return BUILD(builder, &op_transpose, NULL, x, order);
}

static bool may_be_negative(const struct value *indices) {
    if (dtype_traits(indices->type.dtype)->kind != KIND_SIGNED)
        return false;
    for (size_t i = 0; indices->data && i < shape_count(&indices->type.shape); i++)
        if (constant_integer(indices, i) < 0)
            return true;
    return !indices->data;
}

struct value *compose_forbid_negative(struct builder *builder, struct value *indices) {
    if (!indices || !may_be_negative(indices) || indices->type.quantization)
        return indices;
    if (indices->type.dtype != ASSAY_INT64)
        indices = compose_cast(builder, indices, ASSAY_INT32);
    return compose_select(builder, compose_with_scalar(builder, BINARY_LESS, indices, 0),
                          compose_scalar_like(builder, indices, -INFINITY), indices);
}
