/* Random operators that only move elements, in types of every size, on every instruction set. */
#include "base/arithmetic.h"
#include "support/random_cases.h"

static assay_dtype random_dtype(struct network *network) {
    return ONE_OF(&network->random, ASSAY_FLOAT32, ASSAY_FLOAT32, ASSAY_UINT8, ASSAY_BOOL, ASSAY_FLOAT16, ASSAY_INT32,
                  ASSAY_INT64, ASSAY_FLOAT64);
}

static struct value *random_tensor(struct network *network, int32_t limit) {
    assay_shape shape = random_shape(network, random_int(&network->random, 1, 5), limit);
    return network_input(network, random_dtype(network), shape);
}

static struct value *integers(struct network *network, const int64_t *values, int count) {
    return builder_integers(&network->builder, values, (size_t)count);
}

static struct value *transposes(struct network *network) {
    struct value *x = random_tensor(network, 20000);
    struct transpose_attrs attrs = {{.rank = x->type.shape.rank}};
    int32_t *axes = attrs.permutation.axes;
    for (int i = 0; i < x->type.shape.rank; i++) {
        int other = random_int(&network->random, 0, i);
        axes[i] = axes[other];
        axes[other] = i;
    }
    return NODE(network, NULL, &op_transpose, &attrs, x);
}

static struct value *slices(struct network *network) {
    struct value *x = random_tensor(network, 41000);
    int rank = x->type.shape.rank;
    int64_t starts[ASSAY_MAX_RANK], ends[ASSAY_MAX_RANK], steps[ASSAY_MAX_RANK];
    for (int i = 0; i < rank; i++) {
        int64_t extent = x->type.shape.dims[i], margin = random_int(&network->random, 0, extent / 3);
        steps[i] = ONE_OF(&network->random, 1, 1, 1, 2, 3, -1, -2);
        starts[i] = steps[i] > 0 ? margin : -1 - margin;
        ends[i] = steps[i] > 0 ? extent - random_int(&network->random, 0, extent / 3) : INT64_MIN;
    }
    return NODE(network, NULL, &op_slice, NULL, x, integers(network, starts, rank), integers(network, ends, rank), NULL,
                integers(network, steps, rank));
}

static struct value *expansions(struct network *network) {
    assay_shape shape = random_shape(network, random_int(&network->random, 1, 4), 2000);
    assay_dtype dtype = random_dtype(network);
    struct value *x = network_input(network, dtype, random_narrowing(network, shape));
    x = NODE(network, NULL, &op_expand, NULL, x, integers(network, shape.dims, shape.rank));
    int64_t repeats[ASSAY_MAX_RANK];
    for (int i = 0; i < shape.rank; i++)
        repeats[i] = ONE_OF(&network->random, 1, 1, 2, 3);
    return NODE(network, NULL, &op_tile, NULL, x, integers(network, repeats, shape.rank));
}

/* Some parts are empty. */
static struct value *joins_and_splits(struct network *network) {
    enum { PARTS = 3 };
    struct value *parts[PARTS] = {random_tensor(network, 9000)};
    assay_shape shape = parts[0]->type.shape;
    struct axis_attrs attrs = {random_axis(network, shape.rank)};
    int axis = (attrs.axis + shape.rank) % shape.rank;
    int64_t sizes[PARTS] = {[PARTS - 1] = shape.dims[axis]};
    for (size_t i = 1; i < PARTS; i++) {
        shape.dims[axis] = sizes[i - 1] = random_int(&network->random, 0, sizes[PARTS - 1] + 1);
        parts[i] = network_input(network, parts[0]->type.dtype, shape);
    }
    struct value *inputs[] = {network_apply(network, NULL, &op_concat, &attrs, parts, PARTS),
                              integers(network, sizes, PARTS)};
    const struct node *split =
        network_node(network, NULL, &(struct node_spec){&op_split, &attrs, inputs, 2, PARTS, .subgraphs = {NULL}});
    network_output(network, split->outputs[0]);
    return split->outputs[PARTS - 1];
}

static struct value *pads(struct network *network) {
    struct value *x = random_tensor(network, 3000);
    int rank = x->type.shape.rank;
    struct pad_attrs attrs = {random_int(&network->random, PAD_CONSTANT, PAD_WRAP)};
    int64_t amounts[2 * ASSAY_MAX_RANK];
    for (int i = 0; i < 2 * rank; i++)
        amounts[i] = min_int(ONE_OF(&network->random, 0, 0, 1, 2, 3), x->type.shape.dims[i % rank] - 1);
    struct value *value = random_one_in(&network->random, 2) ? network_input(network, x->type.dtype, SCALAR) : NULL;
    return NODE(network, NULL, &op_pad, &attrs, x, integers(network, amounts, 2 * rank), value);
}

static struct value *blocks(struct network *network) {
    struct random *random = &network->random;
    struct block_attrs attrs = {.block_size = random_int(random, 1, 3)};
    attrs.channel_major = random_one_in(random, 2);
    attrs.layout = ONE_OF(random, CHANNELS_FIRST, CHANNELS_LAST);
    assay_shape shape = random_shape(network, 4, 2000);
    shape.dims[attrs.layout == CHANNELS_FIRST ? 1 : 3] *= (int64_t)attrs.block_size * attrs.block_size;
    struct value *x = network_input(network, random_dtype(network), shape);
    x = NODE(network, NULL, &op_depth_to_space, &attrs, x);
    attrs.channel_major = random_one_in(random, 2);
    return NODE(network, NULL, &op_space_to_depth, &attrs, x);
}

static struct value *gathers(struct network *network) {
    struct value *x = random_tensor(network, 3000);
    int rank = x->type.shape.rank;
    struct axis_attrs attrs = {random_axis(network, rank)};
    int64_t extent = x->type.shape.dims[(attrs.axis + rank) % rank];
    assay_shape shape = random_shape(network, random_int(&network->random, 0, 2), 12);
    return NODE(network, NULL, &op_gather, &attrs, x, random_index_constant(network, shape, &extent, 1));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FAMILY(transposes, .cases = 100, .kernels = "transpose view"),
        FAMILY(slices, .cases = 80, .kernels = "copy"),
        FAMILY(expansions, .cases = 60, .kernels = "copy"),
        FAMILY(joins_and_splits, .cases = 60, .kernels = "concat split"),
        FAMILY(pads, .cases = 80, .kernels = "pad"),
        FAMILY(blocks, .cases = 50, .kernels = "copy"),
        FAMILY(gathers, .cases = 60, .kernels = "gather"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
