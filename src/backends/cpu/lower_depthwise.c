/* When a depthwise convolution runs on a ring of lines, whether it takes in the step before it, and its tasks. */
#include "backends/cpu/lower.h"

enum {
    MAX_RING_BYTES = 256 << 10,
    /* What a band reads and writes is visited again for each panel, and should stay in the cache. */
    BAND_BYTES = 1 << 20,
    /* Neighbouring bands both expand the lines between them. A band has at least this many lines for each such. */
    LINES_PER_REPEAT = 14,
    /* Tiles do not cross the end of a line, and lower ones than this leave the processor idle. */
    MIN_TILE_HEIGHT = 4,
};

static bool suits_ring(const struct window_geometry *geometry) {
    const struct window_axis *deep = &geometry->axes[DEPTH], *across = &geometry->axes[WIDTH];
    return deep->size * deep->input * deep->output == 1 && deep->pad_begin == 0 && across->pad_begin >= 0 &&
           across->stride <= MAX_RUN_STRIDE && across->output >= SHORT_RUN && windows_meet_input(geometry);
}

static size_t divide_bands(const struct lowering *lowering, struct depthwise_ring_params *p) {
    size_t images = (size_t)output_shape(lowering->node, 0)->dims[0];
    const struct cpu_kernels *kernels = kernels_of(lowering);
    size_t height = (size_t)p->down.output, stride = (size_t)p->down.stride;
    size_t panels = divide_up(p->channels, kernels->panel_width), input_pixels = stride * (size_t)p->across.input;
    size_t line_floats =
        input_pixels * (p->expansion_depth ? p->expansion_depth : p->channels) + (size_t)p->across.output * p->channels;
    size_t shared_lines = p->ring_lines - min_size(stride, p->ring_lines);
    size_t fewest = divide_up(shared_lines * (p->expansion_depth ? LINES_PER_REPEAT : 2), stride);
    size_t lines = max_size(fewest, BAND_BYTES / sizeof(float) / line_floats);
    size_t bands = divide_up(height, max_size(lines, 1));
    /* Threads keep to the same part of the picture from step to step, if that repeats little. */
    size_t even = round_up(images * bands, pool_size(lowering->pool)) / images;
    bands = (even - 1) * fewest <= height ? even : bands;
    size_t line_sums = input_pixels * p->expansion_depth + (size_t)(p->across.output * p->down.size * p->across.size);
    p->band_lines = min_size(divide_up(height, bands), most_items_per_task(line_sums));
    bands = images * divide_up(height, p->band_lines);

    size_t panel_cost = p->band_lines * line_sums * kernels->panel_width / kernels->lanes / 2;
    p->task_panels = even_part(panels, items_per_task(lowering, bands * panels, panel_cost));
    return bands * divide_up(panels, p->task_panels);
}

bool lower_depthwise_ring(struct lowering *lowering, const struct window_geometry *geometry, struct pack_params packing,
                          struct function activation) {
    const struct cpu_kernels *kernels = kernels_of(lowering);
    struct slide axes[WINDOW_AXES];
    find_slides(geometry, axes);
    struct depthwise_ring_params params = {.down = axes[HEIGHT],
                                           .across = axes[WIDTH],
                                           .channels = packing.columns,
                                           .ring_lines = (size_t)((axes[HEIGHT].size - 1) * axes[HEIGHT].dilation + 1),
                                           .line_pixels = padded_extent(&axes[WIDTH]),
                                           .activation = activation};
    size_t pixel_bytes = kernels->panel_width * sizeof(float);
    if (!suits_ring(geometry) || params.line_pixels > MAX_RING_BYTES / pixel_bytes / params.ring_lines)
        return false;

    params.x_stride = lowering_input_stride(lowering, LINEAR_X);
    params.y_stride = conv_output_stride(lowering);
    size_t tasks = divide_bands(lowering, &params);
    struct launch launch = LAUNCH(kernels->depthwise_ring, params, tasks, lowering_output(lowering, 0),
                                  lowering_input(lowering, LINEAR_X), pack_weights(lowering, packing, 1),
                                  lowering_input(lowering, LINEAR_BIAS), lowering_input(lowering, LINEAR_RESIDUAL));
    launch.thread_scratch_bytes = ring_scratch_pixels(&params) * pixel_bytes;
    lowering_launch(lowering, launch);
    return true;
}

/* Whether the launch is a pointwise convolution that sums in one block, as the ring's expansion does. */
static bool is_plain_product(const struct cpu_kernels *kernels, const struct launch *launch) {
    const struct gemm_params *p = launch->params;
    return launch->kernel == kernels->gemm && p->source == ROWS_DENSE && p->groups == 1 && p->block_depth == p->depth &&
           launch->operands[GEMM_RESIDUAL].space == SPACE_NONE;
}

bool absorb_expansion(struct lowering *lowering, const struct launch *first) {
    const struct cpu_kernels *kernels = kernels_of(lowering);
    struct launch launch = lowering->step->launches.items[0];
    if (launch.kernel != kernels->depthwise_ring || launch.operands[GEMM_RESIDUAL].space != SPACE_NONE ||
        !is_plain_product(kernels, first))
        return false;
    struct depthwise_ring_params params = *(const struct depthwise_ring_params *)launch.params;
    const struct gemm_params *product = first->params;
    if (product->columns != params.channels || tiling_of((size_t)params.across.input).height < MIN_TILE_HEIGHT)
        return false;
    params.expansion_depth = product->depth;
    params.expansion_activation = product->activation;
    params.x_stride = product->x_row_stride;
    launch.params = &params;
    launch.tasks = divide_bands(lowering, &params);
    launch.operands[GEMM_X] = first->operands[GEMM_X];
    launch.operands[EXPANSION_WEIGHTS] = first->operands[GEMM_WEIGHTS];
    launch.operands[EXPANSION_BIAS] = first->operands[GEMM_BIAS];
    lowering->step->kernel = "conv_expand_depthwise";
    lowering->step->launches.count = 0;
    lowering_launch(lowering, launch);
    return true;
}
