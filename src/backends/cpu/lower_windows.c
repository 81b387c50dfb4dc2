/* Convolution. */
#include "backends/cpu/lower_gradients.h"

/* With fewer channels than this, the taps of a kernel row are worth merging into one run of the sum. */
enum { FEW_CHANNELS = 16, MAX_MERGED_DEPTH = 256 };

static void launch_channelwise(struct lowering *lowering, kernel_fn *kernel, struct channelwise_params params,
                               const struct window_geometry *geometry, struct place weights) {
    find_slides(geometry, params.axes);
    params.channels = (size_t)geometry->output_channels;
    params.lines = (size_t)(geometry->batch * params.axes[DEPTH].output * params.axes[HEIGHT].output);
    size_t line_vectors = (size_t)params.axes[WIDTH].output * divide_up(params.channels, kernels_of(lowering)->lanes);
    params.lines_per_task = items_per_task(lowering, params.lines, line_vectors * min_size(window_taps(geometry), 64));
    params.lines_per_task = min_size(params.lines_per_task, most_items_per_task(line_vectors * window_taps(geometry)));
    lowering_launch(lowering, LAUNCH(kernel, params, divide_up(params.lines, params.lines_per_task),
                                     lowering_output(lowering, 0), lowering_input(lowering, LINEAR_X), weights,
                                     lowering_input(lowering, LINEAR_BIAS), lowering_input(lowering, LINEAR_RESIDUAL)));
}

size_t conv_output_stride(struct lowering *lowering) {
    const struct node *node = lowering->node;
    return node_input(node, LINEAR_RESIDUAL) ? row_length(node->outputs[0]) : lowering_output_stride(lowering, 0);
}

bool flips_filter(const struct node *node) {
    struct window_geometry geometry = window_geometry(node);
    for (const struct window_axis *axis = geometry.axes; axis < geometry.axes + MAX_SPATIAL; axis++)
        if (axis->stride != 1 || max_int(axis->pad_begin, axis->pad_end) > (axis->size - 1) * axis->dilation)
            return false;
    return node->op == &op_conv_transpose;
}

static bool runs_transposed(const struct node *node) {
    return node->op == &op_conv_transpose && !flips_filter(node);
}

static void flip_padding(struct window_geometry *geometry) {
    for (struct window_axis *axis = geometry->axes; axis < geometry->axes + MAX_SPATIAL; axis++) {
        int64_t reach = (axis->size - 1) * axis->dilation;
        axis->pad_begin = reach - axis->pad_begin;
        axis->pad_end = axis->output + reach - axis->input - axis->pad_begin;
    }
}

static void launch_depthwise(struct lowering *lowering, const struct window_geometry *geometry,
                             struct function activation) {
    struct spatial_strides filter = filter_strides(lowering->node);
    size_t channels = (size_t)geometry->output_channels;
    struct pack_params packing = {.columns = channels,
                                  .taps = window_taps(geometry),
                                  .depth = 1,
                                  .panel_width = channels,
                                  .column_stride = (size_t)filter.batch,
                                  .tap_stride = (size_t)filter.spatial[WIDTH],
                                  .flips = flips_filter(lowering->node)};
    const struct cpu_kernels *kernels = kernels_of(lowering);
    bool transposed = runs_transposed(lowering->node);
    lowering->step->kernel = transposed ? "conv_transposed_depthwise" : "conv_depthwise";
    lowering->step->overwritable = INPUT(LINEAR_RESIDUAL);
    if (!transposed && lower_depthwise_ring(lowering, geometry, packing, activation))
        return;
    struct place weights = lowering_derive(
        lowering, LAUNCH(kernels->pack, packing, 1, NO_OPERAND, lowering_input(lowering, LINEAR_WEIGHTS)),
        packing.taps * channels * sizeof(float));
    launch_channelwise(lowering, transposed ? kernels->depthwise_transposed : kernels->depthwise,
                       (struct channelwise_params){.activation = activation}, geometry, weights);
}

/* The depthwise kernels do not divide a line of the result. */
static bool has_short_lines(const struct lowering *lowering, const struct window_geometry *geometry) {
    const struct window_axis *across = &geometry->axes[WIDTH];
    double pixels = (double)(runs_transposed(lowering->node) ? across->input : across->output);
    size_t vectors = divide_up((size_t)geometry->output_channels, kernels_of(lowering)->lanes);
    return !is_too_long_for_a_task(pixels * (double)(vectors * window_taps(geometry)));
}

static enum row_source choose_row_source(const struct node *node, const struct window_geometry *geometry) {
    if (runs_transposed(node))
        return ROWS_TRANSPOSED_WINDOW;
    const struct window_axis *across = &geometry->axes[WIDTH];
    bool merges = geometry->groups == 1 && across->size > 1 && across->dilation == 1 &&
                  geometry->input_channels < FEW_CHANNELS &&
                  across->size * geometry->input_channels <= MAX_MERGED_DEPTH;
    return is_pointwise(geometry) ? ROWS_DENSE : merges ? ROWS_MERGED_WINDOW : ROWS_WINDOW;
}

static void launch_direct(struct lowering *lowering, const struct window_geometry *geometry,
                          struct function activation) {
    size_t groups = (size_t)geometry->groups;
    size_t inputs = (size_t)geometry->input_channels / groups, outputs = (size_t)geometry->output_channels / groups;
    struct gemm_params params = {
        .source = choose_row_source(lowering->node, geometry),
        .groups = groups,
        .rows = (size_t)geometry->batch * window_output_pixels(geometry),
        .columns = outputs,
        .taps = window_taps(geometry),
        .depth = inputs,
        .x_row_stride = inputs * groups,
        .y_row_stride = outputs * groups,
        .x_group_stride = inputs,
        .y_group_stride = outputs,
        .bias_group_stride = outputs,
        .activation = activation,
    };
    find_slides(geometry, params.axes);
    bool transposed = lowering->node->op == &op_conv_transpose;
    struct spatial_strides filter = filter_strides(lowering->node);
    struct pack_params packing = {.columns = outputs,
                                  .taps = params.taps,
                                  .depth = inputs,
                                  .group_stride = (size_t)filter.batch * (transposed ? inputs : outputs),
                                  .column_stride = (size_t)(transposed ? filter.channel : filter.batch),
                                  .tap_stride = (size_t)filter.spatial[WIDTH],
                                  .depth_stride = (size_t)(transposed ? filter.batch : filter.channel),
                                  .flips = flips_filter(lowering->node)};
    lowering->step->kernel = params.source == ROWS_TRANSPOSED_WINDOW ? "conv_transposed"
                             : params.taps == 1                      ? "conv_pointwise"
                                                                     : "conv_direct";
    if (params.source != ROWS_TRANSPOSED_WINDOW && lower_banded(lowering, geometry, packing, activation))
        return;
    if (params.source == ROWS_MERGED_WINDOW) {
        params.taps /= (size_t)params.axes[WIDTH].size;
        params.depth *= (size_t)params.axes[WIDTH].size;
    } else {
        params.x_row_stride = lowering_input_stride(lowering, LINEAR_X);
    }
    params.y_row_stride = conv_output_stride(lowering);
    launch_gemm(lowering, params, packing, groups, NO_OPERAND);
}

bool lower_conv(struct lowering *lowering) {
    const struct node *node = lowering->node;
    const struct conv_attrs *attrs = node->attrs;
    struct window_geometry geometry = window_geometry(node);
    struct function activation;
    if (attrs->layout != CHANNELS_LAST || !find_function(&attrs->activation, &activation))
        return false;
    if (node->op == &op_conv_transpose && lower_sparse_input_gradient(lowering, &geometry))
        return true;
    if (lower_phases(lowering, &geometry, activation))
        return true;
    if (flips_filter(node))
        flip_padding(&geometry);
    bool is_forward = !runs_transposed(node), is_constant = node->inputs[LINEAR_WEIGHTS]->data != NULL;
    size_t tile = is_forward ? choose_winograd_tile(kernels_of(lowering), &geometry, is_constant) : 0;
    if (tile)
        launch_winograd(lowering, &geometry, tile, activation);
    else if (is_depthwise(&geometry) && has_short_lines(lowering, &geometry))
        launch_depthwise(lowering, &geometry, activation);
    else
        launch_direct(lowering, &geometry, activation);
    return true;
}
