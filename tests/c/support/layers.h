/* The usual layers with random weights, channels first, and a small network made of them. Names may be NULL. */
#ifndef SUPPORT_LAYERS_H
#define SUPPORT_LAYERS_H

#include "support/network.h"

static const struct unary_attrs RELU = {UNARY_CLIP, 0, INFINITY};

/* A square window, padded so that stride 1 keeps the size. */
struct window square_window(int32_t size, int32_t stride);

struct conv_layer {
    int64_t inputs, outputs; /* channels; no inputs means those of x, whose shape must then be known */
    int32_t size;
    int32_t stride, groups; /* 0 means 1 */
    bool has_bias;
};

struct value *add_conv(struct network *network, const char *name, struct value *x, struct conv_layer layer);
/* A matmul with a bias. */
struct value *add_dense(struct network *network, const char *name, struct value *x, int64_t columns);
/* Over axis 1. */
struct value *add_batch_norm(struct network *network, const char *name, struct value *x);
struct value *add_pool(struct network *network, const char *name, enum pool_kind kind, struct value *x,
                       struct window window);
/* The mean over the spatial axes, which are kept. */
struct value *add_global_pool(struct network *network, const char *name, struct value *x);
struct value *add_unary(struct network *network, const char *name, enum unary_kind kind, struct value *x);
struct value *add_relu(struct network *network, const char *name, struct value *x);
struct value *add_binary(struct network *network, const char *name, enum binary_kind kind, struct value *a,
                         struct value *b);
struct value *add_cast(struct network *network, const char *name, assay_dtype dtype, struct value *x);

enum { HEADS = 2 };

/* An input of [1, rows, HEADS, columns] with the heads moved before the rows, as attention takes it. */
struct value *heads_input(struct network *network, int64_t rows, int64_t columns);

/* A finished classifier that needs every fused kernel:
 *
 *     input0 > stem > pool > first > winograd > pointwise > depthwise > direct (beside it, shortcut)
 *            > mean > flat > matmul > logits > softmax
 *
 * Each convolution X but "shortcut" is followed by X.norm and X.relu, and from "winograd" on X.add, a residual, stands
 * between the two. "matmul" has matmul.add and matmul.relu. */
struct network residual_network(enum fill input_fill, enum fill weight_fill, const assay_allocator *allocator);

#endif
