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

bool lower_pool(struct lowering *lowering) {
    const struct pool_attrs *attrs = lowering->node->attrs;
    struct window_geometry geometry = window_geometry(lowering->node);
    if (attrs->layout != CHANNELS_LAST || attrs->kind == POOL_LP || lowering->node->output_count > 1 ||
        !windows_meet_input(&geometry))
        return false;
    const struct cpu_kernels *kernels = kernels_of(lowering);
    struct pool_params params = {.channels = (size_t)geometry.output_channels,
                                 .x_stride = lowering_input_stride(lowering, 0),
                                 .y_stride = lowering_output_stride(lowering, 0),
                                 .counts_padding = attrs->count_padding};
    const struct slide *axes = params.axes;
    find_slides(&geometry, params.axes);
    size_t merged_lines = (size_t)(axes[DEPTH].size * axes[HEIGHT].size), width = (size_t)axes[WIDTH].input;
    params.lines = (size_t)(geometry.batch * axes[DEPTH].output * axes[HEIGHT].output);
    params.lines_per_task =
        items_per_task(lowering, params.lines, (merged_lines + 2) * width * divide_up(params.channels, kernels->lanes));
    struct launch launch = LAUNCH(attrs->kind == POOL_MAX ? kernels->max_pool : kernels->average_pool, params,
                                  divide_up(params.lines, params.lines_per_task), lowering_output(lowering, 0),
                                  lowering_input(lowering, 0));
    launch.thread_scratch_bytes = merged_lines > 1 ? width * params.channels * sizeof(float) : 0;
    lowering->step->kernel = attrs->kind == POOL_MAX ? "max_pool" : "average_pool";
    lowering_launch(lowering, launch);
    return true;
}
