/* ONNX's normalisations, softmax among them. */
#include "formats/compose.h"
#include "formats/onnx/node.h"

static const float DEFAULT_EPSILON = 1e-5f;

/* A float type that holds the values of both. */
static assay_dtype common_float(assay_dtype a, assay_dtype b) {
    if (a == b)
        return a;
    return a == ASSAY_FLOAT64 || b == ASSAY_FLOAT64 ? ASSAY_FLOAT64 : ASSAY_FLOAT32;
}

enum { NORM_X, NORM_SCALE, NORM_BIAS, NORM_MEAN, NORM_VARIANCE, NORM_INPUT_COUNT };

/* Puts the batch's own mean and variance among the inputs, and gives the running ones as outputs. */
static void gather_statistics(struct node_import *node, struct value *inputs[NORM_INPUT_COUNT], float momentum) {
    enum { SAVED_MEAN = 3 };
    struct builder *builder = node->builder;
    struct value *x = BUILD(builder, &op_reshape, NULL, inputs[NORM_X], INTEGERS(builder, 0, 0, -1));
    struct value *axes = INTEGERS(builder, 0, 2), *mean = compose_reduce(builder, REDUCE_MEAN, x, axes);
    struct value *squares = compose_binary(builder, BINARY_SQUARED_DIFFERENCE, x, mean);
    struct value *statistics[] = {mean, compose_reduce(builder, REDUCE_MEAN, squares, axes)};
    for (size_t i = 0; i < COUNT_OF(statistics); i++) {
        struct value *given = node->inputs[NORM_MEAN + i],
                     *current = compose_reshape(builder, statistics[i], INTEGERS(builder, -1));
        struct value *running = compose_binary(
            builder, BINARY_ADD, compose_with_scalar(builder, BINARY_MUL, inputs[NORM_MEAN + i], momentum),
            compose_with_scalar(builder, BINARY_MUL, current, 1.0 - momentum));
        inputs[NORM_MEAN + i] = current;
        running = compose_reshape(builder, running, compose_shape(builder, given, 0));
        onnx_set_output(node, 1 + i, compose_cast(builder, running, given->type.dtype));
        if (i == 0 && node->opset < 14)
            onnx_set_output(node, SAVED_MEAN,
                            compose_cast(builder, compose_reshape(builder, current, compose_shape(builder, given, 0)),
                                         given->type.dtype));
    }
}

static struct value *import_batch_norm(struct node_import *node) {
    struct builder *builder = node->builder;
    struct batch_norm_attrs attrs = {.epsilon = onnx_float(node, "epsilon", DEFAULT_EPSILON), .axis = 1};
    float momentum = onnx_float(node, "momentum", 0.9f);
    if (node->opset < 7)
        onnx_dismiss(node, "is_test"); /* the number of outputs says the same */
    bool trains = node->opset >= 14 ? onnx_flag(node, "training_mode", false) : onnx_wants_output(node, 1);
    /* Some exporters clear `spatial`, and yet give vectors. */
    bool per_pixel =
        node->opset < 9 && !onnx_flag(node, "spatial", true) && node->inputs[NORM_SCALE]->type.shape.rank != 1;

    /* From opset 14 the parameters may be more precise than the data. */
    assay_dtype dtype = node->inputs[NORM_X]->type.dtype, wide = trains ? common_float(dtype, ASSAY_FLOAT32) : dtype;
    struct value *inputs[NORM_INPUT_COUNT];
    for (size_t i = 1; i < NORM_INPUT_COUNT && node->opset >= 14; i++)
        wide = common_float(wide, node->inputs[i]->type.dtype);
    for (size_t i = 0; i < NORM_INPUT_COUNT; i++) {
        inputs[i] = node->opset >= 14 || trains ? compose_cast(builder, node->inputs[i], wide) : node->inputs[i];
        if (per_pixel)
            inputs[i] = i == NORM_X ? BUILD(builder, &op_flatten, &(struct axis_attrs){1}, inputs[i])
                                    : compose_reshape(builder, inputs[i], INTEGERS(builder, -1));
    }
    if (trains)
        gather_statistics(node, inputs, momentum);
    struct value *y =
        compose_cast(builder, builder_apply(builder, &op_batch_norm, &attrs, inputs, NORM_INPUT_COUNT), dtype);
    return per_pixel ? compose_reshape(builder, y, compose_shape(builder, node->inputs[NORM_X], 0)) : y;
}

static struct value *import_instance_norm(struct node_import *node) {
    struct group_norm_attrs attrs = {.epsilon = onnx_float(node, "epsilon", DEFAULT_EPSILON)};
    return builder_apply(node->builder, &op_group_norm, &attrs, node->inputs, 3);
}

/* The precision that the statistics are computed in. Ours are at least as precise as any that can be asked for. */
static assay_dtype read_stash_type(struct node_import *node) {
    return onnx_dtype_attribute(node, "stash_type", ASSAY_FLOAT32);
}

static struct value *import_group_norm(struct node_import *node) {
    struct group_norm_attrs attrs = {onnx_required_int(node, "num_groups"),
                                     onnx_float(node, "epsilon", DEFAULT_EPSILON), CHANNELS_FIRST};
    if (node->opset >= 21)
        read_stash_type(node);
    if (attrs.groups < 1)
        builder_fail(node->builder, ASSAY_BAD_MODEL, "attribute \"num_groups\" must be at least 1");
    return builder_apply(node->builder, &op_group_norm, &attrs, node->inputs, 3);
}

static struct layer_norm_attrs read_layer_norm(struct node_import *node, bool uncentred) {
    return (struct layer_norm_attrs){onnx_int(node, "axis", -1), onnx_float(node, "epsilon", DEFAULT_EPSILON),
                                     uncentred};
}

static struct value *import_layer_norm(struct node_import *node) {
    struct builder *builder = node->builder;
    struct layer_norm_attrs attrs = read_layer_norm(node, false);
    assay_dtype stash = read_stash_type(node), dtype = node->inputs[0]->type.dtype;
    if (!onnx_wants_output(node, 1) && !onnx_wants_output(node, 2))
        return builder_apply(builder, &op_layer_norm, &attrs, node->inputs, node->input_count);

    /* The statistics come out in the stash type, and must not pass through a narrower one. */
    struct value *inputs[3];
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        inputs[i] = compose_cast(builder, onnx_input(node, i), common_float(dtype, stash));
    const struct node *built = builder_node(builder, &(struct node_spec){.op = &op_layer_norm,
                                                                         .attrs = &attrs,
                                                                         .inputs = inputs,
                                                                         .input_count = COUNT_OF(inputs),
                                                                         .output_count = 3});
    for (size_t i = 1; built && i < 3; i++)
        if (onnx_wants_output(node, i))
            onnx_set_output(node, i, compose_cast(builder, built->outputs[i], stash));
    return built ? compose_cast(builder, built->outputs[0], dtype) : NULL;
}

static struct value *import_rms_norm(struct node_import *node) {
    struct layer_norm_attrs attrs = read_layer_norm(node, true);
    read_stash_type(node);
    struct value *x = node->inputs[0], *scale = node->inputs[1];
    if (x->type.dtype == scale->type.dtype)
        return BUILD(node->builder, &op_layer_norm, &attrs, x, scale);
    struct value *unit =
        compose_cast(node->builder, BUILD(node->builder, &op_layer_norm, &attrs, x), scale->type.dtype);
    return compose_binary(node->builder, BINARY_MUL, unit, scale);
}

static struct value *import_lrn(struct node_import *node) {
    struct lrn_attrs attrs = {
        .size = onnx_required_int(node, "size"),
        .alpha = onnx_float(node, "alpha", 1e-4f),
        .beta = onnx_float(node, "beta", 0.75f),
        .bias = onnx_float(node, "bias", 1),
        .axis = 1,
    };
    return BUILD(node->builder, &op_lrn, &attrs, node->inputs[0]);
}

static struct value *import_lp_norm(struct node_import *node) {
    struct builder *builder = node->builder;
    int64_t axis = onnx_int(node, "axis", -1);
    int32_t power = onnx_int(node, "p", 2);
    if (power != 1 && power != 2)
        builder_fail(builder, ASSAY_BAD_MODEL, "attribute \"p\" must be 1 or 2");
    struct value *x = node->inputs[0];
    struct value *norm =
        compose_reduce(builder, power == 1 ? REDUCE_L1 : REDUCE_L2, x, builder_integers(builder, &axis, 1));
    struct value *is_zero = compose_with_scalar(builder, BINARY_EQUAL, norm, 0);
    return compose_binary(builder, BINARY_DIV, x,
                          BUILD(builder, &op_select, NULL, is_zero, compose_scalar_like(builder, x, 1), norm));
}

static struct value *import_mean_variance_norm(struct node_import *node) {
    static const int64_t ALL_BUT_CHANNELS[] = {0, 2, 3};
    struct builder *builder = node->builder;
    float epsilon = node->opset >= 29 ? onnx_float(node, "epsilon", 1e-9f) : 1e-9f;
    struct value *axes = onnx_ints_constant(node, "axes");
    if (!axes)
        axes = builder_integers(builder, ALL_BUT_CHANNELS, COUNT_OF(ALL_BUT_CHANNELS));
    assay_dtype dtype = node->inputs[0]->type.dtype;
    struct value *x = compose_cast(builder, node->inputs[0], common_float(dtype, ASSAY_FLOAT32));
    struct value *centred = compose_binary(builder, BINARY_SUB, x, compose_reduce(builder, REDUCE_MEAN, x, axes));
    struct value *variance =
        compose_reduce(builder, REDUCE_MEAN, compose_binary(builder, BINARY_MUL, centred, centred), axes);
    struct value *deviation =
        compose_with_scalar(builder, BINARY_ADD, compose_unary(builder, UNARY_SQRT, variance), epsilon);
    return compose_cast(builder, compose_binary(builder, BINARY_DIV, centred, deviation), dtype);
}

/* Compares the place of the maximum with 0, 1, 2 ... laid along the axis. */
static struct value *hardmax(struct builder *builder, struct value *x, int32_t axis) {
    struct arg_reduce_attrs attrs = {.axis = axis, .keep_dims = true};
    struct value *winner = BUILD(builder, &op_arg_reduce, &attrs, x);
    struct value *zero = builder_scalar(builder, ASSAY_INT64, 0), *one = builder_scalar(builder, ASSAY_INT64, 1);
    struct value *length = BUILD(builder, &op_gather, NULL, compose_shape(builder, x, axis), zero);
    struct value *places = BUILD(builder, &op_range, NULL, zero, length, one);
    struct value *later_dims = compose_shape(builder, x, axis_after(axis));
    struct value *ones = compose_binary(builder, BINARY_POW, later_dims, zero);
    struct value *shape = BUILD(builder, &op_concat, NULL, builder_integers(builder, &(int64_t){-1}, 1), ones);
    struct value *is_winner = compose_binary(builder, BINARY_EQUAL, winner, compose_reshape(builder, places, shape));
    return x ? compose_cast(builder, is_winner, x->type.dtype) : NULL;
}

enum { SOFTMAX, LOG_SOFTMAX, HARDMAX };

static struct value *softmax_along(struct node_import *node, struct value *x, int32_t axis) {
    struct softmax_attrs attrs = {.axis = axis, .log = node->variant == LOG_SOFTMAX};
    return node->variant == HARDMAX ? hardmax(node->builder, x, axis) : BUILD(node->builder, &op_softmax, &attrs, x);
}

/* Before opset 13 it spans all axes from `axis` on. */
static struct value *import_softmax(struct node_import *node) {
    struct value *x = node->inputs[0];
    int32_t axis = onnx_int(node, "axis", node->opset < 13 ? 1 : -1);
    if (node->opset >= 13 || axis == -1 || (axis >= 0 && axis == x->type.shape.rank - 1))
        return softmax_along(node, x, axis);
    struct value *rows = softmax_along(node, BUILD(node->builder, &op_flatten, &(struct axis_attrs){axis}, x), 1);
    return compose_reshape(node->builder, rows, compose_shape(node->builder, x, 0));
}

const struct onnx_operator ONNX_NORMALIZATIONS[] = {
    {"BatchNormalization", import_batch_norm, 1, 5, 5, 0},
    {"GroupNormalization", import_group_norm, 18, 3, 3, 0},
    {"Hardmax", import_softmax, 1, 1, 1, HARDMAX},
    {"InstanceNormalization", import_instance_norm, 1, 3, 3, 0},
    {"LRN", import_lrn, 1, 1, 1, 0},
    {"LayerNormalization", import_layer_norm, 1, 2, 3, 0}, /* ONNX Runtime writes it before opset 17 too */
    {"LogSoftmax", import_softmax, 1, 1, 1, LOG_SOFTMAX},
    {"LpNormalization", import_lp_norm, 1, 1, 1, 0},
    {"MeanVarianceNormalization", import_mean_variance_norm, 9, 1, 1, 0},
    {"RMSNormalization", import_rms_norm, 23, 2, 2, 0},
    {"Softmax", import_softmax, 1, 1, 1, SOFTMAX},
    {0},
};
