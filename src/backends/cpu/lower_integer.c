/* Scalers, and the quantised operators that have no weights. */
#include "backends/cpu/lower_integer.h"

#include "backends/common/tabulate.h"
#include "ops/quantized/recipes.h"

#include <math.h>

struct byte_result byte_result_of(const struct node *node, const struct unary_attrs *activation) {
    const struct type *type = &node->outputs[0]->type;
    struct integer_range range = activation_range(activation, type);
    struct byte_result result = {SCALE_FIXED, (int32_t)zero_point_of(type, 0), (int32_t)range.low, (int32_t)range.high};
    /* After a ReLU it does not matter which way a negative tie went. */
    if (product_rounding(node->rounding) == ROUNDING_DOUBLE && result.low < result.zero_point)
        result.scaling = SCALE_FIXED_AWAY;
    else if (node->rounding == ROUNDING_FLOAT || node->rounding == ROUNDING_REAL)
        result.scaling = node->rounding == ROUNDING_FLOAT ? SCALE_FLOAT : SCALE_REAL;
    return result;
}

/* For 0 to 63 times. It is called for each channel of a model, where ldexp would slow the start. */
static double doubled(double x, int times) {
    return x * (double)((uint64_t)1 << times);
}

bool find_scaler(const struct rescale *rescale, double largest, int headroom, double largest_bias,
                 struct scaler *scaler) {
    /* One more shift to the left moves the product's binary point from bit 31 to bit 32. */
    int left = (int)max_int(rescale->exponent, 0) + 1, right = (int)max_int(-rescale->exponent, 0);
    int64_t half = right ? (int64_t)1 << (right - 1) : 0;
    bool rounds_twice = rescale->rounding != ROUNDING_SINGLE || right == 0;
    *scaler = (struct scaler){
        .nudge = half * ((int64_t)1 << 32) + (rounds_twice ? (int64_t)1 << 31 : 0),
        .real = rescale->real,
        .left = left + headroom,
        .multiplier = rescale->multiplier,
        .threshold = rescale->rounding == ROUNDING_DOUBLE && right ? (int32_t)half : INT32_MIN,
        .right = right,
    };
    double total = doubled(largest, headroom) + largest_bias;
    if (rescale->rounding == ROUNDING_FLOAT || rescale->rounding == ROUNDING_REAL) {
        scaler->left = 0;
        /* In float the result saturates, and a bias, which quantisers take to the very limit, wraps as in the recipe.
         */
        if (rescale->rounding == ROUNDING_FLOAT)
            return headroom == 0 && largest < 0x1p31 && isfinite(rescale->real);
        return headroom == 0 && total < 0x1p31 && total * fabs(rescale->real) < 0x1p29;
    }
    double product = doubled(total, left) * fabs((double)rescale->multiplier) + (double)scaler->nudge;
    return doubled(largest, scaler->left) < 0x1p31 && doubled(total, left - 1) < 0x1p31 && product < 0x1.fffp62;
}

/* Up to here, a mean that is taken in float32 still rounds the right way. */
enum { MOST_POOLED = 1 << 13 };

static bool maps_bytes(const struct node *node) {
    const struct type *x = &node->inputs[0]->type, *y = &node->outputs[0]->type;
    return is_quantized_byte(x) && is_quantized_byte(y) && x->quantization->count == 1 && y->quantization->count == 1;
}

static void launch_pool(struct lowering *lowering, struct integer_pool_params params, size_t taps) {
    const struct integer_kernels *kernels = integer_kernels_of(lowering);
    const struct type *x = &lowering->node->inputs[0]->type;
    params.x_bytes = type_bytes(x);
    params.x_flip = flip_of(x);
    params.pixels = shape_count(output_shape(lowering->node, 0)) / params.channels;
    if (launch_dsp_pool(lowering, &params))
        return;
    params.task_pixels =
        items_per_task(lowering, params.pixels, 2 * taps * divide_up(params.channels, kernels->layout.lanes));
    lowering_launch(lowering, LAUNCH(kernels->pool, params, divide_up(params.pixels, params.task_pixels),
                                     lowering_output(lowering, 0), lowering_input(lowering, 0)));
}

bool lower_integer_pool(struct lowering *lowering) {
    const struct node *node = lowering->node;
    const struct pool_attrs *attrs = node->attrs;
    struct window_geometry geometry = window_geometry(node);
    const struct type *x = &node->inputs[0]->type;
    if (!dtype_is_byte(x->dtype) || attrs->layout != CHANNELS_LAST || node->output_count > 1 ||
        !windows_meet_input(&geometry) || window_taps(&geometry) > MOST_POOLED)
        return false;
    /* As a rule, the stored integers are pooled as they are. */
    struct integer_pool_params params = {.pooling = attrs->kind == POOL_MAX ? BYTES_MAX : BYTES_AVERAGE,
                                         .channels = (size_t)geometry.output_channels,
                                         .result = {.low = INT8_MIN + flip_of(x), .high = INT8_MAX + flip_of(x)}};
    if (attrs->kind == POOL_AVERAGE && node->rounding == ROUNDING_FLOAT) {
        params.pooling = BYTES_SCALED_AVERAGE;
        params.x_zero_point = (int32_t)zero_point_of(x, 0);
        params.counts_padding = attrs->count_padding;
        params.scaler.real = average_factor(node);
        params.result.zero_point = (int32_t)zero_point_of(&node->outputs[0]->type, 0);
    }
    find_slides(&geometry, params.axes);
    lowering->step->kernel = attrs->kind == POOL_MAX ? "max_pool_int8" : "average_pool_int8";
    launch_pool(lowering, params, window_taps(&geometry));
    return true;
}

bool lower_integer_mean(struct lowering *lowering) {
    const struct node *node = lowering->node;
    const assay_shape *shape = input_shape(node, 0);
    int first, end;
    struct rescale rescale;
    if (!maps_bytes(node) || !find_reduced_run(node, &first, &end) || !mean_recipe(node, &rescale))
        return false;
    ptrdiff_t count = (ptrdiff_t)shape_span(shape, first, end);
    const struct slide unit = {.input = 1, .output = 1, .size = 1, .stride = 1, .dilation = 1};
    struct integer_pool_params params = {.axes = {unit, unit, unit},
                                         .pooling = BYTES_SCALED_SUM,
                                         .channels = shape_span(shape, end, shape->rank),
                                         .result = byte_result_of(node, &(struct unary_attrs){0})};
    params.axes[WIDTH].input = params.axes[WIDTH].size = count;
    if (rescale.rounding != product_rounding(node->rounding) ||
        !find_scaler(&rescale, 255.0 * (double)count, 0, 255.0 * (double)count, &params.scaler))
        return false;
    params.scaler.bias = (int32_t)(-count * zero_point_of(&node->inputs[0]->type, 0));
    lowering->step->kernel = "reduce_int8";
    launch_pool(lowering, params, (size_t)count);
    return true;
}

/* Any rule's sum lies within (|a's factor| + |b's factor|) / 2^15 of the real one before it is last rounded; the worst
 * is float32, with two roundings of terms up to 255. That is 128 units of the estimate at most, and rounding its
 * constants adds 129. So the two can round apart only that near to a tie. */
static struct sum_estimate estimate_of(const struct binary_recipe *recipe, const struct integer_binary_params *params) {
    enum { MARGIN = 264, FEWEST_BITS = 15, MOST_BITS = 28, FACTOR_BITS = 22 };
    double factors[2], offset = 0.5;
    for (size_t i = 0; i < 2; i++) {
        factors[i] = ldexp(recipe->inputs[i].real, recipe->headroom) * recipe->result.real;
        factors[i] *= i == 1 && params->subtracts ? -1 : 1;
        offset -= factors[i] * params->zero_points[i];
    }
    int bits = MOST_BITS;
    while (bits >= FEWEST_BITS && !(ldexp(fabs(factors[0]) + fabs(factors[1]), bits) <= 1 << FACTOR_BITS))
        bits--;
    if (bits < FEWEST_BITS)
        return (struct sum_estimate){0};
    return (struct sum_estimate){{(int32_t)lround(ldexp(factors[0], bits)), (int32_t)lround(ldexp(factors[1], bits))},
                                 (int32_t)lround(ldexp(offset, bits)) + MARGIN,
                                 bits,
                                 2 * MARGIN};
}

bool lower_integer_binary(struct lowering *lowering) {
    enum { FOUR_VECTORS_COST = 32 };
    const struct node *node = lowering->node;
    const struct binary_attrs *attrs = node->attrs;
    const struct type *a = &node->inputs[0]->type, *b = &node->inputs[1]->type;
    struct binary_recipe recipe;
    if (!maps_bytes(node) || b->dtype != a->dtype || !binary_recipe(node, &recipe) ||
        recipe.result.rounding != product_rounding(node->rounding))
        return false;
    struct integer_binary_params params = {
        .rows.nest = broadcast_nest(output_shape(node, 0), &a->shape, &b->shape),
        .multiplies = attrs->kind == BINARY_MUL,
        .subtracts = attrs->kind == BINARY_SUB,
        .zero_points = {signed_zero_point(a, 0), signed_zero_point(b, 0)},
        .flip = flip_of(a),
        .result = byte_result_of(node, &attrs->activation),
    };
    /* Each addend is scaled by a half at most. */
    double largest = params.multiplies ? 255.0 * 255 : ldexp(256, recipe.headroom);
    if (!find_scaler(&recipe.result, largest, 0, 0, &params.scaler))
        return false;
    for (size_t i = 0; i < 2 && !params.multiplies; i++)
        if (!find_scaler(&recipe.inputs[i], 255, recipe.headroom, 0, &params.inputs[i]))
            return false;
    if (!params.multiplies)
        params.estimate = estimate_of(&recipe, &params);
    /* The sum of a residual block then needs no third tensor. */
    for (size_t i = 0; i < 2; i++)
        if (shape_count(input_shape(node, i)) == shape_count(output_shape(node, 0)))
            lowering->step->overwritable |= INPUT(i);
    const struct integer_kernels *kernels = integer_kernels_of(lowering);
    size_t tasks = divide_rows(lowering, &params.rows, DOT_DEPTH * kernels->layout.lanes, FOUR_VECTORS_COST, SIZE_MAX);
    lowering->step->kernel = params.multiplies ? "mul_int8" : "add_int8";
    if (launch_dsp_binary(lowering, &params))
        return true;
    lowering_launch(lowering, LAUNCH(kernels->binary, params, tasks, lowering_output(lowering, 0),
                                     lowering_input(lowering, 0), lowering_input(lowering, 1)));
    return true;
}

bool lower_integer_softmax(struct lowering *lowering) {
    enum { ELEMENT_COST = 16 };
    const struct node *node = lowering->node;
    int32_t exponentials[BYTE_VALUES];
    if (!maps_bytes(node) || !softmax_recipe(node, exponentials))
        return false;
    struct axis_split split = split_at_axis(input_shape(node, 0), ((const struct softmax_attrs *)node->attrs)->axis);
    struct integer_softmax_params params = {.rows = split.outer * split.inner,
                                            .length = split.length,
                                            .stride = split.inner,
                                            .flip = flip_of(&node->inputs[0]->type)};
    params.per_task = items_per_task(lowering, params.rows, ELEMENT_COST * params.length);
    lowering->step->kernel = "softmax_int8";
    lowering->step->overwritable = INPUT(0);
    lowering_launch(lowering,
                    LAUNCH(integer_kernels_of(lowering)->softmax, params, divide_up(params.rows, params.per_task),
                           lowering_output(lowering, 0), lowering_input(lowering, 0),
                           lowering_share(lowering, exponentials, sizeof exponentials)));
    return true;
}

/* Returns the number of tasks. */
static size_t divide_map(const struct lowering *lowering, struct integer_map_params *params) {
    size_t lanes = integer_kernels_of(lowering)->layout.lanes;
    params->count = shape_count(output_shape(lowering->node, 0));
    params->per_task = lanes * items_per_task(lowering, divide_up(params->count, lanes), 8);
    return divide_up(params->count, params->per_task);
}

static void launch_map(struct lowering *lowering, kernel_fn *kernel, struct integer_map_params params,
                       struct place table) {
    size_t tasks = divide_map(lowering, &params);
    lowering_launch(lowering,
                    LAUNCH(kernel, params, tasks, lowering_output(lowering, 0), lowering_input(lowering, 0), table));
}

static void launch_look_up(struct lowering *lowering, struct place table) {
    lowering->step->kernel = "look_up_int8";
    lowering->step->overwritable = INPUT(0);
    launch_map(lowering, integer_kernels_of(lowering)->look_up, (struct integer_map_params){0}, table);
}

bool lower_look_up(struct lowering *lowering) {
    struct place table = maps_bytes(lowering->node) ? tabulate_node(lowering, 0, 1) : NO_OPERAND;
    if (table.space == SPACE_NONE)
        return false;
    launch_look_up(lowering, table);
    return true;
}

bool lower_given_table(struct lowering *lowering) {
    launch_look_up(lowering, lowering_input(lowering, 1));
    return true;
}

static bool find_conversion(const struct type *codes, const struct type *floats, struct integer_map_params *params) {
    bool has_16_bits = codes->quantization && (codes->dtype == ASSAY_INT16 || codes->dtype == ASSAY_UINT16);
    if (!(has_16_bits || is_quantized_byte(codes)) || codes->quantization->count != 1 || floats->dtype != ASSAY_FLOAT32)
        return false;
    *params = (struct integer_map_params){.scale = scale_of(codes, 0),
                                          .zero_point = (int32_t)zero_point_of(codes, 0),
                                          .flip = codes->dtype == ASSAY_UINT16 ? -INT16_MIN : flip_of(codes),
                                          .has_16_bits = has_16_bits};
    return true;
}

bool lower_quantize(struct lowering *lowering) {
    const struct node *node = lowering->node;
    struct integer_map_params params;
    if (node->rounding)
        return lower_look_up(lowering);
    if (!find_conversion(&node->outputs[0]->type, &node->inputs[0]->type, &params))
        return false;
    params.ties_away = ((const struct quantize_attrs *)node->attrs)->ties_away;
    lowering->step->kernel = "quantize";
    launch_map(lowering, integer_kernels_of(lowering)->quantize, params, NO_OPERAND);
    return true;
}

bool lower_dynamic_quantize(struct lowering *lowering) {
    const struct integer_kernels *kernels = integer_kernels_of(lowering);
    struct integer_map_params params = {.flip = SIGN_FLIP};
    size_t tasks = divide_map(lowering, &params);
    struct place x = lowering_input(lowering, 0), extents = lowering_scratch(lowering, tasks * sizeof(struct extent));
    lowering->step->kernel = "dynamic_quantize";
    lowering_launch(lowering, LAUNCH(kernels->measure, params, tasks, extents, x));
    lowering_launch(lowering, LAUNCH(kernels->dynamic_quantize, params, tasks, lowering_output(lowering, DYNAMIC_CODES),
                                     x, extents, lowering_output(lowering, DYNAMIC_SCALE),
                                     lowering_output(lowering, DYNAMIC_ZERO_POINT)));
    return true;
}

bool lower_dequantize(struct lowering *lowering) {
    struct integer_map_params params;
    if (!find_conversion(&lowering->node->inputs[0]->type, &lowering->node->outputs[0]->type, &params))
        return false;
    lowering->step->kernel = "dequantize";
    launch_map(lowering, integer_kernels_of(lowering)->dequantize, params, NO_OPERAND);
    return true;
}
