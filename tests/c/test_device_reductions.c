/* On a device: every kind and type of reduction, normalisation, pooling and sampling, and lines that come in pieces. */
#include "ops/indexing.h"
#include "ops/sampling.h"
#include "support/random_cases.h"

static struct value *with_special_values(struct network *network, struct value *x) {
    static const float SPECIAL[] = {0, -0.0f, 1, 1, -1, NAN, INFINITY, -INFINITY};
    struct random *random = &network->random;
    size_t count = shape_count(&x->type.shape);
    float *data = input_data(network, x);
    for (int i = ONE_OF(random, 0, 0, 2, 12); i > 0 && x->type.dtype == ASSAY_FLOAT32; i--)
        data[random_bits(random) % count] = SPECIAL[random_bits(random) % COUNT_OF(SPECIAL)];
    return x;
}

/* Axis 1 is long enough, half of the time, to be cut into pieces in every guise. */
static assay_shape random_lines(struct network *network) {
    struct random *random = &network->random;
    if (random_one_in(random, 2))
        return SHAPE(random_extent(network, 9), random_extent(network, 300), random_extent(network, 40));
    int64_t inner = ONE_OF(random, 1, 1, 3, 32, 33);
    return SHAPE(random_int(random, 1, 2), random_int(random, 17000, 19000) / (inner > 3 ? 20 : inner), inner);
}

static assay_dtype random_ordered_type(struct network *network) {
    return ONE_OF(&network->random, ASSAY_FLOAT32, ASSAY_FLOAT32, ASSAY_FLOAT32, ASSAY_INT64, ASSAY_INT32, ASSAY_UINT32,
                  ASSAY_INT16, ASSAY_INT8, ASSAY_UINT8);
}

static struct value *reduce_somehow(struct network *network, enum reduce_kind kind, struct value *x) {
    int choice = random_int(&network->random, 0, 3);
    struct value *axes = choice == 0 ? NULL : choice == 1 ? INTEGERS(network, 0, 2) : INTEGERS(network, 1);
    return NODE(network, NULL, &op_reduce, &(struct reduce_attrs){.kind = kind}, x, axes);
}

static struct value *float_reductions(struct network *network) {
    network->input_fill = ONE_OF(&network->random, FILL_SIGNED, FILL_POSITIVE, FILL_POSITIVE, FILL_ONES);
    struct value *x = with_special_values(network, network_input(network, ASSAY_FLOAT32, random_lines(network)));
    for (enum reduce_kind kind = REDUCE_SUM; kind < REDUCE_KIND_COUNT; kind++)
        network_output(network, reduce_somehow(network, kind, x));
    return NULL;
}

static struct value *empty_reductions(struct network *network) {
    struct value *x = network_input(network, ASSAY_FLOAT32, SHAPE(random_extent(network, 70), 0, 3));
    for (enum reduce_kind kind = REDUCE_SUM; kind < REDUCE_KIND_COUNT; kind++)
        network_output(
            network, NODE(network, NULL, &op_reduce, &(struct reduce_attrs){.kind = kind}, x, INTEGERS(network, 1, 2)));
    return NULL;
}

/* Each factor is undone half a line later, so that a part's product overflows float32 where the whole does not. */
static struct value *balanced_products(struct network *network) {
    size_t half = (size_t)ONE_OF(&network->random, 40, 300, 9000);
    struct value *x = network_input(network, ASSAY_FLOAT32, SHAPE(1, 2 * (int64_t)half, 1));
    float *data = input_data(network, x);
    for (size_t i = 0; i < half; i++) {
        data[i] = (float)exp2(random_real(&network->random, 0, 600) / (double)half);
        data[half + i] = -1 / data[i];
    }
    return NODE(network, NULL, &op_reduce, &(struct reduce_attrs){.kind = REDUCE_PRODUCT}, x);
}

static struct value *integer_reductions(struct network *network) {
    static const enum reduce_kind ARITHMETIC[] = {REDUCE_SUM, REDUCE_MEAN, REDUCE_PRODUCT, REDUCE_L1,
                                                  REDUCE_SUM_SQUARE};
    assay_dtype dtype =
        ONE_OF(&network->random, ASSAY_INT64, ASSAY_INT32, ASSAY_UINT32, ASSAY_INT8, ASSAY_UINT16, ASSAY_BOOL);
    struct value *x = network_input(network, dtype, random_lines(network));
    for (size_t i = 0; i < COUNT_OF(ARITHMETIC) && dtype != ASSAY_BOOL; i++)
        network_output(network, reduce_somehow(network, ARITHMETIC[i], x));
    network_output(network, reduce_somehow(network, REDUCE_MIN, x));
    return reduce_somehow(network, REDUCE_MAX, x);
}

static struct value *apply_with_outputs(struct network *network, struct node_spec spec) {
    struct node *node = network_node(network, NULL, &spec);
    for (size_t i = 1; i < node->output_count; i++)
        network_output(network, node->outputs[i]);
    return node->outputs[0];
}

static struct value *rankings(struct network *network) {
    struct random *random = &network->random;
    network->input_fill = ONE_OF(random, FILL_SIGNED, FILL_SIGNED, FILL_ZEROS);
    assay_shape shape = random_lines(network);
    struct value *x = with_special_values(network, network_input(network, random_ordered_type(network), shape));
    for (int i = 0; i < 4; i++) {
        struct arg_reduce_attrs search = {.find_min = i % 2, .axis = 1, .last_of_ties = i / 2};
        network_output(network, NODE(network, NULL, &op_arg_reduce, &search, x));
    }
    struct top_k_attrs attrs = {.axis = 1, .smallest = random_one_in(random, 2)};
    int64_t k = random_one_in(random, 4) ? shape.dims[1] : random_extent(network, (int32_t)shape.dims[1]);
    return apply_with_outputs(network, (struct node_spec){.op = &op_top_k,
                                                          .attrs = &attrs,
                                                          .inputs = (struct value *[]){x, INTEGERS(network, k)},
                                                          .input_count = 2,
                                                          .output_count = 2});
}

static struct value *running_sums(struct network *network) {
    struct random *random = &network->random;
    assay_dtype dtype = ONE_OF(random, ASSAY_FLOAT32, ASSAY_FLOAT32, ASSAY_INT64);
    struct value *x = with_special_values(network, network_input(network, dtype, random_lines(network)));
    struct cumulate_attrs attrs = {CUMULATE_SUM, random_one_in(random, 2), random_one_in(random, 2)};
    return NODE(network, NULL, &op_cumulate, &attrs, x, INTEGERS(network, 1));
}

static struct value *softmaxes(struct network *network) {
    assay_shape shape = random_lines(network);
    struct value *x = with_special_values(network, network_input(network, ASSAY_FLOAT32, shape));
    float *data = input_data(network, x);
    for (int64_t i = 0; i < shape.dims[1] && shape.dims[0] > 1; i++) /* a line that is masked out whole */
        data[i * shape.dims[2]] = -INFINITY;
    network_output(network, NODE(network, NULL, &op_softmax, (&(struct softmax_attrs){.axis = 1, .log = true}), x));
    return NODE(network, NULL, &op_softmax, &(struct softmax_attrs){.axis = 1}, x);
}

/* Flat, or far from zero for its spread, now and then. */
static struct value *offset_input(struct network *network, assay_shape shape) {
    struct value *x = network_input(network, ASSAY_FLOAT32, shape);
    float scale = (float)ONE_OF(&network->random, 0, 1, 1), offset = (float)ONE_OF(&network->random, 0, 3, -10000) / 10;
    float *data = input_data(network, x);
    for (size_t i = 0; i < shape_count(&shape); i++)
        data[i] = data[i] * scale + offset;
    return x;
}

static struct value *layer_norms(struct network *network) {
    struct random *random = &network->random;
    assay_shape shape = SHAPE(random_extent(network, 3), random_extent(network, 9), random_extent(network, 9),
                              random_extent(network, 130));
    struct layer_norm_attrs attrs = {2, 1e-5f, random_one_in(random, 3)};
    struct value *inputs[3] = {offset_input(network, shape)};
    for (size_t i = 1; i < COUNT_OF(inputs); i++)
        inputs[i] = random_operand(network, random_narrowing(network, shape));
    return apply_with_outputs(network, (struct node_spec){.op = &op_layer_norm,
                                                          .attrs = &attrs,
                                                          .inputs = inputs,
                                                          .input_count = 3,
                                                          .output_count = (size_t)random_int(random, 1, 3)});
}

static struct value *group_norms(struct network *network) {
    struct random *random = &network->random;
    struct group_norm_attrs attrs = {random_int(random, 1, 2), 1e-5f, ONE_OF(random, CHANNELS_FIRST, CHANNELS_LAST)};
    int64_t channels = (int64_t)attrs.groups * ONE_OF(random, 1, 2, 20), batch = random_int(random, 1, 2);
    int64_t pixels = random_int(random, 34000, 38000) / channels;
    struct value *x = offset_input(network, attrs.layout == CHANNELS_FIRST ? SHAPE(batch, channels, pixels)
                                                                           : SHAPE(batch, pixels, channels));
    struct value *scale = random_operand(network, SHAPE(attrs.groups));
    return NODE(network, NULL, &op_group_norm, &attrs, x, scale, random_operand(network, SHAPE(channels)));
}

static struct value *local_responses(struct network *network) {
    struct random *random = &network->random;
    struct lrn_attrs attrs = {random_int(random, 1, 8), 0.5f, (float)random_int(random, 1, 4) / 4, 2, 1};
    return NODE(network, NULL, &op_lrn, &attrs, network_input(network, ASSAY_FLOAT32, random_shape(network, 3, 900)));
}

/* Windows may lie in the padding altogether. */
static struct value *pools(struct network *network) {
    struct random *random = &network->random;
    int rank = random_int(random, 1, 3);
    int64_t extents[MAX_SPATIAL] = {0};
    struct pool_attrs attrs = {.window = random_window(network, rank, extents)};
    attrs.kind = ONE_OF(random, POOL_MAX, POOL_MAX, POOL_AVERAGE, POOL_LP);
    attrs.layout = ONE_OF(random, CHANNELS_FIRST, CHANNELS_LAST);
    attrs.count_padding = random_one_in(random, 2);
    attrs.power = attrs.kind == POOL_LP ? random_int(random, 1, 3) : 0;
    attrs.column_major_indices = random_one_in(random, 2);
    attrs.window.ceil_mode = attrs.window.padding == PADDING_EXPLICIT && random_one_in(random, 2);
    bool is_global = random_one_in(random, 4), has_indices = attrs.kind == POOL_MAX && random_one_in(random, 2);
    attrs.window = is_global ? UNIT_WINDOW : attrs.window;
    assay_shape shape = {rank + 2, {random_int(random, 1, 2)}};
    shape.dims[attrs.layout == CHANNELS_FIRST ? 1 : rank + 1] = random_extent(network, 37);
    for (int i = 0; i < rank; i++) {
        shape.dims[(attrs.layout == CHANNELS_FIRST ? 2 : 1) + i] = extents[i];
        attrs.window.size[i] = is_global ? (int32_t)extents[i] : attrs.window.size[i];
    }
    bool takes_bytes = attrs.kind == POOL_MAX && !has_indices && random_one_in(random, 2);
    assay_dtype dtype = takes_bytes ? ASSAY_INT8 : ASSAY_FLOAT32;
    struct value *x = with_special_values(network, network_input(network, dtype, shape));
    return apply_with_outputs(
        network,
        (struct node_spec){
            .op = &op_pool, .attrs = &attrs, .inputs = &x, .input_count = 1, .output_count = has_indices ? 2 : 1});
}

/* Picking from tensors that hold no floats, and crops that reach outside. */
static struct value *resizes(struct network *network) {
    struct random *random = &network->random;
    bool crops = random_one_in(random, 2);
    struct resize_attrs attrs = {.cubic_coefficient = -0.5f, .extrapolation_value = 0.1f};
    attrs.mode = crops ? random_int(random, RESIZE_NEAREST, RESIZE_CUBIC) : RESIZE_NEAREST;
    attrs.coordinates = crops ? COORDINATES_CROP_AND_RESIZE : COORDINATES_HALF_PIXEL;
    assay_dtype dtype = crops ? ASSAY_FLOAT32 : ASSAY_INT64;
    struct value *x = network_input(network, dtype, random_shape(network, 4, 3000));
    int64_t height = random_extent(network, 12), width = random_extent(network, 12), across = random_int(random, 1, 3);
    return NODE(network, NULL, &op_resize, &attrs, x, crops ? FLOATS(network, -0.25, 0.125, 0.75, 1.5) : NULL, NULL,
                INTEGERS(network, height, width), INTEGERS(network, 0, across));
}

static struct value *grid_samples(struct network *network) {
    struct random *random = &network->random;
    int axes = ONE_OF(random, 1, 2, 2, 3);
    struct grid_attrs attrs = {.mode = random_int(random, SAMPLE_LINEAR, SAMPLE_CUBIC)};
    attrs.padding = random_int(random, OUTSIDE_ZEROS, OUTSIDE_REFLECTION);
    attrs.align_corners = random_one_in(random, 2);
    assay_shape picture = {axes + 2, {random_int(random, 1, 2)}}, points = picture;
    picture.dims[1] = random_extent(network, 19);
    points.dims[axes + 1] = axes;
    for (int i = 0; i < axes; i++) {
        picture.dims[2 + i] = random_extent(network, 9);
        points.dims[1 + i] = random_extent(network, 5);
    }
    struct value *x = network_input(network, ASSAY_FLOAT32, picture);
    struct value *grid = network_input(network, ASSAY_FLOAT32, points);
    float reach = (float)ONE_OF(random, 1, 2, 9);
    for (size_t i = 0; i < shape_count(&points); i++)
        ((float *)input_data(network, grid))[i] *= reach;
    return NODE(network, NULL, &op_grid_sample, &attrs, x, with_special_values(network, grid));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DEVICE_FAMILY(float_reductions, .cases = 30, .kernels = "reduce_l1 reduce_log_sum reduce_log_sum_exp"),
        DEVICE_FAMILY(empty_reductions, .cases = 3, .kernels = "reduce_sum reduce_max reduce_product"),
        DEVICE_FAMILY(balanced_products, .cases = 8, .kernels = "reduce_product"),
        DEVICE_FAMILY(integer_reductions, .cases = 20, .kernels = "reduce_mean reduce_max"),
        DEVICE_FAMILY(rankings, .cases = 18, .kernels = "arg_min arg_max top_k"),
        DEVICE_FAMILY(running_sums, .cases = 20, .kernels = "running_sum"),
        DEVICE_FAMILY(softmaxes, .cases = 12, .kernels = "softmax log_softmax"),
        DEVICE_FAMILY(layer_norms, .cases = 30, .kernels = "layer_norm"),
        DEVICE_FAMILY(group_norms, .cases = 12, .kernels = "group_norm"),
        DEVICE_FAMILY(local_responses, .cases = 15, .kernels = "lrn"),
        DEVICE_FAMILY(pools, .cases = 100, .kernels = "max_pool average_pool lp_pool"),
        DEVICE_FAMILY(resizes, .cases = 30, .kernels = "resample"),
        DEVICE_FAMILY(grid_samples, .cases = 60, .kernels = "grid_sample"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
