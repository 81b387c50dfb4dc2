/* Reductions, softmax and normalisation. */
#include "backends/cpu/lower.h"

/* Axes `first` to `end` - 1 as the one that is worked along. `cost` is in instructions a vector. */
static struct axis_params along_axes(const struct lowering *lowering, const assay_shape *shape, int first, int end,
                                     size_t cost) {
    struct axis_params axis = {shape_span(shape, 0, first), shape_span(shape, first, end),
                               shape_span(shape, end, shape->rank), 0};
    size_t lanes = kernels_of(lowering)->lanes, strips = divide_up(axis.inner, lanes);
    if (axis.inner == 1)
        axis.per_task = items_per_task(lowering, axis.outer, cost * (divide_up(axis.length, lanes) + 4));
    else
        axis.per_task = lanes * min_size(items_per_task(lowering, axis.outer * strips, cost * axis.length), strips);
    return axis;
}

static size_t axis_tasks(const struct axis_params *axis) {
    return axis->inner == 1 ? divide_up(axis->outer, axis->per_task)
                            : axis->outer * divide_up(axis->inner, axis->per_task);
}

static void launch_reduce(struct lowering *lowering, struct reduce_params params, struct place y, struct place x,
                          struct place centres) {
    if (params.axis.inner > 1)
        params.axis.per_task = round_up(params.axis.per_task, WIDE_STRIPS * kernels_of(lowering)->lanes);
    lowering_launch(lowering, LAUNCH(kernels_of(lowering)->reduce, params, axis_tasks(&params.axis), y, x, centres));
}

void launch_sum_of_rows(struct lowering *lowering, struct place y, struct place x, size_t rows, size_t columns) {
    assay_shape shape = {2, {(int64_t)rows, (int64_t)columns}};
    struct reduce_params params = {along_axes(lowering, &shape, 0, 1, 2), REDUCER_SUM, .divisor = 1};
    launch_reduce(lowering, params, y, x, NO_OPERAND);
}

/* A column is walked a vector wide. One that is taller than this leaves the cache before its neighbour's turn. */
enum { TALL_COLUMN = 1024, MOST_PIECE_ROWS = 256, FEWEST_PIECE_ROWS = 16 };

/* The rows of the equal pieces in which to reduce a column: all of them, unless it is tall and can be divided. */
static size_t piece_rows(size_t length) {
    for (size_t rows = MOST_PIECE_ROWS; length > TALL_COLUMN && rows >= FEWEST_PIECE_ROWS; rows--)
        if (length % rows == 0)
            return rows;
    return length;
}

/* Takes the last run of reduced axes, or pieces of it, off `shape`, and returns it as [outer][length][inner]. */
static assay_shape take_last_run(assay_shape *shape, uint32_t reduced) {
    int first, end;
    find_last_run(shape, reduced, &first, &end);
    size_t length = shape_span(shape, first, end), inner = shape_span(shape, end, shape->rank);
    size_t rows = inner > 1 ? piece_rows(length) : length;
    for (int axis = first; axis < end; axis++)
        shape->dims[axis] = axis + 1 < end ? 1 : (int64_t)(length / rows);
    return (assay_shape){3, {(int64_t)(shape_count(shape) / inner), (int64_t)rows, (int64_t)inner}};
}

/* Many rows that are no longer than these are worth transposing. */
enum { SHORT_SUM = 12, SHORT_SOFTMAX = 32, MANY_ROWS = 16 };

static struct place turn_rows_into_columns(struct lowering *lowering, assay_shape *run, struct place rows) {
    struct place columns = lowering_scratch(lowering, shape_count(run) * sizeof(float));
    launch_transposition(lowering, columns, rows, (size_t)run->dims[0], (size_t)run->dims[1]);
    *run = (assay_shape){3, {1, run->dims[1], run->dims[0]}};
    return columns;
}

bool lower_reduce(struct lowering *lowering) {
    static const struct {
        enum reducer reducer;
        const char *kernel;
    } RECIPES[REDUCE_KIND_COUNT] = {
        [REDUCE_SUM] = {REDUCER_SUM, "reduce_sum"},
        [REDUCE_MEAN] = {REDUCER_SUM, "reduce_mean"},
        [REDUCE_MAX] = {REDUCER_MAX, "reduce_max"},
        [REDUCE_MIN] = {REDUCER_MIN, "reduce_min"},
        [REDUCE_L2] = {REDUCER_SQUARED_DEVIATION, "reduce_l2"},
        [REDUCE_SUM_SQUARE] = {REDUCER_SQUARED_DEVIATION, "reduce_sum_square"},
    };
    const struct node *node = lowering->node;
    enum reduce_kind kind = ((const struct reduce_attrs *)node->attrs)->kind;
    if (!RECIPES[kind].kernel)
        return false;
    lowering->step->kernel = RECIPES[kind].kernel;
    assay_shape rest = *input_shape(node, 0);
    size_t results = shape_count(output_shape(node, 0)), terms = shape_count(&rest) / results;
    struct reduce_params params = {.reducer = RECIPES[kind].reducer};
    struct place x = lowering_input(lowering, 0);
    for (bool is_last = false; !is_last;) {
        assay_shape run = take_last_run(&rest, reduce_axes(node));
        is_last = shape_count(&rest) == results;
        if (run.dims[2] == 1 && run.dims[1] <= SHORT_SUM && run.dims[0] >= MANY_ROWS && kernels_of(lowering)->lanes > 1)
            x = turn_rows_into_columns(lowering, &run, x);
        params.axis = along_axes(lowering, &run, 1, 2, 2);
        params.divisor = is_last && kind == REDUCE_MEAN ? (float)terms : 1;
        params.takes_root = is_last && kind == REDUCE_L2;
        struct place y =
            is_last ? lowering_output(lowering, 0) : lowering_scratch(lowering, shape_count(&rest) * sizeof(float));
        launch_reduce(lowering, params, y, x, NO_OPERAND);
        params.reducer = params.reducer == REDUCER_SQUARED_DEVIATION ? REDUCER_SUM : params.reducer;
        x = y;
    }
    return true;
}

bool lower_arg_reduce(struct lowering *lowering) {
    const struct arg_reduce_attrs *attrs = lowering->node->attrs;
    const struct type *x = &lowering->node->inputs[0]->type;
    if (x->dtype != ASSAY_FLOAT32)
        return false;
    struct axis_split split = split_at_axis(&x->shape, attrs->axis);
    size_t results = split.outer * split.inner, per_task = items_per_task(lowering, results, 4 * split.length);
    struct arg_reduce_params params = {
        {split.outer, split.length, split.inner, per_task}, attrs->find_min, attrs->last_of_ties};
    lowering->step->kernel = attrs->find_min ? "arg_min" : "arg_max";
    lowering_launch(lowering, LAUNCH(kernels_of(lowering)->arg_reduce, params, divide_up(results, per_task),
                                     lowering_output(lowering, 0), lowering_input(lowering, 0)));
    return true;
}

bool lower_softmax(struct lowering *lowering) {
    const struct softmax_attrs *attrs = lowering->node->attrs;
    const assay_shape *shape = input_shape(lowering->node, 0);
    int axis = resolve_axis(attrs->axis, shape->rank);
    struct axis_params params = along_axes(lowering, shape, axis, axis + 1, 24);
    lowering->step->kernel = attrs->log ? "log_softmax" : "softmax";
    lowering->step->overwritable = attrs->log ? 0 : INPUT(0);
    const struct cpu_kernels *kernels = kernels_of(lowering);
    bool has_short_rows = !attrs->log && params.inner == 1 && params.length <= SHORT_SOFTMAX &&
                          params.outer >= MANY_ROWS && kernels->lanes > 1;
    kernel_fn *kernel = has_short_rows ? kernels->short_softmax : attrs->log ? kernels->log_softmax : kernels->softmax;
    struct launch launch =
        LAUNCH(kernel, params, axis_tasks(&params), lowering_output(lowering, 0), lowering_input(lowering, 0));
    launch.thread_scratch_bytes = has_short_rows ? TRANSPOSED_ROWS * params.length * sizeof(float) : 0;
    lowering_launch(lowering, launch);
    return true;
}

static bool takes_only_float32(const struct node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->type.dtype != ASSAY_FLOAT32)
            return false;
    return true;
}

/* Whether a scale or a bias has one element for each of a row's, and is the same for all rows. */
static bool spans_row(const struct value *operand, const assay_shape *x, int first_axis) {
    if (!operand)
        return true;
    const assay_shape *shape = &operand->type.shape;
    int row_start = (int)max_int(shape->rank - (x->rank - first_axis), 0);
    return shape_span(shape, 0, row_start) == 1 && shape_count(shape) == shape_span(x, first_axis, x->rank);
}

bool lower_layer_norm(struct lowering *lowering) {
    const struct node *node = lowering->node;
    const struct layer_norm_attrs *attrs = node->attrs;
    const assay_shape *shape = input_shape(node, 0);
    int first = resolve_axis(attrs->first_axis, shape->rank);
    if (node->output_count > 1 || !takes_only_float32(node) || !spans_row(node_input(node, 1), shape, first) ||
        !spans_row(node_input(node, 2), shape, first))
        return false;
    struct layer_norm_params params = {along_axes(lowering, shape, first, shape->rank, 10), attrs->epsilon,
                                       !attrs->uncentred};
    lowering->step->kernel = "layer_norm";
    lowering->step->overwritable = INPUT(0);
    lowering_launch(lowering, LAUNCH(kernels_of(lowering)->layer_norm, params, axis_tasks(&params.axis),
                                     lowering_output(lowering, 0), lowering_input(lowering, 0),
                                     lowering_input(lowering, 1), lowering_input(lowering, 2)));
    return true;
}

bool lower_lrn(struct lowering *lowering) {
    const struct lrn_attrs *attrs = lowering->node->attrs;
    const assay_shape *shape = input_shape(lowering->node, 0);
    int axis = resolve_axis(attrs->axis, shape->rank);
    size_t size = (size_t)attrs->size;
    struct lrn_params params = {along_axes(lowering, shape, axis, axis + 1, max_size(size, 24)), size,
                                attrs->alpha / (float)attrs->size, attrs->bias, attrs->beta == 0.75F};
    if (params.axis.inner != 1 || params.size > params.axis.length || (attrs->beta != 0.5F && !params.three_quarters))
        return false;
    const struct cpu_kernels *kernels = kernels_of(lowering);
    if (is_too_long_for_a_task((double)size * (double)divide_up(params.axis.length, kernels->lanes)))
        return false;
    struct launch launch = LAUNCH(kernels->lrn, params, axis_tasks(&params.axis), lowering_output(lowering, 0),
                                  lowering_input(lowering, 0));
    launch.thread_scratch_bytes = (params.axis.length + params.size + kernels->lanes) * sizeof(float);
    lowering->step->kernel = "lrn";
    lowering->step->overwritable = INPUT(0);
    lowering_launch(lowering, launch);
    return true;
}

/* Normalises x, whose channels lie along `axis`, by the given statistics and the node's inputs 1 and 2. */
static void launch_normalization(struct lowering *lowering, struct normalizer_params params, int axis,
                                 struct place means, struct place variances, size_t x_stride,
                                 struct function activation) {
    const assay_shape *shape = input_shape(lowering->node, 0);
    size_t bytes = (size_t)params.images * params.channels * sizeof(float);
    struct place scales =
        lowering_derive(lowering,
                        LAUNCH(kernels_of(lowering)->normalizer, params, params.images, NO_OPERAND,
                               lowering_input(lowering, 1), lowering_input(lowering, 2), means, variances),
                        3 * bytes);
    struct binary_params scaling = {.combiner = COMBINE_NORMALIZE, .activation = activation};
    int64_t y_strides[ASSAY_MAX_RANK], x_strides[ASSAY_MAX_RANK];
    size_t length = row_length(lowering->node->inputs[0]);
    shape_strides(shape, y_strides);
    shape_strides(shape, x_strides);
    spread_rows(shape->rank, y_strides, length, lowering_output_stride(lowering, 0));
    spread_rows(shape->rank, x_strides, length, x_stride);
    for (int i = 0; i < shape->rank; i++)
        nest_add(&scaling.rows.nest, (size_t)shape->dims[i], y_strides[i], x_strides[i],
                 i == axis                     ? 1
                 : i == 0 && params.images > 1 ? (ptrdiff_t)params.channels
                                               : 0);
    lowering->step->overwritable = INPUT(0);
    launch_binary(lowering, scaling,
                  (struct place[]){lowering_output(lowering, 0), lowering_input(lowering, 0), scales,
                                   place_at(scales, bytes), place_at(scales, 2 * bytes)});
}

bool lower_batch_norm(struct lowering *lowering) {
    const struct batch_norm_attrs *attrs = lowering->node->attrs;
    const assay_shape *shape = input_shape(lowering->node, 0);
    int axis = resolve_axis(attrs->axis, shape->rank);
    struct function activation;
    if (!takes_only_float32(lowering->node) || axis < 0 || axis >= shape->rank || shape->dims[axis] > UINT32_MAX ||
        !find_function(&attrs->activation, &activation))
        return false;
    struct normalizer_params params = {1, (uint32_t)shape->dims[axis], 1, 1, attrs->epsilon};
    lowering->step->kernel = "scale_shift";
    launch_normalization(lowering, params, axis, lowering_input(lowering, 3), lowering_input(lowering, 4),
                         lowering_input_stride(lowering, 0), activation);
    return true;
}

bool lower_group_norm(struct lowering *lowering) {
    const struct node *node = lowering->node;
    const struct group_norm_attrs *attrs = node->attrs;
    const assay_shape *shape = input_shape(node, 0);
    int axis = channel_axis(attrs->layout, shape->rank), first = attrs->layout == CHANNELS_FIRST ? 2 : 1;
    size_t images = (size_t)shape->dims[0], channels = (size_t)shape->dims[axis];
    size_t gammas = shape_count(input_shape(node, 1));
    if (!takes_only_float32(node) || images * channels > UINT32_MAX || gammas != shape_count(input_shape(node, 2)))
        return false;

    struct place means = lowering_scratch(lowering, images * channels * sizeof(float));
    struct place variances = lowering_scratch(lowering, images * channels * sizeof(float));
    struct reduce_params moments = {.axis = along_axes(lowering, shape, first, first + shape->rank - 2, 2),
                                    .reducer = REDUCER_DEVIATION};
    moments.divisor = (float)moments.axis.length;
    launch_reduce(lowering, moments, means, lowering_input(lowering, 0), NO_OPERAND);
    moments.reducer = REDUCER_SQUARED_DEVIATION;
    launch_reduce(lowering, moments, variances, lowering_input(lowering, 0), means);

    struct normalizer_params params = {(uint32_t)images, (uint32_t)channels,
                                       attrs->groups ? (uint32_t)channels / (uint32_t)attrs->groups : 1,
                                       (uint32_t)(channels / gammas), attrs->epsilon};
    lowering->step->kernel = "group_norm";
    launch_normalization(lowering, params, axis, means, variances, row_length(node->inputs[0]), (struct function){0});
    return true;
}
