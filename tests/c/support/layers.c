#include "support/layers.h"

struct window square_window(int32_t size, int32_t stride) {
    struct window window = UNIT_WINDOW;
    for (int i = 0; i < 2; i++) {
        window.size[i] = size;
        window.stride[i] = stride;
        window.pad_begin[i] = (size - 1) / 2;
        window.pad_end[i] = size / 2;
    }
    return window;
}

/* Keeps the activations of a deep network near 1. */
static double weight_scale(const struct network *network, int64_t depth) {
    return network->weight_fill == FILL_SIGNED ? 2 / sqrt((double)depth) : 1.1 / (double)depth;
}

struct value *add_conv(struct network *network, const char *name, struct value *x, struct conv_layer layer) {
    struct conv_attrs attrs = {.window = square_window(layer.size, layer.stride ? layer.stride : 1),
                               .groups = layer.groups ? layer.groups : 1};
    int64_t inputs = (layer.inputs ? layer.inputs : x->type.shape.dims[1]) / attrs.groups;
    struct value *filter = network_weights(network, SHAPE(layer.outputs, inputs, layer.size, layer.size),
                                           weight_scale(network, inputs * layer.size * layer.size));
    struct value *bias = layer.has_bias ? network_weights(network, SHAPE(layer.outputs), 0.3) : NULL;
    return NODE(network, name, &op_conv, &attrs, x, filter, bias);
}

struct value *add_dense(struct network *network, const char *name, struct value *x, int64_t columns) {
    int64_t depth = x->type.shape.dims[x->type.shape.rank - 1];
    struct value *weights = network_weights(network, SHAPE(depth, columns), weight_scale(network, depth));
    return NODE(network, name, &op_matmul, NULL, x, weights, network_weights(network, SHAPE(columns), 0.3));
}

static struct value *weights_around(struct network *network, int64_t count, float centre) {
    struct value *weights = network_weights(network, SHAPE(count), 0.3);
    for (int64_t i = 0; i < count; i++)
        ((float *)weights->data)[i] += centre;
    return weights;
}

struct value *add_batch_norm(struct network *network, const char *name, struct value *x) {
    int64_t channels = x->type.shape.dims[1];
    struct value *scale = weights_around(network, channels, 1), *bias = weights_around(network, channels, 0.2f);
    struct value *mean = weights_around(network, channels, 0), *variance = weights_around(network, channels, 0.8f);
    struct batch_norm_attrs attrs = {.epsilon = 1e-5f, .axis = 1};
    return NODE(network, name, &op_batch_norm, &attrs, x, scale, bias, mean, variance);
}

struct value *add_pool(struct network *network, const char *name, enum pool_kind kind, struct value *x,
                       struct window window) {
    struct pool_attrs attrs = {.kind = kind, .window = window};
    return NODE(network, name, &op_pool, &attrs, x);
}

struct value *add_global_pool(struct network *network, const char *name, struct value *x) {
    struct reduce_attrs attrs = {.kind = REDUCE_MEAN, .keep_dims = true, .default_axes = AXES_FROM_2};
    return NODE(network, name, &op_reduce, &attrs, x);
}

struct value *add_unary(struct network *network, const char *name, enum unary_kind kind, struct value *x) {
    return NODE(network, name, &op_unary, &(struct unary_attrs){.kind = kind}, x);
}

struct value *add_relu(struct network *network, const char *name, struct value *x) {
    return NODE(network, name, &op_unary, &RELU, x);
}

struct value *add_binary(struct network *network, const char *name, enum binary_kind kind, struct value *a,
                         struct value *b) {
    return NODE(network, name, &op_binary, &(struct binary_attrs){.kind = kind}, a, b);
}

struct value *add_cast(struct network *network, const char *name, assay_dtype dtype, struct value *x) {
    return NODE(network, name, &op_cast, &(struct cast_attrs){dtype}, x);
}

struct value *heads_input(struct network *network, int64_t rows, int64_t columns) {
    struct value *x = float_input(network, SHAPE(1, rows, HEADS, columns));
    return NODE(network, NULL, &op_transpose, (&(struct transpose_attrs){{4, {0, 2, 1, 3}}}), x);
}

static struct value *add_epilogue(struct network *network, struct value *x, const char *name, struct value *residual) {
    if (residual)
        x = add_binary(network, arena_format(network->builder.arena, "%s.add", name), BINARY_ADD, x, residual);
    return add_relu(network, arena_format(network->builder.arena, "%s.relu", name), x);
}

static struct value *add_block(struct network *network, const char *name, struct value *x, struct conv_layer layer,
                               struct value *residual) {
    x = add_conv(network, name, x, layer);
    x = add_batch_norm(network, arena_format(network->builder.arena, "%s.norm", name), x);
    return add_epilogue(network, x, name, residual);
}

struct network residual_network(enum fill input_fill, enum fill weight_fill, const assay_allocator *allocator) {
    enum { WIDTH = 32 };
    struct network built = network_start(1, allocator), *network = &built;
    network->input_fill = input_fill;
    network->weight_fill = weight_fill;
    struct conv_layer plain = {.outputs = WIDTH, .size = 3};
    struct value *x = network_input(network, ASSAY_FLOAT32, SHAPE(1, 3, 24, 24));
    x = add_block(network, "stem", x, plain, NULL);
    x = add_pool(network, "pool", POOL_MAX, x, square_window(3, 2));
    x = add_block(network, "winograd", add_block(network, "first", x, plain, NULL), plain, x);
    x = add_block(network, "pointwise", x, (struct conv_layer){.outputs = WIDTH, .size = 1}, x);
    x = add_block(network, "depthwise", x, (struct conv_layer){.outputs = WIDTH, .size = 3, .groups = WIDTH}, x);
    struct value *shortcut =
        add_conv(network, "shortcut", x, (struct conv_layer){.outputs = WIDTH, .size = 1, .stride = 2});
    x = add_block(network, "direct", x, (struct conv_layer){.outputs = WIDTH, .size = 3, .stride = 2}, shortcut);
    x = NODE(network, "flat", &op_flatten, &(struct axis_attrs){1}, add_global_pool(network, "mean", x));
    x = add_epilogue(network, add_dense(network, "matmul", x, WIDTH), "matmul", x);
    x = add_dense(network, "logits", x, 10);
    network_finish(network, NODE(network, "softmax", &op_softmax, &(struct softmax_attrs){.axis = 1}, x));
    return built;
}
