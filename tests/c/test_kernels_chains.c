/* Short random networks, in which fusion, changes of layout and the reuse of memory all meet. Every tensor has rank 4.
 */
#include "support/random_cases.h"

#include <string.h>

enum { MAX_LAYERS = 12, MAX_CHAIN_ELEMENTS = 6000 };

struct chain {
    struct network *network;
    struct random *random;
    struct value *values[1 + MAX_LAYERS];
    size_t count;
};

typedef struct value *layer_fn(struct chain *chain, struct value *x);

static int64_t extent(const struct value *x, int axis) {
    return x->type.shape.dims[axis];
}

static bool may_grow(const struct value *x) {
    return shape_count(&x->type.shape) <= MAX_CHAIN_ELEMENTS / 2;
}

/* Some tensor so far that has the shape of x, which may be x itself. */
static struct value *partner(struct chain *chain, struct value *x) {
    size_t start = random_bits(chain->random) % chain->count;
    for (size_t i = 0; i < chain->count; i++) {
        struct value *other = chain->values[(start + i) % chain->count];
        if (shape_equal(&other->type.shape, &x->type.shape) && (other != x || random_one_in(chain->random, 4)))
            return other;
    }
    return x;
}

static struct value *conv(struct chain *chain, struct value *x) {
    struct conv_layer layer = {.outputs = extent(x, 1), .size = ONE_OF(chain->random, 1, 2, 3, 3)};
    layer.stride = ONE_OF(chain->random, 1, 1, 1, 1, 2);
    layer.has_bias = random_one_in(chain->random, 2);
    if (random_one_in(chain->random, 4))
        layer.groups = (int32_t)layer.outputs;
    else if (random_one_in(chain->random, 3))
        layer.outputs = random_extent(chain->network, 24);
    return add_conv(chain->network, NULL, x, layer);
}

static struct value *upconv(struct chain *chain, struct value *x) {
    struct conv_attrs attrs = {.window = UNIT_WINDOW, .groups = 1};
    attrs.window.stride[0] = may_grow(x) ? 2 : 1;
    assay_shape filter = SHAPE(extent(x, 1), random_extent(chain->network, 9), 2, 1);
    filter.dims[2] += random_one_in(chain->random, 3);
    return NODE(chain->network, NULL, &op_conv_transpose, &attrs, x, network_weights(chain->network, filter, 0.5));
}

static struct value *dense(struct chain *chain, struct value *x) {
    return add_dense(chain->network, NULL, x, extent(x, 3));
}

static struct value *pool(struct chain *chain, struct value *x) {
    struct window window = square_window(3, ONE_OF(chain->random, 1, 1, 2));
    return add_pool(chain->network, NULL, ONE_OF(chain->random, POOL_MAX, POOL_AVERAGE), x, window);
}

static struct value *batch_norm(struct chain *chain, struct value *x) {
    return add_batch_norm(chain->network, NULL, x);
}

/* A large epsilon, so that a flat tensor does not magnify the rounding errors before it. */
static struct value *instance_norm(struct chain *chain, struct value *x) {
    struct value *vector = network_weights(chain->network, SHAPE(extent(x, 1)), 1);
    return NODE(chain->network, NULL, &op_group_norm, &(struct group_norm_attrs){.epsilon = 0.1f}, x, vector, vector);
}

static struct value *activation(struct chain *chain, struct value *x) {
    struct unary_attrs attrs = random_activation(chain->network);
    return NODE(chain->network, NULL, &op_unary, &attrs, x);
}

static struct value *residual(struct chain *chain, struct value *x) {
    struct value *other = partner(chain, x);
    enum binary_kind kind = ONE_OF(chain->random, BINARY_ADD, BINARY_ADD, BINARY_ADD, BINARY_MUL, BINARY_MAX);
    bool swaps = random_one_in(chain->random, 2);
    return add_binary(chain->network, NULL, kind, swaps ? other : x, swaps ? x : other);
}

static struct value *affine(struct chain *chain, struct value *x) {
    assay_shape shape =
        random_one_in(chain->random, 2) ? SHAPE(extent(x, 1), 1, 1) : random_narrowing(chain->network, x->type.shape);
    struct value *other = random_operand(chain->network, shape);
    enum binary_kind kind = ONE_OF(chain->random, BINARY_ADD, BINARY_SUB, BINARY_MUL);
    bool swaps = random_one_in(chain->random, 2);
    return add_binary(chain->network, NULL, kind, swaps ? other : x, swaps ? x : other);
}

static struct value *gate(struct chain *chain, struct value *x) {
    struct value *control = random_one_in(chain->random, 2) ? add_global_pool(chain->network, NULL, x) : x;
    return add_binary(chain->network, NULL, BINARY_MUL, x, add_unary(chain->network, NULL, UNARY_SIGMOID, control));
}

static struct value *softmax(struct chain *chain, struct value *x) {
    return NODE(chain->network, NULL, &op_softmax, &(struct softmax_attrs){.axis = random_axis(chain->network, 4)}, x);
}

static struct value *reduce(struct chain *chain, struct value *x) {
    struct network *network = chain->network;
    struct reduce_attrs attrs = {.kind = ONE_OF(chain->random, REDUCE_MEAN, REDUCE_MAX, REDUCE_L1)};
    struct value *reduced = NODE(network, NULL, &op_reduce, &attrs, x, INTEGERS(network, random_axis(network, 4)));
    return NODE(network, NULL, &op_unsqueeze, NULL, reduced, INTEGERS(network, random_int(chain->random, 1, 3)));
}

static struct value *concat(struct chain *chain, struct value *x) {
    struct axis_attrs attrs = {random_axis(chain->network, 4)};
    return NODE(chain->network, NULL, &op_concat, &attrs, x, may_grow(x) ? partner(chain, x) : x);
}

static struct value *half(struct chain *chain, struct value *x) {
    struct axis_attrs attrs = {random_int(chain->random, 1, 3)};
    size_t parts = extent(x, attrs.axis) > 1 ? 2 : 1;
    const struct node *split =
        network_node(chain->network, NULL, &(struct node_spec){&op_split, &attrs, &x, 1, parts, .subgraphs = {NULL}});
    return split->outputs[random_bits(chain->random) % parts];
}

static struct value *flip(struct chain *chain, struct value *x) {
    struct network *network = chain->network;
    return NODE(network, NULL, &op_slice, NULL, x, INTEGERS(network, -1), INTEGERS(network, INT64_MIN),
                INTEGERS(network, random_axis(network, 4)), INTEGERS(network, -1));
}

static struct value *pad(struct chain *chain, struct value *x) {
    struct pad_attrs attrs = {ONE_OF(chain->random, PAD_CONSTANT, PAD_CONSTANT, PAD_EDGE)};
    int64_t channels = random_one_in(chain->random, 4);
    return NODE(chain->network, NULL, &op_pad, &attrs, x, INTEGERS(chain->network, 0, channels, 1, 0, 0, 0, 0, 2));
}

static struct value *resize(struct chain *chain, struct value *x) {
    struct resize_attrs attrs = {.mode = ONE_OF(chain->random, RESIZE_NEAREST, RESIZE_LINEAR)};
    return NODE(chain->network, NULL, &op_resize, &attrs, x, NULL,
                FLOATS(chain->network, 1, 1, may_grow(x) ? 2 : 1, 1));
}

static struct value *transpose(struct chain *chain, struct value *x) {
    static const struct transpose_attrs CHOICES[] = {
        {{4, {0, 2, 3, 1}}}, {{4, {0, 3, 1, 2}}}, {{4, {0, 1, 3, 2}}}, {{4, {0, 1, 2, 3}}}};
    return NODE(chain->network, NULL, &op_transpose, &CHOICES[random_bits(chain->random) % COUNT_OF(CHOICES)], x);
}

static struct value *reshape(struct chain *chain, struct value *x) {
    return NODE(chain->network, NULL, &op_reshape, NULL, x, INTEGERS(chain->network, 0, 0, extent(x, 3), -1));
}

static struct value *identity(struct chain *chain, struct value *x) {
    return NODE(chain->network, NULL, &op_identity, NULL, x);
}

static layer_fn *const LAYERS[] = {
    conv,          conv,       conv,       conv,     conv,     upconv,   dense,   pool,     batch_norm, batch_norm,
    instance_norm, activation, activation, residual, residual, residual, affine,  affine,   gate,       softmax,
    reduce,        concat,     half,       flip,     pad,      resize,   reshape, identity, transpose,  transpose,
};

static struct value *join_channels(struct chain *chain, struct value *const *pieces, size_t count) {
    return network_apply(chain->network, NULL, &op_concat, &(struct axis_attrs){1}, pieces, count);
}

static layer_fn *const SHAPE_KEEPING_LAYERS[] = {batch_norm, instance_norm, activation, residual, affine, dense};

/* A picture of the size of x, from any kernel. */
static struct value *branch(struct chain *chain, struct value *x) {
    struct conv_layer layer = {.outputs = ONE_OF(chain->random, 3, 8, 12, 20, 40), .size = ONE_OF(chain->random, 1, 3)};
    if (random_one_in(chain->random, 5))
        layer.groups = (int32_t)(layer.outputs = extent(x, 1));
    if (random_one_in(chain->random, 5))
        x = add_pool(chain->network, NULL, ONE_OF(chain->random, POOL_MAX, POOL_AVERAGE), x, square_window(3, 1));
    else if (!random_one_in(chain->random, 5))
        x = add_conv(chain->network, NULL, x, layer);
    size_t follower = random_bits(chain->random) % (2 * COUNT_OF(SHAPE_KEEPING_LAYERS));
    return follower < COUNT_OF(SHAPE_KEEPING_LAYERS) ? SHAPE_KEEPING_LAYERS[follower](chain, x) : x;
}

/* Each branch sees all that came before it, joined anew or added to the last join. */
static struct value *growing_joins(struct chain *chain, struct value *x) {
    struct value *pieces[4] = {branch(chain, x)}, *joined = pieces[0];
    for (size_t i = 1; i < COUNT_OF(pieces); i++) {
        pieces[i] = branch(chain, joined);
        joined = random_one_in(chain->random, 3) ? join_channels(chain, (struct value *[]){joined, pieces[i]}, 2)
                                                 : join_channels(chain, pieces, i + 1);
    }
    return joined;
}

/* One half passes by a branch, and perhaps the other too. */
static struct value *partial_stage(struct chain *chain, struct value *x) {
    struct network *network = chain->network;
    x = add_conv(network, NULL, x, (struct conv_layer){.outputs = ONE_OF(chain->random, 6, 16, 36), .size = 1});
    struct node_spec split = {&op_split, &(struct axis_attrs){1}, &x, 1, 2, .subgraphs = {NULL}};
    struct value *pieces[3];
    memcpy(pieces, network_node(network, NULL, &split)->outputs, 2 * sizeof(struct value *));
    if (random_one_in(chain->random, 2))
        pieces[1] = NODE(network, NULL, &op_slice, NULL, x, INTEGERS(network, 2), INTEGERS(network, -1),
                         INTEGERS(network, 1), INTEGERS(network, ONE_OF(chain->random, 1, 1, 2)));
    pieces[2] = branch(chain, pieces[1]);
    size_t count = ONE_OF(chain->random, 2, 3);
    pieces[count - 1] = pieces[2];
    return join_channels(chain, pieces, count);
}

static struct value *shuffle(struct chain *chain, struct value *x) {
    struct network *network = chain->network;
    int64_t groups = random_int(chain->random, 2, 4);
    while (extent(x, 1) % groups)
        groups--;
    struct transpose_attrs swap = {{5, {0, 2, 1, 3, 4}}};
    if (random_one_in(chain->random, 6))
        swap = (struct transpose_attrs){{5, {0, 2, 1, 4, 3}}};
    struct value *y =
        NODE(network, NULL, &op_reshape, NULL, x, INTEGERS(network, 0, groups, -1, extent(x, 2), extent(x, 3)));
    y = NODE(network, NULL, &op_transpose, &swap, y);
    return NODE(network, NULL, &op_reshape, NULL, y, INTEGERS(network, 0, -1, extent(x, 2), extent(x, 3)));
}

static layer_fn *const JOINING_LAYERS[] = {growing_joins, partial_stage, partial_stage, branch, shuffle,
                                           half,          upconv,        resize,        pad};

static struct value *chain_of(struct network *network, layer_fn *const *choices, size_t choice_count, int most_layers) {
    struct chain chain = {.network = network, .random = &network->random, .count = 1};
    int64_t batch = ONE_OF(chain.random, 1, 1, 2), channels = ONE_OF(chain.random, 1, 3, 4, 8, 17);
    int64_t height = ONE_OF(chain.random, 1, 4, 8, 9), width = ONE_OF(chain.random, 1, 4, 8, 11);
    chain.values[0] = network_input(network, ASSAY_FLOAT32, SHAPE(batch, channels, height, width));
    bool is_used[1 + MAX_LAYERS] = {0};
    for (size_t layers = random_int(chain.random, 2, most_layers); chain.count <= layers; chain.count++) {
        size_t from = random_one_in(chain.random, 6) ? random_bits(chain.random) % chain.count : chain.count - 1;
        chain.values[chain.count] = choices[random_bits(chain.random) % choice_count](&chain, chain.values[from]);
        is_used[from] = true;
    }
    for (size_t i = 1; i < chain.count - 1; i++)
        if (!is_used[i] || random_one_in(chain.random, 12))
            network_output(network, chain.values[i]);
    return chain.values[chain.count - 1];
}

static struct value *chains(struct network *network) {
    return chain_of(network, LAYERS, COUNT_OF(LAYERS), MAX_LAYERS);
}

/* In which tensors lie within one another. */
static struct value *joining_chains(struct network *network) {
    return chain_of(network, JOINING_LAYERS, COUNT_OF(JOINING_LAYERS), 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FAMILY(chains, .cases = 600, .may_use_reference = true, .is_continuous = true,
               .kernels = "conv_direct conv_pointwise conv_depthwise conv_transposed conv_winograd_4x4 matmul max_pool "
                          "scale_shift group_norm softmax reduce_mean concat split pad resample transpose"),
        FAMILY(joining_chains, .cases = 100, .is_continuous = true,
               .kernels = "concat split copy conv_direct conv_pointwise conv_winograd_4x4 average_pool scale_shift"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
