/* The reference gives no bounds: the verifier replays the nodes that were fused, and carries theirs. */
#include "ops/pooled_conv.h"

#include "ops/rules.h"

static assay_status pooled_conv_shapes(const struct node *node, assay_error *error) {
    const struct window *window = &((const struct pool_attrs *)node->attrs)->window;
    assay_shape *shape = output_shape(node, 0);
    *shape = *input_shape(node, LINEAR_X);
    for (int i = 0; i < 2; i++)
        shape->dims[1 + i] = (shape->dims[1 + i] - window->size[i]) / window->stride[i] + 1;
    shape->dims[3] = input_shape(node, LINEAR_WEIGHTS)->dims[0];
    return shape_check(shape, ASSAY_BAD_MODEL, error);
}

static assay_status pooled_conv_reference(const struct evaluation *evaluation) {
    const struct window *window = &((const struct pool_attrs *)evaluation->node->attrs)->window;
    const struct wide_tensor *x = &evaluation->inputs[LINEAR_X], *y = &evaluation->outputs[0];
    const union cell *filter = evaluation->inputs[LINEAR_WEIGHTS].cells, *bias = evaluation->inputs[LINEAR_BIAS].cells;
    const int64_t *dims = x->type.shape.dims, taps = (int64_t)window->size[0] * window->size[1];
    int64_t at[ASSAY_MAX_RANK] = {0};
    for (size_t i = 0; i < y->count && !pool_is_stopped(evaluation->pool); i++, shape_next_index(&y->type.shape, at)) {
        double sum = 0;
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t line = at[0] * dims[1] + at[1] * window->stride[0] + tap / window->size[1];
            int64_t pixel = line * dims[2] + at[2] * window->stride[1] + tap % window->size[1];
            for (int64_t k = 0; k < dims[3]; k++)
                sum += x->cells[pixel * dims[3] + k].real * filter[at[3] * dims[3] + k].real;
        }
        y->cells[i].real = sum / (double)taps + (bias ? bias[at[3]].real : 0);
    }
    return ASSAY_OK;
}

static double pooled_conv_flops(const struct node *node) {
    return count_input_elements(node) + 2 * count_output_elements(node) * (double)input_shape(node, LINEAR_X)->dims[3];
}

static const struct attr_field POOLED_CONV_FIELDS[] = {ATTR_FIELD(struct pool_attrs, window, ATTR_WINDOW), {0}};

const struct op op_pooled_conv = {
    .name = "pooled_conv",
    .min_inputs = 2,
    .max_inputs = 3,
    .attrs_size = sizeof(struct pool_attrs),
    .fields = POOLED_CONV_FIELDS,
    .infer_shapes = pooled_conv_shapes,
    .reference = pooled_conv_reference,
    .flops = pooled_conv_flops,
};
