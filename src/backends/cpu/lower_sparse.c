/* When a convolution's gradients can pass over the zeros that a max pool's gradient is full of. */
#include "backends/cpu/lower_gradients.h"
#include "ops/gradients.h"

enum {
    /* Windows are visited in no order, so the images should lie in the first-level cache, or nearly. */
    HELD_FLOATS = 7 << 10,
    MAX_IMAGE_FLOATS = 16 << 10,
    /* A block has a whole filter of its own to clear and add up, which enough cells must pay for. */
    MAX_BLOCKS = 8,
    FEWEST_BLOCK_CELLS = 32,
    MAX_FILTER_FLOATS = 64 << 10,
};

/* What a multiply-add costs beside one of the register tile, which loads and stores far less. */
static const double GATHERING_COST = 1.5, SCATTERING_COST = 2;

static bool find_cells(const struct value *incoming, struct sparse_params *params) {
    while (value_made_by(incoming, &op_clip_gradient))
        incoming = incoming->producer->inputs[1];
    const struct node *pool = value_made_by(incoming, &op_pool_gradient);
    const struct pool_attrs *attrs = pool ? pool->attrs : NULL;
    if (!attrs || attrs->kind != POOL_MAX || attrs->layout != CHANNELS_LAST)
        return false;
    struct window_geometry geometry = window_geometry(pool);
    params->cell_height = (size_t)geometry.axes[HEIGHT].stride;
    params->cell_width = (size_t)geometry.axes[WIDTH].stride;
    params->cells_down = (size_t)geometry.axes[HEIGHT].output;
    params->cells_across = (size_t)geometry.axes[WIDTH].output;
    return !windows_overlap(&geometry) && windows_meet_input(&geometry) && geometry.axes[HEIGHT].pad_begin == 0 &&
           geometry.axes[WIDTH].pad_begin == 0;
}

/* Settles all but the tasks, from the geometry of the forward convolution. */
static bool plan_sparse(const struct lowering *lowering, const struct window_geometry *forward, bool gathers,
                        struct sparse_params *params) {
    size_t lanes = kernels_of(lowering)->lanes;
    struct slide axes[WINDOW_AXES];
    find_slides(forward, axes);
    *params = (struct sparse_params){.down = axes[HEIGHT],
                                     .across = axes[WIDTH],
                                     .images = (size_t)forward->batch,
                                     .inputs = (size_t)forward->input_channels,
                                     .outputs = (size_t)forward->output_channels};
    if (forward->groups != 1 || output_shape(lowering->node, 0)->rank > 4 ||
        !find_cells(lowering->node->inputs[gathers ? 1 : LINEAR_X], params))
        return false;
    for (int i = HEIGHT; i <= WIDTH; i++)
        if (axes[i].dilation != 1 || axes[i].pad_begin < 0 || padded_extent(&axes[i]) > MAX_IMAGE_FLOATS)
            return false;
    params->pixel_stride = gathers && params->inputs < lanes ? params->inputs : round_up(params->inputs, lanes);
    params->line_stride = padded_extent(&params->across) * params->pixel_stride;
    params->image_stride = padded_extent(&params->down) * params->line_stride;
    params->row_vectors = divide_up((size_t)params->across.size * params->pixel_stride, lanes);

    double sparse = (double)(params->cells_down * params->cells_across * params->outputs) *
                    (double)((size_t)params->down.size * params->row_vectors);
    double dense = (double)window_output_pixels(forward) * (double)(window_taps(forward) * params->inputs) *
                   (double)divide_up(params->outputs, lanes);
    return params->image_stride <= MAX_IMAGE_FLOATS &&
           params->outputs * window_taps(forward) * params->pixel_stride <= MAX_FILTER_FLOATS &&
           sparse * (gathers ? GATHERING_COST : SCATTERING_COST) < dense;
}

bool lower_sparse_filter_gradient(struct lowering *lowering, const struct window_geometry *geometry) {
    const struct cpu_kernels *kernels = kernels_of(lowering);
    struct sparse_params params;
    if (!plan_sparse(lowering, geometry, true, &params))
        return false;
    params.task_images = max_size(divide_up(params.images, MAX_BLOCKS),
                                  divide_up(FEWEST_BLOCK_CELLS, params.cells_down * params.cells_across));
    params.held_images = even_part(params.task_images, max_size(HELD_FLOATS / params.image_stride, 2));
    params.cell_stride = round_up(params.outputs, kernels->lanes);
    size_t blocks = divide_up(params.images, params.task_images);
    struct launch launch = LAUNCH(kernels->sparse_filter_gradient, params, blocks, NO_OPERAND);
    size_t sums = params.outputs * (size_t)params.down.size * params.row_vectors * kernels->lanes;
    launch.thread_scratch_bytes = (held_image_floats(&params) + 2 * held_cell_floats(&params) + sums) * sizeof(float);
    lowering->step->kernel = "filter_gradient_sparse";
    launch_in_blocks(lowering, launch, blocks);
    return true;
}

/* The convolution of which a transposed one gives the input's gradient. */
static struct window_geometry forward_of(const struct window_geometry *transposed) {
    struct window_geometry forward = *transposed;
    forward.input_channels = transposed->output_channels;
    forward.output_channels = transposed->input_channels;
    for (int i = 0; i < MAX_SPATIAL; i++) {
        forward.axes[i].input = transposed->axes[i].output;
        forward.axes[i].output = transposed->axes[i].input;
    }
    return forward;
}

bool lower_sparse_input_gradient(struct lowering *lowering, const struct window_geometry *geometry) {
    const struct cpu_kernels *kernels = kernels_of(lowering);
    const struct node *node = lowering->node;
    struct window_geometry forward = forward_of(geometry);
    struct sparse_params params;
    if (node_input(node, LINEAR_BIAS) || node_input(node, LINEAR_RESIDUAL) ||
        ((const struct conv_attrs *)node->attrs)->activation.kind != UNARY_IDENTITY ||
        !plan_sparse(lowering, &forward, false, &params))
        return false;
    struct spatial_strides filter = filter_strides(node);
    struct pack_params packing = {.columns = params.inputs,
                                  .taps = window_taps(geometry),
                                  .depth = 1,
                                  .panel_width = params.pixel_stride,
                                  .group_stride = (size_t)filter.batch,
                                  .column_stride = (size_t)filter.channel,
                                  .tap_stride = (size_t)filter.spatial[WIDTH]};
    struct place packed = lowering_derive(
        lowering, LAUNCH(kernels->pack, packing, params.outputs, NO_OPERAND, lowering_input(lowering, LINEAR_WEIGHTS)),
        params.outputs * packing.taps * packing.panel_width * sizeof(float));
    struct launch launch = LAUNCH(kernels->sparse_input_gradient, params, params.images, lowering_output(lowering, 0),
                                  packed, lowering_input(lowering, LINEAR_X));
    launch.thread_scratch_bytes = params.image_stride * sizeof(float) +
                                  window_output_pixels(&forward) * (params.outputs + 1) * sizeof(struct sparse_entry);
    lowering->step->kernel = "conv_transposed_sparse";
    lowering_launch(lowering, launch);
    return true;
}
