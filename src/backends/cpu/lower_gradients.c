/* The operators that only training needs. */
#include "backends/cpu/lower_gradients.h"
#include "ops/gradients.h"

enum {
    /* A sum over pixels is cut into blocks until there are this many tasks. It decides the order of additions, and so
     * must not depend on the machine. */
    WANTED_TASKS = 16,
    /* A copied panel serves a task's rows, and a transposed stretch its columns. */
    TASK_ROWS = 192,
    TASK_COLUMNS = 256,
    FEWEST_DEPTHWISE_PIXELS = 128, /* in a block */
    /* Taps are numbered in floats. */
    MAX_POOL_TAPS = 1 << 23,
};

bool lower_clip_gradient(struct lowering *lowering) {
    const struct cpu_kernels *kernels = kernels_of(lowering);
    const struct unary_attrs *clip = lowering->node->attrs;
    struct unary_params params = {.count = shape_count(output_shape(lowering->node, 0)),
                                  .function = {FUNCTION_CLIP, clip->alpha, clip->beta}};
    params.per_task = items_per_task(lowering, divide_up(params.count, kernels->lanes), 3) * kernels->lanes;
    lowering->step->kernel = "clip_gradient";
    lowering->step->overwritable = INPUT(0) | INPUT(1);
    lowering_launch(lowering,
                    LAUNCH(kernels->clip_gradient, params, divide_up(params.count, params.per_task),
                           lowering_output(lowering, 0), lowering_input(lowering, 0), lowering_input(lowering, 1)));
    return true;
}

bool lower_pool_gradient(struct lowering *lowering) {
    const struct pool_attrs *attrs = lowering->node->attrs;
    struct window_geometry geometry = window_geometry(lowering->node);
    struct pool_gradient_params params = {.channels = (size_t)geometry.input_channels,
                                          .is_max = attrs->kind == POOL_MAX,
                                          .counts_padding = attrs->count_padding};
    if (attrs->layout != CHANNELS_LAST || !windows_meet_input(&geometry) || window_taps(&geometry) > MAX_POOL_TAPS ||
        !find_function(&attrs->input_clip, &params.clip))
        return false;
    find_slides(&geometry, params.axes);
    params.windows_overlap = windows_overlap(&geometry);
    for (const struct slide *axis = params.axes; axis < params.axes + WINDOW_AXES; axis++)
        params.leaves_gaps |= axis->size < axis->stride || axis->output * axis->stride - axis->pad_begin < axis->input;
    size_t images = (size_t)geometry.batch, pieces = divide_up(pool_size(lowering->pool), images);
    params.task_channels = round_up(divide_up(params.channels, pieces), CACHE_LINE / sizeof(float));
    lowering->step->kernel = params.is_max ? "max_pool_gradient" : "average_pool_gradient";
    lowering_launch(lowering,
                    LAUNCH(kernels_of(lowering)->pool_gradient, params,
                           images * divide_up(params.channels, params.task_channels), lowering_output(lowering, 0),
                           lowering_input(lowering, 0), lowering_input(lowering, 1)));
    return true;
}

_Static_assert(sizeof(struct descent_settings) == SETTING_COUNT * sizeof(float), "a member for each setting");

bool lower_descent(struct lowering *lowering) {
    const struct cpu_kernels *kernels = kernels_of(lowering);
    bool is_sgd = lowering->node->op == &op_sgd;
    struct descent_params params = {.count = shape_count(input_shape(lowering->node, 1))};
    params.per_task = items_per_task(lowering, divide_up(params.count, kernels->lanes), 10) * kernels->lanes;
    lowering->step->kernel = lowering->node->op->name;
    lowering_launch(lowering,
                    LAUNCH(is_sgd ? kernels->sgd : kernels->adamw, params, divide_up(params.count, params.per_task),
                           lowering_output(lowering, 0), lowering_input(lowering, 0), lowering_input(lowering, 1),
                           lowering_input(lowering, 2)));
    return true;
}

void launch_in_blocks(struct lowering *lowering, struct launch launch, size_t blocks) {
    size_t count = shape_count(output_shape(lowering->node, 0));
    struct place result = lowering_output(lowering, 0);
    launch.operands[0] = blocks > 1 ? lowering_scratch(lowering, blocks * count * sizeof(float)) : result;
    launch.operands[1] = lowering_input(lowering, 0);
    launch.operands[2] = lowering_input(lowering, 1);
    lowering_launch(lowering, launch);
    if (blocks > 1)
        launch_sum_of_rows(lowering, result, launch.operands[0], blocks, count);
}

static void launch_depthwise_gradient(struct lowering *lowering, const struct window_geometry *geometry) {
    struct channelwise_params params = {.channels = (size_t)geometry->input_channels};
    find_slides(geometry, params.axes);
    params.lines = (size_t)(geometry->batch * params.axes[DEPTH].output * params.axes[HEIGHT].output);
    params.lines_per_task = max_size(divide_up(params.lines, WANTED_TASKS),
                                     divide_up(FEWEST_DEPTHWISE_PIXELS, (size_t)params.axes[WIDTH].output));
    size_t blocks = divide_up(params.lines, params.lines_per_task);
    struct launch launch = LAUNCH(kernels_of(lowering)->depthwise_filter_gradient, params, blocks, NO_OPERAND);
    launch.thread_scratch_bytes = window_taps(geometry) * params.channels * sizeof(float);
    lowering->step->kernel = "filter_gradient_depthwise";
    launch_in_blocks(lowering, launch, blocks);
}

static void launch_dense_gradient(struct lowering *lowering, const struct window_geometry *geometry) {
    const struct cpu_kernels *kernels = kernels_of(lowering);
    struct filter_gradient_params params = {.groups = (size_t)geometry->groups,
                                            .inputs = (size_t)(geometry->input_channels / geometry->groups),
                                            .rows = (size_t)(geometry->output_channels / geometry->groups),
                                            .pixels = (size_t)geometry->batch * window_output_pixels(geometry)};
    find_slides(geometry, params.axes);
    params.columns = window_taps(geometry) * params.inputs;
    params.task_rows = even_part(params.rows, TASK_ROWS);
    params.task_columns = round_up(even_part(params.columns, TASK_COLUMNS), kernels->panel_width);
    size_t pieces =
        params.groups * divide_up(params.rows, params.task_rows) * divide_up(params.columns, params.task_columns);
    size_t blocks = min_size(divide_up(WANTED_TASKS, pieces), divide_up(params.pixels, STRETCH_PIXELS));
    params.block_pixels = divide_up(params.pixels, blocks);
    blocks = divide_up(params.pixels, params.block_pixels);
    struct launch launch = LAUNCH(kernels->filter_gradient, params, blocks * pieces, NO_OPERAND);
    launch.thread_scratch_bytes =
        (params.task_rows * STRETCH_STRIDE + STRETCH_PIXELS * kernels->panel_width + kernels->lanes) * sizeof(float);
    lowering->step->kernel = "filter_gradient";
    launch_in_blocks(lowering, launch, blocks);
}

bool lower_filter_gradient(struct lowering *lowering) {
    const struct conv_attrs *attrs = lowering->node->attrs;
    struct window_geometry geometry = window_geometry(lowering->node);
    if (attrs->layout != CHANNELS_LAST || shape_count(input_shape(lowering->node, 1)) == 0)
        return false;
    if (is_depthwise(&geometry))
        launch_depthwise_gradient(lowering, &geometry);
    else if (!lower_sparse_filter_gradient(lowering, &geometry))
        launch_dense_gradient(lowering, &geometry);
    return true;
}
