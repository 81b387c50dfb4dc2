#include "probe/defined.h"

#include "ops/indexing.h"
#include "ops/ops.h"

#include <math.h>

struct range {
    double low, high;
    bool has_zero, is_finite;
};

static struct range range_of(const assay_tensor *tensor) {
    struct range range = {INFINITY, -INFINITY, false, true};
    size_t size = assay_dtype_size(tensor->dtype);
    for (size_t i = 0, count = shape_count(&tensor->shape); i < count; i++) {
        union cell cell;
        cells_load(tensor->dtype, (const char *)tensor->data + i * size, 1, &cell);
        double real = cell_to_real(tensor->dtype, cell);
        range = (struct range){fmin(range.low, real), fmax(range.high, real), range.has_zero || real == 0,
                               range.is_finite && isfinite(real)};
    }
    return range;
}

static double magnitude(struct range range) {
    return fmax(-range.low, range.high);
}

static bool fits(assay_dtype dtype, double low, double high) {
    return trunc(low) >= dtype_traits(dtype)->lowest && high < dtype_traits(dtype)->highest + 1;
}

/* An integer that overflows may wrap or saturate. The ranges err on the side of caution. */
static bool integer_binary_is_defined(enum binary_kind kind, const assay_tensor *a, const assay_tensor *b) {
    struct range left = range_of(a), right = range_of(b);
    if (kind == BINARY_DIV || kind == BINARY_FLOOR_MOD || kind == BINARY_TRUNC_MOD)
        return !right.has_zero;
    if (kind == BINARY_SHIFT_LEFT || kind == BINARY_SHIFT_RIGHT)
        return right.low >= 0 && right.high < dtype_traits(a->dtype)->bits;
    if (kind == BINARY_ADD)
        return fits(a->dtype, left.low + right.low, left.high + right.high);
    if (kind == BINARY_SUB)
        return fits(a->dtype, left.low - right.high, left.high - right.low);
    if (kind == BINARY_MUL || kind == BINARY_PRELU)
        return fits(a->dtype, 0, magnitude(left) * magnitude(right));
    if (kind == BINARY_SQUARED_DIFFERENCE)
        return fits(a->dtype, fmin(left.low - right.high, 0), pow(magnitude(left) + magnitude(right), 2));
    double largest = pow(magnitude(left), right.high);
    return kind != BINARY_POW || (right.low >= 0 && largest < 0x1p53 && fits(a->dtype, 0, largest));
}

static bool integer_reduction_is_defined(const struct node *node, const assay_tensor *x, const assay_tensor *y) {
    enum reduce_kind kind = ((const struct reduce_attrs *)node->attrs)->kind;
    double terms = (double)shape_count(&x->shape) / (double)shape_count(&y->shape), top = magnitude(range_of(x));
    double largest = kind == REDUCE_PRODUCT                           ? pow(top, terms)
                     : kind == REDUCE_L2 || kind == REDUCE_SUM_SQUARE ? top * top * terms
                                                                      : top * terms;
    return kind == REDUCE_MAX || kind == REDUCE_MIN || (kind < REDUCE_LOG_SUM && fits(x->dtype, 0, largest));
}

bool result_is_defined(const struct node *node, const assay_tensor *tensors) {
    /* Nothing says how a NaN is quantised or sorted, nor what the maximum of an empty window is. */
    for (size_t i = 0; i < node->output_count; i++)
        if (!range_of(&tensors[node->outputs[i]->id]).is_finite)
            return false;
    if (node->rounding) /* a recipe says what happens at its limits */
        return true;
    const assay_tensor *x = &tensors[node->inputs[0]->id], *y = &tensors[node->outputs[0]->id];
    if (node->op == &op_pool && node->output_count > 1)
        return range_of(&tensors[node->outputs[1]->id]).low >= 0;
    if (node->op == &op_cast && dtype_is_float(x->dtype) && dtype_is_integer(y->dtype))
        return fits(y->dtype, range_of(x).low, range_of(x).high);
    if (node->op == &op_binary && dtype_is_integer(x->dtype))
        return integer_binary_is_defined(((const struct binary_attrs *)node->attrs)->kind, x,
                                         &tensors[node->inputs[1]->id]);
    if ((node->op == &op_matmul || node->op == &op_conv || node->op == &op_cumulate) && dtype_is_integer(y->dtype))
        return assay_dtype_size(y->dtype) >= sizeof(int32_t);
    return node->op != &op_reduce || !dtype_is_integer(x->dtype) || integer_reduction_is_defined(node, x, y);
}
