#include "graph/type.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

bool shape_is_known(const assay_shape *shape) {
    for (int i = 0; i < shape->rank; i++)
        if (shape->dims[i] < 0)
            return false;
    return shape->rank >= 0;
}

assay_status shape_check(const assay_shape *shape, assay_status failure, assay_error *error) {
    if (shape->rank < 0 || shape->rank > ASSAY_MAX_RANK)
        return FAIL(error, failure, "rank %d is outside 0 to %d", shape->rank, ASSAY_MAX_RANK);
    int64_t count = 1;
    for (int i = 0; i < shape->rank; i++) {
        int64_t dim = shape->dims[i];
        if (dim < 0)
            return FAIL(error, failure, "dimension %d has the negative size %" PRId64, i, dim);
        if (dim > MAX_ELEMENTS / count)
            return FAIL(error, failure, "shape %s has more than 2^40 elements", shape_text(shape).text);
        count *= dim ? dim : 1;
    }
    return ASSAY_OK;
}

bool shape_settles(const assay_shape *shape, const assay_shape *declared) {
    for (int axis = 0; axis < declared->rank && axis < shape->rank; axis++)
        if (declared->dims[axis] != ASSAY_OPEN && declared->dims[axis] != shape->dims[axis])
            return false;
    return declared->rank == ASSAY_OPEN || declared->rank == shape->rank;
}

bool shape_equal(const assay_shape *a, const assay_shape *b) {
    return a->rank == b->rank && (a->rank <= 0 || memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0);
}

size_t shape_span(const assay_shape *shape, int first, int end) {
    size_t product = 1;
    for (int i = first; i < end; i++)
        product *= (size_t)shape->dims[i];
    return product;
}

size_t shape_count(const assay_shape *shape) {
    return shape_span(shape, 0, shape->rank);
}

void shape_strides(const assay_shape *shape, int64_t strides[ASSAY_MAX_RANK]) {
    int64_t stride = 1;
    for (int i = shape->rank - 1; i >= 0; i--) {
        strides[i] = stride;
        stride *= shape->dims[i];
    }
}

static int64_t dim_from_end(const assay_shape *shape, int distance) {
    return distance <= shape->rank ? shape->dims[shape->rank - distance] : 1;
}

bool shape_broadcast(const assay_shape *a, const assay_shape *b, assay_shape *result) {
    assay_shape joined = {.rank = a->rank > b->rank ? a->rank : b->rank};
    for (int distance = 1; distance <= joined.rank; distance++) {
        int64_t from_a = dim_from_end(a, distance), from_b = dim_from_end(b, distance);
        if (from_a != from_b && from_a != 1 && from_b != 1)
            return false;
        joined.dims[joined.rank - distance] = from_a == 1 ? from_b : from_a;
    }
    *result = joined;
    return true;
}

void shape_broadcast_strides(const assay_shape *shape, const assay_shape *result, int64_t strides[ASSAY_MAX_RANK]) {
    int64_t stride = 1;
    for (int distance = 1; distance <= result->rank; distance++) {
        int64_t dim = dim_from_end(shape, distance);
        strides[result->rank - distance] = dim == 1 ? 0 : stride;
        stride *= dim;
    }
}

bool shape_next_index(const assay_shape *shape, int64_t index[ASSAY_MAX_RANK]) {
    for (int i = shape->rank - 1; i >= 0; i--) {
        if (++index[i] < shape->dims[i])
            return true;
        index[i] = 0;
    }
    return false;
}

int64_t index_offset(int rank, const int64_t *index, const int64_t *strides) {
    int64_t offset = 0;
    for (int i = 0; i < rank; i++)
        offset += index[i] * strides[i];
    return offset;
}

struct shape_text shape_text(const assay_shape *shape) {
    if (shape->rank <= 0)
        return shape->rank == 0 ? (struct shape_text){"scalar"} : (struct shape_text){"?"};
    struct shape_text result;
    size_t used = 0;
    for (int i = 0; i < shape->rank && i < ASSAY_MAX_RANK; i++) {
        char *end = result.text + used;
        size_t room = sizeof result.text - used;
        const char *separator = i ? "x" : "";
        used += (size_t)(shape->dims[i] == ASSAY_OPEN ? snprintf(end, room, "%s?", separator)
                                                      : snprintf(end, room, "%s%" PRId64, separator, shape->dims[i]));
    }
    return result;
}

const char *assay_shape_format(const assay_shape *shape, char *text, size_t capacity) {
    (void)snprintf(text, capacity, "%s", shape_text(shape).text);
    return text;
}

size_t type_bytes(const struct type *type) {
    return shape_count(&type->shape) * assay_dtype_size(type->dtype);
}

bool quantization_equal(const struct quantization *a, const struct quantization *b) {
    if (!a || !b || a == b)
        return a == b;
    if (a->count != b->count || (a->count > 1 && a->axis != b->axis))
        return false;
    for (size_t i = 0; i < a->count; i++)
        if (a->scales[i] != b->scales[i] || a->zero_points[i] != b->zero_points[i])
            return false;
    return true;
}

bool type_equal(const struct type *a, const struct type *b) {
    return a->dtype == b->dtype && shape_equal(&a->shape, &b->shape) &&
           quantization_equal(a->quantization, b->quantization);
}

static int32_t source_axis(const struct permutation *permutation, int32_t axis) {
    return permutation->rank ? permutation->axes[axis] : axis;
}

bool permutation_equal(const struct permutation *a, const struct permutation *b) {
    if (a->rank && b->rank && a->rank != b->rank)
        return false;
    for (int32_t i = 0; i < a->rank || i < b->rank; i++)
        if (source_axis(a, i) != source_axis(b, i))
            return false;
    return true;
}

bool permutation_is_identity(const struct permutation *permutation) {
    return permutation_equal(permutation, &(struct permutation){0});
}

struct permutation permutation_inverse(const struct permutation *permutation) {
    struct permutation inverse = {.rank = permutation->rank};
    for (int32_t i = 0; i < permutation->rank; i++)
        inverse.axes[permutation->axes[i]] = i;
    return inverse;
}

struct permutation permutation_chain(const struct permutation *first, const struct permutation *second) {
    struct permutation chained = {.rank = first->rank ? first->rank : second->rank};
    for (int32_t i = 0; i < chained.rank; i++)
        chained.axes[i] = source_axis(first, source_axis(second, i));
    return chained;
}

assay_shape shape_permute(const assay_shape *shape, const struct permutation *permutation) {
    assay_shape permuted = {.rank = shape->rank};
    for (int32_t i = 0; i < shape->rank; i++)
        permuted.dims[i] = shape->dims[source_axis(permutation, i)];
    return permuted;
}

struct permutation permutation_to_channels_last(int rank) {
    struct permutation permutation = {.rank = rank};
    for (int i = 1; i < rank - 1; i++)
        permutation.axes[i] = i + 1;
    permutation.axes[rank - 1] = 1;
    return permutation;
}
