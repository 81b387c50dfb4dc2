/* Convolutions, products, pooling, reductions and resizing, all with channels last. */
#include "base/arithmetic.h"
#include "formats/tflite/hybrid.h"
#include "formats/tflite/node.h"
#include "formats/tflite/operands.h"
#include "formats/tflite/scope.h"

#include <inttypes.h>

/* ---- Windows ---- */

/* The slots that every operator with a window starts with. Width comes before height. */
enum { WINDOW_PADDING, WINDOW_STRIDES };
enum { FILE_PADDING_SAME, FILE_PADDING_VALID };

static void read_pair(struct tflite_node *node, size_t slot, int32_t pair[2]) {
    pair[1] = tflite_integer_option(node, slot);
    pair[0] = tflite_integer_option(node, slot + 1);
}

static struct window read_window(struct tflite_node *node) {
    struct window window = UNIT_WINDOW;
    window.rank = 2;
    int32_t padding = tflite_integer_option(node, WINDOW_PADDING);
    if (padding != FILE_PADDING_SAME && padding != FILE_PADDING_VALID)
        builder_fail(node->builder, ASSAY_BAD_MODEL, "there is no padding %d", (int)padding);
    window.padding = padding == FILE_PADDING_SAME ? PADDING_SAME_UPPER : PADDING_EXPLICIT;
    read_pair(node, WINDOW_STRIDES, window.stride);
    return window;
}

static struct conv_attrs read_convolution(struct tflite_node *node, size_t activation_slot) {
    return (struct conv_attrs){
        .window = read_window(node),
        .groups = 1,
        .layout = CHANNELS_LAST,
        .filter_layout = CHANNELS_LAST,
        .activation = tflite_activation(node, activation_slot),
    };
}

/* Not positive if the file does not say. */
static int64_t last_dimension(const struct tflite_node *node, size_t index) {
    const assay_shape *shape = tflite_input_shape(node, index);
    if (shape->rank > 0 && shape->dims[shape->rank - 1] < 0)
        shape = &tflite_input_type(node, index)->shape;
    return shape->rank > 0 ? shape->dims[shape->rank - 1] : 0;
}

/* TFLite's kernels for int8 filters, and for any weights with several scales, never read the zero points. */
static struct value *without_unused_zero_points(struct tflite_node *node, struct value *weights) {
    const struct quantization *given = weights->type.quantization;
    bool is_product = node->parsed->code == TFLITE_FULLY_CONNECTED || node->parsed->code == TFLITE_BATCH_MATMUL;
    if (!given || weights->type.dtype != ASSAY_INT8 || (is_product && given->count == 1))
        return weights;
    struct quantization *symmetric = builder_allocate(node->builder, 1, sizeof *symmetric);
    const int64_t *zeros = builder_allocate(node->builder, given->count, sizeof *zeros);
    if (!symmetric || !zeros)
        return NULL;
    *symmetric = *given;
    symmetric->zero_points = zeros;
    return operand_reinterpret(node->builder, weights, symmetric);
}

/* Beside float activations, weights of any type become floats. */
static struct value *weights_for(struct tflite_node *node, const struct value *x, size_t index) {
    struct value *weights = tflite_input(node, index) ? without_unused_zero_points(node, node->inputs[index]) : NULL;
    return x->type.dtype == ASSAY_FLOAT32 ? operand_dequantize(node->builder, weights) : weights;
}

enum { ROW_AXES = 1, IMAGE_AXES = 3 };

/* `x` as it meets the weights, which are input 1. */
static struct value *activations_for(struct tflite_node *node, struct value *x, size_t axis_count, bool is_asymmetric) {
    bool is_hybrid = x && x->type.dtype == ASSAY_FLOAT32 && tflite_is_quantized(node->inputs[1]);
    node->scope->import->model->roundings_flip |= is_hybrid;
    return is_hybrid ? tflite_round_to_8_bits(node->builder, x, axis_count, is_asymmetric) : x;
}

static bool has_different_scales(const struct value *weights) {
    const struct quantization *quantization = weights->type.quantization;
    for (size_t i = 1; quantization && i < quantization->count; i++)
        if (quantization->scales[i] != quantization->scales[0])
            return true;
    return false;
}

/* What is done to such a tensor is left for the passes to fold, so that a trainer finds it under its name. */
static struct value *fold_unless_trainable(struct builder *builder, const struct value *tensor, struct value *result) {
    return tensor && tensor->name && tensor->type.dtype == ASSAY_FLOAT32 ? result : value_fold(builder, result);
}

/* An option repeats the bias's type. */
static struct value *bias_for(struct tflite_node *node, const struct value *x, size_t index, size_t type_slot) {
    tflite_option(node, type_slot);
    struct value *bias = weights_for(node, x, index);
    if (!bias || !bias->data)
        return bias;
    if (shape_count(&bias->type.shape) == 0)
        return NULL;
    if (bias->type.shape.rank == 1)
        return bias;
    struct value *flat = compose_reshape(node->builder, bias, operand_list_of(node->builder, -1));
    return fold_unless_trainable(node->builder, bias, flat);
}

/* Exchanges the first axis and the last. */
static struct value *turn_filter(struct builder *builder, struct value *filter) {
    struct transpose_attrs attrs = {{4, {3, 1, 2, 0}}};
    struct value *turned = fold_unless_trainable(builder, filter, BUILD(builder, &op_transpose, &attrs, filter));
    if (!turned || !turned->data || !turned->type.quantization || turned->type.quantization->count == 1)
        return turned;
    struct quantization *moved = builder_allocate(builder, 1, sizeof *moved);
    if (moved) {
        *moved = *turned->type.quantization;
        moved->axis = moved->axis == 0 ? 3 : 0;
        turned->type.quantization = moved;
    }
    return turned;
}

static struct value *import_conv(struct tflite_node *node) {
    enum { ACTIVATION = 3, DILATIONS, BIAS_TYPE = 6 };
    struct value *x = node->inputs[0], *filter = weights_for(node, x, 1), *bias = bias_for(node, x, 2, BIAS_TYPE);
    struct conv_attrs attrs = read_convolution(node, ACTIVATION);
    read_pair(node, DILATIONS, attrs.window.dilation);
    int64_t group_channels = last_dimension(node, 1);
    if (group_channels > 0)
        attrs.groups = (int32_t)max_int(last_dimension(node, 0) / group_channels, 1);
    x = activations_for(node, x, IMAGE_AXES, attrs.groups > 1 || has_different_scales(node->inputs[1]));
    return TFLITE_COMPUTE(node, &op_conv, &attrs, x, filter, bias);
}

/* TFLite goes by the shapes, since old files have a wrong multiplier. */
static struct value *import_depthwise_conv(struct tflite_node *node) {
    enum { MULTIPLIER = 3, ACTIVATION, DILATIONS, BIAS_TYPE = 7 };
    struct value *x = node->inputs[0], *filter = turn_filter(node->builder, weights_for(node, x, 1));
    struct value *bias = bias_for(node, x, 2, BIAS_TYPE);
    struct conv_attrs attrs = read_convolution(node, ACTIVATION);
    read_pair(node, DILATIONS, attrs.window.dilation);
    int64_t channels = last_dimension(node, 0), multiplier = max_int(tflite_integer_option(node, MULTIPLIER), 1);
    attrs.groups = (int32_t)(channels > 0 ? channels : last_dimension(node, 1) / multiplier);
    x = activations_for(node, x, IMAGE_AXES, true);
    return TFLITE_COMPUTE(node, &op_conv, &attrs, x, filter, bias);
}

/* Cuts the result of a transposed convolution without padding down to `sizes`. With SAME it starts after half the
 * padding that a forward convolution of that size would have. */
static struct value *crop_transposed(struct builder *builder, struct value *whole, struct value *sizes,
                                     const struct window *window) {
    struct value *starts = builder_integers(builder, (int64_t[]){0, 0}, 2);
    if (window->padding != PADDING_EXPLICIT) {
        struct value *strides = builder_integers(builder, (int64_t[]){window->stride[0], window->stride[1]}, 2);
        struct value *reach = builder_integers(builder, (int64_t[]){window->size[0] - 1LL, window->size[1] - 1LL}, 2);
        struct value *last = operand_with_scalar(builder, BINARY_SUB, sizes, 1);
        struct value *padding =
            operand_binary(builder, BINARY_SUB, reach, operand_binary(builder, BINARY_FLOOR_MOD, last, strides));
        starts = operand_with_scalar(builder, BINARY_DIV, operand_with_scalar(builder, BINARY_MAX, padding, 0), 2);
    }
    struct value *ends = operand_binary(builder, BINARY_ADD, starts, sizes);
    return BUILD(builder, &op_slice, NULL, whole, starts, ends, builder_integers(builder, (int64_t[]){1, 2}, 2));
}

static struct value *import_transpose_conv(struct tflite_node *node) {
    enum { SHAPE, FILTER, X, BIAS };
    enum { ACTIVATION = 3, BIAS_TYPE };
    struct builder *builder = node->builder;
    struct value *x = node->inputs[X], *filter = turn_filter(builder, weights_for(node, x, FILTER));
    struct value *bias = bias_for(node, x, BIAS, BIAS_TYPE), *shape = operand_widen(builder, node->inputs[SHAPE]);
    struct value *sizes = operand_pick(builder, shape, builder_integers(builder, (int64_t[]){1, 2}, 2));
    struct conv_attrs attrs = read_convolution(node, ACTIVATION);
    struct window *window = &attrs.window;
    if (window->stride[0] < 1 || window->stride[1] < 1)
        builder_fail(builder, ASSAY_BAD_MODEL, "a stride must be at least 1");
    if (sizes && sizes->data && sizes->type.shape.rank != 1)
        builder_fail(builder, ASSAY_BAD_MODEL, "the output's shape must be a vector, not of shape %s",
                     shape_text(&node->inputs[SHAPE]->type.shape).text);
    if (!sizes || builder->status != ASSAY_OK)
        return NULL;

    x = activations_for(node, x, IMAGE_AXES, true);
    bool is_direct = sizes->data != NULL;
    for (int i = 0; i < 2; i++) {
        window->size[i] = (int32_t)tflite_input_shape(node, FILTER)->dims[1 + i];
        int64_t size = sizes->data ? constant_integer(sizes, i) : 0;
        if (sizes->data && (size < 1 || size > INT32_MAX))
            builder_fail(builder, ASSAY_BAD_MODEL, "the output cannot have a side of %" PRId64, size);
        attrs.output_size[i] = (int32_t)size;
        /* Where the taps leave gaps, our SAME would shift the result and TFLite's does not. */
        is_direct &= window->padding == PADDING_EXPLICIT || window->size[i] >= window->stride[i];
    }
    if (is_direct)
        return TFLITE_COMPUTE(node, &op_conv_transpose, &attrs, x, filter, bias);
    struct conv_attrs whole = attrs;
    whole.window.padding = PADDING_EXPLICIT;
    for (int i = 0; i < 2; i++) {
        whole.output_size[i] = 0;
        whole.output_padding[i] = window->stride[i] - 1;
    }
    return crop_transposed(builder, TFLITE_COMPUTE(node, &op_conv_transpose, &whole, x, filter, bias), sizes, window);
}

/* TFLite's L2 pooling is the root of the mean square, not of the sum. */
static struct value *import_pool(struct tflite_node *node) {
    enum { SIZES = 3, ACTIVATION = 5 };
    bool is_l2 = node->variant == POOL_LP;
    struct pool_attrs attrs = {
        .kind = is_l2 ? POOL_AVERAGE : node->variant, .window = read_window(node), .layout = CHANNELS_LAST};
    read_pair(node, SIZES, attrs.window.size);
    struct value *x = node->inputs[0];
    struct value *y =
        TFLITE_COMPUTE(node, &op_pool, &attrs, is_l2 ? compose_binary(node->builder, BINARY_MUL, x, x) : x);
    return tflite_activate(node, is_l2 ? compose_unary(node->builder, UNARY_SQRT, y) : y,
                           tflite_activation(node, ACTIVATION));
}

/* ---- Products ---- */

static struct value *import_fully_connected(struct tflite_node *node) {
    enum { ACTIVATION, KEEP_DIMS = 2, ASYMMETRIC_INPUTS, BIAS_TYPE };
    struct value *x = node->inputs[0], *weights = weights_for(node, x, 1), *bias = bias_for(node, x, 2, BIAS_TYPE);
    int64_t depth = last_dimension(node, 1);
    bool is_matrix = x->type.shape.rank == 2 && x->type.shape.dims[1] == depth;
    if (!tflite_integer_option(node, KEEP_DIMS) && !is_matrix) {
        struct value *row =
            depth > 0 ? operand_list_of(node->builder, depth) : compose_shape(node->builder, weights, -1);
        x = compose_reshape(node->builder, x,
                            FOLD(node->builder, &op_concat, NULL, operand_list_of(node->builder, -1), row));
    }
    x = activations_for(node, x, ROW_AXES, tflite_integer_option(node, ASYMMETRIC_INPUTS));
    struct matmul_attrs attrs = {.transpose_weights = true, .activation = tflite_activation(node, ACTIVATION)};
    return TFLITE_COMPUTE(node, &op_matmul, &attrs, x, weights, bias);
}

static struct value *import_batch_matmul(struct tflite_node *node) {
    enum { ADJOINT_X, ADJOINT_WEIGHTS, ASYMMETRIC_INPUTS };
    struct value *x = node->inputs[0], *weights = weights_for(node, x, 1);
    if (tflite_integer_option(node, ADJOINT_X)) {
        int32_t rank = tflite_input_shape(node, 0)->rank;
        if (rank < 2)
            return tflite_refuse(node, "transposing input 0 needs its rank");
        struct transpose_attrs swap = {{.rank = rank}};
        for (int32_t i = 0; i < rank; i++)
            swap.permutation.axes[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
        x = BUILD(node->builder, &op_transpose, &swap, x);
    }
    x = activations_for(node, x, ROW_AXES, tflite_integer_option(node, ASYMMETRIC_INPUTS));
    struct matmul_attrs attrs = {.transpose_weights = tflite_integer_option(node, ADJOINT_WEIGHTS) != 0};
    return TFLITE_COMPUTE(node, &op_matmul, &attrs, x, weights);
}

/* ---- Normalisation and reductions ---- */

static struct value *import_softmax(struct tflite_node *node) {
    struct softmax_attrs attrs = {.axis = -1, .log = node->parsed->code == TFLITE_LOG_SOFTMAX};
    float beta = attrs.log ? 1 : tflite_option(node, 0)->real;
    struct value *x = node->inputs[0];
    if (beta != 1 && !tflite_is_quantized(x))
        x = compose_with_scalar(node->builder, BINARY_MUL, x, beta);
    else if (beta == 0)
        return tflite_refuse(node, "a quantised softmax needs a beta");
    else if (beta != 1)
        attrs.beta = beta;
    return TFLITE_COMPUTE(node, &op_softmax, &attrs, x);
}

/* TFLite's alpha multiplies the sum of squares, and ours their mean. */
static struct value *import_lrn(struct tflite_node *node) {
    enum { RADIUS, BIAS, ALPHA, BETA };
    int32_t size = 2 * (int32_t)clamp_int(tflite_integer_option(node, RADIUS), -1, INT16_MAX) + 1;
    struct lrn_attrs attrs = {.size = size,
                              .alpha = tflite_option(node, ALPHA)->real * (float)size,
                              .beta = tflite_option(node, BETA)->real,
                              .bias = tflite_option(node, BIAS)->real,
                              .axis = -1};
    return BUILD(node->builder, &op_lrn, &attrs, node->inputs[0]);
}

/* TFLite allows an axis to be listed twice. */
static struct value *distinct_axes(struct tflite_node *node) {
    struct value *axes = node->inputs[1];
    int64_t kept[2 * ASSAY_MAX_RANK], rank = node->inputs[0]->type.shape.rank;
    if (!axes->data)
        return axes;
    size_t count = 0, given = shape_count(&axes->type.shape);
    for (size_t i = 0; i < given && count < COUNT_OF(kept); i++) {
        int64_t axis = constant_integer(axes, i);
        kept[count] = axis < 0 && rank > 0 && axis >= -rank ? axis + rank : axis;
        size_t first = 0;
        while (kept[first] != kept[count])
            first++;
        count += first == count;
    }
    return count == given && axes->type.shape.rank <= 1 ? axes : builder_integers(node->builder, kept, count);
}

static struct value *import_reduce(struct tflite_node *node) {
    struct reduce_attrs attrs = {node->variant, tflite_integer_option(node, 0) != 0, AXES_NONE};
    return TFLITE_COMPUTE(node, &op_reduce, &attrs, node->inputs[0], distinct_axes(node));
}

static struct value *import_arg_reduce(struct tflite_node *node) {
    tflite_option(node, 0); /* repeats the output's type */
    struct arg_reduce_attrs attrs = {.find_min = node->parsed->code == TFLITE_ARG_MIN,
                                     .axis = tflite_axis_input(node, 1)};
    struct value *places = BUILD(node->builder, &op_arg_reduce, &attrs, node->inputs[0]);
    return compose_cast(node->builder, places, tflite_output_type(node, 0)->dtype);
}

/* ---- Resizing ---- */

static struct value *import_resize(struct tflite_node *node) {
    bool is_nearest = node->variant == RESIZE_NEAREST;
    size_t slot = is_nearest ? 0 : 2;
    bool aligns_corners = tflite_integer_option(node, slot), has_half_pixels = tflite_integer_option(node, slot + 1);
    if (aligns_corners && has_half_pixels)
        return tflite_refuse(node, "align_corners together with half_pixel_centers is not supported");
    struct resize_attrs attrs = {.mode = node->variant, .coordinates = COORDINATES_ASYMMETRIC};
    if (aligns_corners)
        attrs.coordinates = COORDINATES_ALIGN_CORNERS;
    else if (has_half_pixels)
        attrs.coordinates = is_nearest ? COORDINATES_TF_HALF_PIXEL_FOR_NEAREST : COORDINATES_HALF_PIXEL;
    if (is_nearest)
        attrs.rounding = aligns_corners ? NEAREST_PREFER_CEIL : NEAREST_FLOOR;
    struct value *axes = builder_integers(node->builder, (int64_t[]){1, 2}, 2);
    return TFLITE_COMPUTE(node, &op_resize, &attrs, node->inputs[0], NULL, NULL, node->inputs[1], axes);
}

const struct tflite_importer TFLITE_LAYERS[] = {
    {TFLITE_CONV_2D, import_conv, 2, 3, 0, NULL},
    {TFLITE_DEPTHWISE_CONV_2D, import_depthwise_conv, 2, 3, 0, NULL},
    {TFLITE_TRANSPOSE_CONV, import_transpose_conv, 3, 4, 0, NULL},
    {TFLITE_AVERAGE_POOL_2D, import_pool, 1, 1, POOL_AVERAGE, NULL},
    {TFLITE_MAX_POOL_2D, import_pool, 1, 1, POOL_MAX, NULL},
    {TFLITE_L2_POOL_2D, import_pool, 1, 1, POOL_LP, NULL},
    {TFLITE_FULLY_CONNECTED, import_fully_connected, 2, 3, 0, NULL},
    {TFLITE_BATCH_MATMUL, import_batch_matmul, 2, 2, 0, NULL},
    {TFLITE_SOFTMAX, import_softmax, 1, 1, 0, NULL},
    {TFLITE_LOG_SOFTMAX, import_softmax, 1, 1, 0, NULL},
    {TFLITE_LOCAL_RESPONSE_NORMALIZATION, import_lrn, 1, 1, 0, NULL},
    {TFLITE_MEAN, import_reduce, 2, 2, REDUCE_MEAN, NULL},
    {TFLITE_SUM, import_reduce, 2, 2, REDUCE_SUM, NULL},
    {TFLITE_REDUCE_MAX, import_reduce, 2, 2, REDUCE_MAX, NULL},
    {TFLITE_REDUCE_MIN, import_reduce, 2, 2, REDUCE_MIN, NULL},
    {TFLITE_REDUCE_PROD, import_reduce, 2, 2, REDUCE_PRODUCT, NULL},
    {TFLITE_REDUCE_ANY, import_reduce, 2, 2, REDUCE_MAX, NULL},
    {TFLITE_REDUCE_ALL, import_reduce, 2, 2, REDUCE_MIN, NULL},
    {TFLITE_ARG_MAX, import_arg_reduce, 2, 2, 0, NULL},
    {TFLITE_ARG_MIN, import_arg_reduce, 2, 2, 0, NULL},
    {TFLITE_RESIZE_BILINEAR, import_resize, 2, 2, RESIZE_LINEAR, NULL},
    {TFLITE_RESIZE_NEAREST_NEIGHBOR, import_resize, 2, 2, RESIZE_NEAREST, NULL},
    {0},
};
