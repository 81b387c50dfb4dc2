/* Convolution and matmul of bytes: the recipes, which have a rounding and give bytes, and the integer products. */
#include "backends/gpu/integers.h"
#include "backends/gpu/kernels/integer/products_params.h"
#include "ops/matmul.h"
#include "ops/quantized/linear.h"
#include "passes/linear.h"

struct tile {
    size_t items_down, items_across, item_rows, chunk;
};

static const struct tile CPU_TILE = {4, 4, 12, 128}, TALL_TILE = {8, 8, 8, 16}, SHORT_TILE = {8, 8, 4, 16};
enum { CPU_TILE_BYTES = 64 << 10, DEPTHWISE_STRIP = 4, MOST_THIN_ROWS = 4 };

/* What the kernels of a product have in common. */
struct byte_product {
    struct byte_packing_params packing; /* but for the counts and the sign */
    size_t matrices, runs, channels;
};

static size_t product_lanes(const struct lowering *lowering) {
    return limits_of(lowering)->local_bytes < CPU_TILE_BYTES ? 4 : code_lanes(lowering);
}

static int32_t count_of_input(const struct node *node, size_t index) {
    return node_input(node, index) ? (int32_t)shape_count(input_shape(node, index)) : 0;
}

static bool multiplies_bytes(const struct node *node) {
    if (count_of_input(node, LINEAR_X) == 0 || count_of_input(node, LINEAR_WEIGHTS) == 0)
        return false;
    if (node->op == &op_integer_conv || node->op == &op_integer_matmul)
        return true;
    const struct value *bias = node_input(node, LINEAR_BIAS);
    return node->rounding && dtype_is_byte(node->inputs[LINEAR_X]->type.dtype) &&
           dtype_is_byte(node->inputs[LINEAR_WEIGHTS]->type.dtype) && dtype_is_byte(node->outputs[0]->type.dtype) &&
           (!bias || (bias->data && bias->type.dtype == ASSAY_INT32));
}

static bool fill_channels(const struct node *node, size_t channels, size_t stride, int32_t *table,
                          uint8_t *zero_points) {
    const struct value *bias = node_input(node, LINEAR_BIAS);
    for (size_t c = 0; c < stride; c++) {
        size_t channel = min_size(c, channels - 1);
        struct rescale rescale = accumulator_rescale(node, channel);
        struct scaling_factor factor;
        if (!find_scaling_factor(&rescale, &factor))
            return false;
        table[CHANNEL_MULTIPLIERS * stride + c] = factor.multiplier;
        table[CHANNEL_EXPONENTS * stride + c] = factor.exponent;
        table[CHANNEL_FRACTIONS * stride + c] = (int32_t)factor.fraction;
        table[CHANNEL_BIASES * stride + c] = bias ? (int32_t)constant_integer(bias, channel) : 0;
        zero_points[channel] = (uint8_t)zero_point_of(&node->inputs[LINEAR_WEIGHTS]->type, channel);
    }
    return true;
}

/* The table runs on for a vector past the last channel. */
static bool prepare_recipe(struct lowering *lowering, size_t channels, struct byte_product_form *form,
                           struct place *table, struct place *zero_points) {
    const struct node *node = lowering->node;
    size_t stride = channels + product_lanes(lowering), table_bytes = CHANNEL_ROWS * stride * sizeof(int32_t);
    *form = (struct byte_product_form){quantized_format(&node->inputs[LINEAR_X]->type, NULL),
                                       quantized_format(&node->outputs[0]->type, node_activation(node)),
                                       scaling_rule_of(node->rounding), .table_stride = (int32_t)stride};
    int32_t *entries = memory_allocate(lowering->arena->allocator, table_bytes + channels);
    lowering->out_of_memory |= !entries;
    bool is_filled = entries && fill_channels(node, channels, stride, entries, (uint8_t *)entries + table_bytes);
    if (is_filled) {
        *table = lowering_share(lowering, entries, table_bytes);
        *zero_points = lowering_share(lowering, (uint8_t *)entries + table_bytes, channels);
    }
    memory_release(lowering->arena->allocator, entries);
    return is_filled;
}

static int32_t in_whole_vectors(const struct lowering *lowering, int32_t count) {
    return (int32_t)round_up((size_t)count, product_lanes(lowering));
}

static size_t packed_matrix_bytes(const struct byte_product *product) {
    return (1 + product->runs * (size_t)product->packing.padded_run) * (size_t)product->packing.padded_columns;
}

/* Packs the weights, and fills in the form and the operands. */
static bool prepare_product(struct lowering *lowering, const struct byte_product *product,
                            struct byte_product_form *form, struct place operands[MAX_OPERANDS]) {
    const struct node *node = lowering->node;
    struct byte_packing_params packing = product->packing;
    size_t bytes = product->matrices * packed_matrix_bytes(product);
    if (bytes > MAX_DEVICE_ELEMENTS || product->channels > MAX_DEVICE_ELEMENTS / CHANNEL_ROWS)
        return false;
    struct place zero_points;
    if (node->rounding) {
        packing.zero_point_count = (int32_t)product->channels;
        if (!prepare_recipe(lowering, product->channels, form, &operands[3], &zero_points))
            return false;
    } else {
        if (product->runs * (size_t)packing.run > LONGEST_SAFE_SUM)
            return false;
        *form = (struct byte_product_form){
            plain_format(&node->inputs[LINEAR_X]->type), .zero_point_count = count_of_input(node, INTEGER_X_ZERO_POINT),
            .scale_count = count_of_input(node, INTEGER_SCALES), .bias_count = count_of_input(node, INTEGER_BIAS)};
        packing.zero_point_count = count_of_input(node, INTEGER_WEIGHT_ZERO_POINT);
        zero_points = lowering_input(lowering, INTEGER_WEIGHT_ZERO_POINT);
        operands[3] = lowering_input(lowering, INTEGER_X_ZERO_POINT);
        operands[4] = lowering_input(lowering, INTEGER_SCALES);
        operands[5] = lowering_input(lowering, INTEGER_BIAS);
    }
    packing.count = (int32_t)bytes;
    packing.matrix_rows = 1 + (int32_t)product->runs * packing.padded_run;
    packing.sign = plain_format(&node->inputs[LINEAR_WEIGHTS]->type).sign;
    struct gpu_launch pack = {"integer/packing.cl",
                              NULL,
                              "pack_bytes",
                              &packing,
                              sizeof packing,
                              flat_grid(lowering, bytes),
                              {[1] = lowering_input(lowering, LINEAR_WEIGHTS), zero_points}};
    operands[0] = lowering_output(lowering, 0);
    operands[1] = lowering_input(lowering, LINEAR_X);
    operands[2] = gpu_derive(lowering, pack, bytes);
    return true;
}

static struct code_prelude product_prelude(const struct lowering *lowering) {
    struct code_prelude prelude = code_prelude(lowering, product_lanes(lowering));
    define_in_prelude(&prelude, "IS_RECIPE", lowering->node->rounding != ROUNDING_NONE);
    return prelude;
}

static size_t count_tiles(const struct lowering *lowering, const struct byte_product_params *params,
                          const struct tile *tile, size_t tile_rows) {
    size_t batches = 1;
    for (int i = 0; i < params->batches.depth; i++)
        batches *= (size_t)params->batches.extents[i];
    return batches * divide_up((size_t)params->rows, tile_rows) *
           divide_up((size_t)params->columns, tile->items_across * product_lanes(lowering));
}

/* Tall tiles fetch the weights half as often, but there must be enough of them. */
static const struct tile *choose_tile(const struct lowering *lowering, const struct byte_product_params *params) {
    enum { GROUPS_PER_UNIT = 4 };
    if (product_lanes(lowering) > 4)
        return &CPU_TILE;
    size_t rows = TALL_TILE.items_down * TALL_TILE.item_rows;
    bool fills_device = count_tiles(lowering, params, &TALL_TILE, rows) >= GROUPS_PER_UNIT * limits_of(lowering)->units;
    return fills_device && (size_t)params->rows >= rows ? &TALL_TILE : &SHORT_TILE;
}

/* `params` lacks the form, and what it shares with the packing. */
static bool launch_product(struct lowering *lowering, struct byte_product_params params,
                           const struct byte_product *product, bool is_thin) {
    params.columns = product->packing.columns;
    params.padded_columns = product->packing.padded_columns;
    params.padded_run = product->packing.padded_run;
    params.terms = (int32_t)(product->runs * (size_t)params.padded_run);
    const struct tile *tile = choose_tile(lowering, &params);
    size_t tiles = count_tiles(lowering, &params, tile, is_thin ? 1 : tile->items_down * tile->item_rows);
    struct code_prelude prelude = product_prelude(lowering);
    define_in_prelude(&prelude, "ITEMS_DOWN", tile->items_down);
    define_in_prelude(&prelude, "ITEMS_ACROSS", tile->items_across);
    define_in_prelude(&prelude, "ITEM_ROWS", tile->item_rows);
    define_in_prelude(&prelude, "CHUNK", tile->chunk);
    struct gpu_launch launch = {.file = "integer/products.cl",
                                .prelude = prelude.text,
                                .entry = is_thin ? "multiply_byte_row" : "multiply_bytes",
                                .params = &params,
                                .params_size = sizeof params,
                                .grid = {{tiles}, {tile->items_down * tile->items_across}}};
    if (!prepare_product(lowering, product, &params.form, launch.operands))
        return false;
    gpu_launch(lowering, launch);
    return true;
}

/* As a convolution with one tap, over a line whose pixels are the rows. */
bool gpu_lower_byte_matmul(struct lowering *lowering) {
    const struct node *node = lowering->node;
    if (!multiplies_bytes(node))
        return false;
    struct matmul_geometry geometry = matmul_geometry(node);
    int32_t depth = (int32_t)geometry.depth, columns = (int32_t)geometry.columns;
    size_t batches = shape_count(&geometry.batch);
    struct byte_product product = {{.columns = columns,
                                    .padded_columns = in_whole_vectors(lowering, columns),
                                    .run = depth,
                                    .padded_run = in_whole_vectors(lowering, depth),
                                    .depth = depth,
                                    .matrix_stride = depth * columns,
                                    .column_stride = (int32_t)geometry.weight_column_stride,
                                    .depth_stride = (int32_t)geometry.weight_depth_stride},
                                   .matrices = (size_t)(count_of_input(node, LINEAR_WEIGHTS) / (depth * columns)),
                                   .runs = 1,
                                   .channels = geometry.columns};
    /* A matrix that several batches share is packed with one set of zero points. */
    if (!node->rounding && product.matrices < batches && count_of_input(node, INTEGER_WEIGHT_ZERO_POINT) > columns)
        return false;
    int32_t rows = (int32_t)(product.matrices > 1 ? geometry.rows : batches * geometry.rows);
    const struct code_slide unit = {1, 1, 1, 1, 1, 0};
    struct byte_product_params params = {.rows = rows,
                                         .y_batch_stride = rows * columns,
                                         .y_row_stride = columns,
                                         .axes = {unit, unit, {count_of_input(node, LINEAR_X), rows, 1, 1, 1, 0}},
                                         .pixel_stride = depth};
    for (int axis = geometry.batch.rank - 1; axis >= 0 && product.matrices > 1; axis--)
        if (!add_code_loop(&params.batches, geometry.batch.dims[axis], geometry.x_batch_strides[axis] * rows * depth,
                           geometry.weight_batch_strides[axis] * (int64_t)packed_matrix_bytes(&product)))
            return false;
    lowering->step->kernel = "matmul_int8";
    return launch_product(lowering, params, &product, rows <= MOST_THIN_ROWS);
}

static bool lower_depthwise(struct lowering *lowering, const struct window_geometry *geometry) {
    struct byte_depthwise_params params = {.channels = (int32_t)geometry->output_channels,
                                           .x_count = count_of_input(lowering->node, LINEAR_X)};
    params.padded_channels = in_whole_vectors(lowering, params.channels);
    struct spatial_strides filter = filter_strides(lowering->node);
    struct byte_product product = {{.columns = params.channels,
                                    .padded_columns = params.padded_channels,
                                    .run = 1,
                                    .padded_run = 1,
                                    .depth = 1,
                                    .column_stride = (int32_t)filter.batch,
                                    .tap_stride = (int32_t)filter.spatial[ACROSS]},
                                   .matrices = 1,
                                   .runs = window_taps(geometry),
                                   .channels = (size_t)params.channels};
    size_t strips = divide_up((size_t)geometry->axes[ACROSS].output, DEPTHWISE_STRIP);
    size_t lines = (size_t)(geometry->batch * geometry->axes[DEEP].output * geometry->axes[DOWN].output);
    size_t items = lines * strips * divide_up(product.channels, product_lanes(lowering));
    params.strips = (int32_t)strips;
    params.items = (int32_t)items;
    struct code_prelude prelude = product_prelude(lowering);
    define_in_prelude(&prelude, "ITEM_ROWS", DEPTHWISE_STRIP);
    struct gpu_launch launch = {"integer/depthwise.cl",
                                prelude.text,
                                "convolve_byte_channels",
                                &params,
                                sizeof params,
                                .grid = flat_grid(lowering, items)};
    if (!find_code_slides(geometry, params.axes) || !prepare_product(lowering, &product, &params.form, launch.operands))
        return false;
    lowering->step->kernel = "conv_depthwise_int8";
    gpu_launch(lowering, launch);
    return true;
}

/* Output o then takes tap k from place o + pad - k * dilation, where only every stride-th place has a pixel. */
static void transpose_slides(struct byte_product_params *params) {
    params->is_transposed = true;
    for (int i = 0; i < SLIDE_AXES; i++) {
        struct code_slide *axis = &params->axes[i];
        params->spacings[i] = axis->stride;
        *axis = (struct code_slide){axis->input, axis->output, axis->size, 1, -axis->dilation, -axis->pad};
    }
}

static struct byte_product describe_filter(const struct lowering *lowering, const struct window_geometry *geometry,
                                           int32_t run_taps) {
    bool is_transposed = lowering->node->op == &op_conv_transpose;
    struct spatial_strides filter = filter_strides(lowering->node);
    int32_t columns = (int32_t)(geometry->output_channels / geometry->groups);
    int32_t depth = (int32_t)(geometry->input_channels / geometry->groups);
    return (struct byte_product){{.columns = columns,
                                  .padded_columns = in_whole_vectors(lowering, columns),
                                  .run = run_taps * depth,
                                  .padded_run = in_whole_vectors(lowering, run_taps * depth),
                                  .depth = depth,
                                  .matrix_stride = (is_transposed ? depth : columns) * (int32_t)filter.batch,
                                  .column_stride = (int32_t)(is_transposed ? filter.channel : filter.batch),
                                  .tap_stride = (int32_t)filter.spatial[ACROSS],
                                  .depth_stride = (int32_t)(is_transposed ? filter.batch : filter.channel)},
                                 .matrices = (size_t)geometry->groups,
                                 .runs = window_taps(geometry) / (size_t)run_taps,
                                 .channels = (size_t)geometry->output_channels};
}

bool gpu_lower_byte_conv(struct lowering *lowering) {
    const struct node *node = lowering->node;
    if (((const struct conv_attrs *)node->attrs)->layout != CHANNELS_LAST || !multiplies_bytes(node))
        return false;
    struct window_geometry geometry = window_geometry(node);
    bool is_transposed = node->op == &op_conv_transpose;
    if (is_depthwise(&geometry) && !is_transposed)
        return lower_depthwise(lowering, &geometry);

    struct byte_product_params params = {.rows = (int32_t)((size_t)geometry.batch * window_output_pixels(&geometry)),
                                         .y_row_stride = (int32_t)geometry.output_channels,
                                         .pixel_stride = (int32_t)geometry.input_channels};
    if (!find_code_slides(&geometry, params.axes))
        return false;
    if (is_transposed)
        transpose_slides(&params);
    /* Neighbouring taps that lie side by side in x are one run, which spares a picture's few channels their padding. */
    struct code_slide *across = &params.axes[ACROSS];
    int32_t run_taps = geometry.groups == 1 && across->dilation == 1 ? across->size : 1;
    across->size /= run_taps;
    across->input *= params.pixel_stride;
    struct byte_product product = describe_filter(lowering, &geometry, run_taps);
    params.y_batch_stride = params.batch_channels = product.packing.columns;
    (void)add_code_loop(&params.batches, geometry.groups, product.packing.depth,
                        (int64_t)packed_matrix_bytes(&product));
    lowering->step->kernel = is_transposed                 ? "conv_transposed_int8"
                             : window_taps(&geometry) == 1 ? "conv_pointwise_int8"
                                                           : "conv_direct_int8";
    return launch_product(lowering, params, &product, false);
}
