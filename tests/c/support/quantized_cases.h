/* Random quantised tensors and nodes, for the families of random_cases.h. */
#ifndef SUPPORT_QUANTIZED_CASES_H
#define SUPPORT_QUANTIZED_CASES_H

#include "support/random_cases.h"

assay_dtype random_byte_type(struct network *network);
/* With `count` scales of about that size. */
struct type quantized_type(struct network *network, assay_dtype dtype, size_t count, double scale, bool is_symmetric);
struct value *quantized_input(struct network *network, assay_dtype dtype, assay_shape shape);
/* A constant within [-limit, limit], wrapped to its type. */
struct value *random_integers(struct network *network, struct type type, assay_shape shape, int32_t limit);
/* Under a random rounding rule. */
struct value *apply_recipe(struct network *network, struct node_spec spec, struct type result);
/* A ReLU, or none. */
struct unary_attrs random_clip(struct network *network);

#endif
