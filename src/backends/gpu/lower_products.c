/* The operators that are float products, and matmul. */
#include "backends/gpu/product.h"
#include "ops/attention.h"
#include "ops/matmul.h"
#include "ops/recurrent.h"

enum { MOST_TERMS = 1 << 25 }; /* so that an int counts the vectors of a packed panel */

/* Inner axes of the batch along which the weights stay the same become further rows. */
static bool describe_batch(const struct matmul_geometry *geometry, struct product_params *params) {
    int64_t results = (int64_t)(geometry->rows * geometry->columns);
    for (int axis = geometry->batch.rank; axis-- > 0; results *= geometry->batch.dims[axis]) {
        struct batch_loop loop = {
            .extent = (int32_t)geometry->batch.dims[axis],
            .x = (int32_t)(geometry->x_batch_strides[axis] * (int64_t)(geometry->rows * geometry->depth)),
            .y = (int32_t)results,
            .weights = (int32_t)(geometry->weight_batch_strides[axis] * (int64_t)(geometry->depth * geometry->columns)),
        };
        if (params->loop_count == 0 && loop.weights == 0)
            params->rows *= loop.extent;
        else if (!add_batch_loop(params, loop))
            return false;
    }
    return true;
}

static bool lower_matmul(struct lowering *lowering) {
    const struct matmul_attrs *attrs = lowering->node->attrs;
    if (!is_float_product(lowering->node, &attrs->activation))
        return false;
    struct matmul_geometry geometry = matmul_geometry(lowering->node);
    struct product_operands operands = linear_operands(lowering);
    struct product product = dense_product(geometry.rows, geometry.columns, geometry.depth);
    product.params.epilogue = epilogue_of(&attrs->activation, operands);
    if (geometry.depth > MOST_TERMS || !describe_batch(&geometry, &product.params))
        return false;
    struct weight_source weights = {{lowering_input(lowering, LINEAR_WEIGHTS)},
                                    {.column_stride = (int32_t)geometry.weight_column_stride,
                                     .depth_stride = (int32_t)geometry.weight_depth_stride}};
    product_prepare(lowering, &product, weights);
    product_launch(lowering, &product, operands);
    lowering->step->kernel = "matmul";
    lowering->step->overwritable = INPUT(LINEAR_RESIDUAL);
    return true;
}

const struct gpu_lowering GPU_PRODUCTS[] = {
    {&op_conv, gpu_lower_conv}, {&op_conv_transpose, gpu_lower_conv},
    {&op_matmul, lower_matmul}, {&op_attention, gpu_lower_attention},
    {&op_rnn, gpu_lower_cell},  {&op_gru, gpu_lower_cell},
    {&op_lstm, gpu_lower_cell}, {0},
};
