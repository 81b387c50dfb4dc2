/* Float convolutions. A transposed one runs as several plain ones: a phase is the outputs that lie a stride apart, and
 * these all meet the same taps. */
#include "backends/common/node_shapes.h"
#include "backends/gpu/product.h"
#include "base/arithmetic.h"
#include "ops/window.h"

enum {
    MOST_PHASES = 4096,
    FARTHEST_REACH = 1 << 30, /* of a window, so that no coordinate overflows */
    GPU_DEPTHWISE_SPAN = 4,
};

_Static_assert((int)SWEEP_AXES == (int)MAX_SPATIAL, "a sweep for each axis of a window");

/* A plain convolution, on some of the outputs and some of the taps. */
struct phase {
    struct sweep axes[SWEEP_AXES];
    int32_t pixels, taps, y_stride;
    struct product_operands operands;
    struct weight_source filter;
};

struct axis_phase {
    struct window_axis axis; /* of the plain convolution */
    int64_t first_output, output_step, first_tap, tap_step;
};

static struct axis_phase transposed_phase(const struct window_axis *axis, int64_t first_output) {
    int64_t common = (int64_t)greatest_common_divisor((size_t)axis->stride, (size_t)axis->dilation);
    int64_t step = axis->stride / common, position = first_output + axis->pad_begin, tap = 0;
    while (tap < axis->size && (position - tap * axis->dilation) % axis->stride != 0)
        tap++;
    struct window_axis plain = {.input = axis->input,
                                .output = (axis->output - first_output + axis->stride - 1) / axis->stride,
                                .size = (axis->size - tap + step - 1) / step,
                                .stride = 1,
                                .dilation = -axis->dilation / common,
                                .pad_begin = -(position - tap * axis->dilation) / axis->stride};
    return (struct axis_phase){plain, first_output, axis->stride, plain.size ? tap : 0, step};
}

static int64_t phases_along(const struct node *node, const struct window_axis *axis) {
    return node->op == &op_conv_transpose ? min_int(axis->stride, axis->output) : 1;
}

static struct phase find_phase(const struct lowering *lowering, const struct window_geometry *geometry, int64_t index) {
    const struct node *node = lowering->node;
    struct spatial_strides y = spatial_strides(output_shape(node, 0), CHANNELS_LAST), filter = filter_strides(node);
    struct phase phase = {.pixels = 1, .taps = 1, .y_stride = (int32_t)y.batch, .operands = linear_operands(lowering)};
    int64_t first_result = 0, first_weight = 0;
    for (int i = 0; i < SWEEP_AXES; i++) {
        const struct window_axis *whole = &geometry->axes[i];
        struct axis_phase part = {*whole, 0, 1, 0, 1};
        if (node->op == &op_conv_transpose)
            part = transposed_phase(whole, index % phases_along(node, whole));
        index /= phases_along(node, whole);
        const struct window_axis *axis = &part.axis;
        phase.axes[i] = (struct sweep){(int32_t)axis->input,
                                       (int32_t)axis->output,
                                       (int32_t)axis->size,
                                       (int32_t)axis->stride,
                                       (int32_t)axis->dilation,
                                       (int32_t)-axis->pad_begin,
                                       axis->output > 1 ? (int32_t)(part.output_step * y.spatial[i]) : 0};
        phase.filter.packing.taps[i] = (int32_t)axis->size;
        phase.filter.packing.tap_strides[i] = axis->size > 1 ? (int32_t)(part.tap_step * filter.spatial[i]) : 0;
        phase.pixels *= (int32_t)axis->output;
        phase.taps *= (int32_t)axis->size;
        first_result += part.first_output * y.spatial[i];
        first_weight += part.first_tap * filter.spatial[i];
    }
    phase.filter.parts[0] = place_at(lowering_input(lowering, LINEAR_WEIGHTS), (size_t)first_weight * sizeof(float));
    phase.operands.y = place_at(phase.operands.y, (size_t)first_result * sizeof(float));
    phase.operands.residual = place_at(phase.operands.residual, (size_t)first_result * sizeof(float));
    return phase;
}

static struct epilogue phase_epilogue(const struct node *node, const struct phase *phase) {
    return epilogue_of(&((const struct conv_attrs *)node->attrs)->activation, phase->operands);
}

static void launch_depthwise(struct lowering *lowering, const struct window_geometry *geometry, struct phase phase) {
    const struct node *node = lowering->node;
    size_t lanes = (size_t)vector_lanes(lowering), width = (size_t)phase.axes[SWEEP_WIDTH].output;
    bool is_cpu = limits_of(lowering)->is_cpu;
    size_t span = is_cpu ? width : GPU_DEPTHWISE_SPAN;
    struct depthwise_params params = {
        .channels = (int32_t)geometry->output_channels,
        .multiplier = (int32_t)(geometry->output_channels / geometry->groups),
        .vectors = (int32_t)divide_up((size_t)geometry->output_channels, lanes),
        .span = (int32_t)span,
        .spans = (int32_t)divide_up(width, span),
        .y_stride = phase.y_stride,
        .axes = {phase.axes[0], phase.axes[1], phase.axes[2]},
        .epilogue = phase_epilogue(node, &phase),
    };
    params.items = (int32_t)geometry->batch * (phase.pixels / (int32_t)width) * params.spans * params.vectors;

    struct packing_params *packing = &phase.filter.packing;
    packing->columns = packing->part_columns = params.channels;
    packing->terms = phase.taps;
    packing->depth = 1;
    packing->panel_width = params.vectors * (int32_t)lanes;
    packing->column_stride = (int32_t)filter_strides(node).batch;
    struct place weights = pack_panels(lowering, phase.filter);
    struct prelude prelude = lanes_prelude(lowering);
    struct product_operands operands = phase.operands;
    /* A CPU's items are few and long, and a group of them would not divide evenly among its cores. */
    struct grid grid = is_cpu ? (struct grid){{(size_t)params.items}, {1}} : flat_grid(lowering, (size_t)params.items);
    gpu_launch(lowering, (struct gpu_launch){"products/depthwise.cl",
                                             prelude.text,
                                             "depthwise",
                                             &params,
                                             sizeof params,
                                             grid,
                                             {operands.y, operands.x, weights, operands.bias, operands.residual}});
}

static void launch_dense(struct lowering *lowering, const struct window_geometry *geometry, struct phase phase) {
    const struct node *node = lowering->node;
    bool is_transposed = node->op == &op_conv_transpose, is_window = !is_pointwise(geometry);
    int32_t inputs = (int32_t)(geometry->input_channels / geometry->groups);
    int32_t outputs = (int32_t)(geometry->output_channels / geometry->groups);
    struct product product = {.params = {
                                  .rows = (int32_t)geometry->batch * phase.pixels,
                                  .columns = outputs,
                                  .terms = phase.taps * inputs,
                                  .x_stride = (int32_t)geometry->input_channels,
                                  .y_stride = is_window ? phase.y_stride : (int32_t)geometry->output_channels,
                                  .is_window = is_window,
                                  .depth = inputs,
                                  .axes = {phase.axes[0], phase.axes[1], phase.axes[2]},
                                  .epilogue = phase_epilogue(node, &phase),
                              }};
    struct spatial_strides filter = filter_strides(node);
    phase.filter.packing.column_stride = (int32_t)(is_transposed ? filter.channel : filter.batch);
    phase.filter.packing.depth_stride = (int32_t)(is_transposed ? filter.batch : filter.channel);
    (void)add_batch_loop(&product.params,
                         (struct batch_loop){(int32_t)geometry->groups, inputs, outputs, outputs,
                                             (int32_t)filter.batch * (is_transposed ? inputs : outputs)});
    product_prepare(lowering, &product, phase.filter);
    product_launch(lowering, &product, phase.operands);
}

/* 0 if the kernels cannot run the node. */
static int64_t count_phases(const struct node *node, const struct window_geometry *geometry) {
    int64_t phases = 1;
    for (const struct window_axis *axis = geometry->axes; axis < geometry->axes + MAX_SPATIAL; axis++) {
        int64_t steps = node->op == &op_conv_transpose ? axis->output : axis->output * axis->stride;
        if (max_int(steps, axis->size * axis->dilation + max_int(axis->pad_begin, -axis->pad_begin)) >= FARTHEST_REACH)
            return 0;
        phases *= phases_along(node, axis);
    }
    return phases <= MOST_PHASES ? phases : 0;
}

bool gpu_lower_conv(struct lowering *lowering) {
    const struct node *node = lowering->node;
    const struct conv_attrs *attrs = node->attrs;
    if (!is_float_product(node, &attrs->activation) || attrs->layout != CHANNELS_LAST)
        return false;
    struct window_geometry geometry = window_geometry(node);
    bool is_transposed = node->op == &op_conv_transpose;
    bool is_depthwise = geometry.groups > 1 && geometry.groups == geometry.input_channels &&
                        (!is_transposed || geometry.groups == geometry.output_channels);
    int64_t phases = count_phases(node, &geometry);
    if (phases == 0)
        return false;
    if (gpu_lower_winograd(lowering, &geometry))
        return true;
    for (int64_t i = 0; i < phases; i++)
        (is_depthwise ? launch_depthwise : launch_dense)(lowering, &geometry, find_phase(lowering, &geometry, i));
    if (is_transposed)
        lowering->step->kernel = is_depthwise ? "conv_transposed_depthwise" : "conv_transposed";
    else
        lowering->step->kernel = is_depthwise                  ? "conv_depthwise"
                                 : window_taps(&geometry) == 1 ? "conv_pointwise"
                                                               : "conv_direct";
    lowering->step->overwritable = INPUT(LINEAR_RESIDUAL);
    return true;
}
