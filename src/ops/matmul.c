#include "ops/matmul.h"

#include "ops/product.h"
#include "ops/quantized/linear.h"
#include "ops/rules.h"

static assay_shape batch_of(const assay_shape *shape) {
    assay_shape batch = *shape;
    batch.rank = shape->rank > 2 ? shape->rank - 2 : 0;
    return batch;
}

static bool settle(const struct node *node, struct matmul_geometry *geometry) {
    const struct matmul_attrs *attrs = node->attrs;
    const assay_shape *x = input_shape(node, LINEAR_X), *weights = input_shape(node, LINEAR_WEIGHTS);
    if (x->rank < 1 || weights->rank < 1)
        return false;
    bool depth_is_last = attrs->transpose_weights || weights->rank == 1;
    size_t last = (size_t)weights->dims[weights->rank - 1];
    size_t before_last = weights->rank > 1 ? (size_t)weights->dims[weights->rank - 2] : 1;
    *geometry = (struct matmul_geometry){
        .rows = x->rank > 1 ? (size_t)x->dims[x->rank - 2] : 1,
        .columns = depth_is_last ? before_last : last,
        .depth = depth_is_last ? last : before_last,
        .weight_depth_stride = depth_is_last ? 1 : last,
        .weight_column_stride = depth_is_last ? last : 1,
    };
    assay_shape x_batch = batch_of(x), weight_batch = batch_of(weights);
    if (geometry->depth != (size_t)x->dims[x->rank - 1] || !shape_broadcast(&x_batch, &weight_batch, &geometry->batch))
        return false;
    shape_broadcast_strides(&x_batch, &geometry->batch, geometry->x_batch_strides);
    shape_broadcast_strides(&weight_batch, &geometry->batch, geometry->weight_batch_strides);
    return true;
}

struct matmul_geometry matmul_geometry(const struct node *node) {
    struct matmul_geometry geometry = {0};
    (void)settle(node, &geometry);
    return geometry;
}

static assay_status matmul_types(const struct node *node, assay_error *error) {
    const struct matmul_attrs *attrs = node->attrs;
    bool has_epilogue = attrs->activation.kind != UNARY_IDENTITY || node_input(node, LINEAR_RESIDUAL);
    if (has_epilogue && !dtype_is_float(node->inputs[LINEAR_X]->type.dtype))
        return FAIL(error, ASSAY_UNSUPPORTED, "only floats can have a fused residual or activation");
    return infer_common_type(node, error);
}

static assay_status matmul_infer_shapes(const struct node *node, assay_error *error) {
    const struct matmul_attrs *attrs = node->attrs;
    const assay_shape *x = input_shape(node, LINEAR_X), *weights = input_shape(node, LINEAR_WEIGHTS);
    struct matmul_geometry geometry;
    if (!settle(node, &geometry))
        return FAIL(error, ASSAY_BAD_MODEL, "shapes %s and %s%s cannot be multiplied", shape_text(x).text,
                    shape_text(weights).text, attrs->transpose_weights ? " (transposed)" : "");
    assay_shape shape = geometry.batch;
    if (x->rank > 1)
        shape.dims[shape.rank++] = (int64_t)geometry.rows;
    if (weights->rank > 1)
        shape.dims[shape.rank++] = (int64_t)geometry.columns;
    *output_shape(node, 0) = shape;
    return product_check_addends(node, (int64_t)geometry.columns, error);
}

static size_t matrix_index(const assay_shape *batch, const int64_t *strides, size_t flat) {
    size_t index = 0;
    for (int i = batch->rank - 1; i >= 0; i--) {
        index += flat % (size_t)batch->dims[i] * (size_t)strides[i];
        flat /= (size_t)batch->dims[i];
    }
    return index;
}

static void gather_row(const void *context, size_t batch, size_t row, const union cell *x, union cell *to) {
    const struct matmul_geometry *geometry = context;
    x += (matrix_index(&geometry->batch, geometry->x_batch_strides, batch) * geometry->rows + row) * geometry->depth;
    for (size_t k = 0; k < geometry->depth; k++)
        to[k] = x[k];
}

static void gather_column(const void *context, size_t batch, size_t column, const union cell *weights, union cell *to) {
    const struct matmul_geometry *geometry = context;
    size_t matrix = matrix_index(&geometry->batch, geometry->weight_batch_strides, batch);
    size_t start = matrix * geometry->depth * geometry->columns + column * geometry->weight_column_stride;
    for (size_t k = 0; k < geometry->depth; k++)
        to[k] = weights[start + k * geometry->weight_depth_stride];
}

static size_t locate_row(const void *context, size_t batch, size_t row) {
    const struct matmul_geometry *geometry = context;
    return (batch * geometry->rows + row) * geometry->columns;
}

void matmul_product(const struct evaluation *evaluation, const struct zero_points *zero_points) {
    struct matmul_geometry geometry = matmul_geometry(evaluation->node);
    struct product product = {
        .batches = shape_count(&geometry.batch),
        .rows = geometry.rows,
        .columns = geometry.columns,
        .depth = geometry.depth,
        .context = &geometry,
        .gather_row = gather_row,
        .gather_column = gather_column,
        .locate_row = locate_row,
        .column_stride = 1,
        .bias_groups = 1,
        .zero_points = zero_points,
    };
    product_evaluate(evaluation, &product);
}

static assay_status matmul_reference(const struct evaluation *evaluation) {
    const struct matmul_attrs *attrs = evaluation->node->attrs;
    matmul_product(evaluation, NULL);
    product_finish(evaluation, &attrs->activation);
    return ASSAY_OK;
}

static size_t matmul_scratch_bytes(const struct node *node) {
    return product_scratch_bytes(matmul_geometry(node).depth);
}

static double matmul_flops(const struct node *node) {
    return 2 * (double)shape_count(output_shape(node, 0)) * (double)matmul_geometry(node).depth;
}

static const struct attr_field MATMUL_FIELDS[] = {
    ATTR_FIELD(struct matmul_attrs, transpose_weights, ATTR_BOOL),
    ATTR_FIELD(struct matmul_attrs, activation, ATTR_UNARY),
    {0},
};

static const struct quantized_op QUANTIZED_MATMUL = {.check_types = check_quantized_linear,
                                                     .reference = matmul_reference};

const struct op op_matmul = {
    .name = "matmul",
    .min_inputs = 2,
    .max_inputs = LINEAR_INPUT_COUNT,
    .attrs_size = sizeof(struct matmul_attrs),
    .fields = MATMUL_FIELDS,
    .infer_types = matmul_types,
    .infer_shapes = matmul_infer_shapes,
    .reference = matmul_reference,
    .scratch_bytes = matmul_scratch_bytes,
    .flops = matmul_flops,
    .quantized = &QUANTIZED_MATMUL,
};
