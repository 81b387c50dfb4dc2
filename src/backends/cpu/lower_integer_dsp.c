/* Choosing a microcontroller's own kernels, which do the common cases from bytes to bytes. */
#include "backends/cpu/kernels/integer/dsp/params.h"
#include "backends/cpu/lower_integer.h"

static bool is_in_fixed_point(const struct byte_result *result) {
    return result->scaling == SCALE_FIXED || result->scaling == SCALE_FIXED_AWAY;
}

static bool suits_dsp_products(const struct lowering *lowering) {
    enum rounding rounding = lowering->node->rounding;
    return integer_kernels_of(lowering)->dsp_gemm && rounding && rounding != ROUNDING_REAL;
}

static bool has_one_zero_point(const struct type *type) {
    for (size_t i = 1; i < type->quantization->count; i++)
        if (zero_point_of(type, i) != zero_point_of(type, 0))
            return false;
    return true;
}

static bool launch_dsp_conv(struct lowering *lowering, kernel_fn *in_fixed_point, kernel_fn *in_float,
                            struct dsp_conv_params params, struct packing_job job, size_t scratch_bytes) {
    job.packing.scaling = lowering->node->rounding == ROUNDING_FLOAT ? SCALE_FLOAT : SCALE_FIXED;
    kernel_fn *kernel = job.packing.scaling == SCALE_FLOAT ? in_float : in_fixed_point;
    struct launch launch = LAUNCH(kernel, params, 1, lowering_output(lowering, 0), lowering_input(lowering, LINEAR_X));
    struct product_form form;
    if (!prepare_product(lowering, job, &form, launch.operands))
        return false;
    params.images = shape_count(output_shape(lowering->node, 0)) / params.y_channels /
                    (size_t)(params.down.output * params.across.output);
    params.x_zero_point = form.x_zero_point;
    params.x_flip = form.x_flip;
    params.result = form.result;
    launch.operands[DSP_SCRATCH] = lowering_scratch(lowering, scratch_bytes);
    lowering_launch(lowering, launch);
    return true;
}

bool launch_dsp_product(struct lowering *lowering, const struct integer_gemm_params *general,
                        struct integer_pack_params packing) {
    const struct slide *deep = &general->axes[DEPTH], unit = {1, 1, 1, 1, 1, 0, 0};
    const struct type *weights = &lowering->node->inputs[LINEAR_WEIGHTS]->type;
    bool is_flat = general->is_dense || (deep->input == 1 && deep->output == 1 && deep->size == 1 && !deep->pad_begin);
    if (!suits_dsp_products(lowering) || general->groups > 1 || !is_flat || !has_one_zero_point(weights))
        return false;
    struct dsp_conv_params params = {.down = general->is_dense ? unit : general->axes[HEIGHT],
                                     .across = general->is_dense ? unit : general->axes[WIDTH],
                                     .x_channels = general->depth,
                                     .y_channels = general->columns,
                                     .is_dense = general->is_dense && general->depth % DSP_WORD == 0,
                                     .weight_zero_point = signed_zero_point(weights, 0)};
    size_t terms = round_up(packing.taps * packing.depth, DSP_WORD);
    size_t widened_bytes = (general->rows < DSP_TILE_ROWS ? 0 : DSP_TILE_ROWS) * terms * sizeof(int16_t);
    packing.panel_bytes = DSP_PANEL_WIDTH * (sizeof(struct dsp_scaler) + terms);
    const struct integer_kernels *kernels = integer_kernels_of(lowering);
    struct packing_job job = {kernels->dsp_pack, packing, divide_up(general->columns, DSP_PANEL_WIDTH),
                              general->columns};
    return launch_dsp_conv(lowering, kernels->dsp_gemm, kernels->dsp_float_gemm, params, job,
                           widened_bytes + (params.is_dense ? 0 : terms));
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
    return launch_dsp_conv(lowering, kernels->dsp_depthwise, kernels->dsp_float_depthwise, params, job,
                           taps * DSP_TAP_BYTES + channels);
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
    lowering_launch(lowering, LAUNCH(kernel, params, 1, lowering_output(lowering, 0), lowering_input(lowering, 0),
                                     lowering_input(lowering, 1)));
    return true;
}
