/* The blocking of matrix products, and matmul. */
#include "backends/cpu/lower.h"
#include "ops/matmul.h"

enum {
    /* The longest run of a sum. It decides the order of additions, and so must not depend on the machine. */
    BLOCK_DEPTH = 640,
    /* A task's weights and the next task's share the second-level cache with the rows that stream past. */
    WEIGHT_BLOCK_BYTES = 128 << 10,
    /* A task's rows are read again for each block of weights, and should by then not have left the last-level cache. */
    ROW_BLOCK_BYTES = 4 << 20,
};

static void divide_sum(struct gemm_params *params) {
    params->block_depth = even_part(params->depth, BLOCK_DEPTH);
    params->block_taps = 1;
    if (params->block_depth == params->depth)
        params->block_taps = even_part(params->taps, min_size(BLOCK_DEPTH / params->depth, MAX_BLOCK_TAPS));
}

static void divide_into_tiles(struct gemm_params *params) {
    size_t run = params->rows, runs = 1;
    if (params->source == ROWS_TRANSPOSED_WINDOW) {
        size_t width = (size_t)params->axes[WIDTH].output, stride = (size_t)params->axes[WIDTH].stride;
        run = divide_up(width, stride);
        runs = params->rows / width * min_size(stride, width);
    }
    params->tiling = tiling_of(run);
    params->tiles = runs * params->tiling.tiles;
}

static size_t divide_tasks(const struct lowering *lowering, struct gemm_params *params) {
    const struct cpu_kernels *kernels = kernels_of(lowering);
    size_t panels = divide_up(params->columns, kernels->panel_width), sum = params->taps * params->depth;
    size_t block_bytes = params->block_taps * params->block_depth * kernels->panel_width * sizeof(float);
    params->task_panels = even_part(panels, WEIGHT_BLOCK_BYTES / block_bytes);
    params->task_tiles = even_part(params->tiles, ROW_BLOCK_BYTES / (TILE_ROWS * params->depth * sizeof(float)));

    /* Threads divide the larger operand, so that each reads only its own part of that. */
    size_t tile_cost = sum * TILE_ROWS * kernels->panel_width / kernels->lanes / 2;
    size_t work = params->groups * params->tiles * panels;
    size_t wanted = divide_up(divide_up(work, items_per_task(lowering, work, tile_cost)), params->groups);
    params->tiles_vary_fastest = params->columns * params->taps > params->rows;
    if (params->tiles_vary_fastest)
        params->task_panels = min_size(params->task_panels, divide_up(panels, divide_up(wanted, 2)));
    size_t across = divide_up(panels, params->task_panels);
    size_t down = divide_up(wanted, across);
    if (!params->tiles_vary_fastest)
        down = round_up(down, min_size(wanted, pool_size(lowering->pool)));
    params->task_tiles = min_size(params->task_tiles, divide_up(params->tiles, down));
    return params->groups * across * divide_up(params->tiles, params->task_tiles);
}

size_t divide_gemm(const struct lowering *lowering, struct gemm_params *params) {
    divide_sum(params);
    divide_into_tiles(params);
    return divide_tasks(lowering, params);
}

static size_t packed_floats(const struct cpu_kernels *kernels, const struct pack_params *packing) {
    return round_up(packing->columns, kernels->panel_width) * packing->taps * packing->depth;
}

struct place pack_weights(struct lowering *lowering, struct pack_params packing, size_t groups) {
    const struct cpu_kernels *kernels = kernels_of(lowering);
    packing.panel_width = kernels->panel_width;
    size_t panels = groups * divide_up(packing.columns, packing.panel_width);
    return lowering_derive(lowering,
                           LAUNCH(kernels->pack, packing, panels, NO_OPERAND, lowering_input(lowering, LINEAR_WEIGHTS)),
                           groups * packed_floats(kernels, &packing) * sizeof(float));
}

void launch_gemm(struct lowering *lowering, struct gemm_params params, struct pack_params packing, size_t weight_groups,
                 struct place offsets) {
    const struct cpu_kernels *kernels = kernels_of(lowering);
    params.weight_group_stride = packed_floats(kernels, &packing);
    struct place weights = pack_weights(lowering, packing, weight_groups);
    size_t tasks = divide_gemm(lowering, &params);
    struct launch launch =
        LAUNCH(kernels->gemm, params, tasks, lowering_output(lowering, 0), lowering_input(lowering, LINEAR_X), weights,
               lowering_input(lowering, LINEAR_BIAS), lowering_input(lowering, LINEAR_RESIDUAL), offsets);
    size_t edge_rows = params.source == ROWS_MERGED_WINDOW ? params.block_taps * TILE_ROWS : 0;
    launch.thread_scratch_bytes = (1 + edge_rows) * params.block_depth * sizeof(float);
    lowering_launch(lowering, launch);
    /* A sum in several blocks keeps its partial results where the residual would be. */
    if (params.block_taps == params.taps && params.block_depth == params.depth)
        lowering->step->overwritable = INPUT(LINEAR_RESIDUAL);
}

/* For each product of a batch, which matrices of x and of the weights it takes. */
static struct place tabulate_batch(struct lowering *lowering, const struct matmul_geometry *geometry) {
    size_t count = 2 * shape_count(&geometry->batch);
    int64_t *table = ARENA_ARRAY(lowering->arena, int64_t, count), *next = table;
    lowering->out_of_memory |= !table;
    for (int64_t index[ASSAY_MAX_RANK] = {0}; table;) {
        *next++ = index_offset(geometry->batch.rank, index, geometry->x_batch_strides);
        *next++ = index_offset(geometry->batch.rank, index, geometry->weight_batch_strides);
        if (!shape_next_index(&geometry->batch, index))
            break;
    }
    return place_of_table(table, count * sizeof *table);
}

static void launch_thin_product(struct lowering *lowering, const struct gemm_params *product,
                                struct pack_params packing) {
    const struct cpu_kernels *kernels = kernels_of(lowering);
    size_t group = thin_panels(product->rows) * kernels->panel_width;
    size_t groups =
        items_per_task(lowering, divide_up(product->columns, group), product->depth * group / kernels->lanes);
    struct thin_product_params params = {.rows = product->rows,
                                         .columns = product->columns,
                                         .depth = product->depth,
                                         .block_depth = even_part(product->depth, BLOCK_DEPTH),
                                         .task_columns = groups * group,
                                         .activation = product->activation};
    struct place weights = pack_weights(lowering, packing, 1);
    lowering_launch(lowering, LAUNCH(kernels->thin_product, params, divide_up(params.columns, params.task_columns),
                                     lowering_output(lowering, 0), lowering_input(lowering, LINEAR_X), weights,
                                     lowering_input(lowering, LINEAR_BIAS), lowering_input(lowering, LINEAR_RESIDUAL)));
    lowering->step->overwritable = INPUT(LINEAR_RESIDUAL);
}

bool lower_matmul(struct lowering *lowering) {
    const struct matmul_attrs *attrs = lowering->node->attrs;
    struct matmul_geometry geometry = matmul_geometry(lowering->node);
    size_t batch = shape_count(&geometry.batch), matrix = geometry.depth * geometry.columns;
    size_t weight_matrices = shape_count(input_shape(lowering->node, LINEAR_WEIGHTS)) / matrix;
    bool shares_weights = weight_matrices == 1;
    struct gemm_params params = {
        .source = ROWS_DENSE,
        .groups = shares_weights ? 1 : batch,
        .rows = shares_weights ? batch * geometry.rows : geometry.rows,
        .columns = geometry.columns,
        .taps = 1,
        .depth = geometry.depth,
        .x_row_stride = geometry.depth,
        .y_row_stride = geometry.columns,
        .x_group_stride = geometry.rows * geometry.depth,
        .y_group_stride = geometry.rows * geometry.columns,
    };
    if (!find_function(&attrs->activation, &params.activation))
        return false;
    struct pack_params packing = {.columns = geometry.columns,
                                  .taps = 1,
                                  .depth = geometry.depth,
                                  .group_stride = matrix,
                                  .column_stride = geometry.weight_column_stride,
                                  .depth_stride = geometry.weight_depth_stride};
    lowering->step->kernel = "matmul";
    if (shares_weights && params.rows <= MOST_THIN_ROWS)
        launch_thin_product(lowering, &params, packing);
    else
        launch_gemm(lowering, params, packing, weight_matrices,
                    shares_weights ? NO_OPERAND : tabulate_batch(lowering, &geometry));
    return true;
}
