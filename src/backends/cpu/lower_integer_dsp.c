/* Choosing a microcontroller's own kernels, which do the common cases of int8 in fixed point. */
#include "backends/cpu/kernels/integer/dsp/params.h"
#include "backends/cpu/lower_integer.h"
#include "passes/linear.h"

static bool is_in_fixed_point(const struct byte_result *result) {
    return result->scaling == SCALE_FIXED || result->scaling == SCALE_FIXED_AWAY;
}

static bool suits_dsp_products(const struct lowering *lowering) {
    const struct node *node = lowering->node;
    const struct type *weights = &node->inputs[LINEAR_WEIGHTS]->type;
    if (!integer_kernels_of(lowering)->dsp_gemm || !node->rounding || flip_of(&node->inputs[LINEAR_X]->type) ||
        flip_of(weights))
        return false;
    for (size_t i = 0; i < weights->quantization->count; i++)
        if (zero_point_of(weights, i) != 0)
            return false;
    struct byte_result result = byte_result_of(node, node_activation(node));
    return is_in_fixed_point(&result);
}

static bool launch_dsp_conv(struct lowering *lowering, kernel_fn *kernel, struct dsp_conv_params params,
                            struct packing_job job, size_t scratch_bytes) {
    struct launch launch = LAUNCH(kernel, params, 1, lowering_output(lowering, 0), lowering_input(lowering, LINEAR_X));
    struct product_form form;
    if (!prepare_product(lowering, job, &form, launch.operands))
        return false;
    params.images = shape_count(output_shape(lowering->node, 0)) / params.y_channels /
                    (size_t)(params.down.output * params.across.output);
    params.x_zero_point = form.x_zero_point;
    params.result = form.result;
    launch.thread_scratch_bytes = scratch_bytes;
    lowering_launch(lowering, launch);
    return true;
}

bool launch_dsp_product(struct lowering *lowering, const struct integer_gemm_params *general,
                        struct integer_pack_params packing) {
    const struct slide *deep = &general->axes[DEPTH], unit = {1, 1, 1, 1, 1, 0, 0};
    bool is_flat = general->is_dense || (deep->input == 1 && deep->output == 1 && deep->size == 1 && !deep->pad_begin);
    if (!suits_dsp_products(lowering) || general->groups > 1 || general->columns < DSP_PANEL_WIDTH || !is_flat)
        return false;
    struct dsp_conv_params params = {.down = general->is_dense ? unit : general->axes[HEIGHT],
                                     .across = general->is_dense ? unit : general->axes[WIDTH],
                                     .x_channels = general->depth,
                                     .y_channels = general->columns,
                                     .is_dense = general->is_dense && general->depth % DSP_WORD == 0};
    size_t terms = round_up(packing.taps * packing.depth, DSP_WORD);
    size_t widened_bytes = (general->rows < DSP_TILE_ROWS ? 1 : DSP_TILE_ROWS) * terms * sizeof(int16_t);
    packing.panel_bytes = DSP_PANEL_WIDTH * (sizeof(struct dsp_scaler) + terms);
    const struct integer_kernels *kernels = integer_kernels_of(lowering);
    struct packing_job job = {kernels->dsp_pack, packing, divide_up(general->columns, DSP_PANEL_WIDTH),
                              general->columns};
    return launch_dsp_conv(lowering, kernels->dsp_gemm, params, job, widened_bytes + (params.is_dense ? 0 : terms));
}

bool launch_dsp_depthwise(struct lowering *lowering, const struct integer_depthwise_params *general,
                          struct integer_pack_params packing) {
    size_t channels = general->channels, taps = packing.taps * packing.depth;
    if (!suits_dsp_products(lowering) || channels < DSP_WORD)
        return false;
    struct dsp_conv_params params = {
        .down = general->axes[HEIGHT], .across = general->axes[WIDTH], .x_channels = channels, .y_channels = channels};
    packing.panel_bytes = DSP_WORD * (sizeof(struct dsp_scaler) + taps * sizeof(int16_t));
    const struct integer_kernels *kernels = integer_kernels_of(lowering);
    struct packing_job job = {kernels->dsp_depthwise_pack, packing, divide_up(channels, DSP_WORD), channels};
    return launch_dsp_conv(lowering, kernels->dsp_depthwise, params, job, taps * DSP_TAP_BYTES + channels);
}

bool launch_dsp_pool(struct lowering *lowering, const struct integer_pool_params *general) {
    kernel_fn *kernel = integer_kernels_of(lowering)->dsp_pool;
    if (!kernel || general->pooling == BYTES_SCALED_AVERAGE || !is_in_fixed_point(&general->result))
        return false;
    struct dsp_pool_params params = {.axes = {general->axes[DEPTH], general->axes[HEIGHT], general->axes[WIDTH]},
                                     .pooling = general->pooling,
                                     .channels = general->channels,
                                     .pixels = general->pixels,
                                     .x_flip = general->x_flip,
                                     .scaler = dsp_scaler_of(&general->scaler, 0),
                                     .result = general->result};
    lowering_launch(lowering, LAUNCH(kernel, params, 1, lowering_output(lowering, 0), lowering_input(lowering, 0)));
    return true;
}

bool launch_dsp_binary(struct lowering *lowering, const struct integer_binary_params *general) {
    kernel_fn *kernel = integer_kernels_of(lowering)->dsp_binary;
    if (!kernel || !is_in_fixed_point(&general->result))
        return false;
    struct dsp_binary_params params = {
        .nest = general->rows.nest,
        .rows = general->rows.count,
        .multiplies = general->multiplies,
        .subtracts = general->subtracts,
        .addends_tie_away = product_rounding(lowering->node->rounding) == ROUNDING_DOUBLE,
        .zero_points = {general->zero_points[0], general->zero_points[1]},
        .flip = general->flip,
        .inputs = {dsp_scaler_of(&general->inputs[0], 0), dsp_scaler_of(&general->inputs[1], 0)},
        .scaler = dsp_scaler_of(&general->scaler, 0),
        .result = general->result,
    };
    /* The sum of a residual block then needs no third tensor. */
    for (size_t i = 0; i < 2; i++)
        if (shape_count(input_shape(lowering->node, i)) == shape_count(output_shape(lowering->node, 0)))
            lowering->step->overwritable |= INPUT(i);
    lowering_launch(lowering, LAUNCH(kernel, params, 1, lowering_output(lowering, 0), lowering_input(lowering, 0),
                                     lowering_input(lowering, 1)));
    return true;
}
