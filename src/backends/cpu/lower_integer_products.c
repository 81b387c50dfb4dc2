/* Convolution and matmul of bytes: the recipes, which have a rounding and give bytes, and the integer products. */
#include "backends/cpu/lower_integer.h"
#include "ops/matmul.h"
#include "ops/quantized/linear.h"
#include "passes/linear.h"

#include <math.h>

enum {
    STAGED_ROWS_BYTES = 128 << 10,  /* a block of them stays in the second-level cache */
    CACHED_WEIGHT_BYTES = 96 << 10, /* up to here, threads may as well all read all weights */
    STAGED_PIXELS = 288,            /* of a depthwise patch, which stays in the first-level cache */
    MOST_STAGED_LINES = 64,
};

static bool saves_memory(const struct lowering *lowering) {
    return integer_kernels_of(lowering)->dsp_gemm != NULL;
}

/* Starting a task of these kernels costs much, so a short launch has only one for each thread. */
static size_t tasks_wanted(const struct lowering *lowering, size_t items, size_t item_cost) {
    enum { WORTH_SHARING = 32768 };
    size_t threads = pool_size(lowering->pool), most = divide_up(items, items_per_task(lowering, items, item_cost));
    return min_size(most, threads * max_size(items * item_cost / (threads * WORTH_SHARING), 1));
}

static bool has_byte_operands(const struct node *node) {
    const struct value *bias = node_input(node, LINEAR_BIAS);
    return is_quantized_byte(&node->inputs[LINEAR_X]->type) && is_quantized_byte(&node->inputs[LINEAR_WEIGHTS]->type) &&
           is_quantized_byte(&node->outputs[0]->type) && (!bias || (bias->data && bias->type.dtype == ASSAY_INT32));
}

/* A scaler for each channel of a sum of `terms`; SPACE_NONE if one could overflow. */
static struct place find_scalers(struct lowering *lowering, size_t channels, size_t terms, bool *has_zero_points) {
    const struct node *node = lowering->node;
    const struct value *bias = node_input(node, LINEAR_BIAS);
    const struct type *weights = &node->inputs[LINEAR_WEIGHTS]->type;
    struct scaler *scalers = memory_allocate(lowering->arena->allocator, channels * sizeof *scalers);
    lowering->out_of_memory |= !scalers;
    bool fits = scalers != NULL;
    for (size_t c = 0; c < channels && fits; c++) {
        struct rescale rescale = accumulator_rescale(node, c);
        int32_t zero_point = signed_zero_point(weights, c);
        /* The kernel's sum and what is folded into the bias each reach this at most. */
        double largest = (double)terms * 255 * (128 + fabs((double)zero_point));
        fits = find_scaler(&rescale, largest, 0, largest + (bias ? fabs(constant_real(bias, c)) : 0), &scalers[c]);
        scalers[c].weight_zero_point = zero_point;
        *has_zero_points |= zero_point != 0;
    }
    struct place place = fits ? lowering_share(lowering, scalers, channels * sizeof *scalers) : NO_OPERAND;
    memory_release(lowering->arena->allocator, scalers);
    return place;
}

static size_t divide_product(const struct lowering *lowering, struct integer_gemm_params *params, size_t panels) {
    const struct integer_kernels *kernels = integer_kernels_of(lowering);
    size_t tiles = params->tiling.tiles, work = params->groups * tiles * panels;
    size_t vectors = params->tiling.height * kernels->layout.panel_width / kernels->layout.lanes;
    size_t tile_cost = vectors * (params->padded_sum / DOT_DEPTH + 4);
    size_t wanted = divide_up(tasks_wanted(lowering, work, tile_cost), params->groups);
    size_t most_tiles = saves_memory(lowering) ? 1 : STAGED_ROWS_BYTES / (TILE_ROWS * params->padded_sum);
    most_tiles = max_size(min_size(most_tiles, MAX_BLOCK_TILES), 1);
    /* Rows are divided first, since each task stages its own; but each block fetches the weights anew. */
    bool has_many_weights = panels * params->panel_bytes > CACHED_WEIGHT_BYTES;
    size_t down = min_size(wanted, has_many_weights ? divide_up(tiles, most_tiles) : tiles);
    params->task_tiles = divide_up(tiles, down);
    params->block_tiles = even_part(params->task_tiles, most_tiles);
    params->task_panels = divide_up(panels, wanted / down);
    size_t across = divide_up(panels, params->task_panels);
    return params->groups * across * divide_up(tiles, params->task_tiles);
}

static size_t input_count_of(const struct node *node, size_t index) {
    return node_input(node, index) ? shape_count(input_shape(node, index)) : 0;
}

/* Once they are taken as signed. */
static bool weights_have_zero_points(const struct node *node) {
    const struct value *given = node_input(node, INTEGER_WEIGHT_ZERO_POINT);
    int32_t flip = flip_of(&node->inputs[LINEAR_WEIGHTS]->type);
    bool has_any = given ? !given->data : flip != 0;
    for (size_t i = 0; !has_any && i < input_count_of(node, INTEGER_WEIGHT_ZERO_POINT); i++)
        has_any = constant_integer(given, i) != flip;
    return has_any;
}

bool prepare_product(struct lowering *lowering, struct packing_job job, struct product_form *form,
                     struct place *operands) {
    const struct node *node = lowering->node;
    const struct type *x = &node->inputs[LINEAR_X]->type;
    size_t sum = job.packing.taps * job.packing.depth;
    struct launch pack =
        LAUNCH(job.kernel, job.packing, job.panels, NO_OPERAND, lowering_input(lowering, LINEAR_WEIGHTS));
    job.packing.layout = integer_kernels_of(lowering)->layout;
    job.packing.weight_flip = flip_of(&node->inputs[LINEAR_WEIGHTS]->type);
    if (node->rounding) {
        *form = (struct product_form){signed_zero_point(x, 0), flip_of(x), .gives_bytes = true,
                                      .result = byte_result_of(node, node_activation(node))};
        job.packing.period = job.channels;
        job.packing.x_zero_point = form->x_zero_point;
        pack.operands[PACKING_BIAS] = lowering_input(lowering, LINEAR_BIAS);
        pack.operands[PACKING_SCALERS] = find_scalers(lowering, job.channels, sum, &form->weights_have_zero_points);
    } else {
        /* Nothing of x goes into these weights, so constant ones are packed once whatever zero point a run brings. */
        *form = (struct product_form){-flip_of(x),
                                      flip_of(x),
                                      weights_have_zero_points(node),
                                      .zero_point_count = input_count_of(node, INTEGER_X_ZERO_POINT),
                                      .scale_count = input_count_of(node, INTEGER_SCALES),
                                      .bias_count = input_count_of(node, INTEGER_BIAS)};
        job.packing.period = max_size(input_count_of(node, INTEGER_WEIGHT_ZERO_POINT), 1);
        pack.operands[PACKING_ZERO_POINTS] = lowering_input(lowering, INTEGER_WEIGHT_ZERO_POINT);
        operands[PRODUCT_ZERO_POINTS] = lowering_input(lowering, INTEGER_X_ZERO_POINT);
        operands[PRODUCT_SCALES] = lowering_input(lowering, INTEGER_SCALES);
        operands[PRODUCT_BIAS] = lowering_input(lowering, INTEGER_BIAS);
    }
    if (node->rounding ? pack.operands[PACKING_SCALERS].space == SPACE_NONE : sum > LONGEST_SAFE_SUM)
        return false;
    operands[GEMM_WEIGHTS] = lowering_derive(lowering, pack, job.panels * job.packing.panel_bytes);
    return true;
}

static bool launch_product(struct lowering *lowering, struct integer_gemm_params params,
                           struct integer_pack_params packing, size_t weight_groups) {
    if (launch_dsp_product(lowering, &params, packing))
        return true;
    const struct integer_kernels *kernels = integer_kernels_of(lowering);
    const struct type *x = &lowering->node->inputs[LINEAR_X]->type;
    size_t sum = packing.taps * packing.depth, panels = divide_up(params.columns, kernels->layout.panel_width);
    params.padded_sum = round_up(sum, DOT_DEPTH);
    params.panel_bytes = packing.panel_bytes =
        round_up((PACKED_SCALER_BYTES + params.padded_sum) * kernels->layout.panel_width, CACHE_LINE);
    params.x_bytes = type_bytes(x);
    params.tiling = tiling_of(params.rows);
    size_t tasks = divide_product(lowering, &params, panels);
    params.block_bytes = round_up(params.block_tiles * TILE_ROWS * params.padded_sum + STAGING_SLACK, CACHE_LINE);
    struct launch launch =
        LAUNCH(kernels->gemm, params, tasks, lowering_output(lowering, 0), lowering_input(lowering, LINEAR_X));
    struct packing_job job = {kernels->pack, packing, weight_groups * panels, params.y_row_stride};
    if (!prepare_product(lowering, job, &params.form, launch.operands))
        return false;
    launch.thread_scratch_bytes = params.block_bytes * (kernels->layout.dot_saturates ? 2 : 1);
    lowering_launch(lowering, launch);
    return true;
}

bool lower_integer_matmul(struct lowering *lowering) {
    const struct node *node = lowering->node;
    struct matmul_geometry geometry = matmul_geometry(node);
    size_t batches = shape_count(&geometry.batch), matrix = geometry.depth * geometry.columns;
    if (batches == 0 || matrix == 0 || (node->rounding && !has_byte_operands(node)))
        return false;
    size_t matrices = input_count_of(node, LINEAR_WEIGHTS) / matrix;
    /* A matrix that several batches share is packed with one set of zero points. */
    if (!node->rounding && matrices < batches && input_count_of(node, INTEGER_WEIGHT_ZERO_POINT) > geometry.columns)
        return false;
    struct integer_gemm_params params = {
        .is_dense = true,
        .axes = {{.size = 1}, {.size = 1}, {.size = 1}},
        .groups = matrices > 1 ? batches : 1,
        .rows = matrices > 1 ? geometry.rows : batches * geometry.rows,
        .columns = geometry.columns,
        .depth = geometry.depth,
        .x_row_stride = geometry.depth,
        .y_row_stride = geometry.columns,
    };
    for (int axis = 0; matrices > 1 && axis < geometry.batch.rank; axis++)
        nest_add(&params.group_nest, (size_t)geometry.batch.dims[axis],
                 (ptrdiff_t)(shape_span(&geometry.batch, axis + 1, geometry.batch.rank) * params.rows * params.columns),
                 geometry.x_batch_strides[axis] * (ptrdiff_t)(params.rows * params.depth),
                 geometry.weight_batch_strides[axis]);
    struct integer_pack_params packing = {.columns = geometry.columns,
                                          .taps = 1,
                                          .depth = geometry.depth,
                                          .group_stride = matrix,
                                          .column_stride = geometry.weight_column_stride,
                                          .depth_stride = geometry.weight_depth_stride};
    lowering->step->kernel = "matmul_int8";
    return launch_product(lowering, params, packing, matrices);
}

static bool suits_depthwise_kernel(const struct window_geometry *geometry) {
    enum { PATCH_SPANS = 3 * 3 }; /* what a patch of large windows meets, by patch_extent */
    const struct window_axis *deep = &geometry->axes[DEPTH], *down = &geometry->axes[HEIGHT];
    const struct window_axis *across = &geometry->axes[WIDTH];
    int64_t high = (down->size - 1) * down->dilation + 1;
    double patch = PATCH_SPANS * (double)high * (double)across->size * (double)across->dilation;
    return is_depthwise(geometry) && deep->input == 1 && deep->output == 1 && deep->size == 1 && deep->pad_begin == 0 &&
           high <= MOST_STAGED_LINES && !is_too_long_for_a_task(patch * (double)window_taps(geometry));
}

/* The most outputs, in even parts, whose windows of `span` meet at most `limit` inputs, or else a few spans. */
static size_t patch_extent(const struct slide *axis, size_t span, size_t limit) {
    return even_part((size_t)axis->output, (max_size(limit, 3 * span) - span) / (size_t)axis->stride + 1);
}

static size_t divide_depthwise(const struct lowering *lowering, struct integer_depthwise_params *params,
                               size_t images) {
    enum { SQUARE_SIDE = 18, OUTPUT_COST = 16 };
    const struct slide *down = &params->axes[HEIGHT], *across = &params->axes[WIDTH];
    size_t height = (size_t)down->output, width = (size_t)across->output;
    size_t vectors = divide_up(params->channels, integer_kernels_of(lowering)->layout.lanes);
    size_t wanted = tasks_wanted(lowering, images * height * vectors, OUTPUT_COST * width);
    size_t high = (size_t)((down->size - 1) * down->dilation + 1);
    size_t wide = (round_up((size_t)across->size, 2) - 1) * (size_t)across->dilation + 1;
    size_t budget = saves_memory(lowering) ? 0 : STAGED_PIXELS * params->spacing;
    params->patch_width = patch_extent(
        across, wide, max_size(budget / SQUARE_SIDE, budget / ((height - 1) * (size_t)down->stride + high)) + 1);
    params->staged_width = round_up((params->patch_width - 1) * (size_t)across->stride + wide, params->spacing);
    /* Threads that took different channels of the same pixels would write to the same cache lines. */
    size_t bands = divide_up(height, patch_extent(down, high, budget / params->staged_width));
    params->patch_height =
        divide_up(height, round_up(bands, divide_up(min_size(wanted, pool_size(lowering->pool)), images)));
    params->staged_height = (params->patch_height - 1) * (size_t)down->stride + high;
    size_t patches = images * divide_up(height, params->patch_height) * divide_up(width, params->patch_width);
    size_t most = most_items_per_task(params->patch_height * params->patch_width * (size_t)(down->size * across->size));
    params->task_vectors = round_up(min_size(divide_up(vectors, max_size(wanted / patches, 1)), most), DOT_DEPTH);
    return patches * divide_up(vectors, params->task_vectors);
}

static bool launch_depthwise(struct lowering *lowering, const struct window_geometry *geometry) {
    const struct integer_kernels *kernels = integer_kernels_of(lowering);
    const struct type *x = &lowering->node->inputs[LINEAR_X]->type;
    struct integer_depthwise_params params = {.channels = (size_t)geometry->output_channels, .x_bytes = type_bytes(x)};
    find_slides(geometry, params.axes);
    const struct slide *down = &params.axes[HEIGHT], *across = &params.axes[WIDTH];
    size_t pairs = divide_up((size_t)across->size, 2), vector_bytes = kernels->layout.lanes * sizeof(int32_t);
    params.spacing = greatest_common_divisor((size_t)across->stride, 2 * (size_t)across->dilation);
    params.vector_bytes = round_up(
        kernels->layout.lanes * PACKED_SCALER_BYTES + (size_t)down->size * pairs * vector_bytes, sizeof(int64_t));

    struct spatial_strides filter = filter_strides(lowering->node);
    struct integer_pack_params packing = {.columns = params.channels,
                                          .taps = (size_t)down->size,
                                          .depth = (size_t)across->size,
                                          .column_stride = (size_t)filter.batch,
                                          .tap_stride = (size_t)filter.spatial[HEIGHT],
                                          .depth_stride = (size_t)filter.spatial[WIDTH],
                                          .panel_bytes = params.vector_bytes};
    lowering->step->kernel = "conv_depthwise_int8";
    if (launch_dsp_depthwise(lowering, &params, packing))
        return true;
    size_t tasks = divide_depthwise(lowering, &params, (size_t)geometry->batch);
    struct launch launch =
        LAUNCH(kernels->depthwise, params, tasks, lowering_output(lowering, 0), lowering_input(lowering, LINEAR_X));
    struct packing_job job = {kernels->depthwise_pack, packing, divide_up(params.channels, kernels->layout.lanes),
                              params.channels};
    if (!prepare_product(lowering, job, &params.form, launch.operands))
        return false;
    size_t staged = params.staged_height * params.staged_width;
    launch.thread_scratch_bytes =
        round_up(params.patch_height * params.patch_width, 4) * (2 * sizeof(uint64_t) + vector_bytes) +
        (staged + staged / params.spacing) * vector_bytes;
    lowering_launch(lowering, launch);
    return true;
}

bool lower_integer_conv(struct lowering *lowering) {
    const struct node *node = lowering->node;
    const struct conv_attrs *attrs = node->attrs;
    if (attrs->layout != CHANNELS_LAST || (node->rounding && !has_byte_operands(node)))
        return false;
    struct window_geometry geometry = window_geometry(node);
    if (suits_depthwise_kernel(&geometry))
        return launch_depthwise(lowering, &geometry);

    size_t groups = (size_t)geometry.groups;
    struct integer_gemm_params params = {.is_dense = is_pointwise(&geometry),
                                         .groups = groups,
                                         .rows = (size_t)geometry.batch * window_output_pixels(&geometry),
                                         .columns = (size_t)geometry.output_channels / groups,
                                         .depth = (size_t)geometry.input_channels / groups,
                                         .x_row_stride = (size_t)geometry.input_channels,
                                         .y_row_stride = (size_t)geometry.output_channels};
    nest_add(&params.group_nest, groups, (ptrdiff_t)params.columns, (ptrdiff_t)params.depth, 1);
    find_slides(&geometry, params.axes);
    struct spatial_strides filter = filter_strides(node);
    struct integer_pack_params packing = {.columns = params.columns,
                                          .taps = window_taps(&geometry),
                                          .depth = params.depth,
                                          .group_stride = params.columns * (size_t)filter.batch,
                                          .column_stride = (size_t)filter.batch,
                                          .tap_stride = (size_t)filter.spatial[WIDTH],
                                          .depth_stride = (size_t)filter.channel};
    if (suits_integer_winograd(lowering, &geometry))
        return launch_integer_winograd(lowering, &geometry, packing);
    lowering->step->kernel = packing.taps == 1 ? "conv_pointwise_int8" : "conv_direct_int8";
    return launch_product(lowering, params, packing, groups);
}
