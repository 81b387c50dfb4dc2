/* Random element-wise operators, reductions, normalisations and resizes on every instruction set. */
#include "support/random_cases.h"

#include <float.h>

static struct value *random_tensor(struct network *network, int lowest_rank, int32_t limit) {
    int rank = random_int(&network->random, lowest_rank, 4);
    return network_input(network, ASSAY_FLOAT32, random_shape(network, rank, limit));
}

/* Every order of magnitude, the range where functions bend, and the values that need care. */
static void spread_widely(struct network *network, const struct value *input) {
    static const float SPECIAL[] = {0,        -0.0f,   NAN,    INFINITY, -INFINITY, FLT_MAX,
                                    -FLT_MAX, FLT_MIN, 1e-42f, 88.72f,   -104};
    struct random *random = &network->random;
    float *data = input_data(network, input);
    for (size_t i = 0; i < shape_count(&input->type.shape); i++) {
        int choice = random_int(random, 0, 9);
        if (choice == 0)
            data[i] = SPECIAL[random_bits(random) % COUNT_OF(SPECIAL)];
        else
            data[i] = (float)(choice < 3 ? random_magnitude(random, 1e-38, 1e38) : random_magnitude(random, 1e-2, 128));
    }
}

/* Far from zero for its spread, now and then, which is what breaks a careless variance or exponential. */
static void rescale(struct network *network, const struct value *input) {
    double scale = ONE_OF(&network->random, 0, 1, 1, 1, 30), offset = ONE_OF(&network->random, 0, 0, 0, 1, -1000);
    float *data = input_data(network, input);
    for (size_t i = 0; i < shape_count(&input->type.shape); i++)
        data[i] = (float)(data[i] * scale + offset);
}

static struct value *unary_functions(struct network *network) {
    static const enum unary_kind OTHERS[] = {UNARY_ERF, UNARY_EXP,      UNARY_SQRT,  UNARY_RECIPROCAL, UNARY_NEG,
                                             UNARY_ABS, UNARY_RSQRT,    UNARY_ROUND, UNARY_FLOOR,      UNARY_CEIL,
                                             UNARY_LOG, UNARY_SOFTPLUS, UNARY_MISH,  UNARY_SIN,        UNARY_COS};
    struct value *x = random_tensor(network, 0, random_one_in(&network->random, 8) ? 41000 : 1300);
    spread_widely(network, x);
    for (size_t i = 0; i < COUNT_OF(OTHERS); i++)
        network_output(network, add_unary(network, NULL, OTHERS[i], x));
    for (enum unary_kind kind = UNARY_CLIP; kind <= UNARY_LAST_ACTIVATION; kind++)
        network_output(network, NODE(network, NULL, &op_unary, (&(struct unary_attrs){kind, 0.2f, 0.5f}), x));
    static const double EXPONENTS[] = {3, 4, -1, -2, 0.5, -0.75, 1.0 / 3, 17};
    double exponent = EXPONENTS[random_bits(&network->random) % COUNT_OF(EXPONENTS)];
    network_output(network, add_binary(network, NULL, BINARY_POW, x, FLOATS(network, exponent)));
    network_output(network, add_binary(network, NULL, BINARY_SQUARED_DIFFERENCE, x, FLOATS(network, 0.3)));
    struct value *gate = add_unary(network, NULL, UNARY_TANH, add_unary(network, NULL, UNARY_SOFTPLUS, x));
    network_output(network, add_binary(network, NULL, BINARY_MUL, x, gate));
    return add_relu(network, NULL, x);
}

static struct value *broadcast_arithmetic(struct network *network) {
    struct random *random = &network->random;
    assay_shape shape = random_shape(network, random_int(random, 0, 5), random_one_in(random, 4) ? 41000 : 1300);
    struct value *operands[2];
    bool is_wild = random_one_in(random, 3);
    for (size_t i = 0; i < 2; i++) {
        operands[i] =
            network_input(network, ASSAY_FLOAT32, random_one_in(random, 3) ? shape : random_narrowing(network, shape));
        if (is_wild)
            spread_widely(network, operands[i]);
        if (random_one_in(random, 2)) /* an inner tensor, which may be overwritten */
            operands[i] = add_unary(network, NULL, UNARY_NEG, operands[i]);
    }
    struct value *y = add_binary(network, NULL, random_int(random, BINARY_ADD, BINARY_PRELU), operands[0], operands[1]);
    struct unary_attrs activation = random_activation(network);
    y = random_one_in(random, 2) ? NODE(network, NULL, &op_unary, &activation, y) : y;
    return random_one_in(random, 2) ? add_binary(network, NULL, BINARY_POW, y, FLOATS(network, 2)) : y;
}

static struct value *reductions(struct network *network) {
    struct random *random = &network->random;
    network->input_fill = ONE_OF(random, FILL_SIGNED, FILL_SIGNED, FILL_POSITIVE);
    struct value *x = random_tensor(network, 1, 41000);
    rescale(network, x);
    if (random_one_in(random, 5))
        ((float *)input_data(network, x))[random_bits(random) % shape_count(&x->type.shape)] =
            random_one_in(random, 2) ? NAN : INFINITY;
    int rank = x->type.shape.rank, certain = random_int(random, 0, rank - 1), count = 0;
    int64_t axes[ASSAY_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        if (axis == certain || random_one_in(random, 2))
            axes[count++] = axis - (random_one_in(random, 2) ? rank : 0);
    struct reduce_attrs attrs = {.keep_dims = random_one_in(random, 2)};
    attrs.kind = ONE_OF(random, REDUCE_SUM, REDUCE_MEAN, REDUCE_MAX, REDUCE_MIN, REDUCE_L2, REDUCE_SUM_SQUARE);
    return NODE(network, NULL, &op_reduce, &attrs, x, builder_integers(&network->builder, axes, (size_t)count));
}

/* As of a bias's gradient or a batch's statistics. */
static struct value *tall_reductions(struct network *network) {
    struct random *random = &network->random;
    network->input_fill = ONE_OF(random, FILL_SIGNED, FILL_POSITIVE, FILL_ONES);
    int64_t rows = ONE_OF(random, 1031, 1152, 1250), columns = random_int(random, 2, 20);
    struct value *x = network_input(network, ASSAY_FLOAT32, SHAPE(2, rows, columns));
    struct reduce_attrs attrs = {.kind = ONE_OF(random, REDUCE_SUM, REDUCE_MEAN, REDUCE_MAX, REDUCE_L2)};
    return NODE(network, NULL, &op_reduce, &attrs, x,
                random_one_in(random, 2) ? INTEGERS(network, 1) : INTEGERS(network, 0, 1));
}

/* The special values repeat, which makes ties. */
static struct value *searches(struct network *network) {
    struct value *x = random_tensor(network, 1, 9000);
    if (random_one_in(&network->random, 2))
        spread_widely(network, x);
    struct arg_reduce_attrs attrs = {.axis = random_axis(network, x->type.shape.rank)};
    attrs.find_min = random_one_in(&network->random, 2);
    attrs.keep_dims = random_one_in(&network->random, 2);
    attrs.last_of_ties = random_one_in(&network->random, 2);
    return NODE(network, NULL, &op_arg_reduce, &attrs, x);
}

static struct value *softmaxes(struct network *network) {
    struct value *x = random_tensor(network, 1, 9000);
    rescale(network, x);
    float *data = input_data(network, x);
    bool is_masked = random_one_in(&network->random, 3);
    for (size_t i = 0; is_masked && i < shape_count(&x->type.shape); i++)
        data[i] = random_one_in(&network->random, 3) ? -INFINITY : data[i];
    struct softmax_attrs attrs = {.axis = random_axis(network, x->type.shape.rank)};
    attrs.log = random_one_in(&network->random, 2);
    return NODE(network, NULL, &op_softmax, &attrs, x);
}

static struct value *batch_norms(struct network *network) {
    struct value *x = random_tensor(network, 2, 20000);
    rescale(network, x);
    struct batch_norm_attrs attrs = {.epsilon = 1e-5f, .axis = random_int(&network->random, 1, x->type.shape.rank - 1)};
    struct value *inputs[5] = {x};
    for (size_t i = 1; i < COUNT_OF(inputs); i++) {
        network->input_fill = network->weight_fill = i == 4 ? FILL_POSITIVE : FILL_SIGNED;
        inputs[i] = random_operand(network, SHAPE(x->type.shape.dims[attrs.axis]));
    }
    return network_apply(network, NULL, &op_batch_norm, &attrs, inputs, COUNT_OF(inputs));
}

static struct value *layer_norms(struct network *network) {
    struct random *random = &network->random;
    struct value *x = random_tensor(network, 1, 20000);
    rescale(network, x);
    const assay_shape *shape = &x->type.shape;
    struct layer_norm_attrs attrs = {.first_axis = random_int(random, 0, shape->rank - 1), .epsilon = 1e-5f};
    attrs.uncentred = random_one_in(random, 3);
    assay_shape row = {.rank = shape->rank - attrs.first_axis};
    for (int i = 0; i < row.rank; i++)
        row.dims[i] = shape->dims[attrs.first_axis + i];
    struct value *scale = random_one_in(random, 4) ? NULL : random_operand(network, row);
    struct value *bias = random_one_in(random, 4) ? NULL : random_operand(network, row);
    return NODE(network, NULL, &op_layer_norm, &attrs, x, scale, bias);
}

static struct value *group_norms(struct network *network) {
    struct random *random = &network->random;
    int32_t groups = random_extent(network, 9), channels = groups * ONE_OF(random, 1, 2, 3, 8);
    struct group_norm_attrs attrs = {.groups = random_one_in(random, 3) ? 0 : groups, .epsilon = 1e-5f};
    attrs.layout = ONE_OF(random, CHANNELS_FIRST, CHANNELS_LAST);
    int64_t batch = random_int(random, 1, 3), height = random_extent(network, 17), width = random_extent(network, 17);
    struct value *x = network_input(network, ASSAY_FLOAT32,
                                    attrs.layout == CHANNELS_FIRST ? SHAPE(batch, channels, height, width)
                                                                   : SHAPE(batch, height, width, channels));
    rescale(network, x);
    assay_shape vector = SHAPE(attrs.groups && random_one_in(random, 3) ? groups : channels);
    struct value *scale = random_operand(network, vector), *bias = random_operand(network, vector);
    return NODE(network, NULL, &op_group_norm, &attrs, x, scale, bias);
}

static struct value *resizes(struct network *network) {
    struct random *random = &network->random;
    struct value *x = random_tensor(network, 1, 3000);
    struct resize_attrs attrs = {.mode = random_int(random, RESIZE_NEAREST, RESIZE_CUBIC), .cubic_coefficient = -0.75f};
    attrs.coordinates = random_int(random, COORDINATES_HALF_PIXEL, COORDINATES_ASYMMETRIC);
    attrs.rounding = random_int(random, NEAREST_PREFER_FLOOR, NEAREST_CEIL);
    attrs.antialias = attrs.mode != RESIZE_NEAREST && random_one_in(random, 3);
    attrs.exclude_outside = attrs.mode == RESIZE_CUBIC && random_one_in(random, 3);
    assay_shape sizes = x->type.shape;
    for (int i = 0; i < sizes.rank; i++)
        if (random_one_in(random, 2))
            sizes.dims[i] = random_one_in(random, 2) ? 2 * sizes.dims[i] : random_int(random, 1, 2 * sizes.dims[i]);
    return NODE(network, NULL, &op_resize, &attrs, x, NULL, NULL,
                builder_integers(&network->builder, sizes.dims, (size_t)sizes.rank));
}

static struct value *local_responses(struct network *network) {
    struct random *random = &network->random;
    struct lrn_attrs attrs = {random_int(random, 1, 7), 0.5f, random_one_in(random, 3) ? 0.5f : 0.75f, 2, -1};
    assay_shape shape = SHAPE(random_int(random, 1, 200), random_int(random, attrs.size, 70));
    return NODE(network, NULL, &op_lrn, &attrs, network_input(network, ASSAY_FLOAT32, shape));
}

/* Verification holds casts to the reference's very bits. */
static struct value *casts(struct network *network) {
    static const assay_dtype STORED[] = {ASSAY_FLOAT16, ASSAY_BFLOAT16, ASSAY_BOOL, ASSAY_UINT8, ASSAY_INT8};
    struct value *x = random_tensor(network, 0, random_one_in(&network->random, 8) ? 41000 : 1300);
    spread_widely(network, x);
    float *data = input_data(network, x);
    for (size_t i = 0; i < shape_count(&x->type.shape); i += 3) /* ties of both 16-bit floats, subnormal ones too */
        data[i] = ldexpf((float)random_int(&network->random, -4096, 4096), random_int(&network->random, -25, 5));
    const struct cast_attrs widen = {ASSAY_FLOAT32};
    for (size_t i = 0; i < COUNT_OF(STORED); i++) {
        struct value *stored = NODE(network, NULL, &op_cast, &(struct cast_attrs){STORED[i]}, x);
        network_output(network, NODE(network, NULL, &op_cast, &widen, stored));
    }
    return NODE(network, NULL, &op_cast, &widen, network_input(network, ASSAY_INT32, x->type.shape));
}

static struct value *masks(struct network *network) {
    struct random *random = &network->random;
    assay_shape shape = random_shape(network, random_int(random, 0, 4), random_one_in(random, 4) ? 41000 : 1300);
    struct value *a = network_input(network, ASSAY_FLOAT32, random_narrowing(network, shape));
    struct value *b = network_input(network, ASSAY_FLOAT32, random_narrowing(network, shape));
    spread_widely(network, a);
    spread_widely(network, b);
    struct value *mask = add_binary(network, NULL, ONE_OF(random, BINARY_EQUAL, BINARY_LESS, BINARY_LESS_EQUAL), a, b);
    struct value *other = network_input(network, ASSAY_BOOL, random_narrowing(network, shape));
    mask = add_binary(network, NULL, ONE_OF(random, BINARY_AND, BINARY_OR, BINARY_XOR), mask, other);
    network_output(network, NODE(network, NULL, &op_select, NULL, other, a, b));
    return NODE(network, NULL, &op_select, NULL, add_unary(network, NULL, UNARY_NOT, mask), a, b);
}

static struct value *short_floats(struct network *network) {
    struct random *random = &network->random;
    const struct cast_attrs narrow = {ONE_OF(random, ASSAY_FLOAT16, ASSAY_BFLOAT16)};
    int64_t depth = random_extent(network, 200), columns = random_extent(network, 70);
    struct value *x = network_input(network, narrow.to, SHAPE(random_extent(network, 20), depth));
    struct value *weights = NODE(network, NULL, &op_cast, &narrow, random_operand(network, SHAPE(depth, columns)));
    struct value *y = NODE(network, NULL, &op_matmul, NULL, x, weights);
    y = add_binary(network, NULL, BINARY_ADD, y, add_unary(network, NULL, UNARY_GELU, y));
    y = NODE(network, NULL, &op_layer_norm, (&(struct layer_norm_attrs){.first_axis = -1, .epsilon = 1e-5f}), y);
    return NODE(network, NULL, &op_softmax, &(struct softmax_attrs){.axis = -1}, y);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FAMILY(unary_functions, .cases = 30, .kernels = "sigmoid tanh erf exp gelu log mish sin pow"),
        FAMILY(broadcast_arithmetic, .cases = 200, .kernels = "add sub mul div max min prelu pow"),
        FAMILY(casts, .cases = 30, .kernels = "cast"),
        FAMILY(masks, .cases = 100, .kernels = "equal less less_equal and or xor not select",
               .may_use_reference = true),
        FAMILY(short_floats, .cases = 30, .kernels = "matmul gelu add layer_norm softmax"),
        FAMILY(reductions, .cases = 150,
               .kernels = "reduce_sum reduce_mean reduce_max reduce_min reduce_l2 reduce_sum_square"),
        FAMILY(tall_reductions, .cases = 15, .kernels = "reduce_sum reduce_mean"),
        FAMILY(searches, .cases = 40, .kernels = "arg_min arg_max"),
        FAMILY(softmaxes, .cases = 120, .kernels = "softmax log_softmax"),
        FAMILY(batch_norms, .cases = 50, .kernels = "scale_shift"),
        FAMILY(layer_norms, .cases = 60, .kernels = "layer_norm"),
        FAMILY(group_norms, .cases = 60, .kernels = "group_norm"),
        FAMILY(local_responses, .cases = 40, .kernels = "lrn"),
        FAMILY(resizes, .cases = 100, .kernels = "resample"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
