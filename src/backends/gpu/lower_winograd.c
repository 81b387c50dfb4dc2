/* A 3x3 convolution by Winograd's algorithm: a quarter of the multiplications, for two more passes over memory. */
#include "backends/gpu/product.h"
#include "base/arithmetic.h"
#include "ops/window.h"

enum {
    POINTS = WINOGRAD_SPAN * WINOGRAD_SPAN,
    /* With fewer channels the passes cost more than is saved, and with fewer tiles the four times larger filter does.
     */
    FEWEST_CHANNELS = 48,
    FEWEST_TILES = 32,
    CHANNEL_MULTIPLE = 16, /* which spares the transforms partial vectors, and keeps tiles in different cache sets */
};

static size_t tiles_along(const struct window_axis *axis) {
    return divide_up((size_t)axis->output, WINOGRAD_TILE);
}

static size_t tile_stride(int64_t channels) {
    return POINTS * (size_t)channels + CHANNEL_MULTIPLE;
}

static bool pays(const struct node *node, const struct window_geometry *geometry) {
    const struct window_axis *axes = geometry->axes, *deep = &axes[SWEEP_DEPTH];
    int64_t inputs = geometry->input_channels, outputs = geometry->output_channels;
    if (node->op != &op_conv || !node->inputs[LINEAR_WEIGHTS]->data || geometry->groups != 1 || deep->size != 1 ||
        deep->input != 1 || deep->output != 1 || deep->pad_begin != 0)
        return false;
    for (int i = SWEEP_HEIGHT; i <= SWEEP_WIDTH; i++)
        if (axes[i].size != 3 || axes[i].stride != 1 || axes[i].dilation != 1 || axes[i].output < WINOGRAD_TILE)
            return false;
    size_t tiles = (size_t)geometry->batch * tiles_along(&axes[SWEEP_HEIGHT]) * tiles_along(&axes[SWEEP_WIDTH]);
    return min_int(inputs, outputs) >= FEWEST_CHANNELS && (inputs | outputs) % CHANNEL_MULTIPLE == 0 &&
           tiles >= FEWEST_TILES && tiles * tile_stride(max_int(inputs, outputs)) <= MAX_DEVICE_ELEMENTS;
}

static struct sweep sweep_of(const struct window_axis *axis) {
    return (struct sweep){
        .input = (int32_t)axis->input, .output = (int32_t)axis->output, .origin = (int32_t)-axis->pad_begin};
}

/* On a GPU an item takes one channel, since a whole tile of vectors would not fit its registers. */
static struct gpu_launch transform(const struct lowering *lowering, const char *entry,
                                   const struct winograd_params *params, size_t floats, struct prelude *prelude) {
    bool is_cpu = limits_of(lowering)->is_cpu;
    *prelude = is_cpu ? lanes_prelude(lowering) : (struct prelude){"#define LANES 1\n"};
    struct grid grid =
        is_cpu ? (struct grid){{floats / (size_t)vector_lanes(lowering)}, {1}} : flat_grid(lowering, floats);
    return (struct gpu_launch){"products/winograd.cl", prelude->text, entry, params, sizeof *params, .grid = grid};
}

/* The recipe leaves out the picture's size, so that plans for other sizes share the result. */
static struct place transform_filter(struct lowering *lowering, const struct product *product) {
    const struct conv_attrs *attrs = lowering->node->attrs;
    struct spatial_strides filter = spatial_strides(input_shape(lowering->node, LINEAR_WEIGHTS), attrs->filter_layout);
    struct winograd_params params = {.inputs = product->params.terms,
                                     .outputs = product->params.columns,
                                     .panels = product->params.panels,
                                     .panel_width = product->panel_width,
                                     .input_stride = (int32_t)filter.channel,
                                     .output_stride = (int32_t)filter.batch,
                                     .tap_stride = (int32_t)filter.spatial[SWEEP_WIDTH]};
    size_t matrix = (size_t)params.inputs * (size_t)params.panels * (size_t)params.panel_width;
    struct prelude prelude;
    struct gpu_launch launch = transform(lowering, "winograd_filter", &params, matrix, &prelude);
    launch.operands[1] = lowering_input(lowering, LINEAR_WEIGHTS);
    return gpu_derive(lowering, launch, POINTS * matrix * sizeof(float));
}

bool gpu_lower_winograd(struct lowering *lowering, const struct window_geometry *geometry) {
    if (!pays(lowering->node, geometry))
        return false;
    const struct window_axis *down = &geometry->axes[SWEEP_HEIGHT], *across = &geometry->axes[SWEEP_WIDTH];
    size_t inputs = (size_t)geometry->input_channels, outputs = (size_t)geometry->output_channels;
    size_t tiles = (size_t)geometry->batch * tiles_along(down) * tiles_along(across);
    struct product_operands operands = linear_operands(lowering);
    struct winograd_params params = {
        .inputs = (int32_t)inputs,
        .outputs = (int32_t)outputs,
        .tiles = (int32_t)tiles,
        .tiles_down = (int32_t)tiles_along(down),
        .tiles_across = (int32_t)tiles_along(across),
        .input_tile_stride = (int32_t)tile_stride(geometry->input_channels),
        .output_tile_stride = (int32_t)tile_stride(geometry->output_channels),
        .down = sweep_of(down),
        .across = sweep_of(across),
        .epilogue = epilogue_of(&((const struct conv_attrs *)lowering->node->attrs)->activation, operands),
    };
    struct product product = dense_product(tiles, outputs, inputs);
    product.params.x_stride = params.input_tile_stride;
    product.params.y_stride = params.output_tile_stride;
    (void)add_batch_loop(&product.params, (struct batch_loop){POINTS, params.inputs, params.outputs, .weights = 1});
    product_divide(lowering, &product);
    product.weights = transform_filter(lowering, &product);
    struct product_operands points = {
        .y = lowering_scratch(lowering, tiles * (size_t)params.output_tile_stride * sizeof(float)),
        .x = lowering_scratch(lowering, tiles * (size_t)params.input_tile_stride * sizeof(float))};

    struct prelude prelude;
    struct gpu_launch before = transform(lowering, "winograd_input", &params, tiles * inputs, &prelude);
    before.operands[0] = points.x;
    before.operands[1] = operands.x;
    gpu_launch(lowering, before);
    product_launch(lowering, &product, points);
    struct gpu_launch after = transform(lowering, "winograd_output", &params, tiles * outputs, &prelude);
    after.operands[0] = operands.y;
    after.operands[1] = points.y;
    after.operands[3] = operands.bias;
    after.operands[4] = operands.residual;
    gpu_launch(lowering, after);
    lowering->step->kernel = "conv_winograd_4x4";
    lowering->step->rounding.winograd_tile = WINOGRAD_TILE;
    lowering->step->overwritable = INPUT(LINEAR_RESIDUAL);
    return true;
}
