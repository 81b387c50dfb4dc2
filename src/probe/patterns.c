/* Groups of nodes that the passes fuse or fold. Each part is now and then a little off, so that a pass which takes a
 * near miss for the real thing is caught. Choices are made one to a statement: C leaves the order of arguments open. */
#include "probe/hints.h"

#include "ops/quantized/integer_ops.h"
#include "ops/window.h"

#include <math.h>

enum { MISS_ONE_IN = 14 };

static bool misses(struct generator *generator) {
    return choose_one_in(generator->choices, MISS_ONE_IN);
}

static struct value *unary(struct generator *generator, enum unary_kind kind, struct value *x) {
    return ADD_NODE(generator, &op_unary, &(struct unary_attrs){.kind = kind}, x);
}

/* An inner result may be an output too, which a fusion must then keep. */
static struct value *binary(struct generator *generator, enum binary_kind kind, struct value *a, struct value *b) {
    bool commutes = kind == BINARY_ADD || kind == BINARY_MUL;
    bool swaps = choose_one_in(generator->choices, commutes ? 2 : 2 * MISS_ONE_IN);
    const struct graph *graph = generator->builder.graph;
    bool is_output = graph->outputs.count > 0 && graph->outputs.items[graph->outputs.count - 1] == a;
    if (choose_one_in(generator->choices, 4 * MISS_ONE_IN) && a && a->producer && !is_output)
        builder_output(&generator->builder, a);
    return ADD_NODE(generator, &op_binary, &(struct binary_attrs){.kind = kind}, swaps ? b : a, swaps ? a : b);
}

static struct value *with_scalar(struct generator *generator, enum binary_kind kind, struct value *x, double scalar) {
    if (!x)
        return NULL;
    if (misses(generator))
        scalar *= CHOOSE_REAL(generator->choices, 1.5, 1.001);
    struct value *constant = builder_scalar(&generator->builder, x->type.dtype, scalar);
    if (constant && choose_one_in(generator->choices, 8)) /* which may raise the result's rank */
        constant->type.shape = (assay_shape){choose_int(generator->choices, 1, 3), {1, 1, 1}};
    return binary(generator, kind, x, constant);
}

/* x once more, or else another tensor. */
static struct value *again(struct generator *generator, struct value *x) {
    return x && misses(generator) ? choose_partner(generator, x, x->type.shape) : x;
}

struct value *add_gated(struct generator *generator, struct value *x) {
    struct unary_attrs gate = {.kind = CHOOSE(generator->choices, UNARY_SIGMOID, UNARY_SIGMOID, UNARY_TANH)};
    if (choose_one_in(generator->choices, 3))
        gate = (struct unary_attrs){UNARY_HARD_SIGMOID, (float)CHOOSE_REAL(generator->choices, 1.0 / 6, 0.2), 0.5F};
    struct value *opening = ADD_NODE(generator, &op_unary, &gate, x);
    return binary(generator, BINARY_MUL, again(generator, x), opening);
}

struct value *add_hard_swish(struct generator *generator, struct value *x) {
    struct unary_attrs clip = {UNARY_CLIP, 0, misses(generator) ? 5 : 6};
    struct value *shifted = with_scalar(generator, BINARY_ADD, x, 3);
    struct value *gate = ADD_NODE(generator, &op_unary, &clip, shifted);
    return with_scalar(generator, BINARY_DIV, binary(generator, BINARY_MUL, again(generator, x), gate), 6);
}

static struct value *gelu_curve(struct generator *generator, struct value *x) {
    if (!choose_one_in(generator->choices, 2))
        return unary(generator, UNARY_ERF, with_scalar(generator, BINARY_DIV, x, M_SQRT2));
    struct value *cubic = with_scalar(generator, BINARY_MUL, with_scalar(generator, BINARY_POW, x, 3), 0.044715);
    struct value *sum = binary(generator, BINARY_ADD, again(generator, x), cubic);
    return unary(generator, UNARY_TANH, with_scalar(generator, BINARY_MUL, sum, sqrt(2 / M_PI)));
}

struct value *add_gelu(struct generator *generator, struct value *x) {
    struct value *factors[] = {with_scalar(generator, BINARY_ADD, gelu_curve(generator, x), 1), NULL};
    factors[1] = again(generator, x);
    int halved = choose_int(generator->choices, 0, 2);
    if (halved < 2)
        factors[halved] = with_scalar(generator, BINARY_MUL, factors[halved], 0.5);
    struct value *product = binary(generator, BINARY_MUL, factors[0], factors[1]);
    return halved < 2 ? product : with_scalar(generator, BINARY_MUL, product, 0.5);
}

static struct value *row_mean(struct generator *generator, struct value *x) {
    struct reduce_attrs attrs = {.kind = misses(generator) ? REDUCE_SUM : REDUCE_MEAN, .keep_dims = true};
    int64_t axis = misses(generator) ? 0 : -1;
    struct value *axes = builder_integers(&generator->builder, &axis, 1);
    return ADD_NODE(generator, &op_reduce, &attrs, x, axes);
}

/* Scales or shifts along one axis, or along another by mistake. */
static struct value *along_axis(struct generator *generator, enum binary_kind kind, struct value *x, int axis) {
    if (!x || x->type.shape.rank < 1)
        return x;
    const assay_shape *whole = &x->type.shape;
    assay_shape shape = {.rank = whole->rank - axis};
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = i ? 1 : whole->dims[axis];
    if (choose_one_in(generator->choices, 5))
        shape = choose_narrowing(generator->choices, *whole);
    bool is_constant = !misses(generator);
    return binary(generator, kind, x, new_tensor(generator, (struct type){x->type.dtype, shape, NULL}, 1, is_constant));
}

struct value *add_spelt_norm(struct generator *generator, struct value *x) {
    struct choices *choices = generator->choices;
    if (choose_usually(choices, 3))
        x = binary(generator, BINARY_SUB, x, row_mean(generator, again(generator, x)));
    struct value *square =
        choose_one_in(choices, 2) ? with_scalar(generator, BINARY_POW, x, 2) : binary(generator, BINARY_MUL, x, x);
    struct value *variance = with_scalar(generator, BINARY_ADD, row_mean(generator, square), 1e-3);
    struct value *y = choose_one_in(choices, 2)
                          ? binary(generator, BINARY_MUL, x, unary(generator, UNARY_RSQRT, variance))
                          : binary(generator, BINARY_DIV, x, unary(generator, UNARY_SQRT, variance));
    for (int i = choose_int(choices, 0, 3); y && i > 0; i--)
        y = along_axis(generator, CHOOSE(choices, BINARY_MUL, BINARY_ADD), y, y->type.shape.rank - 1);
    return y;
}

/* [batch, heads, rows, columns], which may have been stored in another order. */
static struct value *heads_of(struct generator *generator, assay_dtype dtype, assay_shape shape) {
    static const struct permutation ORDERS[] = {
        {4, {0, 1, 2, 3}}, {4, {0, 2, 1, 3}}, {4, {0, 1, 3, 2}}, {4, {0, 2, 3, 1}}};
    struct transpose_attrs order = {ORDERS[choose_int(generator->choices, 0, COUNT_OF(ORDERS) - 1)]};
    struct permutation back = permutation_inverse(&order.permutation);
    struct type type = {dtype, shape_permute(&shape, &back), NULL};
    struct value *stored = new_tensor(generator, type, 1, misses(generator));
    return ADD_NODE(generator, &op_transpose, &order, stored);
}

static struct value *masked(struct generator *generator, struct value *scores) {
    struct choices *choices = generator->choices;
    struct type type = scores->type;
    struct value *hidden = builder_scalar(&generator->builder, type.dtype, CHOOSE_REAL(choices, -INFINITY, -1e4));
    for (int i = choose_int(choices, 0, 2); scores && i > 0; i--) {
        assay_shape shape = choose_narrowing(choices, type.shape);
        struct value *condition = new_tensor(generator, (struct type){ASSAY_BOOL, shape, NULL}, 1, false);
        bool is_added = choose_one_in(choices, 2), hides = choose_one_in(choices, 2);
        struct value *shown =
            is_added ? new_tensor(generator, (struct type){type.dtype, shape, NULL}, 1, false) : scores;
        struct value *chosen =
            ADD_NODE(generator, &op_select, NULL, condition, hides ? hidden : shown, hides ? shown : hidden);
        scores = is_added ? binary(generator, BINARY_ADD, scores, chosen) : chosen;
    }
    return scores;
}

static struct value *without_nan(struct generator *generator, struct value *x) {
    struct value *is_nan = unary(generator, UNARY_NOT, binary(generator, BINARY_EQUAL, x, x));
    struct value *replacement = x ? builder_scalar(&generator->builder, x->type.dtype, misses(generator)) : NULL;
    return ADD_NODE(generator, &op_select, NULL, is_nan, replacement, x);
}

/* x holds the queries, as [batch, heads, queries, depth] or with the middle two swapped. */
struct value *add_attention(struct generator *generator, struct value *x) {
    static const struct transpose_attrs SWAP = {{4, {0, 2, 1, 3}}};
    struct choices *choices = generator->choices;
    x = choose_one_in(choices, 2) ? ADD_NODE(generator, &op_transpose, &SWAP, x) : x;
    if (!x || x->type.shape.rank != 4)
        return NULL;
    struct type type = x->type;
    int64_t batch = type.shape.dims[0], heads = choose_one_in(choices, 4) ? 1 : type.shape.dims[1];
    int64_t keys = choose_extent(choices, 40), width = choose_extent(choices, 40);
    struct value *key = heads_of(generator, type.dtype, (assay_shape){4, {batch, heads, type.shape.dims[3], keys}});
    struct value *value = heads_of(generator, type.dtype, (assay_shape){4, {batch, heads, keys, width}});
    key = choose_one_in(choices, 3) ? with_scalar(generator, BINARY_MUL, key, 0.6) : key;
    struct value *scores = with_scalar(generator, BINARY_DIV, ADD_NODE(generator, &op_matmul, NULL, x, key), 3);
    scores = scores ? masked(generator, scores) : NULL;
    struct softmax_attrs softmax = {.axis = misses(generator) ? 2 : -1};
    struct value *weights = ADD_NODE(generator, &op_softmax, &softmax, scores);
    weights = choose_one_in(choices, 2) ? without_nan(generator, weights) : weights;
    struct value *y = ADD_NODE(generator, &op_matmul, NULL, weights, value);
    return choose_one_in(choices, 2) ? ADD_NODE(generator, &op_transpose, &SWAP, y) : y;
}

struct value *add_channel_affine(struct generator *generator, struct value *x) {
    if (!x || x->type.shape.rank < 2)
        return x;
    enum binary_kind kind = CHOOSE(generator->choices, BINARY_ADD, BINARY_MUL, BINARY_MUL, BINARY_SUB, BINARY_DIV);
    return along_axis(generator, kind, x, channel_axis(generator->layout, x->type.shape.rank));
}

/* Squeeze and excite: a diamond. */
struct value *add_excitation(struct generator *generator, struct value *x) {
    int64_t axes[MAX_SPATIAL];
    int rank = x->type.shape.rank - 2;
    for (int i = 0; i < rank; i++)
        axes[i] = i + (generator->layout == CHANNELS_FIRST ? 2 : 1);
    struct value *listed = builder_integers(&generator->builder, axes, (size_t)rank);
    struct value *mean =
        ADD_NODE(generator, &op_reduce, (&(struct reduce_attrs){.kind = REDUCE_MEAN, .keep_dims = true}), x, listed);
    return binary(generator, BINARY_MUL, x, unary(generator, UNARY_SIGMOID, mean));
}

/* A convolution of a picture that keeps its size. */
static struct value *mix_channels(struct generator *generator, struct value *x, int64_t size) {
    if (!x || x->type.shape.rank != 4)
        return NULL;
    struct conv_attrs attrs = {UNIT_WINDOW, .groups = 1, .layout = generator->layout};
    attrs.window.padding = PADDING_SAME_UPPER;
    int64_t inputs = x->type.shape.dims[channel_axis(generator->layout, 4)],
            outputs = choose_extent(generator->choices, 34);
    struct type filter = {x->type.dtype, {4, {outputs, inputs, size, size}}, NULL};
    struct value *weights = new_tensor(generator, filter, 0.25, !misses(generator));
    struct value *bias =
        weights && choose_one_in(generator->choices, 2) ? new_bias(generator, x, weights, outputs) : NULL;
    return ADD_NODE(generator, &op_conv, &attrs, x, weights, bias);
}

/* A pointwise convolution and an average pool, which may change places. */
struct value *add_transition(struct generator *generator, struct value *x) {
    x = mix_channels(generator, x, misses(generator) ? 2 : 1);
    struct pool_attrs attrs = {misses(generator) ? POOL_MAX : POOL_AVERAGE, UNIT_WINDOW, .layout = generator->layout};
    attrs.window.rank = 2;
    attrs.window.ceil_mode = misses(generator);
    for (int i = 0; i < 2; i++) {
        attrs.window.size[i] = choose_int(generator->choices, 1, 3);
        attrs.window.stride[i] = choose_int(generator->choices, 2, 3);
        attrs.window.pad_end[i] = attrs.window.size[i] > 1 && misses(generator);
    }
    return ADD_NODE(generator, &op_pool, &attrs, x);
}

/* A pointwise convolution and a depthwise one, which may absorb it. */
struct value *add_mobile_block(struct generator *generator, struct value *x) {
    x = mix_channels(generator, x, misses(generator) ? 2 : 1);
    struct unary_attrs activation = choose_function(generator->choices, UNARY_LAST_ACTIVATION);
    if (!(x = ADD_NODE(generator, &op_unary, &activation, x)))
        return NULL;
    int64_t channels = x->type.shape.dims[channel_axis(generator->layout, 4)];
    struct conv_attrs attrs = {UNIT_WINDOW, .groups = (int32_t)channels, .layout = generator->layout};
    attrs.window.padding = PADDING_SAME_UPPER;
    struct type filter = {x->type.dtype, {4, {channels, 1}}, NULL};
    for (int i = 0; i < 2; i++) {
        filter.shape.dims[2 + i] = choose_int(generator->choices, 1, 5);
        attrs.window.stride[i] = CHOOSE(generator->choices, 1, 1, 2);
    }
    struct value *weights = new_tensor(generator, filter, 0.25, !misses(generator));
    return ADD_NODE(generator, &op_conv, &attrs, x, weights);
}

/* Growing concatenations, whose pieces may lie within the last. */
struct value *add_dense_block(struct generator *generator, struct value *x) {
    struct axis_attrs channels = {channel_axis(generator->layout, 4)};
    struct value *pieces[3] = {mix_channels(generator, x, 1)}, *joined = pieces[0];
    for (size_t count = 2; joined && count <= COUNT_OF(pieces); count++) {
        struct value *normalized = add_operator(generator, &op_batch_norm, joined);
        pieces[count - 1] = mix_channels(generator, normalized, CHOOSE(generator->choices, 1, 3));
        joined =
            add_node(generator,
                     &(struct node_spec){.op = &op_concat, .attrs = &channels, .inputs = pieces, .input_count = count});
    }
    return joined;
}

static struct value *padded_spatially(struct generator *generator, struct value *x) {
    int64_t amounts[2 * MAX_PROBED_RANK] = {0};
    int rank = x->type.shape.rank;
    for (int i = 0; i < 2 * rank; i++)
        if ((i % rank > 0 && i % rank != channel_axis(generator->layout, rank)) ||
            choose_one_in(generator->choices, 4 * MISS_ONE_IN))
            amounts[i] = choose_int(generator->choices, 0, 2);
    struct pad_attrs attrs = {misses(generator) ? PAD_EDGE : PAD_CONSTANT};
    struct value *value = misses(generator) ? builder_scalar(&generator->builder, x->type.dtype, 1) : NULL;
    struct value *listed = builder_integers(&generator->builder, amounts, 2 * (size_t)rank);
    return ADD_NODE(generator, &op_pad, &attrs, x, listed, value);
}

/* A convolution or a product, with all that can be folded or fused into it, in any order. */
struct value *add_block(struct generator *generator, struct value *x) {
    enum { ACTIVATION, RESIDUAL, AFFINE, BATCH_NORM };
    struct choices *choices = generator->choices;
    const struct op *const OPS[] = {&op_matmul, &op_conv, &op_conv_transpose};
    const struct op *op = OPS[x->type.shape.rank < 3 ? 0 : CHOOSE(choices, 0, 1, 1, 1, 1, 1, 2)];
    if (op != &op_matmul && choose_one_in(choices, 5))
        x = padded_spatially(generator, x);
    struct value *y = add_operator(generator, op, x);
    for (int i = choose(choices, 0, 4, random_int(choices->random, 1, 4)); y && i > 0; i--) {
        int follower = choose_int(choices, ACTIVATION, BATCH_NORM);
        if (follower == ACTIVATION) {
            struct unary_attrs function = choose_function(choices, UNARY_LAST_ACTIVATION);
            y = ADD_NODE(generator, &op_unary, &function, y);
        } else if (follower == RESIDUAL) {
            y = binary(generator, BINARY_ADD, y, choose_partner(generator, y, y->type.shape));
        } else {
            y = follower == AFFINE ? add_channel_affine(generator, y) : add_operator(generator, &op_batch_norm, y);
        }
    }
    return y;
}

/* As ONNX Runtime's dynamic quantiser writes a dense layer. */
struct value *add_dynamic_product(struct generator *generator, struct value *x) {
    struct choices *choices = generator->choices;
    struct node_spec spec = {
        .op = &op_dynamic_quantize, .inputs = &x, .input_count = 1, .output_count = DYNAMIC_OUTPUT_COUNT};
    struct value *codes = add_node(generator, &spec);
    if (!codes)
        return NULL;
    struct value *const *parts = codes->producer->outputs;
    int64_t columns = choose_extent(choices, 34);
    struct type type = {.dtype = CHOOSE(choices, ASSAY_INT8, ASSAY_UINT8)};
    type.shape = (assay_shape){2, {x->type.shape.dims[x->type.shape.rank - 1], columns}};
    struct value *weights = new_tensor(generator, type, 1, !choose_one_in(choices, 4));
    type.shape = (assay_shape){choose_one_in(choices, 2), {columns}};
    struct value *zero_points = choose_one_in(choices, 2) ? new_tensor(generator, type, 1, true) : NULL;
    struct value *sum =
        ADD_NODE(generator, &op_integer_matmul, NULL, codes, weights, parts[DYNAMIC_ZERO_POINT], zero_points);
    struct value *real = ADD_NODE(generator, &op_cast, &(struct cast_attrs){ASSAY_FLOAT32}, sum);
    struct value *y =
        binary(generator, BINARY_MUL, real, with_scalar(generator, BINARY_MUL, parts[DYNAMIC_SCALE], 0.001));
    return y && choose_one_in(choices, 2) ? along_axis(generator, BINARY_ADD, y, y->type.shape.rank - 1) : y;
}
