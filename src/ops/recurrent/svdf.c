/* The SVDF cell, for floats and for integers. A filter's memory holds its last results, oldest first. */
#include "base/arithmetic.h"
#include "ops/quantized/rescale.h"
#include "ops/recurrent/sequence.h"

#include <inttypes.h>
#include <string.h>

struct svdf_sizes {
    size_t batches, features, filters, memory, rank, units;
};

static struct svdf_sizes svdf_sizes(const struct node *node) {
    const struct svdf_attrs *attrs = node->attrs;
    size_t filters = matrix_size(node, SVDF_TIME_WEIGHTS, 0), rank = (size_t)max_int(attrs->rank, 1);
    return (struct svdf_sizes){.batches = matrix_size(node, SVDF_X, 0),
                               .features = matrix_size(node, SVDF_X, 1),
                               .filters = filters,
                               .memory = matrix_size(node, SVDF_TIME_WEIGHTS, 1),
                               .rank = rank,
                               .units = filters / rank};
}

static assay_status svdf_types(const struct node *node, assay_error *error) {
    TRY(check_present(node, INPUT(SVDF_MEMORY), error));
    return infer_common_float_type(node, error);
}

static assay_status svdf_shapes(const struct node *node, assay_error *error) {
    const struct svdf_attrs *attrs = node->attrs;
    if (input_shape(node, SVDF_X)->rank != 2)
        return FAIL(error, ASSAY_BAD_MODEL, "the input has shape %s, but must be a matrix",
                    shape_text(input_shape(node, SVDF_X)).text);
    struct svdf_sizes sizes = svdf_sizes(node);
    TRY(check_matrix(node, SVDF_TIME_WEIGHTS, sizes.filters, sizes.memory, error));
    TRY(check_matrix(node, SVDF_FEATURE_WEIGHTS, sizes.filters, sizes.features, error));
    if (attrs->rank < 1 || sizes.units * sizes.rank != sizes.filters)
        return FAIL(error, ASSAY_BAD_MODEL, "%zu filters do not divide by the rank %" PRId32, sizes.filters,
                    attrs->rank);
    TRY(check_vector(node, SVDF_BIAS, sizes.units, error));
    set_sequence_shape(node, sizes.units);
    return infer_state_shape(node, SVDF_MEMORY, 1, sizes.batches, sizes.filters * sizes.memory, error);
}

static size_t svdf_term_count(const struct svdf_sizes *sizes) {
    return max_size(sizes->features, sizes->rank * sizes->memory + 1);
}

static size_t svdf_scratch_bytes(const struct node *node) {
    struct svdf_sizes sizes = svdf_sizes(node);
    return step_scratch_bytes(svdf_term_count(&sizes), sizes.features + sizes.filters * sizes.memory);
}

static assay_status svdf_reference(const struct evaluation *evaluation) {
    const struct svdf_attrs *attrs = evaluation->node->attrs;
    const struct wide_tensor *inputs = evaluation->inputs;
    struct svdf_sizes sizes = svdf_sizes(evaluation->node);
    struct terms terms = terms_start(evaluation, svdf_term_count(&sizes));
    struct estimate *x = step_estimates(evaluation, svdf_term_count(&sizes)), *memory = x + sizes.features;
    size_t width = sizes.filters * sizes.memory, span = sizes.rank * sizes.memory;
    for (size_t batch = 0; batch < sizes.batches && !pool_is_stopped(evaluation->pool); batch++) {
        load_row(&inputs[SVDF_X], batch, sizes.features, x);
        load_row(&inputs[SVDF_MEMORY], batch, width, memory);
        memmove(memory, memory + 1, (width - 1) * sizeof *memory);
        for (size_t filter = 0; filter < sizes.filters; filter++) {
            add_products(&terms, &inputs[SVDF_FEATURE_WEIGHTS], filter, x, sizes.features);
            memory[(filter + 1) * sizes.memory - 1] = take_sum(&terms);
        }
        for (size_t unit = 0; unit < sizes.units; unit++) {
            add_products(&terms, &inputs[SVDF_TIME_WEIGHTS], unit, memory + unit * span, span);
            add_element(&terms, &inputs[SVDF_BIAS], unit);
            store_estimate(&evaluation->outputs[0], batch * sizes.units + unit,
                           step_activate(&terms, &attrs->activation, take_sum(&terms)));
        }
        store_row(evaluation, 1, batch, width, memory);
    }
    return ASSAY_OK;
}

static assay_status svdf_check_types(const struct node *node, assay_error *error) {
    const struct svdf_attrs *attrs = node->attrs;
    TRY(check_present(node, INPUT(SVDF_MEMORY), error));
    TRY(check_integer_inputs(node, INPUT(SVDF_X) | INPUT(SVDF_FEATURE_WEIGHTS), ASSAY_INT8, error));
    TRY(check_integer_inputs(node, INPUT(SVDF_TIME_WEIGHTS) | INPUT(SVDF_MEMORY), ASSAY_INT16, error));
    TRY(check_integer_inputs(node, INPUT(SVDF_BIAS), ASSAY_INT32, error));
    if (node->outputs[0]->type.dtype != ASSAY_INT8 || attrs->activation.kind != UNARY_IDENTITY ||
        node->output_count != 2)
        return FAIL(error, ASSAY_UNSUPPORTED, "the integer recipe gives int8 and its memory, and has no activation");
    node->outputs[1]->type = node->inputs[SVDF_MEMORY]->type;
    node->outputs[1]->type.shape = OPEN_SHAPE;
    return check_scales(&node->outputs[0]->type, "the result", false, error);
}

/* In float32, as TFLite does. */
static struct rescale product_rescale(const struct node *node, size_t input, size_t weights,
                                      const struct type *result) {
    float product = scale_of(&node->inputs[input]->type, 0) * scale_of(&node->inputs[weights]->type, 0);
    return rescale_of(product / scale_of(result, 0), node->rounding);
}

static assay_status svdf_quantized_reference(const struct evaluation *evaluation) {
    const struct wide_tensor *inputs = evaluation->inputs, *x = &inputs[SVDF_X], *bias = &inputs[SVDF_BIAS];
    struct wide_tensor *y = &evaluation->outputs[0], *memory = &evaluation->outputs[1];
    struct svdf_sizes sizes = svdf_sizes(evaluation->node);
    struct rescale to_memory = product_rescale(evaluation->node, SVDF_X, SVDF_FEATURE_WEIGHTS, &memory->type);
    struct rescale to_result = product_rescale(evaluation->node, SVDF_MEMORY, SVDF_TIME_WEIGHTS, &y->type);
    memcpy(memory->cells, inputs[SVDF_MEMORY].cells + 1, (memory->count - 1) * sizeof(union cell));
    for (size_t i = 0; i < sizes.batches * sizes.filters && !pool_is_stopped(evaluation->pool); i++) {
        int64_t sum = integer_row_product(&inputs[SVDF_FEATURE_WEIGHTS], i % sizes.filters,
                                          x->cells + i / sizes.filters * sizes.features, sizes.features,
                                          zero_point_of(&x->type, 0));
        memory->cells[(i + 1) * sizes.memory - 1].integer =
            clamp_int(rescale_apply(&to_memory, sum), INT16_MIN, INT16_MAX);
    }
    size_t span = sizes.rank * sizes.memory;
    for (size_t i = 0; i < y->count; i++) {
        int64_t sum =
            integer_row_product(&inputs[SVDF_TIME_WEIGHTS], i % sizes.units, memory->cells + i * span, span, 0);
        sum += bias->cells ? bias->cells[i % sizes.units].integer : 0;
        y->cells[i].integer =
            clamp_int(rescale_apply(&to_result, sum) + zero_point_of(&y->type, 0), INT8_MIN, INT8_MAX);
    }
    return ASSAY_OK;
}

static double svdf_flops(const struct node *node) {
    struct svdf_sizes sizes = svdf_sizes(node);
    return 2 * (double)sizes.batches * (double)sizes.filters * (double)(sizes.features + sizes.memory);
}

static const struct attr_field SVDF_FIELDS[] = {
    ATTR_FIELD(struct svdf_attrs, rank, ATTR_INT),
    ATTR_FIELD(struct svdf_attrs, activation, ATTR_UNARY),
    {0},
};

static const struct quantized_op QUANTIZED_SVDF = {.check_types = svdf_check_types,
                                                   .reference = svdf_quantized_reference};

const struct op op_svdf = {
    .name = "svdf",
    .min_inputs = 3,
    .max_inputs = SVDF_INPUT_COUNT,
    .max_outputs = 2,
    .attrs_size = sizeof(struct svdf_attrs),
    .fields = SVDF_FIELDS,
    .infer_types = svdf_types,
    .infer_shapes = svdf_shapes,
    .reference = svdf_reference,
    .scratch_bytes = svdf_scratch_bytes,
    .flops = svdf_flops,
    .quantized = &QUANTIZED_SVDF,
};
