/* Caffe2's operators that make a tensor. In an init net they give constants, which are the model's weights. */
#include "formats/caffe2/node.h"
#include "ops/random.h"
#include "passes/rewrite.h"

#include <math.h>
#include <string.h>

/* A few bytes of a file can ask for any amount of memory. */
enum { MOST_MADE_UP_WEIGHTS = 1 << 27 };

/* Without a "shape", a scalar's. */
static assay_shape given_shape(struct caffe2_node *node) {
    int32_t dims[ASSAY_MAX_RANK];
    size_t rank = caffe2_int_list(node, "shape", dims, ASSAY_MAX_RANK);
    if (rank > ASSAY_MAX_RANK)
        builder_fail(node->builder, ASSAY_UNSUPPORTED, "more than %d axes are not supported", ASSAY_MAX_RANK);
    assay_shape shape = {0};
    for (; (size_t)shape.rank < rank && shape.rank < ASSAY_MAX_RANK; shape.rank++)
        shape.dims[shape.rank] = dims[shape.rank];
    if (node->builder->status == ASSAY_OK)
        node->builder->status = shape_check(&shape, ASSAY_BAD_MODEL, node->builder->error);
    return node->builder->status == ASSAY_OK ? shape : (assay_shape){0};
}

/* A constant for the caller to fill with that many values. */
static struct value *new_given(struct caffe2_node *node, assay_dtype dtype, size_t count, void **data) {
    struct type type = {.dtype = dtype, .shape = given_shape(node)};
    if (count != shape_count(&type.shape))
        builder_fail(node->builder, ASSAY_BAD_MODEL, "it has %zu values for the shape %s", count,
                     shape_text(&type.shape).text);
    return builder_new_constant(node->builder, &type, data);
}

/* The variant is the default dtype. */
static struct value *import_given(struct caffe2_node *node) {
    assay_dtype dtype = caffe2_dtype(node, "dtype", (assay_dtype)node->variant);
    const struct caffe2_argument *values =
        caffe2_argument(node, "values", dtype_is_float(dtype) ? ARGUMENT_FLOATS : ARGUMENT_INTS);
    void *data;
    struct value *constant = new_given(node, dtype, values ? values->count : 0, &data);
    if (constant && values)
        caffe2_store_list(node->builder, values, dtype, data);
    return constant;
}

static struct value *import_given_bytes(struct caffe2_node *node) {
    const struct caffe2_argument *values = caffe2_argument(node, "values", ARGUMENT_STRINGS);
    struct bytes bytes = values && values->count == 1 ? values->string : (struct bytes){0};
    void *data;
    struct value *constant = new_given(node, ASSAY_UINT8, bytes.length, &data);
    if (constant && bytes.length)
        memcpy(data, bytes.data, bytes.length);
    return constant;
}

static struct value *settle(const struct caffe2_node *node, struct value *value) {
    if (!node->in_init_net || !value)
        return value;
    if (shape_is_known(&value->type.shape) && shape_count(&value->type.shape) > MOST_MADE_UP_WEIGHTS)
        builder_fail(node->builder, ASSAY_UNSUPPORTED, "filling more than 2^27 elements is not supported");
    return node->builder->status == ASSAY_OK ? value_fold(node->builder, value) : NULL;
}

static struct value *fill_shape(struct caffe2_node *node) {
    struct builder *builder = node->builder;
    struct value *input = caffe2_input(node, 0), *extra = caffe2_ints_constant(node, "extra_shape");
    bool is_shape = caffe2_flag(node, "input_as_shape", false);
    assay_shape given = given_shape(node);
    if (input ? given.rank > 0 : is_shape || extra)
        builder_fail(builder, ASSAY_BAD_MODEL, "its shape must come either from \"shape\" or from an input");
    if (!input)
        return builder_integers(builder, given.dims, (size_t)given.rank);
    struct value *shape = is_shape ? input : settle(node, compose_shape(builder, input, 0));
    return extra ? settle(node, JOIN(builder, shape, extra)) : shape;
}

static struct value *import_constant(struct caffe2_node *node) {
    struct builder *builder = node->builder;
    const struct caffe2_argument *value = caffe2_find_argument(node->op, "value");
    bool is_integer = value && value->field == ARGUMENT_INT;
    assay_dtype dtype = caffe2_dtype(node, "dtype", is_integer ? ASSAY_INT64 : ASSAY_FLOAT32);
    caffe2_argument(node, "value", is_integer ? ARGUMENT_INT : ARGUMENT_FLOAT);
    double real = is_integer ? (double)value->integer : value ? value->real : 0;
    struct value *scalar = is_integer && dtype == ASSAY_INT64 /* which a double would round */
                               ? value_fold(builder, compose_to_scalar(builder, INTEGERS(builder, value->integer)))
                               : builder_scalar(builder, dtype, real);
    return settle(node, BUILD(builder, &op_expand, NULL, scalar, fill_shape(node)));
}

static struct value *draw(struct caffe2_node *node, enum distribution distribution, double scale, double offset) {
    struct builder *builder = node->builder;
    struct random_attrs attrs = {.distribution = distribution, .dtype = ASSAY_FLOAT32, .stream = node->serial};
    struct value *drawn = settle(node, BUILD(builder, &op_random, &attrs, fill_shape(node)));
    struct value *scaled = settle(node, compose_with_scalar(builder, BINARY_MUL, drawn, scale));
    return offset != 0 ? settle(node, compose_with_scalar(builder, BINARY_ADD, scaled, offset)) : scaled;
}

static struct value *import_uniform(struct caffe2_node *node) {
    double low = caffe2_float(node, "min", 0), high = caffe2_float(node, "max", 1);
    return draw(node, RANDOM_UNIFORM, high - low, low);
}

static struct value *import_gaussian(struct caffe2_node *node) {
    double mean = caffe2_float(node, "mean", 0), deviation = caffe2_float(node, "std", 1);
    return draw(node, RANDOM_NORMAL, deviation, mean);
}

/* How many elements there are for each index along `axis`. */
static double fan(struct caffe2_node *node, int axis) {
    assay_shape shape = given_shape(node);
    if (axis < shape.rank && shape_count(&shape) > 0)
        return (double)shape_count(&shape) / (double)shape.dims[axis];
    builder_fail(node->builder, ASSAY_BAD_MODEL, "it cannot fill the shape %s", shape_text(&shape).text);
    return 1;
}

static struct value *import_xavier(struct caffe2_node *node) {
    double limit = sqrt(3 / fan(node, 0));
    return draw(node, RANDOM_UNIFORM, 2 * limit, -limit);
}

static struct value *import_msra(struct caffe2_node *node) {
    return draw(node, RANDOM_NORMAL, sqrt(2 / fan(node, 1)), 0);
}

const struct caffe2_operator CAFFE2_FILLS[] = {
    {"ConstantFill", import_constant, 0, 1, 0, 0},
    {"GaussianFill", import_gaussian, 0, 1, 0, 0},
    {"GivenTensorBoolFill", import_given, 0, 0, ASSAY_BOOL, 0},
    {"GivenTensorByteStringToUInt8Fill", import_given_bytes, 0, 0, 0, 0},
    {"GivenTensorDoubleFill", import_given, 0, 0, ASSAY_FLOAT64, 0},
    {"GivenTensorFill", import_given, 0, 0, ASSAY_FLOAT32, 0},
    {"GivenTensorFp16Fill", import_given, 0, 0, ASSAY_FLOAT16, 0},
    {"GivenTensorInt64Fill", import_given, 0, 0, ASSAY_INT64, 0},
    {"GivenTensorIntFill", import_given, 0, 0, ASSAY_INT32, 0},
    {"MSRAFill", import_msra, 0, 0, 0, 0},
    {"UniformFill", import_uniform, 0, 1, 0, 0},
    {"XavierFill", import_xavier, 0, 0, 0, 0},
    {0},
};
