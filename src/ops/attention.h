/* Attention as one operator. Only pass_fuse_attention makes it, for settled shapes, so no writer or gradient meets it.
 */
#ifndef OPS_ATTENTION_H
#define OPS_ATTENTION_H

#include "ops/ops.h"

/* The inputs, and then the result. */
enum {
    ATTENTION_QUERY,
    ATTENTION_KEY,
    ATTENTION_VALUE,
    ATTENTION_BIAS,
    ATTENTION_CONDITION,
    ATTENTION_RESULT,
    ATTENTION_TENSORS
};

/* Loops over all rows of scores, outermost first. The last runs over queries that share their keys and values. */
enum { ATTENTION_LOOPS = 5 };

/* Where a tensor's elements lie, whatever its own shape. A stride is 1 where it is not given: along a query or a row of
 * the result, and from key to key in the bias and the condition. */
struct attention_layout {
    int32_t offset, strides[ATTENTION_LOOPS];
    int32_t key_stride, column_stride; /* of keys and values only */
};

/* scores = scale * query . key, or `filler` where the condition equals `fills_where`
 * result = softmax(scores + bias) . value */
struct attention_attrs {
    int32_t extents[ATTENTION_LOOPS];
    int32_t keys, depth, width; /* a query or a key is `depth` long, and a value `width` */
    float scale, filler;
    attr_bool fills_where;
    attr_bool zeroes_nan; /* among the softmax's results */
    struct attention_layout layouts[ATTENTION_TENSORS];
    int32_t rank, dims[ASSAY_MAX_RANK]; /* of the result */
};
extern const struct op op_attention; /* query, key, value, [bias], [condition] */

#endif
