/* Element types, shapes and tensor types. */
#ifndef GRAPH_TYPE_H
#define GRAPH_TYPE_H

#include "base/error.h"

#include <assay/tensor.h>
#include <string.h>

enum dtype_kind { KIND_NONE, KIND_FLOAT, KIND_SIGNED, KIND_UNSIGNED, KIND_BOOL, KIND_LIST };

/* An element at its widest: floats as `real`, all else as `integer` (a uint64 by its bits). */
union cell {
    double real;
    int64_t integer;
};

struct dtype_traits {
    const char *name;
    size_t size;
    int bits; /* that count, at the low end of those bytes */
    enum dtype_kind kind;
    double lowest, highest; /* finite */
    double roundoff;        /* floats: half the distance from 1 to the next value */
    double smallest_normal;
};

/* Never NULL: an unknown type has KIND_NONE and size 0. */
const struct dtype_traits *dtype_traits(assay_dtype dtype);

static inline bool dtype_is_float(assay_dtype dtype) {
    return dtype_traits(dtype)->kind == KIND_FLOAT;
}

static inline bool dtype_is_integer(assay_dtype dtype) {
    return dtype_traits(dtype)->kind == KIND_SIGNED || dtype_traits(dtype)->kind == KIND_UNSIGNED;
}

/* The types that are meant for storage alone: floats of 8 bits or fewer, and integers of fewer. */
static inline bool dtype_is_narrow(assay_dtype dtype) {
    const struct dtype_traits *traits = dtype_traits(dtype);
    return traits->size == 1 && (traits->kind == KIND_FLOAT || traits->bits < 8);
}

/* The integer that a type keeps of these bits. */
static inline int64_t wrap_integer(const struct dtype_traits *traits, uint64_t bits) {
    if (traits->kind == KIND_BOOL)
        return (int64_t)(bits & 1);
    uint64_t top_bit = (uint64_t)1 << (traits->bits - 1), kept = bits & (top_bit | (top_bit - 1));
    return (int64_t)(traits->kind == KIND_SIGNED ? (kept ^ top_bit) - top_bit : kept);
}

/* Element `index` of floats that may lie at any address. */
static inline float load_float(const void *floats, size_t index) {
    float value;
    memcpy(&value, (const char *)floats + index * sizeof value, sizeof value);
    return value;
}

void cells_load(assay_dtype dtype, const void *elements, size_t count, union cell *cells);
/* Floats round to nearest, ties to even, and overflow to infinity, or NaN, or their largest value: the first that the
 * type has. Integers wrap; a bool is true unless zero. */
void cells_store(assay_dtype dtype, const union cell *cells, size_t count, void *elements);
/* The cell's value as a double, whatever its type. */
double cell_to_real(assay_dtype dtype, union cell cell);
/* For an integer type: truncated towards zero and saturated, with NaN as 0. */
union cell cell_from_real(assay_dtype dtype, double real);

/* real = (stored - zero_point) * scale, with one pair for the tensor or one for each index along `axis`. */
struct quantization {
    size_t count;
    int32_t axis; /* may count from the end; meaningless if count is 1 */
    const float *scales;
    const int64_t *zero_points;
};

struct type {
    assay_dtype dtype;
    assay_shape shape;
    const struct quantization *quantization; /* NULL for plain numbers */
};

/* A type with data that someone else owns. */
struct tensor {
    struct type type;
    void *data;
};

/* Keeps every size, also once widened to cells and doubled for bounds, far from overflow. */
#define MAX_ELEMENTS ((int64_t)1 << 40)

static const assay_shape OPEN_SHAPE = {.rank = ASSAY_OPEN};

/* Whether the rank and every dimension are settled. The functions below need such a shape, unless they say otherwise.
 */
bool shape_is_known(const assay_shape *shape);
/* Refuses a bad rank, a negative dimension and a shape whose non-zero dimensions multiply past MAX_ELEMENTS. */
MUST_USE assay_status shape_check(const assay_shape *shape, assay_status failure, assay_error *error);
/* Whether `declared`, which may be open, allows the shape. */
bool shape_settles(const assay_shape *shape, const assay_shape *declared);
bool shape_equal(const assay_shape *a, const assay_shape *b);
size_t shape_count(const assay_shape *shape);
/* The product of dimensions first to end - 1. */
size_t shape_span(const assay_shape *shape, int first, int end);
/* In elements, for C order. */
void shape_strides(const assay_shape *shape, int64_t strides[ASSAY_MAX_RANK]);
/* NumPy's rule; false if the shapes do not fit. `result` may be one of the operands. */
MUST_USE bool shape_broadcast(const assay_shape *a, const assay_shape *b, assay_shape *result);
/* The strides with which to read `shape` along each axis of the `result` that it broadcasts to. */
void shape_broadcast_strides(const assay_shape *shape, const assay_shape *result, int64_t strides[ASSAY_MAX_RANK]);
/* Steps `index` to the next element in C order; false once it has wrapped round to zeros. */
bool shape_next_index(const assay_shape *shape, int64_t index[ASSAY_MAX_RANK]);
int64_t index_offset(int rank, const int64_t *index, const int64_t *strides);

/* For messages, of any shape: shape_text(&shape).text lives until the end of the statement. */
struct shape_text {
    char text[ASSAY_MAX_RANK * 21];
};
struct shape_text shape_text(const assay_shape *shape);

size_t type_bytes(const struct type *type);
bool quantization_equal(const struct quantization *a, const struct quantization *b);
bool type_equal(const struct type *a, const struct type *b);

/* Axis i of the permuted tensor is axis axes[i] of the original. Rank 0 stands for the identity of any rank. */
struct permutation {
    int32_t rank;
    int32_t axes[ASSAY_MAX_RANK];
};

bool permutation_is_identity(const struct permutation *permutation);
bool permutation_equal(const struct permutation *a, const struct permutation *b);
struct permutation permutation_inverse(const struct permutation *permutation);
/* Permuting by `first` and then by `second`. */
struct permutation permutation_chain(const struct permutation *first, const struct permutation *second);
/* Moves axis 1 to the end; the rank must be at least 2. */
struct permutation permutation_to_channels_last(int rank);
assay_shape shape_permute(const assay_shape *shape, const struct permutation *permutation);

#endif
