/* ONNX Runtime's operators on weights that are quantised in blocks. The weights are dequantised here, once. */
#include "base/arithmetic.h"
#include "formats/compose.h"
#include "formats/onnx/node.h"
#include "ops/rules.h"

/* A constant that is read in rows along its last axis. Those of uint8 may hold several numbers in a byte. */
struct packed_rows {
    const struct value *constant;
    int bits;
    size_t row_size; /* in the constant's own elements */
};

struct blocked_weights {
    assay_shape shape;
    int axis, bits;
    size_t block_size;
    const struct value *data, *scales, *zero_points;
};

static int bits_of(const struct value *constant, int bits) {
    return constant->type.dtype == ASSAY_UINT8 ? bits : 8;
}

/* False unless the constant holds just so many rows of that length. */
static bool find_rows(const struct value *constant, int bits, size_t rows, size_t length, struct packed_rows *found) {
    *found =
        (struct packed_rows){constant, bits_of(constant, bits), divide_up(length * (size_t)bits_of(constant, bits), 8)};
    size_t count = shape_count(&constant->type.shape);
    return count % rows == 0 && count / rows == found->row_size;
}

/* The first number of a byte is in its lowest bits. */
static double number_at(const struct packed_rows *rows, size_t row, size_t column) {
    size_t bit = column * (size_t)rows->bits, index = row * rows->row_size + bit / 8;
    if (rows->bits == 8)
        return constant_real(rows->constant, index);
    return ((const uint8_t *)rows->constant->data)[index] >> bit % 8 & ((1 << rows->bits) - 1);
}

/* The data's rows are `stored_length` numbers long, padding included. */
static struct value *dequantize_blocks(struct builder *builder, const struct blocked_weights *weights,
                                       size_t stored_length) {
    assay_shape shape = weights->shape, blocks = shape;
    int last = shape.rank - 1;
    if (builder->status != ASSAY_OK ||
        (builder->status = shape_check(&shape, ASSAY_BAD_MODEL, builder->error)) != ASSAY_OK)
        return NULL;
    blocks.dims[weights->axis] = (int64_t)divide_up((size_t)shape.dims[weights->axis], weights->block_size);
    size_t row_count = shape_span(&shape, 0, last), block_row = (size_t)blocks.dims[last];
    struct packed_rows data, zero_points = {0};
    if (!shape_count(&shape) || !find_rows(weights->data, weights->bits, row_count, stored_length, &data) ||
        shape_count(&weights->scales->type.shape) != shape_count(&blocks) ||
        !dtype_is_float(weights->scales->type.dtype) ||
        (weights->zero_points &&
         !find_rows(weights->zero_points, weights->bits, shape_span(&blocks, 0, last), block_row, &zero_points))) {
        builder_fail(builder, ASSAY_BAD_MODEL, "the data, scales and zero points do not make weights of shape %s",
                     shape_text(&shape).text);
        return NULL;
    }
    void *reals;
    assay_dtype dtype = weights->scales->type.dtype;
    struct value *result = builder_new_constant(builder, &(struct type){.dtype = dtype, .shape = shape}, &reals);
    struct axis_split split = split_at_axis(&shape, weights->axis);
    double middle = weights->data->type.dtype == ASSAY_UINT8 ? 1 << (weights->bits - 1) : 0;
    for (size_t i = 0, length = (size_t)shape.dims[last]; result && i < row_count * length; i++) {
        size_t outer = i / split.inner / split.length, along = i / split.inner % split.length;
        size_t block =
            (outer * (size_t)blocks.dims[weights->axis] + along / weights->block_size) * split.inner + i % split.inner;
        double zero = zero_points.constant ? number_at(&zero_points, block / block_row, block % block_row) : middle;
        union cell cell = {.real = (number_at(&data, i / length, i % length) - zero) *
                                   constant_real(weights->scales, block)};
        cells_store(dtype, &cell, 1, (char *)reals + i * assay_dtype_size(dtype));
    }
    return result;
}

/* False if the node is refused, or invalid. The scales are input 2 and the zero points input 3. */
static bool read_blocks(struct node_import *node, size_t data, int32_t block_size, struct blocked_weights *weights) {
    *weights = (struct blocked_weights){.bits = onnx_int(node, "bits", 4),
                                        .block_size = (size_t)block_size,
                                        .data = onnx_constant_input(node, data),
                                        .scales = onnx_constant_input(node, 2),
                                        .zero_points = onnx_constant_input(node, 3)};
    if (!weights->data || !weights->scales || (!weights->zero_points && onnx_input(node, 3)))
        return onnx_refuse(node, "weights, scales or zero points that are not constants are not supported") != NULL;
    if ((weights->bits != 2 && weights->bits != 4 && weights->bits != 8) || block_size < 1)
        return onnx_refuse(node, "blocks of %d numbers of %d bits are not supported", block_size, weights->bits) !=
               NULL;
    return true;
}

static struct value *import_matmul(struct node_import *node) {
    enum { GROUP_INDICES = 4, BIAS };
    struct builder *builder = node->builder;
    int32_t columns = onnx_required_int(node, "N"), depth = onnx_required_int(node, "K");
    bool is_prepacked = onnx_int(node, "weight_prepacked", 0) != 0;
    onnx_dismiss(node, "accuracy_level"); /* permits less accuracy, and never asks for it */
    struct blocked_weights weights;
    if (!read_blocks(node, 1, onnx_required_int(node, "block_size"), &weights))
        return NULL;
    if (is_prepacked || onnx_input(node, GROUP_INDICES) || !shape_count(&weights.data->type.shape))
        return onnx_refuse(node, "weights that are prepacked, empty or grouped by \"g_idx\" are not supported");
    weights.shape = (assay_shape){2, {columns, depth}};
    weights.axis = 1;
    struct value *reals = dequantize_blocks(builder, &weights, round_up((size_t)max_int(depth, 0), weights.block_size));
    struct matmul_attrs attrs = {.transpose_weights = true};
    return BUILD(builder, &op_matmul, &attrs, node->inputs[0], reals, onnx_input(node, BIAS));
}

static struct value *import_gather(struct node_import *node) {
    struct builder *builder = node->builder;
    struct axis_attrs attrs = {onnx_int(node, "gather_axis", 0)};
    int32_t axis = onnx_int(node, "quantize_axis", 1);
    struct blocked_weights weights;
    if (!read_blocks(node, 0, onnx_int(node, "block_size", 128), &weights) || builder->status != ASSAY_OK)
        return NULL;
    weights.shape = weights.data->type.shape;
    if ((builder->status = check_axis(axis, weights.shape.rank, builder->error)) != ASSAY_OK)
        return NULL;
    weights.axis = resolve_axis(axis, weights.shape.rank);
    int64_t *length = &weights.shape.dims[weights.shape.rank - 1];
    *length *= 8 / bits_of(weights.data, weights.bits);
    return BUILD(builder, &op_gather, &attrs, dequantize_blocks(builder, &weights, (size_t)*length), node->inputs[1]);
}

const struct onnx_operator ONNX_BLOCK_WEIGHTS[] = {
    {"com.microsoft.GatherBlockQuantized", import_gather, 1, 3, 4, 0},
    {"com.microsoft.MatMulNBits", import_matmul, 1, 3, 6, 0},
    {0},
};
