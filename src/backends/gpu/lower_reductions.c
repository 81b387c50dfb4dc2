/* Reductions over any axes, and the table of the operators that work along axes or over windows. */
#include "backends/gpu/lower_reductions.h"

#include "backends/common/node_shapes.h"
#include "ops/indexing.h"
#include "ops/sampling.h"

#include <stdio.h>

bool has_plain_elements(const struct node *node) {
    return !node->rounding && shape_count(input_shape(node, 0)) > 0;
}

bool has_float32_elements(const struct node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->type.dtype != ASSAY_FLOAT32)
            return false;
    return has_plain_elements(node);
}

bool find_stored_type(assay_dtype dtype, struct stored_type *type) {
    const struct dtype_traits *traits = dtype_traits(dtype);
    bool is_float = dtype == ASSAY_FLOAT32;
    *type = (struct stored_type){(int32_t)traits->size, is_float || traits->kind == KIND_SIGNED, is_float};
    return is_float || dtype == ASSAY_BOOL ||
           (dtype_is_integer(dtype) && dtype != ASSAY_UINT64 && (size_t)traits->bits == 8 * traits->size);
}

struct run_prelude run_prelude(const struct lowering *lowering, const char *more) {
    struct run_prelude prelude;
    (void)snprintf(prelude.text, sizeof prelude.text, "#define RUN %zu\n%s", run_length(lowering), more);
    return prelude;
}

static const struct recipe {
    const char *kernel;
    enum reducer reducer;
    enum line_term term;
    enum reduced_ending ending;
} RECIPES[REDUCE_KIND_COUNT] = {
    [REDUCE_SUM] = {"reduce_sum", REDUCER_SUM, TERM_PLAIN, ENDING_NONE},
    [REDUCE_MEAN] = {"reduce_mean", REDUCER_SUM, TERM_PLAIN, ENDING_QUOTIENT},
    [REDUCE_MAX] = {"reduce_max", REDUCER_MAX, TERM_PLAIN, ENDING_NONE},
    [REDUCE_MIN] = {"reduce_min", REDUCER_MIN, TERM_PLAIN, ENDING_NONE},
    [REDUCE_PRODUCT] = {"reduce_product", REDUCER_PRODUCT, TERM_PLAIN, ENDING_NONE},
    [REDUCE_L1] = {"reduce_l1", REDUCER_SUM, TERM_ABSOLUTE, ENDING_NONE},
    [REDUCE_L2] = {"reduce_l2", REDUCER_SUM, TERM_SQUARE, ENDING_ROOT},
    [REDUCE_SUM_SQUARE] = {"reduce_sum_square", REDUCER_SUM, TERM_SQUARE, ENDING_NONE},
    [REDUCE_LOG_SUM] = {"reduce_log_sum", REDUCER_SUM, TERM_PLAIN, ENDING_LOGARITHM},
    [REDUCE_LOG_SUM_EXP] = {"reduce_log_sum_exp", REDUCER_EXPONENTIALS, TERM_PLAIN, ENDING_LOGARITHM},
};

static const struct reducing_kernel {
    const char *file, *entry;
    size_t partial_bytes;
} INTEGER_KERNEL = {"reductions/reduce_integers.cl", "reduce_integers", sizeof(int64_t)},
  FLOAT_KERNELS[] = {
      [REDUCER_SUM] = {"reductions/reduce.cl", "reduce_sum", sizeof(float)},
      [REDUCER_MAX] = {"reductions/reduce.cl", "reduce_extreme", sizeof(float)},
      [REDUCER_MIN] = {"reductions/reduce.cl", "reduce_extreme", sizeof(float)},
      [REDUCER_PRODUCT] = {"reductions/reduce_product.cl", "reduce_product", 2 * sizeof(float)},
      [REDUCER_EXPONENTIALS] = {"reductions/reduce.cl", "reduce_exponentials", 2 * sizeof(float)},
};

/* The last run of adjacent reduced axes. `shape` is left with 1 for each, and `last` is the last of them. */
static struct axis_split take_last_run(assay_shape *shape, uint32_t reduced, int *last) {
    int first, end;
    find_last_run(shape, reduced, &first, &end);
    struct axis_split split = {shape_span(shape, 0, first), shape_span(shape, first, end),
                               shape_span(shape, end, shape->rank)};
    for (int axis = first; axis < end; axis++)
        shape->dims[axis] = 1;
    *last = end - 1;
    return split;
}

void launch_reduction(struct lowering *lowering, enum reduce_kind kind, assay_shape shape, uint32_t axes,
                      size_t divisor) {
    const struct recipe *recipe = &RECIPES[kind];
    struct reduce_params params = {.reducer = recipe->reducer, .is_first = true, .divisor = (int32_t)divisor};
    (void)find_stored_type(lowering->node->inputs[0]->type.dtype, &params.type);
    const struct reducing_kernel *kernel = params.type.is_float ? &FLOAT_KERNELS[recipe->reducer] : &INTEGER_KERNEL;
    bool may_take_vectors =
        limits_of(lowering)->is_cpu && params.type.is_float && (kind == REDUCE_SUM || kind == REDUCE_MEAN);
    for (struct place x = lowering_input(lowering, 0); !params.is_last; params.is_first = false) {
        int last_axis;
        struct axis_split split = take_last_run(&shape, axes, &last_axis);
        size_t lanes = may_take_vectors && split.inner % LINE_LANES == 0 ? LINE_LANES : 1;
        split.inner /= lanes;
        params.lines = lines_in_pieces(lowering, split);
        if (params.lines.pieces > 1)
            shape.dims[last_axis] = params.lines.pieces;
        size_t results = shape_count(&shape);
        params.is_last = results == shape_count(output_shape(lowering->node, 0));
        params.term = params.is_first ? (int32_t)recipe->term : TERM_PLAIN;
        params.ending = params.is_last ? (int32_t)recipe->ending : ENDING_NONE;
        struct place y =
            params.is_last ? lowering_output(lowering, 0) : lowering_scratch(lowering, results * kernel->partial_bytes);
        const char *entry = lanes > 1 ? "sum_of_vectors" : kernel->entry;
        launch_teams(lowering, &params.lines,
                     (struct gpu_launch){kernel->file, NULL, entry, &params, sizeof params, .operands = {y, x}});
        x = y;
    }
}

static bool gpu_lower_reduce(struct lowering *lowering) {
    const struct node *node = lowering->node;
    enum reduce_kind kind = ((const struct reduce_attrs *)node->attrs)->kind;
    struct stored_type type;
    if (node->rounding || !find_stored_type(node->inputs[0]->type.dtype, &type))
        return false;
    size_t results = shape_count(output_shape(node, 0)), terms = shape_count(input_shape(node, 0)) / results;
    /* Of integers, these are worked out in double. */
    bool is_real = RECIPES[kind].ending == ENDING_ROOT || RECIPES[kind].ending == ENDING_LOGARITHM;
    if (!type.is_float && (is_real || terms == 0))
        return false;
    lowering->step->kernel = RECIPES[kind].kernel;
    if (terms == 0)
        launch_reduction(lowering, kind, (assay_shape){2, {(int64_t)results, 0}}, 1U << 1, terms);
    else
        launch_reduction(lowering, kind, *input_shape(node, 0), reduce_axes(node), terms);
    return true;
}

const struct gpu_lowering GPU_REDUCTIONS[] = {
    {&op_reduce, gpu_lower_reduce},
    {&op_arg_reduce, gpu_lower_arg_reduce},
    {&op_top_k, gpu_lower_top_k},
    {&op_cumulate, gpu_lower_cumulate},
    {&op_softmax, gpu_lower_softmax},
    {&op_layer_norm, gpu_lower_layer_norm},
    {&op_group_norm, gpu_lower_group_norm},
    {&op_batch_norm, gpu_lower_batch_norm},
    {&op_lrn, gpu_lower_lrn},
    {&op_pool, gpu_lower_pool},
    {&op_resize, gpu_lower_resize},
    {&op_grid_sample, gpu_lower_grid_sample},
    {NULL, NULL},
};
