#include "ops/quantized/integer_ops.h"

#include "ops/matmul.h"
#include "ops/product.h"
#include "ops/rules.h"
#include "ops/window.h"

bool has_float_recipe(const struct op *op, const void *attrs) {
    if (op == &op_binary)
        return ((const struct binary_attrs *)attrs)->kind <= BINARY_MUL;
    if (op == &op_pool)
        return ((const struct pool_attrs *)attrs)->kind == POOL_AVERAGE;
    return op == &op_reduce && ((const struct reduce_attrs *)attrs)->kind <= REDUCE_MEAN;
}

struct value *build_float_recipe(struct builder *builder, const struct op *op, const void *attrs,
                                 struct value *const *inputs, size_t input_count, const struct type *result) {
    struct node_spec spec = {.op = op,
                             .attrs = attrs,
                             .inputs = inputs,
                             .input_count = input_count,
                             .rounding = ROUNDING_FLOAT,
                             .result = result};
    const struct node *node = builder_node(builder, &spec);
    return node ? node->outputs[0] : NULL;
}

static assay_status check_factor(const struct value *factor, const struct value *zero_point, assay_error *error) {
    assay_dtype dtype = factor->type.dtype;
    if (!dtype_is_byte(dtype))
        return FAIL(error, ASSAY_UNSUPPORTED, "it multiplies int8 and uint8, not %s", assay_dtype_name(dtype));
    if (zero_point && zero_point->type.dtype != dtype)
        return FAIL(error, ASSAY_BAD_MODEL, "the zero point is %s, but the quantised tensor is %s",
                    assay_dtype_name(zero_point->type.dtype), assay_dtype_name(dtype));
    return ASSAY_OK;
}

static assay_status product_types(const struct node *node, assay_error *error) {
    const struct value *scales = node_input(node, INTEGER_SCALES), *bias = node_input(node, INTEGER_BIAS);
    TRY(check_factor(node->inputs[LINEAR_X], node_input(node, INTEGER_X_ZERO_POINT), error));
    TRY(check_factor(node->inputs[LINEAR_WEIGHTS], node_input(node, INTEGER_WEIGHT_ZERO_POINT), error));
    if ((scales && scales->type.dtype != ASSAY_FLOAT32) || (bias && (!scales || bias->type.dtype != ASSAY_FLOAT32)))
        return FAIL(error, ASSAY_BAD_MODEL, "the scales must be float32, as must a bias, which needs them");
    set_output_dtype(node, 0, scales ? ASSAY_FLOAT32 : ASSAY_INT32);
    return ASSAY_OK;
}

static bool has_one_or(const struct node *node, size_t index, size_t count) {
    size_t given = node_input(node, index) ? shape_count(input_shape(node, index)) : 1;
    return given == 1 || given == count;
}

static assay_status refuse_shape(const struct node *node, size_t index, assay_error *error) {
    return FAIL(error, ASSAY_BAD_MODEL, "a %s of shape %s does not suit a product of shapes %s and %s",
                index < INTEGER_SCALES ? "zero point" : "scale or bias", shape_text(input_shape(node, index)).text,
                shape_text(input_shape(node, LINEAR_X)).text, shape_text(input_shape(node, LINEAR_WEIGHTS)).text);
}

static assay_status check_channels(const struct node *node, size_t first, size_t channels, assay_error *error) {
    for (size_t i = first; i < INTEGER_INPUT_COUNT; i++)
        if (!has_one_or(node, i, channels))
            return refuse_shape(node, i, error);
    return ASSAY_OK;
}

static assay_status conv_shapes(const struct node *node, assay_error *error) {
    TRY(window_infer_shapes(node, error));
    if (!has_one_or(node, INTEGER_X_ZERO_POINT, 1))
        return refuse_shape(node, INTEGER_X_ZERO_POINT, error);
    return check_channels(node, INTEGER_WEIGHT_ZERO_POINT, (size_t)window_geometry(node).output_channels, error);
}

/* Zero points are taken round and round, so a set for each matrix must follow the last axes of the batch. */
static assay_status check_zero_points(const struct node *node, size_t index, const assay_shape *batch,
                                      const size_t matrix[2], assay_error *error) {
    if (has_one_or(node, index, 1))
        return ASSAY_OK;
    const assay_shape *shape = input_shape(node, index);
    int rank = shape->rank;
    bool fits = rank == 1 ? (size_t)shape->dims[0] == matrix[0] * matrix[1]
                          : rank <= batch->rank + 2 && (size_t)shape->dims[rank - 2] == matrix[0] &&
                                (size_t)shape->dims[rank - 1] == matrix[1];
    if (!fits)
        return refuse_shape(node, index, error);
    for (int axis = 0; axis < rank - 2; axis++)
        if (shape->dims[axis] != batch->dims[batch->rank + 2 - rank + axis] && shape_span(shape, 0, axis + 1) != 1)
            return FAIL(error, ASSAY_UNSUPPORTED,
                        "zero points of shape %s that broadcast over an inner batch axis "
                        "are not supported",
                        shape_text(shape).text);
    return ASSAY_OK;
}

static assay_status matmul_shapes(const struct node *node, assay_error *error) {
    struct node factors = *node;
    factors.input_count = 2;
    TRY(op_matmul.infer_shapes(&factors, error));
    struct matmul_geometry geometry = matmul_geometry(node);
    TRY(check_zero_points(node, INTEGER_X_ZERO_POINT, &geometry.batch, (size_t[]){geometry.rows, 1}, error));
    TRY(check_zero_points(node, INTEGER_WEIGHT_ZERO_POINT, &geometry.batch, (size_t[]){1, geometry.columns}, error));
    return check_channels(node, INTEGER_SCALES, geometry.columns, error);
}

/* `run` consecutive results share a channel. */
static void scale_sums(const struct evaluation *evaluation, size_t run) {
    const struct wide_tensor *scales = &evaluation->inputs[INTEGER_SCALES], *bias = &evaluation->inputs[INTEGER_BIAS];
    const struct wide_tensor *y = &evaluation->outputs[0];
    for (size_t i = 0; scales->cells && i < y->count; i++) {
        float real = (float)y->cells[i].integer * (float)scales->cells[i / run % scales->count].real;
        y->cells[i].real = bias->cells ? real + (float)bias->cells[i / run % bias->count].real : real;
    }
}

static assay_status product_reference(const struct evaluation *evaluation) {
    const struct node *node = evaluation->node;
    const struct wide_tensor *inputs = evaluation->inputs;
    struct wide_tensor factors[LINEAR_INPUT_COUNT] = {inputs[LINEAR_X], inputs[LINEAR_WEIGHTS]};
    struct wide_tensor sums = evaluation->outputs[0];
    sums.type.dtype = ASSAY_INT64;
    sums.bounds = NULL;
    struct evaluation summing = *evaluation;
    summing.inputs = factors;
    summing.outputs = &sums;
    struct zero_points zero_points = {inputs[INTEGER_X_ZERO_POINT], inputs[INTEGER_WEIGHT_ZERO_POINT]};
    size_t run = 1;
    if (node->op == &op_integer_conv) {
        conv_product(&summing, &zero_points);
        run = (size_t)spatial_strides(&sums.type.shape, ((const struct conv_attrs *)node->attrs)->layout).channel;
    } else {
        matmul_product(&summing, &zero_points);
    }
    scale_sums(evaluation, run);
    return ASSAY_OK;
}

static const struct op *float_form(const struct node *node) {
    return node->op == &op_integer_conv ? &op_conv : &op_matmul;
}

static size_t scratch_bytes(const struct node *node) {
    return float_form(node)->scratch_bytes(node);
}

static double flops(const struct node *node) {
    return float_form(node)->flops(node);
}

static const struct attr_field CONV_FIELDS[] = {
    ATTR_FIELD(struct conv_attrs, window, ATTR_WINDOW),
    ATTR_FIELD(struct conv_attrs, groups, ATTR_INT),
    ATTR_FIELD(struct conv_attrs, layout, ATTR_LAYOUT),
    {0},
};

const struct op op_integer_conv = {
    .name = "integer_conv",
    .min_inputs = 2,
    .max_inputs = INTEGER_INPUT_COUNT,
    .attrs_size = sizeof(struct conv_attrs),
    .fields = CONV_FIELDS,
    .aligned_inputs = INPUT(LINEAR_X),
    .infer_types = product_types,
    .infer_shapes = conv_shapes,
    .reference = product_reference,
    .scratch_bytes = scratch_bytes,
    .flops = flops,
};

static const struct attr_field MATMUL_FIELDS[] = {ATTR_FIELD(struct matmul_attrs, transpose_weights, ATTR_BOOL), {0}};

const struct op op_integer_matmul = {
    .name = "integer_matmul",
    .min_inputs = 2,
    .max_inputs = INTEGER_INPUT_COUNT,
    .attrs_size = sizeof(struct matmul_attrs),
    .fields = MATMUL_FIELDS,
    .infer_types = product_types,
    .infer_shapes = matmul_shapes,
    .reference = product_reference,
    .scratch_bytes = scratch_bytes,
    .flops = flops,
};

static assay_status look_up_types(const struct node *node, assay_error *error) {
    const struct type *table = &node->inputs[1]->type;
    if (!dtype_is_byte(node->inputs[0]->type.dtype) || !dtype_is_byte(table->dtype) ||
        !shape_equal(&table->shape, &(assay_shape){1, {BYTE_VALUES}}))
        return FAIL(error, ASSAY_BAD_MODEL, "it takes bytes, and a table of a byte for each");
    node->outputs[0]->type = (struct type){table->dtype, OPEN_SHAPE, table->quantization};
    return ASSAY_OK;
}

static assay_status look_up_reference(const struct evaluation *evaluation) {
    const struct wide_tensor *x = &evaluation->inputs[0], *table = &evaluation->inputs[1];
    for (size_t i = 0; i < x->count; i++)
        evaluation->outputs[0].cells[i] = table->cells[(uint8_t)x->cells[i].integer];
    return ASSAY_OK;
}

const struct op op_look_up = {
    .name = "look_up",
    .min_inputs = 2,
    .max_inputs = 2,
    .aligned_inputs = INPUT(0),
    .infer_types = look_up_types,
    .infer_shapes = infer_same_shape,
    .reference = look_up_reference,
};
