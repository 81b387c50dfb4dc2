/* The operators that only training needs. */
#include "backends/gpu/lower.h"
#include "backends/gpu/lower_pooling.h"
#include "base/arithmetic.h"
#include "ops/gradients.h"
#include "ops/indexing.h"
#include "ops/random.h"

#include "backends/gpu/kernels/training/gradients_params.h"
#include "backends/gpu/kernels/training/scatter_params.h"

#include <string.h>

enum {
    /* A sum over pixels is cut into blocks until each unit of the device has this many groups, within these limits. */
    GROUPS_PER_UNIT = 4,
    FEWEST_BLOCK_PIXELS = 4 * FILTER_STRETCH,
    MOST_BLOCKS = 256,
    LARGE_TILE_BYTES = 17 << 10, /* of local memory */
    NARROW_GROUP = 8,            /* the most pairs of an input and an output channel */
    MOST_POOL_TAPS = 1 << 24     /* which a float counts exactly */
};

_Static_assert(sizeof(struct optimizer_settings) == SETTING_COUNT * sizeof(float), "a member for each setting");
_Static_assert((int)SCATTER_AXES >= (int)ASSAY_MAX_RANK, "room for each axis");

static bool gives_float32(const struct node *node) {
    return node->outputs[0]->type.dtype == ASSAY_FLOAT32;
}

static size_t result_count(const struct node *node) {
    return shape_count(output_shape(node, 0));
}

/* A kernel with an item for each element. */
struct flat_kernel {
    const char *file, *entry;
    const void *params;
    size_t params_size, items;
};

static void launch_flat(struct lowering *lowering, struct flat_kernel kernel,
                        const struct place operands[MAX_OPERANDS]) {
    bool is_exact = limits_of(lowering)->divides_exactly;
    struct gpu_launch launch = {.file = kernel.file,
                                .prelude = is_exact ? "#define DIVIDES_EXACTLY 1\n" : "#define DIVIDES_EXACTLY 0\n",
                                .entry = kernel.entry,
                                .params = kernel.params,
                                .params_size = kernel.params_size,
                                .grid = flat_grid(lowering, kernel.items)};
    memcpy(launch.operands, operands, sizeof launch.operands);
    gpu_launch(lowering, launch);
}

#define LAUNCH_FLAT(lowering, file, entry, params, items, ...)                                                         \
    launch_flat(lowering, (struct flat_kernel){file, entry, &(params), sizeof(params), items},                         \
                (const struct place[MAX_OPERANDS]){__VA_ARGS__})

static bool find_window(const struct node *node, const struct window_geometry *geometry,
                        struct gradient_window *window) {
    struct pool_axis axes[POOL_AXES];
    if (!gives_float32(node) || shape_count(input_shape(node, 0)) == 0 || shape_count(input_shape(node, 1)) == 0 ||
        !narrow_axes(geometry, axes))
        return false;
    *window = (struct gradient_window){axes[0], axes[1], axes[2]};
    return true;
}

/* ---- Filters ---- */

static size_t wanted_groups(const struct lowering *lowering) {
    return limits_of(lowering)->units * GROUPS_PER_UNIT;
}

/* The order of additions follows from the shapes and the device, and so is the same at every run. */
static void cut_into_blocks(size_t blocks, struct filter_sum_params *params) {
    size_t pixels = (size_t)params->pixels;
    blocks = min_size(min_size(blocks, MOST_BLOCKS), divide_up(pixels, FEWEST_BLOCK_PIXELS));
    params->block_pixels = (int32_t)min_size(round_up(divide_up(pixels, blocks), FILTER_STRETCH), pixels);
    params->blocks = (int32_t)divide_up(pixels, (size_t)params->block_pixels);
}

/* A group's items are a multiple of the side, and at least FILTER_STRETCH. */
struct filter_tile {
    size_t side, lanes, items;
    const char *prelude;
};

#define FILTER_TILE(side, lanes, rows)                                                                                 \
    {                                                                                                                  \
        side, lanes, (side) / (lanes) * (side) / (rows),                                                               \
            "#define TILE " #side "\n#define LANES " #lanes "\n#define ITEM_ROWS " #rows "\n"                          \
    }

/* For a GPU and for a CPU, a small and a large one. */
static const struct filter_tile TILES[2][2] = {{FILTER_TILE(32, 4, 4), FILTER_TILE(64, 4, 4)},
                                               {FILTER_TILE(32, 16, 2), FILTER_TILE(64, 16, 4)}};

static struct gpu_launch depthwise_launch(const struct lowering *lowering, struct filter_sum_params *params) {
    const struct filter_tile *tile = TILES[limits_of(lowering)->is_cpu];
    size_t items = divide_up((size_t)params->groups * (size_t)params->rows, tile->lanes) * (size_t)params->columns;
    /* With few items to a block, it takes many blocks to fill a group. */
    size_t group_size = flat_grid(lowering, items).group_size[0];
    cut_into_blocks(divide_up(wanted_groups(lowering) * group_size, items), params);
    return (struct gpu_launch){.prelude = tile->prelude,
                               .entry = "filter_gradient_depthwise",
                               .grid = flat_grid(lowering, items * (size_t)params->blocks)};
}

static struct gpu_launch tiled_launch(const struct lowering *lowering, struct filter_sum_params *params) {
    const struct device_limits *limits = limits_of(lowering);
    size_t rows = (size_t)params->rows, columns = (size_t)params->columns;
    const struct filter_tile *small = TILES[limits->is_cpu], *large = small + 1;
    bool has_room = large->items <= limits->group_size && limits->local_bytes >= LARGE_TILE_BYTES;
    const struct filter_tile *tile = has_room && min_size(rows, columns) > small->side ? large : small;
    size_t tiles = (size_t)params->groups * divide_up(rows, tile->side) * divide_up(columns, tile->side);
    cut_into_blocks(divide_up(wanted_groups(lowering), tiles), params);
    return (struct gpu_launch){
        .prelude = tile->prelude, .entry = "filter_gradient", .grid = {{tiles, (size_t)params->blocks}, {tile->items}}};
}

static bool lower_filter_gradient(struct lowering *lowering) {
    const struct node *node = lowering->node;
    struct window_geometry geometry = window_geometry(node);
    struct filter_sum_params params = {.groups = (int32_t)geometry.groups,
                                       .rows = (int32_t)(geometry.output_channels / geometry.groups),
                                       .inputs = (int32_t)(geometry.input_channels / geometry.groups)};
    if (((const struct conv_attrs *)node->attrs)->layout != CHANNELS_LAST ||
        !find_window(node, &geometry, &params.window))
        return false;
    params.columns = (int32_t)window_taps(&geometry) * params.inputs;
    params.pixels = (int32_t)((size_t)geometry.batch * window_output_pixels(&geometry));
    bool is_narrow = params.groups > 1 && params.rows * params.inputs <= NARROW_GROUP;
    struct gpu_launch launch = (is_narrow ? depthwise_launch : tiled_launch)(lowering, &params);

    size_t count = result_count(node);
    struct place result = lowering_output(lowering, 0);
    struct place sums =
        params.blocks > 1 ? lowering_scratch(lowering, (size_t)params.blocks * count * sizeof(float)) : result;
    lowering->step->kernel = launch.entry;
    launch.file = "training/filter_gradient.cl";
    launch.params = &params;
    launch.params_size = sizeof params;
    launch.operands[0] = sums;
    launch.operands[1] = lowering_input(lowering, 0);
    launch.operands[2] = lowering_input(lowering, 1);
    gpu_launch(lowering, launch);
    struct block_sum_params adding = {(int32_t)count, params.blocks};
    if (params.blocks > 1)
        LAUNCH_FLAT(lowering, "training/add_blocks.cl", "add_blocks", adding, count, result, sums);
    return true;
}

/* ---- Pooling, clipping, optimisers and dropout ---- */

static bool lower_pool_gradient(struct lowering *lowering) {
    const struct node *node = lowering->node;
    const struct pool_attrs *attrs = node->attrs;
    struct window_geometry geometry = window_geometry(node);
    size_t windows = shape_count(input_shape(node, 1)), count = result_count(node);
    struct pool_spread_params params = {.count = (int32_t)windows,
                                        .channels = (int32_t)geometry.input_channels,
                                        .is_max = attrs->kind == POOL_MAX,
                                        .counts_padding = attrs->count_padding,
                                        .clips = attrs->input_clip.kind == UNARY_CLIP,
                                        .low = attrs->input_clip.alpha,
                                        .high = attrs->input_clip.beta};
    if (attrs->layout != CHANNELS_LAST || !find_window(node, &geometry, &params.window) ||
        window_taps(&geometry) > MOST_POOL_TAPS || (params.clips && !params.is_max))
        return false;
    struct place incoming = lowering_input(lowering, 1), settled = lowering_scratch(lowering, windows * sizeof(float));
    lowering->step->kernel = params.is_max ? "max_pool_gradient" : "average_pool_gradient";
    if (params.is_max)
        LAUNCH_FLAT(lowering, "training/pool_gradient.cl", "find_winners", params, windows, settled,
                    lowering_input(lowering, 0));
    else
        LAUNCH_FLAT(lowering, "training/pool_gradient.cl", "divide_shares", params, windows, settled, incoming);
    params.count = (int32_t)count;
    LAUNCH_FLAT(lowering, "training/pool_gradient.cl", "collect_shares", params, count, lowering_output(lowering, 0),
                params.is_max ? incoming : settled, settled);
    return true;
}

static bool lower_clip_gradient(struct lowering *lowering) {
    const struct unary_attrs *clip = lowering->node->attrs;
    size_t count = result_count(lowering->node);
    struct clip_mask_params params = {(int32_t)count, clip->alpha, clip->beta};
    if (!gives_float32(lowering->node))
        return false;
    lowering->step->kernel = "clip_gradient";
    lowering->step->overwritable = INPUT(0) | INPUT(1);
    LAUNCH_FLAT(lowering, "training/pool_gradient.cl", "clip_gradient", params, count, lowering_output(lowering, 0),
                lowering_input(lowering, 0), lowering_input(lowering, 1));
    return true;
}

static bool lower_descent(struct lowering *lowering) {
    const struct node *node = lowering->node;
    size_t count = shape_count(input_shape(node, 1));
    struct optimizer_params params = {(int32_t)count};
    if (!gives_float32(node))
        return false;
    lowering->step->kernel = node->op->name;
    LAUNCH_FLAT(lowering, "training/optimizers.cl", node->op->name, params, count, lowering_output(lowering, 0),
                lowering_input(lowering, 0), lowering_input(lowering, 1), lowering_input(lowering, 2));
    return true;
}

static bool lower_random(struct lowering *lowering) {
    const struct node *node = lowering->node;
    const struct random_attrs *attrs = node->attrs;
    const struct value *step = node_input(node, 1);
    size_t count = result_count(node);
    struct uniform_params params = {(int32_t)count, (uint32_t)attrs->seed, (uint32_t)attrs->stream,
                                    step ? (int32_t)assay_dtype_size(step->type.dtype) : 0};
    if (!gives_float32(node) || attrs->distribution != RANDOM_UNIFORM)
        return false;
    lowering->step->kernel = "random_uniform";
    LAUNCH_FLAT(lowering, "training/random.cl", "random_uniform", params, count, lowering_output(lowering, 0),
                lowering_input(lowering, 1));
    return true;
}

/* ---- Scatters, which the gradients of gathers are ---- */

static struct scatter_key_params describe_keys(const struct node *node) {
    const struct scatter_attrs *attrs = node->attrs;
    const assay_shape *x = input_shape(node, SCATTER_X), *indices = input_shape(node, SCATTER_INDICES);
    struct scatter_key_params keying = {.has_short_indices = node->inputs[SCATTER_INDICES]->type.dtype == ASSAY_INT32};
    if (attrs->by_tuples) {
        keying.tuple_length = (int32_t)indices->dims[indices->rank - 1];
    } else {
        keying.rank = x->rank;
        keying.axis = resolve_axis(attrs->axis, x->rank);
    }
    keying.updates = (int32_t)shape_span(indices, 0, indices->rank - attrs->by_tuples);
    for (int i = 0; i < x->rank; i++)
        keying.extents[i] = (int32_t)x->dims[i];
    for (int i = 0; i < keying.rank; i++)
        keying.index_extents[i] = (int32_t)indices->dims[i];
    return keying;
}

static struct place sorted_keys(struct lowering *lowering, struct scatter_key_params keying) {
    size_t count = (size_t)keying.updates;
    struct place keys = lowering_scratch(lowering, count * sizeof(uint64_t));
    struct place spare = lowering_scratch(lowering, count * sizeof(uint64_t));
    LAUNCH_FLAT(lowering, "training/scatter.cl", "make_keys", keying, count, keys,
                lowering_input(lowering, SCATTER_INDICES));
    for (uint64_t length = 1; length < count; length *= MERGED_RUNS) {
        struct scatter_merge_params merging = {keying.updates, (int32_t)length};
        struct place merged = spare;
        LAUNCH_FLAT(lowering, "training/scatter.cl", "merge_keys", merging, count, merged, keys);
        spare = keys;
        keys = merged;
    }
    return keys;
}

static bool lower_scatter(struct lowering *lowering) {
    const struct node *node = lowering->node;
    const struct scatter_attrs *attrs = node->attrs;
    const struct type *x = &node->inputs[SCATTER_X]->type;
    bool adds = attrs->reduction == SCATTER_ADD && gives_float32(node);
    size_t words = type_bytes(x) / sizeof(uint32_t);
    bool replaces = attrs->reduction == SCATTER_REPLACE && assay_dtype_size(x->dtype) >= sizeof(uint32_t);
    if ((!adds && !replaces) || words > MAX_DEVICE_ELEMENTS || shape_count(input_shape(node, SCATTER_INDICES)) == 0 ||
        type_bytes(&node->inputs[SCATTER_UPDATES]->type) / sizeof(uint32_t) > MAX_DEVICE_ELEMENTS)
        return false;
    struct scatter_key_params keying = describe_keys(node);
    size_t slices = shape_span(&x->shape, 0, attrs->by_tuples ? keying.tuple_length : keying.rank);
    struct scatter_slice_params params = {keying.updates, (int32_t)slices, (int32_t)(words / slices)};
    struct place keys = sorted_keys(lowering, keying);
    struct place starts = lowering_scratch(lowering, (slices + 1) * sizeof(int32_t));
    lowering->step->kernel = adds ? "scatter_add" : "scatter";
    lowering->step->indices =
        (struct index_guard){SCATTER_INDICES, x->shape.dims[keying.axis], x->shape.dims, (size_t)keying.tuple_length};
    lowering->step->overwritable = INPUT(SCATTER_X);
    LAUNCH_FLAT(lowering, "training/scatter.cl", "find_starts", params, slices + 1, starts, keys);
    LAUNCH_FLAT(lowering, "training/scatter.cl", adds ? "add_updates" : "take_last_updates", params, words,
                lowering_output(lowering, 0), lowering_input(lowering, SCATTER_X),
                lowering_input(lowering, SCATTER_UPDATES), keys, starts);
    return true;
}

const struct gpu_lowering GPU_TRAINING[] = {
    {&op_filter_gradient, lower_filter_gradient},
    {&op_pool_gradient, lower_pool_gradient},
    {&op_clip_gradient, lower_clip_gradient},
    {&op_sgd, lower_descent},
    {&op_adamw, lower_descent},
    {&op_random, lower_random},
    {&op_scatter, lower_scatter},
    {0},
};
