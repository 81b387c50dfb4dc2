/* Choosing a product's tile and the split of its sums, by a model of their cost. */
#include "backends/gpu/product.h"

#include "base/arithmetic.h"

#include <math.h>
#include <stdio.h>

enum {
    STAGE_TERMS = 16,
    /* No run of a sum is longer, which keeps its rounding small and a CPU's panel in its second-level cache. */
    LONGEST_RUN = 3072,
    SHORTEST_RUN = 64,
    MOST_PARTIAL_SUMS = 1 << 24,
    /* Weights up to this size stay in a cache while the rows go by once. */
    CACHED_WEIGHT_BYTES = 256 << 10,
    /* A GPU's unit hides the latency of memory behind about this many items. */
    ITEMS_PER_UNIT = 512,
    /* In terms of a sum: what a tile costs to start and to finish, and what a partial sum costs to store and to add. */
    TILE_OVERHEAD = 16,
    PARTIAL_SUM_COST = 32,
    /* In multiply-adds on one unit. */
    LAUNCH_COST = 1 << 18,
};

struct product_tile {
    int32_t items_down, items_across, item_rows, item_vectors;
    bool is_staged; /* in local memory */
    float cost;     /* of a multiply-add, beside that of the best tile; it follows the loads that each one needs */
};

/* With 32 registers, which processors with vectors of 16 floats have. */
static const struct product_tile WIDE_CPU_TILES[] = {{1, 1, 6, 4, false, 1},    {1, 1, 7, 3, false, 1.03F},
                                                     {1, 1, 8, 2, false, 1.1F}, {1, 1, 8, 1, false, 1.4F},
                                                     {1, 1, 1, 4, false, 3},    {0}};
static const struct product_tile CPU_TILES[] = {{1, 1, 6, 2, false, 1}, {1, 1, 1, 4, false, 3}, {0}};
static const struct product_tile GPU_TILES[] = {{16, 16, 8, 1, true, 1},    /* 128 x 64 */
                                                {8, 8, 8, 2, true, 1.1F},   /* 64 x 64 */
                                                {8, 8, 4, 1, true, 1.5F},   /* 32 x 32 */
                                                {16, 4, 4, 1, true, 1.8F},  /* 64 x 16 */
                                                {1, 32, 4, 1, false, 2.5F}, /* 4 x 128 */
                                                {0}};

int32_t vector_lanes(const struct lowering *lowering) {
    const struct device_limits *limits = limits_of(lowering);
    return !limits->is_cpu ? 4 : limits->vector_floats >= 16 ? 16 : limits->vector_floats >= 8 ? 8 : 4;
}

struct prelude lanes_prelude(const struct lowering *lowering) {
    struct prelude prelude;
    (void)snprintf(prelude.text, sizeof prelude.text, "#define LANES %d\n", vector_lanes(lowering));
    return prelude;
}

static size_t tile_items(const struct product_tile *tile) {
    return (size_t)tile->items_down * (size_t)tile->items_across;
}

static size_t tile_rows(const struct product_tile *tile) {
    return (size_t)tile->items_down * (size_t)tile->item_rows;
}

static size_t panel_width(const struct lowering *lowering, const struct product_tile *tile) {
    return (size_t)tile->items_across * (size_t)tile->item_vectors * (size_t)vector_lanes(lowering);
}

static bool tile_fits(const struct lowering *lowering, const struct product_tile *tile) {
    size_t staged = STAGE_TERMS * (tile_rows(tile) + (size_t)vector_lanes(lowering) + panel_width(lowering, tile));
    size_t bytes = tile->is_staged ? staged * sizeof(float) + tile_rows(tile) * (1 + SWEEP_AXES) * sizeof(int32_t) : 0;
    return tile_items(tile) <= limits_of(lowering)->group_size && bytes <= limits_of(lowering)->local_bytes;
}

static size_t result_count(const struct product_params *params) {
    return (size_t)params->batches * (size_t)params->rows * (size_t)params->columns;
}

static void divide(const struct lowering *lowering, struct product *product, const struct product_tile *tile,
                   size_t splits) {
    struct product_params *params = &product->params;
    size_t terms = max_size((size_t)params->terms, 1), run = round_up(divide_up(terms, splits), STAGE_TERMS);
    product->tile = tile;
    product->panel_width = (int32_t)panel_width(lowering, tile);
    params->row_tiles = (int32_t)divide_up((size_t)params->rows, tile_rows(tile));
    params->panels = (int32_t)divide_up((size_t)params->columns, panel_width(lowering, tile));
    params->rows_vary_fastest = terms * (size_t)params->columns * sizeof(float) > CACHED_WEIGHT_BYTES;
    params->split_terms = (int32_t)min_size(run, terms);
    params->splits = (int32_t)divide_up(terms, run);
}

/* In multiply-adds on the busiest unit. A unit that has too few items takes as long as if it had enough. */
static double cost_of(const struct lowering *lowering, const struct product *product) {
    const struct device_limits *limits = limits_of(lowering);
    const struct product_params *params = &product->params;
    const struct product_tile *tile = product->tile;
    double units = (double)limits->units;
    double groups = (double)params->row_tiles * params->panels * params->splits * params->batches;
    double turns = fmax(ceil(groups / units), limits->is_cpu ? 1 : ITEMS_PER_UNIT / (double)tile_items(tile));
    double term = (double)(tile_rows(tile) * panel_width(lowering, tile)) * tile->cost;
    double join = LAUNCH_COST + (double)result_count(params) * params->splits * PARTIAL_SUM_COST / units;
    return turns * term * (params->split_terms + TILE_OVERHEAD) + (params->splits > 1 ? join : 0);
}

/* Each list has tiles that fit the least of devices. */
static void choose_division(const struct lowering *lowering, struct product *product) {
    bool is_cpu = limits_of(lowering)->is_cpu;
    const struct product_tile *tiles = !is_cpu ? GPU_TILES : vector_lanes(lowering) == 16 ? WIDE_CPU_TILES : CPU_TILES;
    size_t terms = max_size((size_t)product->params.terms, 1);
    size_t most = max_size(min_size(terms / SHORTEST_RUN, MOST_PARTIAL_SUMS / result_count(&product->params)), 1);
    size_t fewest = max_size(min_size(divide_up(terms, LONGEST_RUN), most), 1);
    double least = INFINITY;
    for (const struct product_tile *tile = tiles; tile->item_rows; tile++)
        for (size_t splits = fewest; splits <= most && tile_fits(lowering, tile); splits += divide_up(splits, 2)) {
            struct product candidate = *product;
            divide(lowering, &candidate, tile, splits);
            double cost = cost_of(lowering, &candidate);
            if (cost < least) {
                least = cost;
                *product = candidate;
            }
        }
}

struct place pack_panels(struct lowering *lowering, struct weight_source source) {
    struct packing_params *params = &source.packing;
    size_t width = (size_t)params->panel_width, panels = divide_up((size_t)params->columns, width), matrices = 1;
    for (int i = 0; i < params->loop_count; i++)
        matrices *= (size_t)params->extents[i];
    size_t across = params->column_stride == 1 ? panels : 1;
    struct prelude prelude = lanes_prelude(lowering);
    struct gpu_launch launch = {
        "products/product_pack.cl",
        prelude.text,
        "product_pack",
        params,
        sizeof *params,
        .grid = flat_grid(lowering, (size_t)params->terms * across * width / (size_t)vector_lanes(lowering))};
    launch.grid.groups[1] = panels / across;
    launch.grid.groups[2] = matrices;
    params->panels = (int32_t)panels;
    params->panels_abreast = (int32_t)across;
    for (int i = 0; i < MOST_PACKED_PARTS; i++) {
        launch.operands[1 + i] = source.parts[i];
        params->present_parts |= (source.parts[i].space != SPACE_NONE) << i;
    }
    if (!params->present_parts || params->terms == 0)
        return (struct place){.space = SPACE_NONE};
    return gpu_derive(lowering, launch, matrices * panels * (size_t)params->terms * width * sizeof(float));
}

/* A matrix that several products share is packed once. */
static void pack_weights(struct lowering *lowering, struct product *product, struct weight_source source) {
    struct product_params *params = &product->params;
    struct packing_params *packing = &source.packing;
    int32_t matrices = 1;
    for (struct batch_loop *loop = params->loops; loop < params->loops + params->loop_count; loop++) {
        if (loop->weights == 0)
            continue;
        packing->extents[packing->loop_count] = loop->extent;
        packing->strides[packing->loop_count++] = loop->weights;
        loop->weights = matrices;
        matrices *= loop->extent;
    }
    packing->columns = params->columns;
    packing->part_columns = packing->part_columns ? packing->part_columns : params->columns;
    packing->terms = params->terms;
    packing->depth = params->is_window ? params->depth : params->terms;
    packing->panel_width = product->panel_width;
    product->weights = pack_panels(lowering, source);
}

/* As many as the longest run of a window's terms that may lie in the padding. */
static struct place share_zeros(struct lowering *lowering, const struct product_params *params) {
    size_t count = (size_t)params->depth * max_size((size_t)params->axes[SWEEP_WIDTH].size, 1);
    const float *zeros = ARENA_ARRAY(lowering->arena, float, count);
    lowering->out_of_memory |= !zeros;
    return zeros ? lowering_share(lowering, zeros, count * sizeof *zeros) : (struct place){.space = SPACE_NONE};
}

void product_divide(struct lowering *lowering, struct product *product) {
    struct product_params *params = &product->params;
    params->batches = 1;
    for (int i = 0; i < params->loop_count; i++)
        params->batches *= params->loops[i].extent;
    choose_division(lowering, product);
    if (params->splits > 1)
        product->partial_sums =
            lowering_scratch(lowering, (size_t)params->splits * result_count(params) * sizeof(float));
    if (params->is_window && !product->tile->is_staged)
        product->zeros = share_zeros(lowering, params);
}

void product_prepare(struct lowering *lowering, struct product *product, struct weight_source source) {
    product_divide(lowering, product);
    pack_weights(lowering, product, source);
}

static void launch_join(struct lowering *lowering, const struct product *product, struct product_operands operands) {
    const struct product_params *params = &product->params;
    size_t vectors = divide_up((size_t)params->columns, (size_t)vector_lanes(lowering));
    struct prelude prelude = lanes_prelude(lowering);
    gpu_launch(lowering,
               (struct gpu_launch){"products/product_join.cl",
                                   prelude.text,
                                   "product_join",
                                   params,
                                   sizeof *params,
                                   flat_grid(lowering, (size_t)params->batches * (size_t)params->rows * vectors),
                                   {operands.y, product->partial_sums, {0}, operands.bias, operands.residual}});
}

void product_launch(struct lowering *lowering, const struct product *product, struct product_operands operands) {
    const struct product_tile *tile = product->tile;
    struct product_params params = product->params;
    struct prelude prelude;
    (void)snprintf(prelude.text, sizeof prelude.text,
                   "#define LANES %d\n#define ITEMS_DOWN %d\n#define ITEMS_ACROSS %d\n#define ITEM_ROWS %d\n"
                   "#define ITEM_VECTORS %d\n#define STAGE_TERMS %d\n",
                   vector_lanes(lowering), tile->items_down, tile->items_across, tile->item_rows, tile->item_vectors,
                   STAGE_TERMS);
    struct gpu_launch launch = {
        .file = tile->is_staged ? "products/product_tiled.cl" : "products/product_direct.cl",
        .prelude = prelude.text,
        .entry = tile->is_staged ? "product_tiled" : "product_direct",
        .params = &params,
        .params_size = sizeof params,
        .grid = {{(size_t)params.row_tiles * (size_t)params.panels, (size_t)params.splits, (size_t)params.batches},
                 {tile_items(tile)}},
        .operands = {operands.y, operands.x, product->weights, operands.bias, operands.residual, product->zeros},
    };
    if (params.splits > 1) {
        params.epilogue = (struct epilogue){0};
        launch.operands[0] = product->partial_sums;
    }
    gpu_launch(lowering, launch);
    if (params.splits > 1)
        launch_join(lowering, product, operands);
}

bool add_batch_loop(struct product_params *params, struct batch_loop loop) {
    if (loop.extent == 1)
        return true;
    if (params->loop_count == MOST_BATCH_LOOPS)
        return false;
    params->loops[params->loop_count++] = loop;
    return true;
}

struct epilogue epilogue_of(const struct unary_attrs *activation, struct product_operands operands) {
    return (struct epilogue){operands.bias.space != SPACE_NONE, operands.residual.space != SPACE_NONE,
                             (int32_t)activation->kind, activation->alpha, activation->beta};
}

struct product_operands linear_operands(const struct lowering *lowering) {
    return (struct product_operands){lowering_output(lowering, 0), lowering_input(lowering, LINEAR_X),
                                     lowering_input(lowering, LINEAR_BIAS), lowering_input(lowering, LINEAR_RESIDUAL)};
}

bool is_float_product(const struct node *node, const struct unary_attrs *activation) {
    if (node->rounding || node->inputs[0]->type.dtype != ASSAY_FLOAT32)
        return false;
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && shape_count(input_shape(node, i)) == 0)
            return false;
    return node->outputs[0]->type.dtype == ASSAY_FLOAT32 && (!activation || activation->kind <= UNARY_LAST_ACTIVATION);
}

struct product dense_product(size_t rows, size_t columns, size_t terms) {
    return (struct product){.params = {.rows = (int32_t)rows,
                                       .columns = (int32_t)columns,
                                       .terms = (int32_t)terms,
                                       .x_stride = (int32_t)terms,
                                       .y_stride = (int32_t)columns}};
}
