/* When a direct convolution runs on padded bands of its input, and how high those are. */
#include "backends/cpu/lower.h"

enum {
    MAX_CHANNELS = 24,
    MAX_DILATION = 6, /* beyond which a band is mostly lines that its neighbours copy too */
    /* The sum runs in one block, and all weights pass by each tile, so they must stay in the second-level cache. */
    MAX_DEPTH = 640,
    MAX_WEIGHTS = 32 << 10,
    /* What a band should hold, and what that of a single line may. */
    BAND_FLOATS = 8 << 10,
    MAX_BAND_FLOATS = 64 << 10,
};

static struct place tabulate_window(struct lowering *lowering, const struct banded_params *params) {
    uint32_t *table = ARENA_ARRAY(lowering->arena, uint32_t, params->depth);
    size_t size = (size_t)params->across.size;
    lowering->out_of_memory |= !table;
    for (size_t k = 0; table && k < params->depth; k++) {
        size_t tap = k / params->inputs;
        size_t line = tap / size * (size_t)params->down.dilation, column = tap % size * (size_t)params->across.dilation;
        table[k] = (uint32_t)(line * params->line_stride + column * params->inputs + k % params->inputs);
    }
    return place_of_table(table, params->depth * sizeof *table);
}

static bool suits_bands(const struct window_geometry *geometry) {
    const struct window_axis *axes = geometry->axes;
    size_t depth = window_taps(geometry) * (size_t)geometry->input_channels;
    for (int i = HEIGHT; i <= WIDTH; i++)
        if (axes[i].dilation > MAX_DILATION || axes[i].stride > axes[i].size || axes[i].pad_begin < 0)
            return false;
    return geometry->groups == 1 && axes[DEPTH].size * axes[DEPTH].input * axes[DEPTH].output == 1 &&
           axes[DEPTH].pad_begin == 0 && window_taps(geometry) > 1 && axes[WIDTH].output >= TILE_ROWS &&
           geometry->input_channels <= MAX_CHANNELS && depth <= MAX_DEPTH &&
           depth * (size_t)geometry->output_channels <= MAX_WEIGHTS;
}

bool lower_banded(struct lowering *lowering, const struct window_geometry *geometry, struct pack_params packing,
                  struct function activation) {
    const struct cpu_kernels *kernels = kernels_of(lowering);
    struct slide axes[WINDOW_AXES];
    find_slides(geometry, axes);
    struct banded_params params = {.down = axes[HEIGHT],
                                   .across = axes[WIDTH],
                                   .inputs = packing.depth,
                                   .outputs = packing.columns,
                                   .depth = packing.taps * packing.depth,
                                   .line_stride = padded_extent(&axes[WIDTH]) * packing.depth,
                                   .activation = activation};
    if (!suits_bands(geometry) || band_input_lines(&params, 1) * params.line_stride > MAX_BAND_FLOATS)
        return false;
    params.x_stride = lowering_input_stride(lowering, LINEAR_X);
    params.y_stride = conv_output_stride(lowering);
    size_t images = (size_t)geometry->batch, height = (size_t)params.down.output;
    size_t line_cost = (size_t)params.across.output * params.depth * divide_up(params.outputs, kernels->lanes) / 2;
    size_t wanted = images % pool_size(lowering->pool) ? items_per_task(lowering, images * height, line_cost)
                                                       : most_items_per_task(line_cost);
    params.band_lines =
        even_part(height, min_size(wanted, BAND_FLOATS / params.line_stride / (size_t)params.down.stride));

    struct launch launch = LAUNCH(kernels->banded, params, images * divide_up(height, params.band_lines),
                                  lowering_output(lowering, 0), lowering_input(lowering, LINEAR_X),
                                  pack_weights(lowering, packing, 1), lowering_input(lowering, LINEAR_BIAS),
                                  lowering_input(lowering, LINEAR_RESIDUAL), tabulate_window(lowering, &params));
    launch.thread_scratch_bytes = band_input_lines(&params, params.band_lines) * params.line_stride * sizeof(float);
    lowering_launch(lowering, launch);
    return true;
}
