/* A transposed convolution with strides, as a plain one that makes all phases of the stride side by side, and a pass
 * that spreads them out. No tap is visited in vain, and few output channels still fill the register tile. */
#include "backends/cpu/lower.h"

/* A longer plain filter could be taken for Winograd's algorithm, whose rounding the node's reference does not allow. */
enum { MOST_TAPS = 2 };
/* It takes this many pixels to pay for rearranging a filter on each run. */
enum { MANY_PIXELS = 1024 };

static struct phase_axis phases_of(const struct slide *axis) {
    return (struct phase_axis){(size_t)axis->stride, (size_t)(axis->size / axis->stride)};
}

/* A filter is not padded to whole strides: an infinite input would make NaNs of the zeros. */
static bool suits_phases(const struct node *node, const struct window_geometry *geometry) {
    const struct window_axis *axes = geometry->axes;
    for (int i = HEIGHT; i <= WIDTH; i++)
        if (axes[i].dilation != 1 || axes[i].pad_begin < 0 || axes[i].size % axes[i].stride != 0 ||
            axes[i].size > MOST_TAPS * axes[i].stride || axes[i].output > INT32_MAX)
            return false;
    bool pays =
        node->inputs[LINEAR_WEIGHTS]->data || (size_t)geometry->batch * window_input_pixels(geometry) >= MANY_PIXELS;
    return node->op == &op_conv_transpose && pays && geometry->groups == 1 && input_shape(node, LINEAR_X)->rank <= 4 &&
           axes[HEIGHT].stride * axes[WIDTH].stride > 1;
}

/* Sets the plain window along one axis, and makes the slide's input that window's output. */
static void plan_axis(struct slide *axis, struct window *window, int index) {
    ptrdiff_t positions = max_int((axis->output - 1 + axis->pad_begin) / axis->stride + 1, axis->input);
    window->pad_begin[index] = (int32_t)(axis->size / axis->stride - 1);
    window->pad_end[index] = (int32_t)(positions - axis->input);
    axis->input = positions;
}

bool lower_phases(struct lowering *lowering, const struct window_geometry *geometry, struct function activation) {
    if (!suits_phases(lowering->node, geometry))
        return false;
    const struct cpu_kernels *kernels = kernels_of(lowering);
    struct slide axes[WINDOW_AXES];
    find_slides(geometry, axes);
    struct spatial_strides strides = filter_strides(lowering->node);
    struct phase_filter_params filter = {
        phases_of(&axes[HEIGHT]),          phases_of(&axes[WIDTH]), (size_t)geometry->input_channels,
        (size_t)geometry->output_channels, (size_t)strides.batch,   (size_t)strides.channel,
        (size_t)strides.spatial[WIDTH]};
    int64_t columns = axes[HEIGHT].stride * axes[WIDTH].stride * geometry->output_channels;
    struct plain_conv plain = {
        .attrs = {UNIT_WINDOW, .groups = 1, .layout = CHANNELS_LAST},
        .x_shape = {4, {geometry->batch, axes[HEIGHT].input, axes[WIDTH].input, geometry->input_channels}},
        .filter_shape = {4,
                         {columns, geometry->input_channels, (int64_t)filter.down.taps, (int64_t)filter.across.taps}},
        .x = lowering_input(lowering, LINEAR_X),
    };
    plain.filter = lowering_derive(lowering,
                                   LAUNCH(kernels->phase_filter, filter, divide_up(filter.inputs, PHASE_TASK_INPUTS),
                                          NO_OPERAND, lowering_input(lowering, LINEAR_WEIGHTS)),
                                   shape_count(&plain.filter_shape) * sizeof(float));
    plan_axis(&axes[HEIGHT], &plain.attrs.window, 0);
    plan_axis(&axes[WIDTH], &plain.attrs.window, 1);
    plain.y = lowering_scratch(lowering, (size_t)(geometry->batch * axes[HEIGHT].input * axes[WIDTH].input * columns) *
                                             sizeof(float));
    launch_plain_conv(lowering, &plain);

    struct spread_phases_params spread = {.down = axes[HEIGHT],
                                          .across = axes[WIDTH],
                                          .channels = filter.outputs,
                                          .y_stride = conv_output_stride(lowering),
                                          .lines = (size_t)(geometry->batch * axes[HEIGHT].output),
                                          .activation = activation};
    spread.lines_per_task = items_per_task(
        lowering, spread.lines, 2 * (size_t)spread.across.output * divide_up(spread.channels, kernels->lanes));
    lowering_launch(lowering, LAUNCH(kernels->spread_phases, spread, divide_up(spread.lines, spread.lines_per_task),
                                     lowering_output(lowering, 0), plain.y, lowering_input(lowering, LINEAR_BIAS),
                                     lowering_input(lowering, LINEAR_RESIDUAL)));
    lowering->step->kernel = "conv_transposed_phases";
    lowering->step->overwritable = INPUT(LINEAR_RESIDUAL);
    return true;
}
