/* When Winograd's algorithm serves a convolution of bytes, and how its work is divided. */
#include "backends/cpu/lower_integer.h"

/* A task's transformed tiles and their products stay in the second-level cache. */
enum { TASK_TILES = 3 * TILE_ROWS };

static size_t tiles_along(const struct window_axis *axis) {
    return divide_up((size_t)axis->output, INTEGER_WINOGRAD_TILE);
}

static size_t tiles_of(const struct window_geometry *geometry) {
    return (size_t)geometry->batch * tiles_along(&geometry->axes[HEIGHT]) * tiles_along(&geometry->axes[WIDTH]);
}

static bool is_plain_3x3(const struct window_geometry *geometry) {
    const struct window_axis *axes = geometry->axes;
    bool is_plain = geometry->groups == 1 && axes[DEPTH].size == 1 && axes[DEPTH].input == 1 &&
                    axes[DEPTH].output == 1 && axes[DEPTH].pad_begin == 0;
    for (int i = HEIGHT; i <= WIDTH; i++)
        is_plain &= axes[i].size == 3 && axes[i].stride == 1 && axes[i].dilation == 1;
    return is_plain;
}

/* In cycles. The weights grow eightfold, so a few tiles would only wait for them. */
static bool pays(const struct window_geometry *geometry, size_t lanes) {
    enum { FEWEST_TILES = 2 * TILE_ROWS, INPUT_CYCLES = 80, OUTPUT_CYCLES = 100 };
    double inputs = (double)geometry->input_channels, outputs = (double)geometry->output_channels;
    double pixels = (double)geometry->batch * (double)window_output_pixels(geometry);
    double direct = pixels * 9 * inputs * outputs / 4;
    double tile = INTEGER_WINOGRAD_POINTS * inputs * outputs / 3 + INPUT_CYCLES * inputs + OUTPUT_CYCLES * outputs;
    return tiles_of(geometry) >= FEWEST_TILES && (size_t)inputs % (2 * lanes) == 0 &&
           (double)tiles_of(geometry) * tile < direct;
}

/* Whether no input can take a sum of unsigned activations beyond 26 bits. */
static bool has_short_sums(const struct value *filter, size_t outputs) {
    enum { LARGEST_SUM = (1 << 25) - 1 };
    const uint8_t *weights = filter->data;
    size_t terms = shape_count(&filter->type.shape) / outputs;
    int32_t flip = flip_of(&filter->type);
    for (size_t channel = 0; channel < outputs; channel++, weights += terms) {
        int64_t positive = 0, total = 0;
        for (size_t k = 0; k < terms; k++) {
            int64_t weight = (weights[k] ^ flip ^ SIGN_FLIP) - SIGN_FLIP;
            positive += max_int(weight, 0);
            total += weight;
        }
        if (signed_zero_point(&filter->type, channel) != 0 ||
            max_int(positive, positive - total) > LARGEST_SUM / UINT8_MAX)
            return false;
    }
    return true;
}

bool suits_integer_winograd(const struct lowering *lowering, const struct window_geometry *geometry) {
    const struct integer_layout *layout = &integer_kernels_of(lowering)->layout;
    const struct value *filter = lowering->node->inputs[LINEAR_WEIGHTS];
    /* A true dot product of bytes is as fast without it. */
    return layout->dot_saturates && lowering->node->rounding && filter->data && is_plain_3x3(geometry) &&
           pays(geometry, layout->lanes) && has_short_sums(filter, (size_t)geometry->output_channels);
}

bool launch_integer_winograd(struct lowering *lowering, const struct window_geometry *geometry,
                             struct integer_pack_params packing) {
    const struct integer_kernels *kernels = integer_kernels_of(lowering);
    size_t width = kernels->layout.panel_width, panels = divide_up(packing.columns, width);
    packing.panel_bytes = width * (PACKED_SCALER_BYTES + INTEGER_WINOGRAD_POINTS * packing.depth * sizeof(int16_t));
    struct slide axes[WINDOW_AXES];
    find_slides(geometry, axes);
    struct integer_winograd_params params = {.down = axes[HEIGHT],
                                             .across = axes[WIDTH],
                                             .inputs = packing.depth,
                                             .outputs = packing.columns,
                                             .panel_bytes = packing.panel_bytes,
                                             .tiles_down = tiles_along(&geometry->axes[HEIGHT]),
                                             .tiles_across = tiles_along(&geometry->axes[WIDTH]),
                                             .tiles = tiles_of(geometry)};
    size_t threads = pool_size(lowering->pool), blocks = divide_up(params.tiles, TASK_TILES);
    /* Tasks that divide the panels each transform the tiles again. */
    size_t across = blocks < threads ? min_size(divide_up(threads, blocks), panels) : 1;
    params.task_tiles = divide_up(params.tiles, blocks < threads ? blocks : round_up(blocks, threads));
    params.task_panels = divide_up(panels, across);
    /* An odd number of lines apart, the points do not compete for the same places in the cache. */
    params.transformed_point = round_up(params.task_tiles * params.inputs * sizeof(int16_t), CACHE_LINE) | CACHE_LINE;
    params.product_point = round_up(params.task_tiles * width * sizeof(int32_t), CACHE_LINE) | CACHE_LINE;

    size_t tasks = divide_up(params.tiles, params.task_tiles) * divide_up(panels, params.task_panels);
    struct launch launch =
        LAUNCH(kernels->winograd, params, tasks, lowering_output(lowering, 0), lowering_input(lowering, LINEAR_X));
    struct packing_job job = {kernels->winograd_pack, packing, panels, params.outputs};
    if (!prepare_product(lowering, job, &params.form, launch.operands))
        return false;
    launch.thread_scratch_bytes =
        INTEGER_WINOGRAD_POINTS * (params.transformed_point + params.product_point) + params.inputs;
    lowering->step->kernel = "conv_winograd_int8";
    lowering_launch(lowering, launch);
    return true;
}
