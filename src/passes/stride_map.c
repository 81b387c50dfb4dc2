#include "passes/stride_map.h"

#include "base/arithmetic.h"
#include "ops/rules.h"
#include "passes/patterns.h"

void stride_map_append(struct stride_map *map, int64_t extent, int64_t stride) {
    if (extent == 1)
        return;
    struct strided_loop *last = map->count > 0 ? &map->loops[map->count - 1] : NULL;
    if (last && last->stride == extent * stride)
        *last = (struct strided_loop){last->extent * extent, stride};
    else if (map->count < MAX_STRIDED_LOOPS)
        map->loops[map->count++] = (struct strided_loop){extent, stride};
    else
        map->is_lost = true;
}

static struct stride_map without_loops(const struct stride_map *map) {
    return (struct stride_map){.is_lost = map->is_lost, .offset = map->offset};
}

/* Loops and axes alike are stretches between two counts of elements. The axis takes its overlap with each loop. */
static void append_axis(struct stride_map *to, const struct stride_map *from, int64_t extent, int64_t inner) {
    int64_t high = 1;
    for (int i = 0; i < from->count; i++)
        high *= from->loops[i].extent;
    for (int i = 0; i < from->count; i++) {
        int64_t low = high / from->loops[i].extent, start = max_int(low, inner), end = min_int(high, inner * extent);
        if (start < end) {
            to->is_lost |= start % low != 0 || end % start != 0 || high % end != 0;
            stride_map_append(to, end / start, from->loops[i].stride * (start / low));
        }
        high = low;
    }
}

struct stride_map stride_map_axis(const struct stride_map *map, int64_t extent, int64_t inner) {
    struct stride_map axis = without_loops(map);
    append_axis(&axis, map, extent, inner);
    return axis;
}

bool stride_map_stride(const struct stride_map *map, int64_t extent, int64_t inner, int64_t *stride) {
    struct stride_map axis = stride_map_axis(map, extent, inner);
    *stride = axis.count ? axis.loops[0].stride : 1;
    return !axis.is_lost && axis.count <= 1;
}

static int64_t elements_after(const assay_shape *shape, int axis) {
    return (int64_t)shape_span(shape, axis + 1, shape->rank);
}

struct stride_map stride_map_permute(const struct stride_map *map, const assay_shape *shape,
                                     const struct permutation *permutation) {
    struct stride_map permuted = without_loops(map);
    for (int i = 0; i < shape->rank; i++) {
        int axis = permutation->rank ? permutation->axes[i] : i;
        append_axis(&permuted, map, shape->dims[axis], elements_after(shape, axis));
    }
    return permuted;
}

struct stride_map stride_map_broadcast(const struct stride_map *map, const assay_shape *shape, const assay_shape *to) {
    struct stride_map repeated = without_loops(map);
    for (int i = 0, axis = shape->rank - to->rank; i < to->rank; i++, axis++)
        if (axis < 0 || shape->dims[axis] == 1)
            stride_map_append(&repeated, to->dims[i], 0);
        else
            append_axis(&repeated, map, shape->dims[axis], elements_after(shape, axis));
    return repeated;
}

int64_t stride_maps_take_loop(struct stride_map *maps, size_t count, int64_t *strides) {
    size_t shared = 0;
    for (size_t i = 0; i < count; i++)
        shared = greatest_common_divisor(maps[i].count ? (size_t)maps[i].loops[maps[i].count - 1].extent : 1, shared);
    int64_t extent = (int64_t)shared;
    for (size_t i = 0; i < count; i++) {
        strides[i] = 0;
        if (extent <= 1)
            continue;
        struct strided_loop *last = &maps[i].loops[maps[i].count - 1];
        strides[i] = last->stride;
        *last = (struct strided_loop){last->extent / extent, last->stride * extent};
        maps[i].count -= last->extent == 1;
    }
    return extent;
}

/* ---- Following nodes ---- */

/* The map of a slice's or a split's result `part`, from that of its input. */
static struct stride_map map_of_part(const struct stride_map *map, const struct value *part) {
    const struct node *node = part->producer;
    const assay_shape *whole = input_shape(node, 0), *shape = &part->type.shape;
    int64_t starts[ASSAY_MAX_RANK] = {0}, steps[ASSAY_MAX_RANK] = {0};
    if (node->op == &op_slice) {
        slice_geometry(node, starts, steps);
    } else {
        int axis = resolve_axis(((const struct axis_attrs *)node->attrs)->axis, whole->rank);
        for (size_t i = 0; node->outputs[i] != part; i++)
            starts[axis] += output_shape(node, i)->dims[axis];
    }
    struct stride_map cut = without_loops(map);
    for (int axis = 0; axis < whole->rank; axis++) {
        int64_t stride, step = node->op == &op_slice && shape->dims[axis] > 1 ? steps[axis] : 1;
        cut.is_lost |= !stride_map_stride(map, whole->dims[axis], elements_after(whole, axis), &stride) || step < 0;
        cut.offset += starts[axis] * stride;
        stride_map_append(&cut, shape->dims[axis], stride * step);
    }
    return cut;
}

static struct stride_map map_of_result(const struct stride_map *map, const struct value *result) {
    const struct node *node = result->producer;
    if (node->op == &op_transpose) {
        struct permutation permutation = transpose_permutation(node);
        return stride_map_permute(map, input_shape(node, 0), &permutation);
    }
    if (node->op == &op_expand)
        return stride_map_broadcast(map, input_shape(node, 0), &result->type.shape);
    return node->op == &op_slice || node->op == &op_split ? map_of_part(map, result) : *map;
}

static bool only_rearranges(const struct node *node) {
    const struct op *op = node->op;
    bool moves = op->is_view || op == &op_transpose || op == &op_expand || op == &op_slice || op == &op_split;
    return moves && node->inputs[0]->type.dtype == node->outputs[0]->type.dtype;
}

struct strided_source source_itself(struct value *value) {
    struct strided_source source = {.base = value, .factor = 1};
    stride_map_append(&source.map, (int64_t)shape_count(&value->type.shape), 1);
    return source;
}

struct strided_source source_behind(struct value *value, bool through_factors) {
    enum { LONGEST_CHAIN = 16 };
    struct value *chain[LONGEST_CHAIN];
    double factors[LONGEST_CHAIN];
    size_t length = 0;
    for (; length < LONGEST_CHAIN && value->producer; length++) {
        const struct node *node = value->producer;
        factors[length] = 1;
        struct value *input = only_rearranges(node) ? node->inputs[0] : NULL;
        if (!input && through_factors)
            input = scaled_by(node, &factors[length]);
        if (!input)
            break;
        chain[length] = value;
        value = input;
    }
    struct strided_source source = source_itself(value);
    while (length-- > 0) {
        source.map = map_of_result(&source.map, chain[length]);
        source.factor *= factors[length];
        if (source.map.is_lost)
            source = source_itself(chain[length]);
    }
    return source;
}
