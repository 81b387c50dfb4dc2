/* Convolutions and matmuls whose factors are dequantised bytes, and what follows an integer product. */
#include "ops/quantized/integer_ops.h"
#include "ops/quantized/rescale.h"
#include "ops/rules.h"
#include "ops/window.h"
#include "passes/integer_nodes.h"
#include "passes/linear.h"

#include <math.h>

/* A channel whose weights have all but died has a tiny scale. */
static const float SMALLEST_WEIGHT_SCALE = 0x1p-100F, LARGEST_WEIGHT_SCALE = 0x1p24F;

struct factors {
    const struct node *node;
    struct value *x, *weights;
    union {
        struct conv_attrs conv;
        struct matmul_attrs matmul;
    } attrs;
    int channel_axis; /* of the weights */
};

static bool suits_channels(const struct factors *factors) {
    const struct type *type = &factors->weights->type;
    const struct quantization *quantization = type->quantization;
    if (!dtype_is_byte(type->dtype) || check_scales(type, "it", true, NULL) != ASSAY_OK)
        return false;
    for (size_t i = 0; i < quantization->count; i++)
        if (quantization->scales[i] < SMALLEST_WEIGHT_SCALE || quantization->scales[i] > LARGEST_WEIGHT_SCALE)
            return false;
    return quantization->count == 1 ||
           (type->shape.rank >= 2 && resolve_axis(quantization->axis, type->shape.rank) == factors->channel_axis);
}

static bool find_factors(const struct node *node, struct factors *factors) {
    if (!node || (node->op != &op_conv && node->op != &op_matmul) || node_input(node, LINEAR_RESIDUAL) ||
        node_activation(node)->kind != UNARY_IDENTITY)
        return false;
    *factors = (struct factors){.node = node, .x = activation_behind(node->inputs[LINEAR_X])};
    const struct value *weights = node->inputs[LINEAR_WEIGHTS];
    if (node->op == &op_conv) {
        factors->attrs.conv = *(const struct conv_attrs *)node->attrs;
    } else {
        struct matmul_attrs *attrs = &factors->attrs.matmul;
        *attrs = *(const struct matmul_attrs *)node->attrs;
        const struct node *transpose = value_made_by(weights, &op_transpose);
        if (transpose && weights->type.shape.rank == 2 && transpose_permutation(transpose).axes[0] == 1) {
            attrs->transpose_weights = !attrs->transpose_weights;
            weights = transpose->inputs[0];
        }
        factors->channel_axis = weights->type.shape.rank - (attrs->transpose_weights ? 2 : 1);
    }
    if (!factors->x || !value_made_by(weights, &op_dequantize))
        return false;
    factors->weights = weights->producer->inputs[0];
    return suits_channels(factors);
}

static float sum_scale(const struct factors *factors, size_t channel) {
    return scale_of(&factors->x->type, 0) * scale_of(&factors->weights->type, channel);
}

/* The int32 constant behind a bias, if it has one element for each channel, in units of the sum, at most `room`. */
static struct value *integer_bias(const struct factors *factors, const struct value *bias, double room) {
    struct value *stored = value_made_by(bias, &op_dequantize) ? bias->producer->inputs[0] : NULL;
    int64_t channels = factors->weights->type.shape.dims[factors->channel_axis];
    if (!stored || !stored->data || stored->type.dtype != ASSAY_INT32 ||
        !shape_equal(&stored->type.shape, &(assay_shape){1, {channels}}))
        return NULL;
    for (size_t c = 0; c < (size_t)channels; c++)
        if (zero_point_of(&stored->type, c) != 0 || scale_of(&stored->type, c) != sum_scale(factors, c) ||
            fabs(constant_real(stored, c)) > room)
            return NULL;
    return stored;
}

struct value *build_linear_recipe(struct builder *builder, const struct value *value, const struct unary_attrs *clip,
                                  const struct type *result) {
    const struct node *node = value->producer;
    const struct value *bias = NULL;
    if (node && is_binary(node, BINARY_ADD)) {
        size_t side = value_made_by(node->inputs[0], &op_matmul) ? 0 : 1;
        bias = node->inputs[1 - side];
        node = value_made_by(node->inputs[side], &op_matmul);
    }
    struct factors factors;
    if (!find_factors(node, &factors) || (bias && node_input(node, LINEAR_BIAS)))
        return NULL;
    const assay_shape *shape = &factors.weights->type.shape;
    if (!factors.weights->data || shape->rank < 2 || shape_count(shape) == 0)
        return NULL;
    size_t terms = shape_count(shape) / (size_t)shape->dims[factors.channel_axis];
    double room = INT32_MAX - 255.0 * 255 * (double)terms;
    bias = bias ? bias : node_input(node, LINEAR_BIAS);
    struct value *inputs[] = {factors.x, factors.weights, integer_bias(&factors, bias, room)};
    if (room < 0 || (bias && !inputs[LINEAR_BIAS]))
        return NULL;
    *(node->op == &op_conv ? &factors.attrs.conv.activation : &factors.attrs.matmul.activation) = *clip;
    builder->source = node->source;
    return build_float_recipe(builder, node->op, &factors.attrs, inputs, COUNT_OF(inputs), result);
}

static struct value *zero_points_of(struct builder *builder, const struct type *type) {
    const struct quantization *quantization = type->quantization;
    void *data;
    struct type vector = {.dtype = type->dtype, .shape = {1, {(int64_t)quantization->count}}};
    struct value *constant = builder_new_constant(builder, &vector, &data);
    for (size_t i = 0; constant && i < quantization->count; i++)
        ((uint8_t *)data)[i] = (uint8_t)quantization->zero_points[i];
    return constant;
}

void become_integer_product(struct builder *builder, struct node *node) {
    struct factors factors;
    /* In small groups, and above all depthwise, the float kernels are the faster. */
    if (!find_factors(node, &factors) || (node->op == &op_conv && factors.attrs.conv.groups != 1))
        return;
    size_t count = factors.weights->type.quantization->count;
    void *data;
    struct value *scales =
        builder_new_constant(builder, &(struct type){.dtype = ASSAY_FLOAT32, .shape = {1, {(int64_t)count}}}, &data);
    for (size_t i = 0; scales && i < count; i++)
        ((float *)data)[i] = sum_scale(&factors, i);
    struct value *inputs[] = {factors.x,
                              factors.weights,
                              zero_points_of(builder, &factors.x->type),
                              zero_points_of(builder, &factors.weights->type),
                              scales,
                              node_input(node, LINEAR_BIAS)};
    node_become(builder, node, node->op == &op_conv ? &op_integer_conv : &op_integer_matmul, &factors.attrs, inputs,
                COUNT_OF(inputs));
}

static const struct node *lone_integer_product(const struct value *value) {
    const struct node *node = value->use_count == 1 ? value->producer : NULL;
    return node && (node->op == &op_integer_conv || node->op == &op_integer_matmul) ? node : NULL;
}

/* Whether the operand broadcasts to the product's result, and varies along its channels at most. */
static bool is_per_channel(const struct value *operand, const struct node *product) {
    const assay_shape *shape = &operand->type.shape, *result = output_shape(product, 0);
    if (!shape_is_known(shape) || !shape_is_known(result) || shape->rank > result->rank ||
        input_shape(product, LINEAR_WEIGHTS)->rank < 2)
        return false;
    int axis = product->op == &op_integer_conv
                   ? channel_axis(((const struct conv_attrs *)product->attrs)->layout, result->rank)
                   : result->rank - 1;
    int own_axis = axis - (result->rank - shape->rank);
    size_t count = shape_count(shape);
    return count == 1 ||
           (own_axis >= 0 && (size_t)shape->dims[own_axis] == count && (size_t)result->dims[axis] == count);
}

/* A product with scales does not wrap its sums, as the file's int32 does. */
static bool may_wrap(const struct node *product) {
    const assay_shape *x = input_shape(product, LINEAR_X), *filter = input_shape(product, LINEAR_WEIGHTS);
    size_t depth = product->op == &op_integer_conv ? shape_span(filter, 1, filter->rank) : (size_t)x->dims[x->rank - 1];
    return depth > LONGEST_SAFE_SUM;
}

void fuse_integer_epilogue(struct builder *builder, struct node *node) {
    bool scales = is_binary(node, BINARY_MUL);
    if ((!scales && !is_binary(node, BINARY_ADD)) || node->outputs[0]->type.dtype != ASSAY_FLOAT32)
        return;
    size_t slot = scales ? INTEGER_SCALES : INTEGER_BIAS;
    for (size_t side = 0; side < 2; side++) {
        const struct value *sums = node->inputs[side];
        if (scales && (!value_made_by(sums, &op_cast) || sums->use_count != 1))
            continue;
        const struct node *product = lone_integer_product(scales ? sums->producer->inputs[0] : sums);
        if (!product || node_input(product, slot) || !is_per_channel(node->inputs[1 - side], product) ||
            (scales && may_wrap(product)))
            continue;
        struct value *inputs[INTEGER_INPUT_COUNT];
        for (size_t i = 0; i < INTEGER_INPUT_COUNT; i++)
            inputs[i] = i == slot ? node->inputs[1 - side] : node_input(product, i);
        node_take_over(builder, node, product, product->attrs, inputs, INTEGER_INPUT_COUNT);
        return;
    }
}
