/* When Winograd's algorithm pays, and how its work is divided. */
#include "backends/cpu/lower.h"

enum {
    /* The products of a block of columns, and a task's transformed tiles, should stay in the second-level cache. */
    BLOCK_COLUMNS = 64,
    /* A task passes over all weights, so the more there are, the more tiles it takes: a register tile's rows for these.
     */
    WEIGHT_BYTES_PER_ROWS = 512 << 10,
    FEWEST_TASK_TILES = 2 * TILE_ROWS,
    MOST_TASK_TILES = 5 * TILE_ROWS,
    /* A picture of so few tiles is still in the cache: neither small tasks nor fetching ahead pay. */
    CACHED_TILES = 64,
    /* Below this many channels a tile's sum is too short to pay for starting it. */
    FEWEST_CHANNELS = 16,
};

/* The cost model counts cycles of a core that does two vector multiply-adds in each. It knows nothing of the machine in
 * use, because the choice of algorithm decides the bits of the result. */
static const double WEIGHT_BYTES_PER_CYCLE = 6;     /* from main memory, while the core computes */
static const double TRANSFORM_CYCLES_PER_POINT = 4; /* for a vector of channels, in or out */
static const double PACKING_CYCLES_PER_POINT = 1;   /* for each weight, where the filter is an input */

static size_t tiles_of(const struct window_geometry *geometry, size_t tile) {
    return (size_t)geometry->batch * divide_up((size_t)geometry->axes[HEIGHT].output, tile) *
           divide_up((size_t)geometry->axes[WIDTH].output, tile);
}

static double estimate_cycles(const struct cpu_kernels *kernels, const struct window_geometry *geometry, size_t tile,
                              bool is_constant) {
    double points = tile ? (double)((tile + 2) * (tile + 2)) : 9, rows = (double)tiles_of(geometry, max_size(tile, 1));
    double inputs = (double)geometry->input_channels, lanes = (double)kernels->lanes;
    double outputs = (double)round_up((size_t)geometry->output_channels, kernels->lanes);
    double weights = points * inputs * outputs;
    double multiplying = rows * weights / (2 * lanes), fetching = weights * sizeof(float) / WEIGHT_BYTES_PER_CYCLE;
    double transforming = tile ? rows * points * TRANSFORM_CYCLES_PER_POINT * (inputs + outputs) / lanes : 0;
    double packing = is_constant ? 0 : weights * PACKING_CYCLES_PER_POINT;
    return (multiplying > fetching ? multiplying : fetching) + transforming + packing;
}

size_t choose_winograd_tile(const struct cpu_kernels *kernels, const struct window_geometry *geometry,
                            bool is_constant) {
    const struct window_axis *axes = geometry->axes;
    if (geometry->groups != 1 || geometry->input_channels < FEWEST_CHANNELS || axes[DEPTH].size != 1 ||
        axes[DEPTH].input != 1 || axes[DEPTH].output != 1 || axes[DEPTH].pad_begin != 0)
        return 0;
    for (int i = HEIGHT; i <= WIDTH; i++)
        if (axes[i].size != 3 || axes[i].stride != 1 || axes[i].dilation != 1)
            return 0;
    size_t best = 0;
    for (size_t tile = 2; tile <= 4; tile += 2)
        if (estimate_cycles(kernels, geometry, tile, is_constant) <
            estimate_cycles(kernels, geometry, best, is_constant))
            best = tile;
    return best;
}

static struct place pack_filter(struct lowering *lowering, const struct winograd_params *params) {
    const struct cpu_kernels *kernels = kernels_of(lowering);
    struct spatial_strides filter = filter_strides(lowering->node);
    bool flips = flips_filter(lowering->node);
    struct winograd_pack_params packing = {.tile = params->tile,
                                           .inputs = params->inputs,
                                           .outputs = params->outputs,
                                           .panel_width = kernels->panel_width,
                                           .output_stride = (size_t)(flips ? filter.channel : filter.batch),
                                           .tap_stride = (size_t)filter.spatial[WIDTH],
                                           .input_stride = (size_t)(flips ? filter.batch : filter.channel),
                                           .flips = flips};
    size_t point_floats = winograd_weight_point_stride(params->inputs, params->outputs, kernels->panel_width);
    return lowering_derive(lowering,
                           LAUNCH(kernels->winograd_pack, packing, divide_up(params->outputs, kernels->panel_width),
                                  NO_OPERAND, lowering_input(lowering, LINEAR_WEIGHTS)),
                           (params->tile + 2) * (params->tile + 2) * point_floats * sizeof(float));
}

/* Transforms all of x once, for tasks that divide the columns between them. */
static struct place transform_beforehand(struct lowering *lowering, struct winograd_params params, size_t points) {
    struct place transformed = lowering_scratch(lowering, points * params.transformed_point * sizeof(float));
    params.task_tiles =
        items_per_task(lowering, params.tiles, 4 * points * params.inputs / kernels_of(lowering)->lanes);
    struct launch launch =
        LAUNCH(kernels_of(lowering)->winograd_input, params, divide_up(params.tiles, params.task_tiles), transformed,
               lowering_input(lowering, LINEAR_X));
    launch.thread_scratch_bytes = params.transformed_row * sizeof(float);
    lowering_launch(lowering, launch);
    return transformed;
}

/* Whether there are so few tiles that tasks divide the columns as well. */
static bool divide_tiles(const struct lowering *lowering, struct winograd_params *params, size_t points) {
    size_t threads = pool_size(lowering->pool), panel_width = kernels_of(lowering)->panel_width;
    size_t columns = round_up(params->outputs, panel_width);
    size_t weight_bytes = points * params->inputs * columns * sizeof(float);
    size_t wanted = TILE_ROWS * divide_up(weight_bytes, WEIGHT_BYTES_PER_ROWS);
    size_t down = divide_up(params->tiles, min_size(max_size(wanted, FEWEST_TASK_TILES), MOST_TASK_TILES));
    bool divides_columns = down < threads && params->outputs > panel_width;
    if (divides_columns) {
        size_t share = divide_up(params->outputs, divide_up(threads, down));
        params->block_columns = min_size(BLOCK_COLUMNS, round_up(share, panel_width));
        params->task_blocks = 1;
    } else {
        down = round_up(params->fetches_ahead ? down : divide_up(params->tiles, MOST_TASK_TILES), threads);
        /* A single block saves memory (see below), unless it is much wider than the input. */
        params->block_columns = columns <= params->inputs + BLOCK_COLUMNS ? columns : BLOCK_COLUMNS;
        params->task_blocks = divide_up(params->outputs, params->block_columns);
    }
    params->task_tiles = divide_up(params->tiles, down);
    return divides_columns;
}

/* Returns the floats that a thread needs. */
static size_t lay_out_scratch(struct winograd_params *params, size_t points, bool divides_columns) {
    params->transformed_row = round_up(params->inputs, CACHE_LINE / sizeof(float));
    params->transformed_point =
        staggered((divides_columns ? params->tiles : params->task_tiles) * params->transformed_row);
    params->product_point = staggered(params->task_tiles * params->block_columns);
    params->transformed_offset = points * params->product_point;
    if (divides_columns)
        return params->transformed_row + params->transformed_offset;
    /* A single block reads each point once, so a point's products can take the place of the point before it. */
    if (params->task_blocks == 1)
        params->transformed_offset = params->transformed_point = params->product_point =
            max_size(params->transformed_point, params->product_point);
    return params->transformed_row + params->transformed_offset + points * params->transformed_point;
}

void launch_winograd(struct lowering *lowering, const struct window_geometry *geometry, size_t tile,
                     struct function activation) {
    const struct cpu_kernels *kernels = kernels_of(lowering);
    struct winograd_params params = {
        .tile = tile,
        .inputs = (size_t)geometry->input_channels,
        .outputs = (size_t)geometry->output_channels,
        .x_stride = lowering_input_stride(lowering, LINEAR_X),
        .y_stride = conv_output_stride(lowering),
        .tiles_across = divide_up((size_t)geometry->axes[WIDTH].output, tile),
        .tiles_down = divide_up((size_t)geometry->axes[HEIGHT].output, tile),
        .tiles = tiles_of(geometry, tile),
        .fetches_ahead = tiles_of(geometry, tile) > CACHED_TILES,
        .activation = activation,
    };
    find_slides(geometry, params.axes);
    struct place weights = pack_filter(lowering, &params);

    size_t points = (tile + 2) * (tile + 2);
    bool divides_columns = divide_tiles(lowering, &params, points);
    size_t scratch_floats = lay_out_scratch(&params, points, divides_columns);
    struct place transformed = divides_columns ? transform_beforehand(lowering, params, points) : NO_OPERAND;
    size_t tasks = divide_up(params.tiles, params.task_tiles) *
                   divide_up(params.outputs, params.task_blocks * params.block_columns);
    struct launch launch =
        LAUNCH(kernels->winograd, params, tasks, lowering_output(lowering, 0), lowering_input(lowering, LINEAR_X),
               weights, lowering_input(lowering, LINEAR_BIAS), lowering_input(lowering, LINEAR_RESIDUAL), transformed);
    launch.thread_scratch_bytes = scratch_floats * sizeof(float);
    lowering_launch(lowering, launch);

    struct step *step = lowering->step;
    step->kernel = tile == 2 ? "conv_winograd_2x2" : "conv_winograd_4x4";
    step->rounding.winograd_tile = (int32_t)tile;
    step->overwritable = INPUT(LINEAR_RESIDUAL);
}
