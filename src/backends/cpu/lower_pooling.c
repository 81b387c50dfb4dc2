#include "backends/cpu/lower.h"

bool windows_meet_input(const struct window_geometry *geometry) {
    for (int i = 0; i < MAX_SPATIAL; i++) {
        const struct window_axis *axis = &geometry->axes[i];
        if (axis->pad_begin > (axis->size - 1) * axis->dilation || axis->dilation > axis->input ||
            (axis->output - 1) * axis->stride - axis->pad_begin >= axis->input)
            return false;
    }
    return true;
}

/* Of the pass along a line, after the lines of a window are merged. */
static double cost_across(const struct lowering *lowering, const struct pool_params *params) {
    const struct slide *across = &params->axes[WIDTH];
    return (double)across->output * (double)min_int(across->size, across->input) *
           (double)divide_up(params->channels, kernels_of(lowering)->lanes);
}

/* Of the node's first input. `params` has the slides, the channels and the result's stride. */
static void launch_pool(struct lowering *lowering, kernel_fn *kernel, struct pool_params params, struct place y) {
    const struct slide *axes = params.axes;
    size_t merged_lines = (size_t)(axes[DEPTH].size * axes[HEIGHT].size), width = (size_t)axes[WIDTH].input;
    size_t line_cost = (merged_lines + 2) * width * divide_up(params.channels, kernels_of(lowering)->lanes);
    params.x_stride = lowering_input_stride(lowering, 0);
    params.lines = (size_t)(input_shape(lowering->node, 0)->dims[0] * axes[DEPTH].output * axes[HEIGHT].output);
    params.lines_per_task = min_size(items_per_task(lowering, params.lines, line_cost),
                                     most_items_per_task((size_t)cost_across(lowering, &params)));
    struct launch launch =
        LAUNCH(kernel, params, divide_up(params.lines, params.lines_per_task), y, lowering_input(lowering, 0));
    launch.thread_scratch_bytes = merged_lines > 1 ? width * params.channels * sizeof(float) : 0;
    lowering_launch(lowering, launch);
}

bool lower_pool(struct lowering *lowering) {
    const struct pool_attrs *attrs = lowering->node->attrs;
    struct window_geometry geometry = window_geometry(lowering->node);
    if (attrs->layout != CHANNELS_LAST || attrs->kind == POOL_LP || lowering->node->output_count > 1 ||
        !windows_meet_input(&geometry))
        return false;
    const struct cpu_kernels *kernels = kernels_of(lowering);
    struct pool_params params = {.channels = (size_t)geometry.output_channels,
                                 .y_stride = lowering_output_stride(lowering, 0),
                                 .counts_padding = attrs->count_padding};
    find_slides(&geometry, params.axes);
    if (is_too_long_for_a_task(cost_across(lowering, &params)))
        return false;
    lowering->step->kernel = attrs->kind == POOL_MAX ? "max_pool" : "average_pool";
    launch_pool(lowering, attrs->kind == POOL_MAX ? kernels->max_pool : kernels->average_pool, params,
                lowering_output(lowering, 0));
    return true;
}

bool lower_pooled_conv(struct lowering *lowering) {
    const struct window *window = &((const struct pool_attrs *)lowering->node->attrs)->window;
    const int64_t *x = input_shape(lowering->node, LINEAR_X)->dims, *y = output_shape(lowering->node, 0)->dims;
    struct pool_params params = {
        .axes[DEPTH] = {1, 1, 1, 1, 1, 0, 0}, .channels = (size_t)x[3], .y_stride = (size_t)x[3]};
    for (int i = 0; i < 2; i++)
        params.axes[HEIGHT + i] = (struct slide){x[1 + i], y[1 + i], window->size[i], window->stride[i], 1, 0, 0};
    struct plain_conv conv = {.attrs = {UNIT_WINDOW, .groups = 1, .layout = CHANNELS_LAST},
                              .x_shape = {4, {y[0], y[1], y[2], x[3]}},
                              .filter_shape = {4, {y[3], x[3], 1, 1}},
                              .filter = lowering_input(lowering, LINEAR_WEIGHTS),
                              .bias = lowering_input(lowering, LINEAR_BIAS),
                              .y = lowering_output(lowering, 0)};
    conv.x = lowering_scratch(lowering, shape_count(&conv.x_shape) * sizeof(float));
    launch_pool(lowering, kernels_of(lowering)->average_pool, params, conv.x);
    launch_plain_conv(lowering, &conv);
    lowering->step->kernel = "conv_pooled";
    return true;
}
